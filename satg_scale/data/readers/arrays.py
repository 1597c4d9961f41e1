"""Building a database from arrays whose nodes are row numbers. No id is looked up or joined."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.base import (
    BATCH_BYTES,
    MAX_FEATURES,
    ArrayStream,
    EdgeStream,
    Pairs,
    RowReader,
)
from satg_scale.data.database import (
    NODE,
    SOURCE,
    TARGET,
    TIME,
    Batches,
    BatchStream,
    DataColumn,
    DataTable,
)
from satg_scale.data.readers import checks, gzip_csv
from satg_scale.data.readers.archive import Archive
from satg_scale.errors import InputError

_LEAST_DIVIDED_VALUES = 2**24  # a smaller array is read by one task
_PARTS = ("train", "valid", "test")


@dataclass(frozen=True)
class NodeArray:
    """An array with a row for each node, which is read in batches wherever it lies."""

    where: str
    shape: tuple[int, ...]
    dtype: np.dtype
    batches: ArrayStream
    rows: RowReader | None = None  # if it can be entered at any row
    checks: Sequence[EdgeStream] = ()  # these verify what reading by `rows` cannot

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])

    @classmethod
    def held(cls, values: Any, where: str) -> "NodeArray":
        """Wrap a NumPy array or a SciPy CSR matrix."""
        if not isinstance(values, np.ndarray):
            # A sparse matrix is never centred. One column may be labels, whose type matters.
            if math.prod(values.shape[1:]) == 1:
                values = values.toarray()
            elif values.dtype.kind in "biuf":
                values = values.astype(np.float32, copy=False)
        return cls(where, values.shape, values.dtype, partial(_held_rows, values))

    @classmethod
    def archived(cls, archive: Archive, name: str, scratch: Path) -> "NodeArray":
        shape, by_columns, dtype = archive.header(name)
        rows = partial(archive.rows, name, scratch)
        if by_columns or not archive.is_stored([name]) or math.prod(shape) < _LEAST_DIVIDED_VALUES:
            return cls(archive.where(name), shape, dtype, rows)
        return cls(archive.where(name), shape, dtype, rows, rows, [partial(archive.check, [name])])

    @classmethod
    def in_csv(cls, url: str, rows: int, dtype: type[np.number]) -> "NodeArray":
        shape = rows, gzip_csv.count_columns(url)
        return cls(url, shape, np.dtype(dtype), partial(csv_rows, url, shape, dtype))


def csv_rows(url: str, shape: tuple[int, int], dtype: type[np.number]) -> Iterator[np.ndarray]:
    return checks.counted(gzip_csv.read_batches(url, dtype, shape[1]), shape[0], url)


def _held_rows(values: Any) -> Iterator[np.ndarray]:
    if values.dtype == object:  # in one batch, so that all its values get one type
        yield values
        return
    step = max(1, BATCH_BYTES // (4 * math.prod(values.shape[1:])))
    for start in range(0, values.shape[0], step):
        batch = values[start : start + step]
        yield batch if isinstance(batch, np.ndarray) else batch.toarray()


def held_pairs(edges: np.ndarray) -> Pairs:
    """Yield the edges of a (2, edges) array."""
    step = BATCH_BYTES // 16
    for start in range(0, edges.shape[1], step):
        yield edges[0, start : start + step], edges[1, start : start + step]


def node_table(count: int, features: NodeArray | None, name: str | None = None) -> DataTable:
    """Its one column is the feature matrix, which may have no width."""
    listed = features is not None
    features = features or NodeArray.held(np.empty((count, 0), np.float32), "The graph")
    shape, where = features.shape, features.where
    if len(shape) != 2 or shape[0] != count:
        raise InputError(
            f"{where} has shape {shape}, but the graph has {count:,} nodes. "
            "Give a matrix with one row for each node."
        )
    if features.dtype.kind not in "biuf":
        raise InputError(
            f"{where} holds {features.dtype} values. Convert the features to real numbers."
        )
    if shape[1] > MAX_FEATURES:
        raise InputError(
            f"{where} has {shape[1]:,} columns and the limit is {MAX_FEATURES:,}. "
            "Drop or project some."
        )
    kind = pa.list_(pa.from_numpy_dtype(_arrow_dtype(features.dtype)), shape[1])
    return DataTable(
        name=name,
        where=where,
        rows=count,
        streams=[partial(_matrix_batches, features)] if shape[1] else [],
        checks=[partial(_edge_batches, check, None) for check in features.checks],
        matrix_rows=features.rows and partial(_matrix_rows, features.rows, features.dtype),
        columns=[DataColumn("x", "x", kind, "matrix")],
        listed=listed,
    )


def _arrow_dtype(dtype: np.dtype) -> np.dtype:
    """Return a type for these numbers that Arrow and NumPy can share without copying."""
    if dtype.kind == "b" or dtype == np.float16:
        return np.dtype(np.float32)
    return np.dtype(np.float64) if dtype.itemsize > 8 else dtype.newbyteorder("=")


def _matrix_rows(read: RowReader, dtype: np.dtype, span: range) -> Iterator[np.ndarray]:
    return (rows.astype(_arrow_dtype(dtype), copy=False) for rows in read(span))


def _matrix_batches(array: NodeArray, keys: Sequence[str]) -> Batches:
    for rows in array.batches():
        values = np.ascontiguousarray(rows, _arrow_dtype(array.dtype)).ravel()
        yield pa.record_batch({"x": pa.FixedSizeListArray.from_arrays(values, array.shape[1])})


@dataclass(frozen=True)
class EdgeArray:
    """One type's edges. Each end is a row of its own type of node."""

    where: str
    rows: int
    streams: Sequence[EdgeStream]
    checks: Sequence[EdgeStream] = ()  # as in a DataTable
    times: np.ndarray | None = None  # float64, in the order of the only stream

    @classmethod
    def held(cls, edges: np.ndarray, where: str, times: np.ndarray | None = None) -> "EdgeArray":
        return cls(where, edges.shape[1], [partial(held_pairs, edges)], times=times)

    @classmethod
    def in_parts(cls, where: str, rows: int, streams: Sequence[EdgeStream]) -> "EdgeArray":
        """Take an archive's streams. Where there are several, the first only verifies the rest."""
        if len(streams) == 1:
            return cls(where, rows, streams)
        return cls(where, rows, streams[1:], streams[:1])

    def table(
        self, name: str = "", source: str | None = None, target: str | None = None
    ) -> DataTable:
        return DataTable(
            name=name,
            where=self.where,
            rows=self.rows,
            streams=[partial(_edge_batches, stream, self.times) for stream in self.streams],
            checks=[partial(_edge_batches, stream, None) for stream in self.checks],
            references={SOURCE: source, TARGET: target},
            timed=self.times is not None,
        )


