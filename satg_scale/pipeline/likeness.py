"""Checking that an inference graph is the training graph grown older, where its ids say so."""

from typing import TypedDict

import numpy as np

from satg_scale.data.summary import Summary
from satg_scale.graph import Dataset

_FEWEST_NODES, _MOST_NODES = 200, 512  # With fewer, chance alone could give the least correlation.
_LEAST_CORRELATION = 0.2
_FEWEST_EDGES = 1 / 4  # Known nodes must keep this share of the training graph's mean degree.
_LARGEST_SCORE = 3  # No value counts for more deviations than this.


class Likeness(TypedDict):
    degree: float  # This is the mean.
    # Where the ids just count the nodes, each of the first has one number made from its features.
    first_nodes: list[float]


def likeness_of(dataset: Dataset, statistics: dict[str, list[float]]) -> Likeness:
    """Describe a graph, measuring its features by the training graph's `statistics`."""
    degree = sum(dataset.graph.entries) / dataset.graph.nodes
    likeness = Likeness(degree=degree, first_nodes=[])
    if dataset.features is None or dataset.metadata.numbered or dataset.metadata.node_types:
        return likeness
    rows = np.arange(min(dataset.graph.nodes, _MOST_NODES))
    ids = list(map(str, dataset.ids.take_sorted(rows).to_pylist()))
    if ids in ([str(row) for row in rows], [str(row + 1) for row in rows]):
        deviations = np.where(statistics["deviation"], statistics["deviation"], 1)
        values = dataset.features.take(rows)
        scores = np.clip(
            (values - values.mean(axis=0)) / deviations, -_LARGEST_SCORE, _LARGEST_SCORE
        )
        signs = np.random.default_rng(0).choice([-1, 1], len(deviations))
        likeness["first_nodes"] = (scores @ signs).round(2).tolist()
    return likeness


def check_numbering(trained: Likeness, now: Likeness, name: str, summary: Summary) -> None:
    """Ask if ids that count the nodes have been dealt anew, as `pandas.factorize` does."""
    count = min(len(trained["first_nodes"]), len(now["first_nodes"]))
    before, after = trained["first_nodes"][:count], now["first_nodes"][:count]
    if count < _FEWEST_NODES or not (np.ptp(before) and np.ptp(after)):
        return
    if np.corrcoef(before, after)[0, 1] < _LEAST_CORRELATION:
        summary.ask(
            f"{name}: its ids count the nodes, and their columns bear no relation to what the same "
            "ids had in training. If the nodes were numbered anew, give them lasting ids, or pass "
            "--new-ids. If equal ids are the same node, pass --match-ids."
        )


def check_degrees(
    trained: Likeness, known_degrees: np.ndarray, name: str, summary: Summary
) -> None:
    """Ask if the model's nodes have lost most of their edges."""
    if len(known_degrees) and known_degrees.mean() < _FEWEST_EDGES * trained["degree"]:
        summary.ask(
            f"{name}: the nodes that the model knows have {known_degrees.mean():,.1f} neighbours "
            f"on average, and had {trained['degree']:,.1f} in training. Give the whole graph, not "
            "just its new edges. If this is all of it, pass --accept-shift edges."
        )
