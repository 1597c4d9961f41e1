"""Clustering, and how good clusters are by the edges and by any labels, with 95% intervals."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

_REPLICATES, _T_QUANTILE, _LEFT_OUT = 50, 2.01, 0.1
_LOWEST = {"modularity": -0.5, "nmi": 0.0, "ari": -0.5}


@dataclass(frozen=True)
class Clustering:
    """The task of grouping nodes without labels.

    It has no targets and no loss. A head's one output is the cluster's number.
    """

    name: ClassVar[str] = "cluster"
    label_format: ClassVar[str] = "cluster"
    examples: ClassVar[str] = "unlabelled nodes"
    outputs: ClassVar[int] = 1
    label_columns: ClassVar[list[str]] = []
    fitted: ClassVar[dict[str, Any]] = {}

    classes: list[Any] = field(default_factory=list)

    def restored(self, fitted: dict[str, Any]) -> Self:
        return self

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def columns(self, scores: np.ndarray) -> dict[str, Any]:
        return {"cluster": scores[:, 0].astype(np.int32)}

    def emphasis(self, outputs: np.ndarray, typical: np.ndarray) -> np.ndarray:
        """The evidence is for the cluster that each row is in."""
        return outputs


class SparseCounts(NamedTuple):
    """The cells of a table of counts that are not empty."""

    row: np.ndarray
    column: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray) -> "SparseCounts":
        row, column = np.nonzero(table)
        return cls(row, column, table[row, column])

    @property
    def margins(self) -> tuple[np.ndarray, np.ndarray]:
        return np.bincount(self.row, self.counts), np.bincount(self.column, self.counts)


def cluster_metrics(links: np.ndarray, classes: np.ndarray) -> dict[str, Any]:
    """Compute them from the edges between clusters, and each cluster's nodes of each class."""
    edges, nodes = SparseCounts.of(np.triu(links)), SparseCounts.of(classes)
    found: dict[str, Any] = {"modularity": None, "intervals": {}}
    for metric, cells in ((modularity, edges), (nmi, nodes), (ari, nodes)):
        if len(cells.counts):
            name, value = metric.__name__, metric(cells)
            half = _T_QUANTILE * _deviation(metric, cells)
            found[name] = value
            found["intervals"][name] = [max(value - half, _LOWEST[name]), min(value + half, 1.0)]
    return found


def modularity(edges: SparseCounts) -> float:
    """Return the share of edges within clusters, less a random graph's with the same degrees."""
    shares = edges.counts / max(edges.counts.sum(), 1)
    ends = np.bincount(np.r_[edges.row, edges.column], np.r_[shares, shares]) / 2
    return float(shares[edges.row == edges.column].sum() - np.square(ends).sum())


def nmi(nodes: SparseCounts) -> float:
    """Return the mutual information, over the arithmetic mean of the two entropies."""
    apart = sum(map(_entropy, nodes.margins))
    return max(2 - 2 * _entropy(nodes.counts) / apart, 0.0) if apart else 1.0


def ari(nodes: SparseCounts) -> float:
    """Return the adjusted Rand index."""
    one, other = map(_pairs, nodes.margins)
    expected = one * other / max(_pairs(nodes.counts.sum()), 1)
    most = (one + other) / 2 - expected
    return (_pairs(nodes.counts) - expected) / most if most else 1.0


def _entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log(shares)).sum())


def _pairs(counts: np.ndarray) -> float:
    return float((counts * (counts - 1.0)).sum() / 2)


def _deviation(metric: Callable[[SparseCounts], float], cells: SparseCounts) -> float:
    """Estimate it by a jackknife that leaves out a random share of what was counted."""
    random = np.random.default_rng(0)
    kept = (random.binomial(cells.counts, 1 - _LEFT_OUT) for _ in range(_REPLICATES))
    values = [metric(cells._replace(counts=counts)) for counts in kept]
    return float(np.std(values, ddof=1) * np.sqrt(1 / _LEFT_OUT - 1))
