"""Labels that may stand for "unknown": a number such as -1 or -999, or a word such as "NA"."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from satg_scale.data.encoders.cells import BOOLEANS, MAYBE_MISSING, MISSING
from satg_scale.data.summary import Summary
from satg_scale.data.variants import canonical
from satg_scale.data.wording import argument, folded, shown
from satg_scale.settings import TableOptions

WHOLE = re.compile(r"(-?[1-9][0-9]{0,17}|0)(\.0+)?")

# These are the codes of surveys (99, -998), and the greatest values of integer types.
_NINES = [sign * (10**k - d) for k in range(2, 13) for d in (1, 2, 3) for sign in (1, -1)]
CODES = np.array([*_NINES, 2**8 - 1, 2**15 - 1, -(2**15), 2**16 - 1, 2**31 - 1, -(2**31)], float)
_OFTEN = 0.01  # A measurement seldom repeats exactly on this share of the rows.
_LEAST_REPEATS = 3
_MEASURED = 10  # Fewer distinct values may be classes, which lie any distance apart.

_NO_LABEL = (MISSING | MAYBE_MISSING | {"missing", "-1"}) - {"none"}
_UNLABELLED = re.compile(r"(un|no|not)[ _-]?(label(l?ed)?|annotated|reviewed)")
_MAYBE_NO_LABEL = {"unknown", "unk", "undefined", "tbd", "pending", "unassigned", "unclassified"}


def plain(value: object) -> str:
    """Return the form in which a label is compared with an option, so that 1.0 matches 1."""
    whole = WHOLE.fullmatch(str(value))
    return whole[1] if whole else folded(str(value))


def ask_about_sentinels(
    where: str, doubtful: Mapping[Any, int], options: TableOptions, summary: Summary
) -> list[Any]:
    """Ask about these labels, given with their rows, and return those that are not kept."""
    kept = set(map(plain, options.keep_class))
    labels = [label for label in doubtful if plain(label) not in kept]
    for label in labels:
        text = label if isinstance(label, str) else plain(label)
        summary.ask(
            f"{where} has {shown(text)} on {doubtful[label]:,} rows. Pass "
            f"--missing-value={argument(text)} if it means unlabelled, or "
            f"--keep-class={argument(text)} if it is a real label."
        )
    return labels


def doubtful_numbers(values: np.ndarray, counts: np.ndarray) -> list[float]:
    """Return those of the sorted, distinct `values` that stand apart as a code would."""
    is_code = np.isin(values, CODES)
    rest, rest_counts = values[~is_code], counts[~is_code]
    if len(rest) < 2:
        return []
    often = max(_OFTEN * counts.sum(), _LEAST_REPEATS)
    spread = rest[-1] - rest[0]
    far = (values < rest[0] - spread) | (values > rest[-1] + spread)
    below = (values < min(rest[0], 0)) & ((counts >= often) | (rest[0] >= 0))
    found = set(values[is_code & (far | below)].tolist())

    if _has_lone_negative(rest, rest_counts):
        found.add(float(rest[0]))
    if len(rest) > _MEASURED:
        for end, gap in ((0, rest[1] - rest[0]), (-1, rest[-1] - rest[-2])):
            if rest[end] != 0 and rest_counts[end] >= often and gap > spread - gap:
                found.add(float(rest[end]))
    return sorted(found)


def _has_lone_negative(values: np.ndarray, counts: np.ndarray) -> bool:
    """Return whether one negative whole number repeats, beside two or more other values."""
    if len(values) < 3 or not values[0] < 0 <= values[1]:
        return False
    return counts[0] > 1 and float(values[0]).is_integer()


def doubtful_words(counts: Mapping[str, int]) -> list[str]:
    """Return the classes, given with their rows, whose names may mean that there is no label.

    "unknown" is an ordinary class, unless it is on most rows or the others are numbers or flags.
    "none" is one too, unless it is written as Python writes a missing value.
    """
    if len(counts) < 3:  # Without it, there would be nothing to tell apart.
        return []
    found = []
    for name, rows in counts.items():
        word = canonical(name)
        if name == "None" or word in _NO_LABEL or _UNLABELLED.fullmatch(word):
            found.append(name)
        elif word in _MAYBE_NO_LABEL:
            others = (canonical(other) for other in counts if other != name)
            stands_out = all(other.isdigit() or other in BOOLEANS for other in others)
            if stands_out or 2 * rows > sum(counts.values()):
                found.append(name)
    return found
