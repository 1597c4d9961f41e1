"""The first stages: stream a source's nodes, features and labels into the store."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from satg_scale.data.base import GraphStreams, Metadata, Source
from satg_scale.data.edges.records import Packing
from satg_scale.engine import SCRATCH, Budget, Cost, LocalEngine, Shard, Stage, Workspace
from satg_scale.errors import ReaderError
from satg_scale.graph.dataset import OPTIONAL_STAGE_TITLES, RECORDS, STAGE_TITLES, Dataset
from satg_scale.graph.edges import merge_edges, scatter_edges
from satg_scale.graph.events import EVENTS, scatter_events, sort_events
from satg_scale.graph.features import feature_shards
from satg_scale.graph.ids import Ids, id_keys
from satg_scale.graph.opening import Fingerprinted, open_source
from satg_scale.graph.problem_size import ProblemSize
from satg_scale.graph.records import scatter_records, sort_records
from satg_scale.graph.scatter import SPILL_BYTES
from satg_scale.graph.texts import embed_texts
from satg_scale.kernels.hashing import draws
from satg_scale.settings import Resources
from satg_scale.store import Checksums, Folder, Table, chunk_rows_for, files

_CLASSES = f"{SCRATCH}classes.json"
_HISTORY_WIDTH = 512  # A chunk of examples leaves room for so many values of their histories.
# Nanoseconds: to read a feature value and an edge; to sort an edge; to hash an id.
_TEXT, _BINARY, _MERGE_EDGE, _NODE = (90, 180), (12, 60), 70, 100
_SORT_EDGE, _MOVE_WORD = 150, 10  # of records


def read_source(
    workspace: Workspace,
    source: Source,
    check: Callable[[Metadata], None],
    directed: bool = False,
    embeds: bool = True,
) -> Dataset:
    """Store what the folder lacks of a source. `check` may refuse it before anything is written.

    Unless it `embeds`, the features that a text model would make are zeros.
    """
    found = Fingerprinted.of(source, {}, workspace.progress)
    while True:
        try:
            return _store(workspace, found, check, directed, embeds)
        except ReaderError as error:  # In the end, the driver's own machine is chosen.
            workspace.progress.say(f"{error} Another takes over.")


def _store(
    workspace: Workspace,
    found: Fingerprinted,
    check: Callable[[Metadata], None],
    directed: bool,
    embeds: bool,
) -> Dataset:
    source, fingerprints, _ = found
    with ExitStack() as stack:

        @cache
        def opened() -> GraphStreams:
            return stack.enter_context(open_source(workspace, found))

        def stage(name: str, **recipe: Any) -> Stage:
            return stack.enter_context(
                workspace.stage(name, (STAGE_TITLES | OPTIONAL_STAGE_TITLES)[name], **recipe)
            )

        metadata = _stored_metadata(workspace, fingerprints, source.for_links) or opened().metadata
        check(metadata)
        nodes = stage("nodes", **fingerprints, texts=metadata.texts, for_links=metadata.for_links)
        engine = workspace.engine
        if source.in_memory:
            engine = LocalEngine(Resources(workers=engine.workers_per_machine))
        if metadata.node_types and not metadata.numbered:  # Any table can decide a node's type.
            joint = files.fingerprint([fingerprints, list(metadata.node_types)])
            fingerprints = dict.fromkeys(fingerprints, joint)
        if not nodes.complete:
            workspace.update_index(store=None)
        nodes.facts.update(asdict(metadata))
        chunk_rows = chunk_rows_for(metadata.nodes, len(metadata.features))
        keys = nodes.array("keys", metadata.nodes, chunk_rows, np.uint64)
        shape = keys.rows, keys.chunk_rows

        labels = stage("labels", source=fingerprints["labels"], shape=shape)
        graph = stage("graph", source=fingerprints["edges"], shape=shape)
        embedded = (
            embed_texts(workspace, metadata, opened, fingerprints["features"]) if embeds else []
        )
        vectors = [each.vectors.digest for each in embedded]
        features = stage(
            "features",
            source=fingerprints["features"],
            shape=shape,
            names=metadata.features,
            encoders=metadata.encoders,  # They depend on which nodes have edges and labels.
            embedded=vectors,
        )

        # These run beside each other, since a stream that cannot be divided is one long shard.
        shards: list[Shard] = []
        if not features.complete:
            shards += feature_shards(features, opened(), keys, embedded)
        if not graph.complete:
            shards += scatter_edges(graph, opened(), keys)
        records = None
        if directed or metadata.edge_schema:
            records = stage(RECORDS, source=fingerprints["edges"], shape=shape)
            if not records.complete:
                shards += scatter_records(records, opened(), keys)
        events = None
        if metadata.event_schema:
            events = stage(EVENTS, source=fingerprints["edges"], shape=shape)
            if not events.complete:
                shards += scatter_events(events, opened(), keys)
        if not nodes.complete:
            shards += _node_shards(nodes, opened(), keys)
        if not labels.complete:
            shards += _label_shards(labels, opened(), keys)
        engine.run(shards)
        if not labels.complete:
            labels.facts.update(json.loads(labels.folder.read(_CLASSES)))
        if not graph.complete:
            merge_edges(graph, Ids.of(keys, metadata))
        if records and not records.complete:
            sort_records(records, keys, Packing.of(metadata.edge_schema))
        if events and not events.complete:
            sort_events(events, metadata)
    optional = [name for name, each in ((RECORDS, records), (EVENTS, events)) if each]
    used = {name: workspace.used[name] for name in (*STAGE_TITLES, *optional)}
    return Dataset.of({name: (each.folder, each.manifest) for name, each in used.items()})


def _stored_metadata(workspace: Workspace, of: dict[str, str], for_links: bool) -> Metadata | None:
    """Return an unchanged source's metadata, unless its encoders will be fitted anew."""
    if not (known := workspace.complete_manifest("nodes")):
        return None
    metadata = Metadata(**known.facts)
    if metadata.for_links not in (None, for_links):
        return None
    # A text model's name may have come to stand for other weights.
    recipe = of | {"texts": metadata.texts, "for_links": metadata.for_links}
    if known.fingerprint != files.fingerprint(recipe):
        return None
    return None if metadata.encoders and not workspace.is_intact("features") else metadata


