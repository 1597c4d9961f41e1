"""Why one node's best pairs score as they do."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from satg_scale.engine import Budget
from satg_scale.errors import StoreError
from satg_scale.graph import Dataset
from satg_scale.graph.candidates import CandidateWalker
from satg_scale.graph.links import Links
from satg_scale.graph.views import View, stored_views
from satg_scale.models.values import values_of
from satg_scale.pipeline.links.answers import rows_named
from satg_scale.pipeline.links.graphs import inputs_digest
from satg_scale.pipeline.links.scoring import Scorer, ranks_within
from satg_scale.settings import Settings
from satg_scale.store import Folder, Table, files, stored
from satg_scale.store.output import resolved
from satg_scale.store.ownership import PREDICTIONS
from satg_scale.tasks.link import Link
from satg_scale.tokens.pairs import PairTokens

DEFAULT_TOP = 10
_PAIRS, _LISTED_IDS = 5, 5
_BUDGET = Budget(2**28)


def explain_pairs(
    scorer: Scorer, dataset: Dataset, source: int, top: int, targets: np.ndarray | None = None
) -> dict[str, Any]:
    """The best of some `targets`, or else of the candidates for `top` recommendations."""
    tokens, head, ids = scorer.tokens, scorer.head, dataset.ids
    walker = CandidateWalker(tokens.view.graph, _BUDGET.memory)
    if targets is None:
        targets = walker.candidates(np.array([source]), tokens.links.targets, top)[:, 1]
    pairs = np.column_stack([np.full_like(targets, source), targets])
    rows, baselines = tokens.rows(pairs, walker)
    lifts = scorer.lifts(rows, "cpu", _BUDGET)
    best = np.argsort(ranks_within(pairs[:, 0], lifts, baselines[:, -1]))[:_PAIRS]

    def neighbours(node: int) -> np.ndarray:
        return walker.neighbours(np.array([node])).bags.members

    own, told = neighbours(source), []
    for rank, pair in enumerate(best.tolist(), 1):
        common = np.intersect1d(own, neighbours(targets[pair]))
        rarest = common[np.argsort(walker.degree[common], kind="stable")[:_LISTED_IDS]]
        told.append(
            {
                "target": ids.take([targets[pair]])[0],
                "score": float(head.task.in_units(lifts)[pair]),
                "rank": rank,
                "degree": int(walker.degree[targets[pair]]),
                "common_neighbours": len(common),
                "through": ids.take(rarest),
                "reasons": _reasons(scorer, rows[[pair]]),
            }
        )
    return {"task": Link.name, "id": ids.take([source])[0], "degree": len(own), "pairs": told}


def source_named(dataset: Dataset, links: Links, node: str) -> int:
    name = pa.array([node.encode(errors="backslashreplace")], pa.string())
    return int(rows_named(dataset.ids, dataset.metadata.name, name, links.types[0])[0])


def listed_targets(url: str, dataset: Dataset, links: Links, source: int) -> np.ndarray | None:
    """Those that a run's predictions pair the source with, if there are any."""
    wanted = [("source", "=", dataset.ids.ascending(np.array([source]))[0])]
    with files.reading(f"{url}/{PREDICTIONS}") as file:
        names = pq.read_table(file, columns=["target"], filters=wanted)[0].unique()
    return rows_named(dataset.ids, url, names, links.types[1]) if len(names) else None


def stored_tokens(url: str, run: dict[str, Any], settings: Settings) -> tuple[Dataset, PairTokens]:
    """A run's whole graph and its tokens, provided that they are those that it was made from."""
    if not files.exists(store := resolved(url, run["store"])):
        raise StoreError(
            f"{url} was trained on {store}, which is gone. If it has moved, run the same satg "
            "train command with its new place; nothing is trained again."
        )
    changed = StoreError(
        f"The graph or tokens in {store} have changed since {url} was trained on them. "
        "Run satg train again."
    )
    if (dataset := Dataset.open(store)).digest != run["inputs"][:1]:
        raise changed
    stages = {
        name: stored(resolved(url, place).rpartition("/")[0], name)
        for name, place in run["tokens"].items()
    }

    def tables(name: str) -> list[Table]:
        folder = stages[name][0] if name in stages else Folder(url)
        arrays = {file.partition("/")[0] for file in folder.checksums}
        return [Table.open(folder, each) for each in sorted(arrays, key=lambda n: (len(n), n))]

    links, graph = Links.of(dataset.metadata, settings), dataset.graph
    view = View(graph, (graph,))
    if "link-graph" in stages:
        (view,) = stored_views(*stages["link-graph"], graph.keys)
    own, walks, balls = map(tables, ("link-features", "link-walks", "link-balls"))
    tokens = PairTokens(links, view, own + walks, balls)
    if inputs_digest(dataset, tokens) != run["inputs"]:
        raise changed
    return dataset, tokens


def _reasons(scorer: Scorer, row: np.ndarray) -> list[dict[str, Any]]:
    """What each topic adds to the log of the odds, against a typical random pair."""
    head, totals = scorer.head, dict.fromkeys(scorer.tokens.topics, 0.0)
    shares = head.shares(values_of(row, head.layout))
    for topic, share in zip(scorer.tokens.topics, shares[0].tolist(), strict=True):
        totals[topic] += share
    ranked = sorted(totals.items(), key=lambda each: -abs(each[1]))
    return [{"reason": topic, "strength": strength} for topic, strength in ranked]