def _edge_batches(stream: EdgeStream, times: np.ndarray | None, keys: Sequence[str]) -> Batches:
    first = 0
    for ends in stream():
        batch = pa.record_batch([np.ascontiguousarray(e, np.int64) for e in ends], [SOURCE, TARGET])
        if times is not None:
            batch = batch.append_column(TIME, pa.array(times[first : first + len(batch)]))
        first += len(batch)
        yield batch


def label_table(labels: NodeArray, count: int, node_type: str | None = None) -> DataTable:
    """Wrap one label for each node, or a matrix of several. NaN, None and "" are unknown."""
    shape = labels.shape
    if len(shape) > 2 or shape[:1] != (count,) or 0 in shape[1:]:
        raise InputError(
            f"{labels.where} has shape {shape}, but the graph has {count:,} nodes. "
            "Give one label for each node, with -1 or NaN where it is unknown."
        )
    example = next(labels.batches()) if labels.dtype == object else np.empty(0, labels.dtype)
    kind = _label_cells(example, labels.where).type
    column = DataColumn("label", "label", kind, "label")
    if labels.width > 1:
        column = DataColumn("label", "label", pa.list_(kind, shape[1]), "matrix")
    return _of_nodes(labels.where, count, node_type, [column], partial(_label_batches, labels))