def reading_cost(problem: ProblemSize) -> Cost:
    """Estimate the cost of one stream of features, with the edges scattered beside it."""
    engine, edge_rows = problem.engine, problem.edge_rows
    values = problem.rows * problem.features
    has_records = problem.edge_schema or problem.relations.directed
    words = Packing.of(problem.edge_schema).words if has_records else 0
    pairs = 16 * edge_rows  # bytes
    records = 8 * words * edge_rows

    value, edge = _BINARY if problem.binary else _TEXT
    features = values * value / 1e9  # seconds
    edges = edge_rows * edge / 1e9
    streams = max(features, edges, (features + edges) / min(engine.workers, 2))
    sorting = edge_rows * (_SORT_EDGE + 2 * words * _MOVE_WORD) if words else 0

    repeats = max(2 * edge_rows // max(sum(problem.entries), 1), 1)
    merging = max(problem.entries) * repeats * max(14, 8 * words + 24)
    least = max(merging, 12 * problem.chunk_rows * problem.features) + 2**25
    spill = min(pairs, engine.budget.memory // 4, SPILL_BYTES)
    return Cost(
        stage="reading",
        seconds=streams
        + problem.seconds(problem.edge_rows * _MERGE_EDGE + problem.nodes * _NODE + sorting),
        min_memory=least * engine.workers_per_machine,
        memory=(least + spill) * engine.workers_per_machine,
        kept=records
        + 4 * (values + sum(problem.entries))
        + (20 if problem.binary else 64) * problem.rows,
        scratch=pairs + records,
        read=pairs + records,
        files=problem.chunks * 9,
    )


def _label_shards(stage: Stage, streams: GraphStreams, keys: Table) -> list[Shard]:
    return [stage.shard(partial(_store_labels, streams, stage.folder, keys), 1, pinned=True)]


def _store_labels(streams: GraphStreams, folder: Folder, keys: Table) -> Checksums:
    labels = streams.labels()
    described = {name: getattr(labels, name) for name in ("classes", "task", "splits_on_request")}
    written = folder.write(_CLASSES, json.dumps(described).encode())
    examples, chunk_rows = len(labels.codes), keys.chunk_rows
    arrays = {"codes": labels.codes.astype(np.int32, copy=False), "values": labels.values}
    arrays["splits"] = None if labels.splits is None else labels.splits.astype(np.int8, copy=False)
    if labels.times is not None:
        histories = _HISTORY_WIDTH if streams.events else 0
        chunk_rows = chunk_rows_for(examples, len(streams.metadata.features) + histories)
        arrays |= {"nodes": labels.nodes, "times": labels.times}
        ranks = np.argsort(np.argsort(labels.times, kind="stable"))  # Later labels change none.
        arrays["keys"] = draws(ranks.astype(np.uint64), "case")
    for name in arrays:  # Chunks that another release stored are kept, and so is their size.
        if f"{name}/zarr.json" in folder.checksums:
            chunk_rows = Table.open(folder, name).chunk_rows
    for name, values in arrays.items():
        if values is not None:
            table = Table(folder, name, examples, chunk_rows, values.dtype, values.shape[1:])
            if f"{name}/zarr.json" not in folder.checksums:
                written |= table.declare()
            for chunk in table.chunks:
                if table.key(chunk) not in folder.checksums:
                    written |= table.write(chunk, values[table.span(chunk)])
    return written


def _node_shards(stage: Stage, streams: GraphStreams, keys: Table) -> list[Shard]:
    if (ids := Ids.of(keys, streams.metadata)).numbered:
        return stage.shards([keys], partial(_number_keys, ids), per_worker=0)
    return stage.shards(
        [keys, ids.stored], partial(_read_ids, streams, ids), per_worker=0, pinned=True
    )


def _number_keys(ids: Ids, chunks: Sequence[int], _: Budget) -> Iterator[list[np.ndarray]]:
    return ([id_keys(ids.named(chunk, ids.read(chunk)))] for chunk in chunks)


def _read_ids(
    streams: GraphStreams, ids: Ids, chunks: Sequence[int], _: Budget
) -> Iterator[list[Any]]:
    for chunk, pieces in enumerate(ids.keys.rechunk(streams.ids())):
        if chunk in chunks:
            given = pa.concat_arrays(pieces)
            yield [id_keys(ids.named(chunk, given)), given]
