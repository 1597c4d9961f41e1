"""The first stages: stream a source's nodes, features and labels into the store."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from satg_scale.engine import SCRATCH, Budget, Cost, LocalEngine, Shard, Stage, Workspace
from satg_scale.graph.dataset import PARTS, RECORDS, Dataset
from satg_scale.graph.edges import merge_edges, scatter_edges
from satg_scale.graph.features import feature_shards
from satg_scale.graph.ids import Ids, id_keys
from satg_scale.graph.records import scatter_records, sort_records
from satg_scale.graph.scatter import SPILL_BYTES
from satg_scale.graph.texts import embed_texts
from satg_scale.graph.workload import Workload
from satg_scale.kernels.hashing import draws
from satg_scale.settings import Resources
from satg_scale.sources.base import Facts, Reader, Source
from satg_scale.sources.in_memory import InMemory
from satg_scale.sources.inputs import hashing
from satg_scale.sources.records import Packing
from satg_scale.store import Checksums, Folder, Table, chunk_rows_for, files
from satg_scale.store.formats import FACTS

_CLASSES = f"{SCRATCH}classes.json"
# Nanoseconds: to read a feature value and an edge; to sort an edge; to hash an id.
_TEXT, _BINARY, _MERGE_EDGE, _NODE = (90, 180), (12, 60), 70, 100
_SORT_EDGE, _MOVE_WORD = 150, 10  # of records


def read_source(
    space: Workspace,
    source: Source,
    check: Callable[[Facts], None],
    directed: bool = False,
    embeds: bool = True,
) -> Dataset:
    """Store what the folder lacks of a source. `check` may refuse it before anything is written.

    Unless it `embeds`, the features that a text model would make are zeros.
    """
    with hashing(space.progress):
        of: dict[str, str] = {
            part: source.fingerprint(part) for part in ("edges", "features", "labels")
        }
    with ExitStack() as stack:

        @cache
        def reader() -> Reader:
            prefix = f"satg-source-{files.fingerprint(space.url)}-"
            for left in Path(tempfile.gettempdir()).glob(f"{prefix}*"):  # by a killed run
                shutil.rmtree(left, ignore_errors=True)
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix=prefix))
            return source.open(Path(scratch), space.engine.memory)

        def stage(name: str, **recipe: Any) -> Stage:
            return stack.enter_context(space.stage(name, PARTS.get(name, "edge records"), **recipe))

        facts = _stored_facts(space, of) or reader().facts
        check(facts)
        nodes, engine = stage("nodes", **of, **_of_texts(facts)), space.engine
        if isinstance(source, InMemory):  # read where it lies, and not copied into each task
            engine = LocalEngine(Resources(workers=engine.together))
        if not nodes.complete:
            space.note(store=None)
        nodes.facts.update(FACTS.encode(facts))
        shape = facts.nodes, chunk_rows_for(facts.nodes, len(facts.features))
        keys = nodes.array("keys", *shape, np.uint64)

        with space.stage("labels", PARTS["labels"], source=of["labels"], shape=shape) as labels:
            if not labels.complete:
                engine.run(_label_shards(labels, reader(), keys))
                labels.facts.update(json.loads(labels.folder.read(_CLASSES)))
        graph = stage("graph", source=of["edges"], shape=shape)
        embedded = embed_texts(space, facts, reader, of["features"]) if embeds else []
        vectors = {"embedded": [each.vectors.digest for each in embedded]} if embedded else {}
        features = stage(
            "features", source=of["features"], shape=shape, names=facts.features, **vectors
        )

        # Each of these reads one stream from start to end, so they run beside each other.
        streams = [] if features.complete else feature_shards(features, reader(), keys, embedded)
        streams += [] if graph.complete else scatter_edges(graph, reader(), keys)
        records = (
            stage(RECORDS, source=of["edges"], shape=shape) if directed or facts.scheme else None
        )
        streams += (
            scatter_records(records, reader(), keys) if records and not records.complete else []
        )
        streams += [] if nodes.complete else _node_shards(nodes, reader(), keys)
        engine.run(streams)
        if not graph.complete:
            merge_edges(graph, Ids.of(keys, facts))
        if records and not records.complete:
            sort_records(records, keys, Packing.of(facts.scheme))
    return Dataset.of(
        {
            name: (space.used[name].folder, space.used[name].manifest)
            for name in [*PARTS, *[RECORDS] * bool(records)]
        }
    )


def _stored_facts(space: Workspace, of: dict[str, str]) -> Facts | None:
    """Those of an unchanged source. Encoders are fitted anew whenever the features are made."""
    if not (known := space.finished("nodes")):
        return None
    facts = FACTS.decode(Facts, known.facts)
    unchanged = known.fingerprint == files.fingerprint(of | _of_texts(facts))
    return facts if unchanged and (not facts.encoders or space.is_sound("features")) else None


def _of_texts(facts: Facts) -> dict[str, Any]:
    """The same table may have been stored with its text as a category, or by another model."""
    return {"texts": facts.texts} if facts.texts else {}


def reading_cost(load: Workload) -> Cost:
    """The features are one stream, and the edges are scattered beside it."""
    values, pairs, engine = load.rows * load.features, 16 * load.edge_rows, load.engine
    value, edge = _BINARY if load.binary else _TEXT
    features, edges = values * value / 1e9, load.edge_rows * edge / 1e9
    merging = 14 * max(load.entries) * max(2 * load.edge_rows // max(sum(load.entries), 1), 1)
    words = 0 if load.relations.plain else Packing.of(load.relations.scheme).words
    records, merging = 8 * words * load.edge_rows, merging * max(14, 8 * words + 24) // 14
    sorting = bool(words) * load.edge_rows * (_SORT_EDGE + 2 * words * _MOVE_WORD)
    least = max(merging, 12 * load.chunk_rows * load.features) + 2**25
    spill = min(pairs, engine.budget.memory // 4, SPILL_BYTES)
    streams = max(features, edges, (features + edges) / min(engine.workers, 2))
    return Cost(
        stage="reading",
        seconds=streams + load.seconds(load.edge_rows * _MERGE_EDGE + load.nodes * _NODE + sorting),
        least=least * engine.together,
        most=(least + spill) * engine.together,
        kept=records + 4 * (values + sum(load.entries)) + (20 if load.binary else 64) * load.rows,
        scratch=pairs + records,
        read=pairs + records,
        files=load.chunks * 9,
    )


def _label_shards(stage: Stage, reader: Reader, keys: Table) -> list[Shard]:
    return [stage.shard(partial(_store_labels, reader, stage.folder, keys), 1, pinned=True)]


def _store_labels(reader: Reader, folder: Folder, keys: Table) -> Checksums:
    labels = reader.labels()
    task = {} if labels.task == "classify" else {"task": labels.task}
    written = folder.write(_CLASSES, json.dumps({"classes": labels.classes, **task}).encode())
    cases, chunk_rows = len(labels.codes), keys.chunk_rows
    arrays = {"codes": labels.codes.astype(np.int32, copy=False), "values": labels.values}
    arrays["splits"] = None if labels.splits is None else labels.splits.astype(np.int8, copy=False)
    if labels.times is not None:
        chunk_rows = chunk_rows_for(cases, len(reader.facts.features))
        arrays |= {"nodes": labels.nodes, "times": labels.times}
        arrays["keys"] = draws(np.arange(cases, dtype=np.uint64), "case")
    for name, values in arrays.items():
        if values is not None:
            table = Table(folder, name, cases, chunk_rows, values.dtype, values.shape[1:])
            written |= table.declare()
            for chunk in table.chunks:
                if table.key(chunk) not in folder.checksums:
                    written |= table.write(chunk, values[table.span(chunk)])
    return written


def _node_shards(stage: Stage, reader: Reader, keys: Table) -> list[Shard]:
    if (ids := Ids.of(keys, reader.facts)).numbered:
        return stage.shards([keys], partial(_number_keys, ids), per_worker=0)
    return stage.shards([keys, ids], partial(_read_ids, reader, ids), per_worker=0, pinned=True)


def _number_keys(ids: Ids, chunks: Sequence[int], _: Budget) -> Iterator[list[np.ndarray]]:
    return ([id_keys(ids.named(chunk, ids.read(chunk)))] for chunk in chunks)


def _read_ids(reader: Reader, ids: Ids, chunks: Sequence[int], _: Budget) -> Iterator[list[Any]]:
    for chunk, pieces in enumerate(ids.keys.rechunk(reader.ids())):
        if chunk in chunks:
            given = pa.concat_arrays(pieces)
            yield [id_keys(ids.named(chunk, given)), given]