def _label_batches(labels: NodeArray, keys: Sequence[str]) -> Batches:
    first = 0
    for rows in labels.batches():
        cells = _label_cells(rows, labels.where)
        if labels.width > 1:
            cells = pa.FixedSizeListArray.from_arrays(cells, labels.shape[1])
        known = np.flatnonzero(cells.is_valid())  # a large graph may have few
        yield pa.record_batch({NODE: first + known, "label": cells.drop_null()})
        first += len(rows)


def _label_cells(values: np.ndarray, where: str) -> pa.Array:
    values = values.ravel()
    if values.dtype.kind in "iuf":
        values = values.astype(_arrow_dtype(values.dtype), copy=False)
    elif values.dtype.kind in "UST":
        values = values.astype(object)
    try:
        cells = pa.array(values, from_pandas=True)
        if cells.type in (pa.string(), pa.binary(), pa.null()):
            text = cells.cast(pa.string())
            return pc.if_else(pc.equal(text, ""), None, text)
    except pa.ArrowException as error:
        raise InputError(
            f"{where} cannot be read as labels ({error}). Give all numbers or all text."
        ) from error
    if np.dtype(cells.type.to_pandas_dtype()).kind not in "biuf":
        raise InputError(f"{where} holds {values.dtype} values. Give numbers or text.")
    return cells


def mask_tables(
    masks: Sequence[np.ndarray | None], count: int, where: str, node_type: str | None = None
) -> list[DataTable]:
    """Make a table for each split, from the three masks. Each is (nodes,) or (nodes, splits)."""
    given = {part: mask for part, mask in zip(_PARTS, masks, strict=True) if mask is not None}
    width = max((mask.size // count for mask in given.values()), default=0)
    for part, mask in given.items():
        if mask.shape not in ((count,), (count, 1), (count, width)) or (mask != (mask > 0)).any():
            raise InputError(
                f"The {part} mask of {where} holds {mask.dtype} in shape {mask.shape}. "
                f"Give one true or false value for each of the {count:,} nodes."
            )
        given[part] = np.broadcast_to(mask.reshape(count, -1) > 0, (count, width))
    tables = []
    for split in range(width):
        parts = [np.flatnonzero(given[p][:, split] if p in given else []) for p in _PARTS]
        tables.append(split_table(parts, f"The split of {where}", node_type))
    return tables


def split_table(parts: Sequence[np.ndarray], where: str, node_type: str | None = None) -> DataTable:
    """Make one split from the rows that are listed for train, valid and test."""
    codes = np.repeat(np.arange(3, dtype=np.int8), [len(part) for part in parts])
    cells = {NODE: np.concatenate(parts), "split": pa.array(_PARTS).take(codes)}
    column = DataColumn("split", "split", pa.string(), "split")
    return _of_nodes(where, len(codes), node_type, [column], partial(_one_batch, cells))


def listed_labels(nodes: np.ndarray, labels: np.ndarray, where: str) -> DataTable:
    """Make a table of the labels of just these nodes."""
    column = DataColumn("label", "label", pa.from_numpy_dtype(labels.dtype), "label")
    stream = partial(_one_batch, {NODE: nodes, "label": labels})
    return _of_nodes(where, len(nodes), None, [column], stream)


def _one_batch(cells: Mapping[str, Any], keys: Sequence[str]) -> Batches:
    yield pa.record_batch(cells)


def _of_nodes(
    where: str,
    rows: int,
    node_type: str | None,
    columns: list[DataColumn],
    stream: BatchStream,
) -> DataTable:
    references = {NODE: node_type}
    return DataTable(
        name=None, where=where, rows=rows, streams=[stream], columns=columns, references=references
    )
