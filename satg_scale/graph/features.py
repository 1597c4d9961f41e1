"""Storing the raw features, with each column's moments."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from satg_scale.data.base import GraphStreams
from satg_scale.engine import Budget, Shard, Stage, prefetched
from satg_scale.errors import InputError
from satg_scale.graph.scatter import is_pinned, parsing_threads
from satg_scale.graph.texts import Embedded
from satg_scale.kernels.scaling import MOMENTS, moments
from satg_scale.store import Checksums, Table


def feature_shards(
    stage: Stage, streams: GraphStreams, keys: Table, embedded: list[Embedded]
) -> list[Shard]:
    if not (width := len(streams.metadata.features)):
        return []
    if streams.origin:
        stage.facts["origin"] = streams.origin
    values = stage.table("values", keys, np.float32, width)
    summary = stage.array("moments", len(keys.chunks), 1, np.float64, MOMENTS * width)
    task = partial(_read_features, streams, embedded, values, parsing_threads(stage.engine, 1))
    pinned = is_pinned(streams, stage.engine)
    if not streams.feature_rows:
        return stage.shards([values, summary], task, per_worker=0, pinned=pinned)
    checks = [
        stage.shard(partial(_check, each), 0, pinned=pinned) for each in streams.feature_checks
    ]
    return checks + stage.shards([values, summary], task, pinned=pinned)


def _check(stream: Callable[[], Iterator[Any]]) -> Checksums:
    for _ in stream():
        pass
    return {}


def _read_features(
    streams: GraphStreams,
    embedded: list[Embedded],
    table: Table,
    threads: int,
    chunks: Sequence[int],
    _: Budget,
) -> Iterator[list[np.ndarray]]:
    for chunk, pieces in _pieces(streams, table, threads, chunks):
        values = np.concatenate(pieces, dtype=np.float32)
        for each in embedded:
            each.copy_into(values, table.span(chunk))
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise InputError(
                f"{streams.metadata.name}: the feature column "
                f"{streams.metadata.features[column]!r} "
                f"holds {values[row, column]} in row {table.span(chunk).start + row}. "
                "Replace it with a finite number."
            )
        fitted = values[_known_in_training(streams, table.span(chunk))]
        yield [values, moments(np.ascontiguousarray(fitted)).reshape(1, -1)]


def _known_in_training(streams: GraphStreams, rows: slice) -> np.ndarray | slice:
    """Select the nodes that scaling is fitted on. One that is dated later has no part in it."""
    period, times = streams.metadata.period, streams.events and streams.events.of_nodes.get("times")
    return times.read(rows) < period["fitted"] if period and times else slice(None)


def _pieces(
    streams: GraphStreams, table: Table, threads: int, chunks: Sequence[int]
) -> Iterator[tuple[int, list[np.ndarray]]]:
    """Yield the batches that make up each of some ascending chunks, reading as few as can be."""
    first = 0
    if streams.feature_rows:
        first = chunks[0]
        batches = streams.feature_rows(range(table.span(first).start, table.span(chunks[-1]).stop))
    else:
        pa.set_cpu_count(threads)
        batches = prefetched(streams.features())
    numbered = enumerate(table.rechunk(batches, first), first)
    return ((chunk, pieces) for chunk, pieces in numbered if chunk in chunks)
