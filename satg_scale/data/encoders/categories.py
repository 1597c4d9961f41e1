"""Fitting categories and tags: which values get a feature, and which spellings are one value."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from satg_scale.data.duck import DuckDB
from satg_scale.data.encoders.cells import NUMBER, CellParser
from satg_scale.data.encoders.encode import MAX_CATEGORIES, Encoder, folded_value
from satg_scale.data.encoders.tags import tags_in
from satg_scale.data.seen_nodes import EXAMPLE, UNSEEN
from satg_scale.data.summary import Summary
from satg_scale.data.wording import argument, listed, shown

PartedChunks = Iterable[tuple[pa.Array, np.ndarray]]  # Each cell has its row's part in training.

_MOST_COUNTED = 10 * MAX_CATEGORIES  # Rarer spellings than these decide nothing.
_FEW_NUMBERS = 20
_MOSTLY_NUMBERS = 0.8  # of the distinct values. Below it, they are codes that may have no letter.
_CODE_WORDS = {
    *("id", "code", "zip", "zipcode", "postcode", "postal", "plz", "fips", "phone", "tel"),
    *("sku", "ean", "upc", "isbn", "mcc", "sic", "naics", "bin", "pin", "key"),
}


class Count(NamedTuple):
    value: str
    examples: int
    rows: int


class Counts(NamedTuple):
    """The commonest values of the rows that training sees, and first those of its examples."""

    commonest: list[Count]
    total: int  # This counts all values, however rare.

    @property
    def values(self) -> list[str]:
        return [count.value for count in self.commonest]


def count_values(db: DuckDB, chunks: PartedChunks) -> Counts:
    """Count texts. One that a single example has is ranked by all rows, as if none had it."""
    batches = ([texts, parts] for texts, parts in chunks)
    with db.spilled({"value": pa.string(), "part": pa.int8()}, batches) as values:
        counts = db.run(
            f"SELECT value, count_if(part = {EXAMPLE}) AS examples, count(*) AS n, "
            f"sum(count(*)) OVER () FROM {values} WHERE value IS NOT NULL AND part > {UNSEEN} "
            "GROUP BY value ORDER BY greatest(examples, 1) DESC, n DESC, value "
            f"LIMIT {_MOST_COUNTED}"
        )
    return Counts([Count(*row[:3]) for row in counts], counts[0][3] if counts else 0)


def fit_category(counts: Counts, rows: int, folds: bool) -> Encoder:
    """Keep the commonest values. Where not all fit, one that a single node has says nothing."""
    found = _merged(counts.commonest) if folds else counts.commonest
    if len(found) > MAX_CATEGORIES:
        found = [count for count in found[:MAX_CATEGORIES] if count.rows > 1]
    others = counts.total - sum(count.rows for count in found)
    fit: Encoder = {
        "missing_flag": counts.total < rows,
        "values": sorted(count.value for count in found),
        "other_share": others / rows,
    }
    # Folding the values of a column of names or ids would take long, and gain nothing.
    return fit | {"folded": True} if folds and 2 * others <= counts.total else fit


def fit_tags(db: DuckDB, parser: CellParser, chunks: PartedChunks, separators: str) -> Encoder:
    missing_flag = False

    def tags() -> Iterator[tuple[Any, np.ndarray]]:
        nonlocal missing_flag
        for chunk, parts in chunks:
            rows, values, missing = tags_in(parser, chunk, separators)
            missing_flag |= bool(missing[parts > UNSEEN].any())
            yield values, parts[rows]

    counts = count_values(db, tags())
    fit = fit_category(counts, max(counts.total, 1), folds=True)
    return fit | {"missing_flag": missing_flag, "separators": separators}


def _spellings(counts: list[Count]) -> list[list[Count]]:
    groups = defaultdict(list)
    for count in counts:
        groups[folded_value(count.value)].append(count)
    return list(groups.values())


def _merged(counts: list[Count]) -> list[Count]:
    """Add up the spellings of each value, under the commonest of them."""
    merged = [
        Count(
            min(group, key=lambda count: (-count.rows, count.value)).value,
            sum(count.examples for count in group),
            sum(count.rows for count in group),
        )
        for group in _spellings(counts)
    ]
    return sorted(merged, key=lambda count: (-max(count.examples, 1), -count.rows, count.value))


def note_spellings(column: str, counts: Counts, summary: Summary) -> None:
    if groups := [group for group in _spellings(counts.commonest) if len(group) > 1]:
        spellings = sorted(count.value for count in groups[0])
        summary.note(
            f"Column {shown(column)}: spellings such as {listed(spellings, 3)} are one "
            f"value (--column-type {argument(f'{column}=category')} keeps them apart)"
        )


def ask_if_numbers(where: str, column: str, counts: Counts, summary: Summary) -> None:
    """Leading zeros, or a word that means "missing", make a category of what may be amounts."""
    numbers = [value for value in counts.values if re.match(NUMBER, value)]
    if len(numbers) <= _FEW_NUMBERS or len(numbers) < _MOSTLY_NUMBERS * len(counts.values):
        return
    name_words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", column)
    if _CODE_WORDS.intersection(map(str.lower, name_words)):
        return
    words = [value for value in counts.values if not re.match(NUMBER, value)][:3]
    cause = f"words such as {listed(words)}" if words else "leading zeros"
    missing = "".join(f" --missing-value={argument(word)}" for word in words)
    summary.ask(
        f"{where}: the column {shown(column)} holds many numbers, such as {listed(numbers[:2])}, "
        f"but also {cause}. If they are amounts, pass --column-type "
        f"{argument(f'{column}=number')}{missing}. If they are codes, pass --column-type "
        f"{argument(f'{column}=category')}."
    )
