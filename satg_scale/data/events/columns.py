"""Choosing and fitting the encoders of an event table's columns.

A history repeats each encoded value several times over, so events get few of them.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.database import Batches, DataColumn, DataTable
from satg_scale.data.duck import DuckDB
from satg_scale.data.encoders.cells import (
    MAYBE_MISSING,
    NUMBER,
    CellParser,
    numbers_and_words,
    without_words,
)
from satg_scale.data.encoders.encode import Encoder, describe, encode, width
from satg_scale.data.encoders.fit import fit_encoders
from satg_scale.data.summary import Summary
from satg_scale.data.wording import listed

SCALARS = ("number", "date")
_MOST_VALUES, _LEAST_SHARE = 8, 0.005  # A category keeps so many values, if each is this common.
_LEAST_COVERED = 0.1  # If those make up less of a column, it holds names and is left out.
_LONGEST_LIST = 32
_FEW_VALUES = 20
_FEW_ODD_CELLS = 0.05
_DIGIT = r"\d"


class FittedColumns(NamedTuple):
    encoders: list[Encoder]
    centres: list[float]
    scales: list[float]


def fit_columns(
    db: DuckDB, table: DataTable, columns: Sequence[DataColumn], sample: pa.Table, summary: Summary
) -> FittedColumns:
    """Fit on a sample of the rows. Columns from which nothing could be learned are left out."""
    parser, fitted, idle = CellParser(table.options), FittedColumns([], [], []), []
    alike = defaultdict[str, list[str]](list)
    for column in columns:
        cells = sample[column.key].combine_chunks()
        if column.stated == "text" or pa.types.is_binary(cells.type) or _is_blank(parser, cells):
            idle.append(column.name)
            continue
        encoder = _fit_encoder(db, table, column, cells, summary)
        if "values" in encoder:
            encoder = _with_commonest_values(encoder, parser, cells)
        if encoder.get("other_share", 0) > 1 - _LEAST_COVERED or width(encoder) > _LONGEST_LIST:
            idle.append(column.name)
            continue
        values = np.sort(_encoded(encoder, parser, cells), axis=0).astype(np.float64)
        if np.array_equal(values[0], values[-1], equal_nan=True) and column.role != "outcome":
            idle.append(column.name)
            continue
        spread = np.nan_to_num(np.nanstd(values, axis=0))
        is_scaled = (spread > 0) & (encoder["type"] in (*SCALARS, "list"))
        if encoder["missing_flag"]:
            is_scaled[-1] = False
        fitted.encoders.append(encoder)
        fitted.centres.extend(np.nanmean(values, axis=0).tolist())
        fitted.scales.extend(np.where(is_scaled, spread, 1).tolist())
        words = "; a word counts as missing" if "missing_unless" in encoder else ""
        alike[describe(encoder) + words].append(full_name(table, column))
    for how, names in alike.items():
        summary.note(f"History of {listed(names, 20)}: {how}")
    if idle:
        summary.note(
            f"{table.where}: left out of the histories, as free text, names, long lists or "
            f"constants: {listed(idle, 20)}"
        )
    return fitted


def full_name(table: DataTable, column: DataColumn) -> str:
    return f"{table.name}.{column.name}" if table.name else column.name


def flagged(encoder: Encoder) -> Encoder:
    return encoder | {"missing_flag": True}


def with_gaps(encoder: Encoder, values: np.ndarray) -> np.ndarray:
    """Take what the `flagged` encoder made, and put NaN in place of what it filled in."""
    values[values[:, -1] == 1, :-1] = np.nan
    return values if encoder["missing_flag"] else values[:, :-1]


def _encoded(encoder: Encoder, parser: CellParser, cells: pa.Array) -> np.ndarray:
    values = np.zeros((len(cells), width(flagged(encoder))), np.float32)
    encode(flagged(encoder), parser, cells, values)
    return with_gaps(encoder, values)


def _is_blank(parser: CellParser, cells: pa.Array) -> bool:
    if pa.types.is_string(cells.type):
        cells = parser.text(cells.unique(), MAYBE_MISSING)
    return cells.null_count == len(cells) or (
        pa.types.is_floating(cells.type) and not pc.any(pc.is_finite(cells)).as_py()
    )


def _fit_encoder(
    db: DuckDB, table: DataTable, column: DataColumn, cells: pa.Array, summary: Summary
) -> Encoder:
    mixed = {}
    if pa.types.is_string(cells.type) and not column.stated:
        if pattern := _pattern_of_numbers(CellParser(table.options), cells):
            mixed = {"missing_unless": pattern}
        cells = without_words(mixed, cells)

    def stream(keys: Sequence[str]) -> Batches:
        return iter([pa.record_batch({column.key: cells})])

    [encoder] = fit_encoders(db, replace(table, streams=[stream]), [column], summary)
    return encoder | mixed if encoder["type"] == "number" else encoder


def _pattern_of_numbers(parser: CellParser, cells: pa.Array) -> str | None:
    """For a column of numbers that may have words among them, return what its numbers match.

    A word such as "retired" is missing. So are cells such as "1 lap", where there are many. A few
    of those may be mistakes, and are left to be refused.
    """
    text = parser.text(cells, MAYBE_MISSING).drop_null()
    numbers, words = (text.filter(mask) for mask in numbers_and_words(text))
    distinct = len(numbers.unique())
    if len(numbers) <= len(words) and distinct <= max(len(words.unique()), _FEW_VALUES):
        return None
    if len(numbers) + len(words) < 0.99 * len(text):  # The rest may be dates, or locally spelt.
        return None
    odd = pc.match_substring_regex(words, _DIGIT).true_count
    return NUMBER if odd >= _FEW_ODD_CELLS * len(text) else _DIGIT


def _with_commonest_values(encoder: Encoder, parser: CellParser, cells: pa.Array) -> Encoder:
    values = np.zeros((len(cells), width(encoder)), np.int8)
    present = len(cells) - encode(encoder, parser, cells, values)
    counts = values.sum(axis=0)[: len(encoder["values"])]
    commonest = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
    kept = np.sort(commonest[counts[commonest] >= _LEAST_SHARE * present])
    return encoder | {
        "values": [encoder["values"][place] for place in kept],
        "other_share": max(1 - float(counts[kept].sum()) / max(present, 1), 0.0),
    }
