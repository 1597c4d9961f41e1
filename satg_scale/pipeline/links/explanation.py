"""Why one node's best pairs score as they do."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.graph import Dataset, View
from satg_scale.graph.candidates import CandidateWalker
from satg_scale.graph.link_views import stored_views
from satg_scale.graph.links import Links
from satg_scale.graph.other_edges import candidates_in
from satg_scale.pipeline.defaults import DEFAULT_TOP
from satg_scale.pipeline.examples import Inference
from satg_scale.pipeline.links.request import find_rows
from satg_scale.pipeline.links.scoring import PairScorer, ranks_within
from satg_scale.pipeline.stored_run import StoredRun
from satg_scale.store import Folder, Table
from satg_scale.store.ownership import METRICS, PREDICTIONS
from satg_scale.store.parquet import each_row_group
from satg_scale.tasks import Link
from satg_scale.tokens.pairs import PairSequences

_EXPLAINED_PAIRS, _LISTED_IDS = 5, 5
_WALKER_BYTES = 2**28


def explain_run(run: StoredRun, node: str) -> dict[str, Any]:
    """Explain the node's best pairs among those that the run was given, or else its candidates."""
    settings = json.loads(Folder(run.url, run.record["checksums"]).read(METRICS))["settings"]
    sequences = _stored_sequences(run)
    source = _find_source(run.dataset, sequences.links, node)
    given = _given_targets(run, sequences.links, source) if settings.get("pairs") else None
    scorer = PairScorer(run.model.head, sequences, settings["precision"])
    return _explain(scorer, run.dataset, source, settings.get("top") or DEFAULT_TOP, given)


def explain_inference(inference: Inference, node: str) -> dict[str, Any]:
    dataset = inference.prepared.dataset
    scorer = PairScorer.of(inference.model.head, inference.prepared)
    return _explain(
        scorer, dataset, _find_source(dataset, scorer.sequences.links, node), DEFAULT_TOP
    )


def _explain(
    scorer: PairScorer, dataset: Dataset, source: int, top: int, targets: np.ndarray | None = None
) -> dict[str, Any]:
    sequences, ids = scorer.sequences, dataset.ids
    walker = CandidateWalker.of(sequences.view, _WALKER_BYTES)
    if targets is None:
        sources = np.array([source])
        targets = candidates_in(sequences.view, walker, sources, sequences.links.targets, top)[:, 1]
    pairs = np.column_stack([np.full_like(targets, source), targets])
    rows, baselines = sequences.rows(pairs, walker)
    lifts = scorer.lifts(rows)
    best = np.argsort(ranks_within(pairs[:, 0], lifts, baselines[:, -1]))[:_EXPLAINED_PAIRS]

    def neighbours_of(node: int) -> np.ndarray:
        (_, neighbours), _ = sequences.view.graph.take(np.array([node]))
        return neighbours

    neighbours, explained = neighbours_of(source), []
    for rank, pair in enumerate(best.tolist(), 1):
        common = np.intersect1d(neighbours, neighbours_of(targets[pair]))
        rarest = common[np.argsort(walker.degree[common], kind="stable")[:_LISTED_IDS]]
        explained.append(
            {
                "target": ids.take([targets[pair]])[0],
                "score": float(scorer.head.task.in_units(lifts)[pair]),
                "rank": rank,
                "degree": int(walker.degree[targets[pair]]),
                "common_neighbours": len(common),
                "through": ids.take(rarest),
                "reasons": _reasons(scorer, rows[[pair]]),
            }
        )
    (name,) = ids.take([source])
    return {"task": Link.name, "id": name, "degree": len(neighbours), "pairs": explained}


def _stored_sequences(run: StoredRun) -> PairSequences:
    dataset, graph = run.dataset, run.dataset.graph
    links, view = Links.of(dataset.metadata, run.model.settings), View(graph, (graph,))
    if not links.relations.plain:
        others = run.model.recipe.other_relations
        (view,) = stored_views(*run.stage("link-graph"), graph.keys, others)
    components = Table.open(run.stage("link-features")[0], "own") if dataset.features else None
    sequences = PairSequences(links, view, components, run.arrays())
    run.check_unchanged(sequences)
    return sequences


def _find_source(dataset: Dataset, links: Links, node: str) -> int:
    name = pa.array([node.encode(errors="backslashreplace")], pa.string())
    return int(find_rows(dataset.ids, dataset.metadata.name, name, links.types[0])[0])


def _given_targets(run: StoredRun, links: Links, source: int) -> np.ndarray | None:
    """Return the nodes that a run's predictions pair the source with, if there are any."""
    ids = run.dataset.ids
    name = ids.take_sorted(np.array([source]))[0]
    parts = [
        pairs["target"].filter(pc.equal(pairs["source"], name))
        for pairs in each_row_group(f"{run.url}/{PREDICTIONS}", ["source", "target"])
    ]
    names = pa.chunked_array([chunk for part in parts for chunk in part.chunks], name.type).unique()
    return find_rows(ids, run.url, names, links.types[1]) if len(names) else None


def _reasons(scorer: PairScorer, row: np.ndarray) -> list[dict[str, Any]]:
    """Return what each topic adds to the log odds, against a typical random pair."""
    topics = scorer.sequences.topics
    totals = dict.fromkeys(topics, 0.0)
    for topic, share in zip(topics, scorer.head.evidence(row)[0].tolist(), strict=True):
        totals[topic] += share
    ranked = sorted(totals.items(), key=lambda item: -abs(item[1]))
    return [{"reason": topic, "strength": strength} for topic, strength in ranked]
