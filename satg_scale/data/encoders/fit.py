"""Fitting an encoder to each column. Neither the order of the rows nor their batches matter."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from satg_scale.data.base import MAX_FEATURES
from satg_scale.data.database import DataColumn, DataTable
from satg_scale.data.duck import DuckDB
from satg_scale.data.encoders import categories
from satg_scale.data.encoders.cells import CellParser
from satg_scale.data.encoders.columns import MEND_UNFITTED, ColumnReader
from satg_scale.data.encoders.encode import Encoder, width
from satg_scale.data.encoders.spellings import may_group_thousands, read_scalars
from satg_scale.data.encoders.tags import SEPARATORS, are_tags, separators_in
from satg_scale.data.encoders.text import fit_text, is_free_text
from satg_scale.data.seen_nodes import LATER, SEEN, UNSEEN
from satg_scale.data.summary import Summary
from satg_scale.data.wording import folded, shown
from satg_scale.engine import in_order
from satg_scale.errors import InputError

_LONG = 2**15  # rows
_ROW_BYTES = 48  # A thread holds up to so much of each row of the column that it fits.
_HEAVY_TAIL = 100  # a largest value of this many times the typical one is compressed
_LOSS = 1e-3  # the share of a column's spread that rounding to float32 may cost
_DWARFING = 10  # Idle nodes may widen a column's spread this much before they are compressed.


def fit_encoders(
    db: DuckDB,
    table: DataTable,
    columns: Sequence[DataColumn],
    summary: Summary,
    node_parts: np.ndarray | None = None,
) -> list[Encoder]:
    """Infer the type of each column that has no stated one. `db` counts categories and words.

    Threads take a column each. A node table comes with each node's part in training, in the order
    of its batches.
    """
    reader, parts = ColumnReader(table), node_parts
    if parts is None:
        parts = np.full(sum(map(len, table.cells(columns[0].key))), SEEN, np.int8)
        if texts := [column.name for column in columns if column.stated == "text"]:
            raise InputError(
                f"{table.where}: {shown(texts[0])} is an edge column, and only node columns "
                "can be text. Make it a category, or leave it out."
            )

    def fit_unless_text(column: DataColumn) -> tuple[Encoder, Summary]:
        own, remarks = ColumnReader(table), Summary()
        with own.naming_bad_cell(column, MEND_UNFITTED):
            fitter = _ColumnFitter(db, table.where, own, column, parts, remarks)
            kind = column.stated or fitter.infer(may_be_text=node_parts is not None)
            fit = {} if kind == "text" else fitter.fit(kind)
        return {"column": column.name, "type": kind, **fit}, remarks

    encoders, total = [], 0
    with closing(in_order(fit_unless_text, columns, _fitting_threads(db, len(parts)))) as fitted:
        for column, (encoder, remarks) in zip(columns, fitted, strict=True):
            summary.take(remarks)
            if encoder["type"] == "text":  # Only this thread may start an engine for its words.
                fitter = _ColumnFitter(db, table.where, reader, column, parts, summary)
                with reader.naming_bad_cell(column, MEND_UNFITTED):
                    encoder |= fitter.fit("text")
            encoders.append(encoder)
            total += width(encoders[-1])
            if total > MAX_FEATURES:
                raise InputError(
                    f"{table.where}: the columns up to {shown(column.name)} make {total:,} "
                    f"features, and the limit is {MAX_FEATURES:,}. Use --exclude."
                )
    if any(encoder.get("decimal") == "comma" for encoder in encoders):
        for column, encoder in zip(columns, encoders, strict=True):
            plain = encoder["type"] == "number" and "decimal" not in encoder
            if plain and may_group_thousands(reader.parser, partial(reader.chunks, column)):
                raise InputError(
                    f"{table.where} has decimal commas, so the points in column "
                    f"{shown(column.name)} may mark thousands. If they do, pass --decimal "
                    "comma. If not, write all columns in one way."
                )
    return encoders


def _fitting_threads(db: DuckDB, rows: int) -> int:
    """On short columns most of the work is Python's, in which threads only hinder each other."""
    return 1 if rows < _LONG else max(min(db.threads, db.memory // (_ROW_BYTES * rows)), 1)


@dataclass
class _ColumnFitter:
    """Every cell must suit the column's type, but only the rows that training sees shape it."""

    db: DuckDB
    where: str
    reader: ColumnReader
    column: DataColumn
    parts: np.ndarray
    summary: Summary

    def infer(self, may_be_text: bool) -> str:
        parser = self.reader.parser
        kind = parser.infer(self.column.type, self._chunks())
        if kind != "category":
            return kind
        if are_tags(self._counts.values):
            return "tags"
        is_text = may_be_text and is_free_text(self.db, parser, self._seen_chunks())
        return "text" if is_text else kind

    def fit(self, kind: str) -> Encoder:
        parser = self.reader.parser
        if kind == "category":
            return self._fit_category()
        if kind == "tags":
            is_text = pa.types.is_string(self.column.type)
            separators = separators_in(self._counts.values) if is_text else SEPARATORS
            return categories.fit_tags(self.db, parser, self._parted_chunks(), separators)
        if kind == "text":
            rows = int(np.count_nonzero(self.parts != LATER))
            return fit_text(self.db, parser, self._seen_chunks(), rows)
        if kind == "list":
            return _fit_list(
                parser, (c.filter(parts != LATER) for c, parts in self._parted_chunks())
            )
        values, spelling = read_scalars(parser, self._chunks, kind)
        values, seen = values[self.parts != LATER], self.parts[self.parts != LATER] > UNSEEN
        if seen.all():
            return _fit_scalars(values, kind) | spelling
        fit = _fit_scalars(values[seen], kind)
        return fit | _against_idle(fit, values, seen) | spelling

    def _fit_category(self) -> Encoder:
        name, counts = self.column.name, self._counts
        stated = map(folded, self.reader.parser.options.column_type)
        folds = f"{folded(name)}=category" not in stated
        fit = categories.fit_category(counts, int(np.count_nonzero(self.parts > UNSEEN)), folds)
        if "folded" in fit:
            categories.note_spellings(name, counts, self.summary)
        if not self.column.stated:
            categories.ask_if_numbers(self.where, name, counts, self.summary)
        return fit

    @cached_property
    def _counts(self) -> categories.Counts:
        texts = ((self.reader.parser.text(chunk), parts) for chunk, parts in self._parted_chunks())
        return categories.count_values(self.db, texts)

    def _chunks(self) -> Iterator[pa.Array]:
        return self.reader.chunks(self.column)

    def _parted_chunks(self) -> Iterator[tuple[pa.Array, np.ndarray]]:
        start = 0
        for chunk in self._chunks():
            yield chunk, self.parts[start : start + len(chunk)]
            start += len(chunk)

    def _seen_chunks(self) -> Iterator[pa.Array]:
        return (chunk.filter(parts > UNSEEN) for chunk, parts in self._parted_chunks())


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


def _against_idle(fit: Encoder, values: np.ndarray, seen: np.ndarray) -> Encoder:
    """Compress idle nodes' values where they would set the scale, and so flatten the others'."""
    present = ~np.isnan(values)
    ours = np.sort(values[seen & present])
    if fit["asinh_scale"] or not len(ours) or ours[0] == ours[-1]:
        return {}
    if values[present].std() < _DWARFING * ours.std():
        return {}
    return {"centre": fit["fill"], "asinh_scale": float(ours.std())}


def _is_lost_in_float32(values: np.ndarray) -> bool:
    """Return whether the values lie so far from zero that rounding would blur their differences."""
    error = np.abs(values - values.astype(np.float32)).max(initial=0)
    if not error:
        return False
    median = _quantile(values, 0.5)
    distances = np.abs(values - median)
    spread = _quantile(distances[distances != 0], 0.5)
    return bool(min(error, abs(median) * 2**-24) > _LOSS * spread)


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
