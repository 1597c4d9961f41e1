"""Text as hashed, weighted words. Saved models rely on `words` and `place`: neither may change."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from satg_scale.data.duck import DuckDB

MOST_COLUMNS, _FEWEST_COLUMNS = 1024, 256
_MOST_VALUES = 2**32  # in all nodes' rows; a larger table gets fewer columns
_LISTED = 4096  # words that have a weight of their own
_NAMING = 3  # words in a column's name
_LONGEST = 40  # characters of a word
_HELD = 2**17  # words counted in memory at a time

# Scripts that put no spaces between words: Thai, Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]+"
)


class _Characters(dict[int, str]):
    """Tells `str.translate` what becomes of each character."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        kind = unicodedata.category(character)
        if (kind == "Cf" and code != 0x200B) or 0xFE00 <= code <= 0xFE0F:
            self[code] = ""  # joiners, soft hyphens and variation selectors
        elif kind == "So":
            self[code] = f" {character} "  # emoji and the like
        else:
            self[code] = character if kind[0] in "LMN" else " "
        return self[code]


_CHARACTERS = _Characters()


def words(text: str) -> list[str]:
    """Split into runs of letters and digits without case, or unspaced scripts into pairs."""
    text = unicodedata.normalize("NFKC", text).casefold().translate(_CHARACTERS)
    spaced = text if text.isascii() else _UNSPACED.sub(_pairs, text)
    return [word[:_LONGEST] for word in spaced.split()]


def _pairs(match: re.Match[str]) -> str:
    run = match[0]
    return f" {' '.join(run[i : i + 2] for i in range(max(len(run) - 1, 1)))} "


def rough_length(text: str) -> int:
    """Count words about as a person would. Ids, paths and e-mail addresses are one."""
    spaced = text if text.isascii() else _UNSPACED.sub(lambda run: " a " * (len(run[0]) // 3), text)
    return sum(any(map(str.isalpha, word)) for word in spaced.split(maxsplit=64))


def place(word: str, columns: int) -> int:
    return xxhash.xxh64_intdigest(word.encode()) % columns


def fit_words(db: DuckDB, chunks: Iterable[pa.Array], nodes: int) -> dict[str, Any]:
    """Weigh each word by the nodes that have it. Only whole numbers are added, in any order."""
    present = missing = 0

    def tallies() -> Iterator[list[Any]]:
        nonlocal present, missing
        held: Counter[str] = Counter()
        for chunk in chunks:
            missing += chunk.null_count
            for text in chunk.drop_null():
                present += 1
                held.update(set(words(text.as_py())))
                if len(held) >= _HELD:
                    yield [list(held), list(held.values())]
                    held.clear()
        yield [list(held), list(held.values())]

    with db.spilled({"word": pa.string(), "nodes": pa.int64()}, tallies()) as rows:
        db.run(f"CREATE TABLE word AS SELECT word, sum(nodes) AS n FROM {rows} GROUP BY word")
    distinct = db.count("word")
    counts = db.run(f"FROM word ORDER BY n DESC, word LIMIT {_LISTED + 1}")
    db.run("DROP TABLE word")

    def weight(count: int) -> float:
        return round(1 + math.log((1 + present) / (1 + count)), 3)

    return {
        "missing_flag": missing > 0,
        "length": _columns(distinct, nodes),
        "weights": {word: weight(n) for word, n in sorted(counts[:_LISTED]) if n > 1},
        "rare_weight": weight(counts[-1][1] if counts[_LISTED:] else 1),
    }


def _columns(distinct: int, nodes: int) -> int:
    """Return a power of two that keeps few words apart, and that many nodes can afford."""
    enough = 1 << max(8 * distinct - 1, 1).bit_length()
    affordable = 1 << (_MOST_VALUES // nodes).bit_length() - 1
    return min(enough, max(affordable, _FEWEST_COLUMNS), MOST_COLUMNS)


def hash_words(encoder: dict[str, Any], texts: pa.Array, out: np.ndarray) -> None:
    """Write each text as a row of length 1, or leave its zeros if it has no word."""
    columns = encoder["length"]
    weights = encoder["weights"]
    rare = encoder["rare_weight"]
    for row, text in zip(out, texts, strict=True):
        if counts := Counter(words(text.as_py() or "")):
            places = [place(word, columns) for word in counts]
            sizes = (1 + np.log(list(counts.values()))) * [weights.get(w, rare) for w in counts]
            sums = np.bincount(places, sizes, columns)
            row[:columns] = sums / np.sqrt(np.square(sums).sum())


def word_names(encoder: dict[str, Any]) -> list[str]:
    """Name each feature by the commonest words that fall in it, or else by its number."""
    column, weights, held = encoder["column"], encoder["weights"], defaultdict(list)
    for word in sorted(weights, key=lambda word: (weights[word], word)):
        held[place(word, encoder["length"])].append(word)
    return [
        f"{column}={'|'.join(held[i][:_NAMING])}" if i in held else f"{column}[{i}]"
        for i in range(encoder["length"])
    ]
