"""Fitting an encoder to each column. Neither the order of the rows nor their batches matter."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from satg_scale.data.base import MAX_FEATURES
from satg_scale.data.database import DataColumn, DataTable
from satg_scale.data.duck import DuckDB
from satg_scale.data.encoders.cells import CellParser
from satg_scale.data.encoders.columns import MEND_UNFITTED, ColumnReader
from satg_scale.data.encoders.encode import MAX_CATEGORIES, Encoder, width
from satg_scale.data.encoders.spellings import Chunks, may_group_thousands, read_scalars
from satg_scale.data.encoders.text import fit_text, is_free_text
from satg_scale.data.wording import shown
from satg_scale.errors import InputError

_HEAVY_TAIL = 100  # a largest value of this many times the typical one is compressed
_LOSS = 1e-3  # the share of a column's spread that rounding to float32 may cost


def fit_encoders(
    db: DuckDB, table: DataTable, columns: Sequence[DataColumn], allow_text: bool
) -> list[Encoder]:
    """Infer the type of each column that has no stated one. `db` counts categories and words."""
    reader = ColumnReader(table)
    parser = reader.parser
    rows = sum(map(len, table.cells(columns[0].key)))
    encoders, total = [], 0
    for column in columns:
        if column.stated == "text" and not allow_text:
            raise InputError(
                f"{table.where}: {shown(column.name)} is an edge column, and only node columns "
                "can be text. Make it a category, or leave it out."
            )
        chunks = partial(reader.chunks, column)
        with reader.blaming(column, MEND_UNFITTED):
            kind = column.stated or parser.infer(column.type, chunks())
            may_be_text = allow_text and kind == "category" and not column.stated
            if may_be_text and is_free_text(db, parser, chunks()):
                kind = "text"
            fit = _fit(db, parser, chunks, kind, rows)
        encoders.append({"column": column.name, "type": kind, **fit})
        total += width(encoders[-1])
        if total > MAX_FEATURES:
            raise InputError(
                f"{table.where}: the columns up to {shown(column.name)} make {total:,} features, "
                f"and the limit is {MAX_FEATURES:,}. Use --exclude."
            )
    if any(encoder.get("decimal") == "comma" for encoder in encoders):
        for column, encoder in zip(columns, encoders, strict=True):
            plain = encoder["type"] == "number" and "decimal" not in encoder
            if plain and may_group_thousands(parser, partial(reader.chunks, column)):
                raise InputError(
                    f"{table.where} has decimal commas, so the points in column "
                    f"{shown(column.name)} may mark thousands. If they do, pass --decimal "
                    "comma. If not, write all columns in one way."
                )
    return encoders


def _fit(db: DuckDB, parser: CellParser, chunks: Chunks, kind: str, rows: int) -> Encoder:
    if kind == "category":
        return _fit_category(db, parser, chunks(), rows)
    if kind == "text":
        return fit_text(db, parser, chunks(), rows)
    if kind == "list":
        return _fit_list(parser, chunks())
    values, spelling = read_scalars(parser, chunks, kind)
    return _fit_scalars(values, kind) | spelling


def _fit_scalars(values: np.ndarray, kind: str) -> Encoder:
    """Fit on order statistics, which neither row order nor rounding can move."""
    present = values[~np.isnan(values)]
    precise = _is_lost_in_float32(present)
    present = present if precise else present.astype(np.float32)
    median = _quantile(present, 0.5) + 0.0  # turns -0.0 into 0.0
    centre = median if kind == "date" or precise else 0.0
    missing = len(present) < len(values)
    present -= centre
    sizes = np.abs(present, out=present)[present != 0]
    heavy = sizes.max(initial=0) > _HEAVY_TAIL * _quantile(sizes, 0.5)
    # asinh is linear below its scale and logarithmic above, so that most amounts become logs.
    scale = _quantile(sizes, 0.5 if kind == "date" or precise else 0.1) if heavy else None
    fit = {"missing_flag": missing, "fill": median, "centre": centre, "asinh_scale": scale}
    return fit | {"precise": True} if precise else fit


def _is_lost_in_float32(values: np.ndarray) -> bool:
    """Return whether the values lie so far from zero that rounding would blur their differences."""
    error = np.abs(values - values.astype(np.float32)).max(initial=0)
    if not error:
        return False
    median = _quantile(values, 0.5)
    distances = np.abs(values - median)
    spread = _quantile(distances[distances != 0], 0.5)
    return bool(min(error, abs(median) * 2**-24) > _LOSS * spread)


def _fit_category(db: DuckDB, parser: CellParser, chunks: Iterable[pa.Array], rows: int) -> Encoder:
    """Keep the commonest values. Where not all fit, one that a single node has says nothing."""
    batches = ([parser.text(chunk)] for chunk in chunks)
    with db.spilled({"value": pa.string()}, batches) as values:
        counts = db.run(
            f"SELECT value, count(*) AS n, sum(count(*)) OVER () FROM {values} "
            "WHERE value IS NOT NULL GROUP BY value "
            f"ORDER BY n DESC, value LIMIT {MAX_CATEGORIES + 1}"
        )
    present = counts[0][2] if counts else 0
    if len(counts) > MAX_CATEGORIES:
        counts = [row for row in counts[:MAX_CATEGORIES] if row[1] > 1]
    return {
        "missing_flag": present < rows,
        "values": sorted(row[0] for row in counts),
        "other_share": (present - sum(row[1] for row in counts)) / rows,
    }


def _fit_list(parser: CellParser, chunks: Iterable[pa.Array]) -> Encoder:
    length, missing = 0, False
    low = high = np.float64(np.nan)
    for chunk in chunks:
        rows = parser.vectors(chunk, length or None)
        length = rows.shape[1]
        missing = missing or not length or bool(np.isnan(rows).any())
        if length:
            low, high = np.fmin(low, np.fmin.reduce(rows)), np.fmax(high, np.fmax.reduce(rows))
    fit: Encoder = {"missing_flag": missing, "length": length}
    middle = (low + high) / 2
    far = np.abs(middle) * 2**-24 > _LOSS * np.maximum(high - low, 1)
    far &= (high > low) | (np.abs(middle) > 2**24)  # a smaller constant loses nothing
    return fit | {"centres": np.where(far, middle, 0).tolist()} if far.any() else fit


def _quantile(values: np.ndarray, share: float) -> float:
    """Return one of the values, which are reordered."""
    if not len(values):
        return 0.0
    return float(np.quantile(values, share, method="lower", overwrite_input=True))
