"""The functions behind a graph's streams. They run in tasks, and so import nothing heavy."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from satg_scale.data.base import BATCH_BYTES, ArrayStream, EdgeStream, Labels, Pairs, RowReader
from satg_scale.data.database import BLANK, SOURCE, TARGET, Batches, BatchStream
from satg_scale.data.edges.records import Edges, Packing
from satg_scale.data.readers.checks import rows_within


def chained(streams: Sequence[Callable[[], Iterator[Any]]]) -> Iterator[Any]:
    for stream in streams:
        yield from stream()


class EdgeEnd(NamedTuple):
    """The nodes that one end of an edge table refers to."""

    node_type: str | None
    rows: range  # among all nodes

    def among_all(self, cells: pa.Array, where: str) -> np.ndarray:
        rows = rows_within(cells.to_numpy(), len(self.rows), where, self.node_type)
        return rows + self.rows.start if self.rows.start else rows


def endpoints(stream: BatchStream, source: EdgeEnd, target: EdgeEnd, where: str) -> Pairs:
    for batch in stream([SOURCE, TARGET]):
        yield source.among_all(batch[SOURCE], where), target.among_all(batch[TARGET], where)


def pairs_of(stream: BatchStream, source: str, target: str, keys: Sequence[str]) -> Batches:
    """Give two of a table's references as the ends of edges, where neither is blank."""
    for batch in stream([source, target, *keys]):
        cells = {key: batch[key] for key in keys if key in batch.schema.names}
        cells |= {SOURCE: batch[source], TARGET: batch[target]}
        is_whole = (cells[SOURCE].to_numpy() != BLANK) & (cells[TARGET].to_numpy() != BLANK)
        yield pa.record_batch(cells).filter(is_whole)


def bare_records(edges: EdgeStream, packing: Packing, kind: int) -> Iterator[np.ndarray]:
    """Pack edges that have only a type. They are older than any time, and each weighs 1."""
    defaults = [np.array(value) for value in (kind, -np.inf, 1, 0)]
    for sources, targets in edges():
        yield packing.pack(Edges(sources, targets, *defaults))


def stored_records(path: Path, words: int) -> Iterator[np.ndarray]:
    step = BATCH_BYTES // (4 * words) * words
    with path.open("rb") as file:
        while len(found := np.fromfile(file, np.int32, step)):
            yield found.reshape(-1, words)


def stored_endpoints(records: ArrayStream) -> Pairs:
    return ((words[:, 0], words[:, 1]) for words in records())


def stored_batches(path: Path, keys: Sequence[str]) -> Batches:
    with pa.OSFile(str(path)) as file:
        wanted = [i for i, name in enumerate(pa.ipc.open_file(file).schema.names) if name in keys]
        batches = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=wanted))
        yield from map(batches.get_batch, range(batches.num_record_batches))


def stored_cells(path: Path, rows: int) -> Iterator[pa.Array]:
    """Read the only column of a Parquet file, this many rows at a time."""
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
        yield from (batch[0] for batch in file.iter_batches(rows, use_threads=False))


def compact(cells: pa.Array) -> pa.Array:
    """Copy a slice, which would otherwise be pickled with all of the array that it was cut from."""
    return pa.concat_arrays([cells])


class FeatureBlock(NamedTuple):
    """The features of one type of node."""

    rows: int
    width: int
    values: ArrayStream
    some_rows: RowReader | None = None


def side_by_side(
    blocks: Sequence[FeatureBlock], wanted: range | None = None
) -> Iterator[np.ndarray]:
    """Give each type's features columns of their own, and end with a column that marks the type."""
    columns = sum(block.width for block in blocks)
    step = max(BATCH_BYTES // (4 * (columns + len(blocks))), 1)
    start = before = 0
    for place, block in enumerate(blocks):
        own = range(block.rows)
        if wanted is not None:
            own = own[max(wanted.start - before, 0) : max(wanted.stop - before, 0)]
        before += block.rows
        if not (block.width and own):
            batches = iter([np.empty((len(own), block.width))])
        else:
            batches = block.some_rows(own) if block.some_rows else block.values()
        for batch in batches:
            for first in range(0, len(batch), step):
                values = batch[first : first + step]
                rows = np.zeros((len(values), columns + len(blocks)), np.float32)
                rows[:, start : start + block.width] = values
                rows[:, columns + place] = 1
                yield rows
        start += block.width


def set_aside(labels: Labels | None, nodes: int, path: Path) -> Callable[[], Labels]:
    """Write the labels to a file, so that they are not pickled into every task."""
    if labels is None:
        return partial(Labels.none, nodes)
    arrays: Any = {key: part for key, part in vars(labels).items() if isinstance(part, np.ndarray)}
    np.savez(path, allow_pickle=False, **arrays)
    others = {key: part for key, part in vars(labels).items() if key not in arrays}
    return partial(_stored_labels, path, others)


def _stored_labels(path: Path, others: dict[str, Any]) -> Labels:
    with np.load(path) as arrays:
        return Labels(**others, **arrays)
