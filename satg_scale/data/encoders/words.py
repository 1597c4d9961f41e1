"""Text as weighted words. Saved models rely on `words` and `placer`, so neither may change.

The commonest words say the most, so each has a feature to itself. The others are hashed, and count
for less, since their collisions would otherwise drown the rest.
"""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from satg_scale.data.duck import DuckDB
from satg_scale.data.streams import compact
from satg_scale.engine.choose import SMALL_NODES
from satg_scale.engine.spread import spread

MOST_COLUMNS, _FEWEST_COLUMNS = 1024, 256
_MOST_VALUES = 2**32  # in all nodes' rows; a larger table gets fewer columns
_LISTED = 4096  # words that have a weight of their own
_HASHED_WEIGHT = 0.3  # of the commonest hashed word; a word with its own feature has 1
_NAMING = 3  # words in a column's name
_LONGEST = 40  # characters of a word
_BATCH = 2**12  # texts whose words are counted at a time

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


def placer(encoder: dict[str, Any]) -> Callable[[str], int]:
    """Return what gives a word its feature: its own, or else one that it shares by a hash."""
    own = {word: number for number, word in enumerate(encoder.get("own_words", ()))}
    first, shared = len(own), encoder["length"] - len(own)

    def place(word: str) -> int:
        return own[word] if word in own else first + xxhash.xxh64_intdigest(word.encode()) % shared

    return place


def fit_words(db: DuckDB, chunks: Iterable[pa.Array], nodes: int) -> dict[str, Any]:
    """Weigh each word by the nodes that have it. Only whole numbers are added, in any order."""
    present = missing = 0

    def texts() -> Iterator[pa.Array]:
        nonlocal present, missing
        for chunk in chunks:
            cells = chunk.drop_null()
            present, missing = present + len(cells), missing + chunk.null_count
            yield from (compact(cells[at : at + _BATCH]) for at in range(0, len(cells), _BATCH))

    tallies = spread(_count_words, texts(), nodes > SMALL_NODES)
    with db.spilled({"word": pa.string(), "nodes": pa.int64()}, tallies) as rows:
        db.run(f"CREATE TABLE word AS SELECT word, sum(nodes) AS n FROM {rows} GROUP BY word")
        distinct = db.count("word")
        counts = db.run(f"FROM word ORDER BY n DESC, word LIMIT {_LISTED + 1}")
        db.run("DROP TABLE word")

    columns = _columns(distinct, nodes)
    listed = [(word, count) for word, count in counts[:_LISTED] if count > 1]
    own, hashed = listed[: columns // 2], listed[columns // 2 :]

    def rarity(count: int) -> float:
        return 1 + math.log((1 + present) / (1 + count))

    def weight(count: int) -> float:
        return round(_HASHED_WEIGHT * rarity(count) / rarity(own[-1][1] if own else 1), 3)

    weights = {word: 1.0 for word, _ in own} | {word: weight(count) for word, count in hashed}
    return {
        "missing_flag": missing > 0,
        "length": columns,
        "own_words": [word for word, _ in own],
        "weights": dict(sorted(weights.items())),
        "rare_weight": weight(counts[-1][1] if counts[_LISTED:] else 1),
    }


def _count_words(texts: pa.Array) -> list[Any]:
    """Return some texts' words, and how many of the texts have each."""
    counts: Counter[str] = Counter()
    for text in texts:
        counts.update(set(words(text.as_py())))
    return [list(counts), list(counts.values())]


def _columns(distinct: int, nodes: int) -> int:
    """Return a power of two that keeps few words apart, and that many nodes can afford."""
    enough = 1 << max(8 * distinct - 1, 1).bit_length()
    affordable = 1 << (_MOST_VALUES // nodes).bit_length() - 1
    return min(enough, max(affordable, _FEWEST_COLUMNS), MOST_COLUMNS)


def hash_words(encoder: dict[str, Any], texts: pa.Array, out: np.ndarray) -> None:
    """Write each text as a row of length 1, or leave its zeros if it has no word."""
    columns, place = encoder["length"], placer(encoder)
    weights = encoder["weights"]
    rare = encoder["rare_weight"]
    for row, text in zip(out, texts, strict=True):
        if counts := Counter(words(text.as_py() or "")):
            places = list(map(place, counts))
            sizes = (1 + np.log(list(counts.values()))) * [weights.get(w, rare) for w in counts]
            sums = np.bincount(places, sizes, columns)
            row[:columns] = sums / np.sqrt(np.square(sums).sum())


def word_names(encoder: dict[str, Any]) -> list[str]:
    """Name each feature by the commonest words that fall in it, or else by its number."""
    column, weights, held = encoder["column"], encoder["weights"], defaultdict(list)
    place = placer(encoder)
    for word in sorted(weights, key=lambda word: (weights[word], word)):
        held[place(word)].append(word)
    return [
        f"{column}={'|'.join(held[i][:_NAMING])}" if i in held else f"{column}[{i}]"
        for i in range(encoder["length"])
    ]
