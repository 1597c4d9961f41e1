"""The first stages: stream a source's nodes, features and labels into the store."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from satg_scale.cluster.base import Budget, Shard
from satg_scale.errors import InputError
from satg_scale.kernels.scaling import MOMENTS, moments
from satg_scale.sources.base import Facts, Reader, Source
from satg_scale.store import files
from satg_scale.store.graph import Ids, id_keys
from satg_scale.store.stage import Stage
from satg_scale.store.table import Table, chunk_rows_for
from satg_scale.store.workspace import Workspace
from satg_scale.tokens.dataset import PARTS, Dataset
from satg_scale.tokens.edges import merge_edges, scatter_edges


def read_source(space: Workspace, source: Source, check: Callable[[Facts], None]) -> Dataset:
    """Store what the folder lacks of a source. `check` may refuse it before anything is written."""
    of = {part: source.fingerprint(part) for part in ("edges", "features", "labels")}
    with ExitStack() as stack:

        @cache
        def reader() -> Reader:
            prefix = f"satg-source-{files.fingerprint(space.url)}-"
            for left in Path(tempfile.gettempdir()).glob(f"{prefix}*"):  # by a killed run
                shutil.rmtree(left, ignore_errors=True)
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix=prefix))
            return source.open(Path(scratch), space.cluster.memory)

        def stage(name: str, **recipe: Any) -> Stage:
            return stack.enter_context(space.stage(name, PARTS[name], **recipe))

        nodes = stage("nodes", **of)
        facts = Facts(**nodes.facts) if nodes.complete else reader().facts
        check(facts)
        if not nodes.complete:
            space.note(store=None)
        nodes.facts.update(asdict(facts))
        shape = facts.nodes, chunk_rows_for(facts.nodes, len(facts.features))
        keys = nodes.array("keys", *shape, np.uint64)

        with space.stage("labels", PARTS["labels"], source=of["labels"], shape=shape) as labels:
            if not labels.complete:
                _store_labels(labels, reader(), keys)
        graph = stage("graph", source=of["edges"], shape=shape)
        features = stage("features", source=of["features"], shape=shape, names=facts.features)

        # Each of these reads one stream from start to end, so they run beside each other.
        streams = [] if features.complete else _feature_shards(features, reader(), keys)
        streams += [] if graph.complete else scatter_edges(graph, reader(), keys)
        streams += [] if nodes.complete else _node_shards(nodes, reader(), keys)
        space.cluster.run(streams)
        if not graph.complete:
            merge_edges(graph, Ids(keys, facts.numbered))
    return Dataset.of(
        {name: (space.used[name].folder, space.used[name].manifest) for name in PARTS}
    )


def _store_labels(stage: Stage, reader: Reader, keys: Table) -> None:
    labels = reader.labels()
    stage.facts["classes"] = labels.classes
    stage.put(stage.table("codes", keys, np.int32), labels.codes)
    if labels.splits is not None:
        stage.put(stage.table("splits", keys, np.int8, labels.splits.shape[1]), labels.splits)


def _node_shards(stage: Stage, reader: Reader, keys: Table) -> list[Shard]:
    if reader.facts.numbered:
        return stage.shards([keys], partial(_number_keys, Ids(keys, True)), per_worker=0)
    task = partial(_read_ids, reader, keys)
    return stage.shards([keys, Ids(keys, False)], task, per_worker=0, pinned=True)


def _feature_shards(stage: Stage, reader: Reader, keys: Table) -> list[Shard]:
    if not (width := len(reader.facts.features)):
        return []
    values = stage.table("values", keys, np.float32, width)
    summary = stage.array("moments", len(keys.chunks), 1, np.float64, MOMENTS * width)
    task = partial(_read_features, reader, values, stage.cluster.workers)
    return stage.shards([values, summary], task, per_worker=0, pinned=True)


def _number_keys(ids: Ids, chunks: Sequence[int], _: Budget) -> Iterator[list[np.ndarray]]:
    return ([id_keys(ids.read(chunk))] for chunk in chunks)


def _read_ids(reader: Reader, keys: Table, chunks: Sequence[int], _: Budget) -> Iterator[list[Any]]:
    import pyarrow as pa

    for chunk, pieces in enumerate(_rechunk(reader.ids(), keys)):
        if chunk in chunks:
            ids = pa.concat_arrays(pieces)
            yield [id_keys(ids), ids]


def _read_features(
    reader: Reader, table: Table, threads: int, chunks: Sequence[int], _: Budget
) -> Iterator[list[np.ndarray]]:
    import pyarrow as pa

    pa.set_cpu_count(threads)  # this stream outlasts the others, and takes over their cores
    for chunk, pieces in enumerate(_rechunk(reader.features(), table)):
        if chunk in chunks:
            values = np.concatenate(pieces, dtype=np.float32)
            if not np.isfinite(values).all():
                row, column = np.argwhere(~np.isfinite(values))[0]
                raise InputError(
                    f"{reader.facts.name}: the feature column {reader.facts.features[column]!r} "
                    f"holds {values[row, column]} in row {table.span(chunk).start + row}. "
                    "Replace it with a finite number."
                )
            yield [values, moments(np.ascontiguousarray(values)).reshape(1, -1)]


def _rechunk(batches: Iterable[Any], table: Table) -> Iterator[list[Any]]:
    """The pieces of each chunk, from batches of any length."""
    pieces, chunk, held = [], 0, 0
    for batch in batches:
        while len(batch):
            assert chunk in table.chunks, "a reader gave more rows than it declared"
            wanted = table.size(chunk) - held
            pieces.append(batch[:wanted])
            held, batch = held + len(pieces[-1]), batch[wanted:]
            if held == table.size(chunk):
                yield pieces
                pieces, chunk, held = [], chunk + 1, 0
