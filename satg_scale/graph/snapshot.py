"""A snapshot: the relations as of one time, and their union, cut from the records."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from satg_scale.data.records import Packing
from satg_scale.engine import Budget, Cost, Workspace
from satg_scale.graph.dataset import Dataset
from satg_scale.graph.problem_size import ProblemSize
from satg_scale.graph.records import Records
from satg_scale.graph.relation import Relation, beside
from satg_scale.graph.relations import Relations
from satg_scale.graph.summaries import chosen, profile, profile_width
from satg_scale.graph.view import View
from satg_scale.kernels.half import to_float16
from satg_scale.kernels.records import select

RECORD_WORD, RECORD_PASS = 2.5, 5  # nanoseconds to read a word, and to pass over a record


def take_snapshot(
    workspace: Workspace,
    dataset: Dataset,
    relations: Relations,
    now: float | None = None,
    tag: str = "",
) -> View:
    """Without `now`, of all the edges that were read."""
    if relations.plain:
        return View(dataset.graph, (dataset.graph,))
    records, keys, period = dataset.records, dataset.graph.keys, dataset.metadata.period
    assert records is not None
    cut, now = now is not None, now if now is not None else period["now"] if period else np.inf
    centres = relations.edge_schema and relations.edge_schema["centres"]
    recipe = {"records": records.digest, "relations": [relations.names, centres], "now": [cut, now]}
    with workspace.stage(f"relations{tag}", "relations", **recipe) as stage:
        weighted, table = (
            records.packing.weighted,
            stage.table("profile", keys, "f2", profile_width(relations)),
        )
        degrees = [stage.table(f"r{r}-degree", keys, np.int32) for r in range(len(relations.names))]
        outputs: list[Any] = [table]
        for degree in degrees:
            outputs += [degree, beside(degree), *[beside(degree, "weights")] * weighted]
        if cut:
            degrees.append(stage.table("degree", keys, np.int32))
            outputs += [degrees[-1], beside(degrees[-1])]
        if not stage.complete:
            stage.fill(outputs, partial(_cut, records, relations, now, cut), work=records.entries)
            stage.facts["entries"] = [[int(d.read(c).sum()) for c in keys.chunks] for d in degrees]
    made = [
        Relation(keys, *each, weighted)
        for each in zip(degrees, stage.facts["entries"], strict=True)
    ]
    graph = Relation(keys, degrees[-1], made.pop().entries) if cut else dataset.graph
    return View(graph, tuple(made), table, now, tag)


def snapshot_cost(problem: ProblemSize, share: float = 1) -> Cost:
    """`load` is of all the edges, and the snapshot has a `share` of them."""
    packing, count = Packing.of(problem.relations.edge_schema), len(problem.relations.names)
    records, each = 2 * problem.edge_rows, records_memory(problem) * problem.engine.together
    return Cost(
        stage="relations",
        seconds=problem.seconds(records * (packing.words * RECORD_WORD + 2 * count * RECORD_PASS)),
        least=each,
        most=each,
        kept=int(4 * records * share * (1 + packing.weighted + bool(problem.snapshots)))
        + problem.rows * (4 * count + 4 + 2 * profile_width(problem.relations)),
        read=4 * records * packing.words,
        files=problem.chunks * (5 * count + 4),
    )


def records_memory(problem: ProblemSize) -> int:
    """Of a task that holds the fullest chunk's records and one relation's figures."""
    packing = Packing.of(problem.relations.edge_schema)
    records = max(problem.entries) * max(2 * problem.edge_rows // max(sum(problem.entries), 1), 1)
    return records * (8 * packing.words + 24) + 160 * problem.chunk_rows * (packing.columns + 1)


def _cut(
    records: Records,
    relations: Relations,
    now: float,
    union: bool,
    chunks: Sequence[int],
    _: Budget,
) -> Iterator[list[np.ndarray]]:
    for chunk in chunks:
        edges, rows = records.read(chunk), records.keys.span(chunk)
        lists = partial(
            select, edges.row, edges.other, first=rows.start, count=rows.stop - rows.start
        )
        profiles, outputs = [], []
        for relation in range(len(relations.names)):
            mask = chosen(edges, relations, relation, now)
            profiles.append(profile(edges, relations, relation, mask, rows))
            outputs += [
                *lists(mask, merge=False),
                *([edges.weight[mask]] if records.packing.weighted else []),
            ]
        outputs += lists(edges.time < now, merge=True) if union else ()
        yield [to_float16(np.hstack(profiles)), *outputs]
