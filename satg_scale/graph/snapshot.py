"""The view that the tokens of nodes are computed from: each relation as of one time."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from satg_scale.data.edges.records import Packing
from satg_scale.engine import Cost, Workspace
from satg_scale.graph.dataset import Dataset
from satg_scale.graph.problem_size import ProblemSize
from satg_scale.graph.relation import Relation, adjacency_outputs, count_entries
from satg_scale.graph.relations import Relations
from satg_scale.graph.summaries import profile, profile_width, relation_mask
from satg_scale.graph.view import EdgeChunk, EdgeFilter, View, fill_views, records_for
from satg_scale.kernels.half import to_float16

RECORD_WORD = 2.5  # Nanoseconds to read one word of a record.
RECORD_PASS = 5  # Nanoseconds to pass over a record once.


def take_snapshot(
    workspace: Workspace,
    dataset: Dataset,
    relations: Relations,
    now: float | None = None,
    tag: str = "",
) -> View:
    """Return the view of the edges from before `now`, or else of all the edges that were read."""
    records = records_for(dataset, relations)
    if records is None:
        return View(dataset.graph, (dataset.graph,))
    keys = dataset.graph.keys
    weighted = records.packing.weighted
    stores_union = now is not None  # The union of all the edges is the dataset's graph.
    now = dataset.now if now is None else now

    centres = relations.edge_schema and relations.edge_schema["centres"]
    with workspace.stage(
        f"relations{tag}",
        "relations",
        records=records.digest,
        relations=[relations.names, centres],
        now=[stores_union, now],
    ) as stage:
        profiles = stage.table("profile", keys, np.float16, profile_width(relations))
        outputs: list[Any] = [profiles]
        degrees = []
        for relation in range(len(relations.names)):
            degrees.append(stage.table(f"r{relation}-degree", keys, np.int32))
            outputs += adjacency_outputs(degrees[-1], weighted)
        if stores_union:
            degrees.append(stage.table("degree", keys, np.int32))
            outputs += adjacency_outputs(degrees[-1])
        if not stage.complete:
            arrays = partial(_arrays, relations, weighted, stores_union)
            filters = [EdgeFilter(before=now)]
            fill_views(stage, outputs, dataset.graph, records, filters, EdgeChunk.times, arrays)
            stage.facts["entries"] = [count_entries(degree) for degree in degrees]

    entries = stage.facts["entries"]
    graph = Relation(keys, degrees[-1], entries[-1]) if stores_union else dataset.graph
    each = (Relation(keys, degrees[r], entries[r], weighted) for r in range(len(relations.names)))
    return View(graph, tuple(each), profiles, now, tag)


def _arrays(
    relations: Relations,
    weighted: bool,
    stores_union: bool,
    chunk: EdgeChunk,
    times: np.ndarray,
    edge_filter: EdgeFilter,
) -> Iterator[np.ndarray]:
    visible = edge_filter.visible(times)
    masks = [
        visible & relation_mask(chunk.edges, relations, r) for r in range(len(relations.names))
    ]
    profiles = [
        profile(chunk.edges, relations, relation, chunk.nodes, mask)
        for relation, mask in enumerate(masks)
    ]
    yield to_float16(np.hstack(profiles))
    for mask in masks:
        yield from chunk.adjacency(mask, merge=False)
        if weighted:
            yield chunk.edges.weight[mask]
    if stores_union:
        yield from chunk.adjacency(visible, merge=True)


def snapshot_cost(problem: ProblemSize, share: float = 1) -> Cost:
    """Estimate the cost of a snapshot that has this `share` of the problem's edges."""
    packing = Packing.of(problem.relations.edge_schema)
    relations = len(problem.relations.names)
    records = 2 * problem.edge_rows
    nanoseconds = records * (packing.words * RECORD_WORD + 2 * relations * RECORD_PASS)
    memory = records_memory(problem) * problem.engine.workers_per_machine
    bytes_per_record = 4 * (1 + packing.weighted + bool(problem.snapshots))
    bytes_per_node = 4 * relations + 4 + 2 * profile_width(problem.relations)
    return Cost(
        stage="relations",
        seconds=problem.seconds(nanoseconds),
        min_memory=memory,
        memory=memory,
        kept=int(records * share * bytes_per_record) + problem.rows * bytes_per_node,
        read=4 * records * packing.words,
        files=problem.chunks * (5 * relations + 4),
    )


def records_memory(problem: ProblemSize) -> int:
    """Return the bytes of a task that holds the fullest chunk's records and one summary of them."""
    packing = Packing.of(problem.relations.edge_schema)
    records_per_entry = max(2 * problem.edge_rows // max(sum(problem.entries), 1), 1)
    records = max(problem.entries) * records_per_entry
    return records * (8 * packing.words + 24) + 160 * problem.chunk_rows * (packing.columns + 1)
