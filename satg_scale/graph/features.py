"""Storing the raw features, with each column's moments."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from satg_scale.data.base import GraphStreams
from satg_scale.engine import Budget, Shard, Stage
from satg_scale.errors import InputError
from satg_scale.graph.texts import Embedded
from satg_scale.kernels.scaling import MOMENTS, moments
from satg_scale.store import Table


def feature_shards(
    stage: Stage, streams: GraphStreams, keys: Table, embedded: list[Embedded]
) -> list[Shard]:
    if not (width := len(streams.metadata.features)):
        return []
    if streams.origin:
        stage.facts["origin"] = streams.origin
    values = stage.table("values", keys, np.float32, width)
    summary = stage.array("moments", len(keys.chunks), 1, np.float64, MOMENTS * width)
    task = partial(_read_features, streams, embedded, values, stage.engine.workers)
    return stage.shards([values, summary], task, per_worker=0, pinned=True)


def _read_features(
    streams: GraphStreams,
    embedded: list[Embedded],
    table: Table,
    threads: int,
    chunks: Sequence[int],
    _: Budget,
) -> Iterator[list[np.ndarray]]:
    pa.set_cpu_count(threads)  # this stream outlasts the others, and takes over their cores
    for chunk, pieces in enumerate(table.rechunk(streams.features())):
        if chunk in chunks:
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
            yield [values, moments(np.ascontiguousarray(values)).reshape(1, -1)]
