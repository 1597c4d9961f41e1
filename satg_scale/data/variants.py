"""Texts that are one word spelt in several ways, such as "Fraud", "fraud" and "fraud."."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

SYMBOL_LETTERS = 2  # In so short a name the case may matter, as in the genotypes AA and Aa.


def canonical(text: str) -> str:
    """Return a text without its case, its Unicode form, extra spaces or a final full stop."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return plain.removesuffix(".").rstrip() or plain


def variants(texts: Iterable[str]) -> list[list[str]]:
    """Return each group of two or more texts that have one canonical form."""
    groups = defaultdict(list)
    for text in texts:
        groups[canonical(text)].append(text)
    return [group for group in groups.values() if len(group) > 1]
