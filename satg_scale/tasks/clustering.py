"""How good clusters are, by the edges and by any labels, with 95% intervals."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

_REPLICATES, _STUDENT, _LEFT_OUT = 50, 2.01, 0.1
_LOWEST = {"modularity": -0.5, "nmi": 0.0, "ari": -0.5}


class Clustering(NamedTuple):
    """What a projection asks of a task."""

    name: str = "cluster"
    label_columns: tuple[str, ...] = ()


class Cells(NamedTuple):
    """The cells of a table of counts that are not empty."""

    row: np.ndarray
    column: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray) -> "Cells":
        row, column = np.nonzero(table)
        return cls(row, column, table[row, column])

    @property
    def margins(self) -> tuple[np.ndarray, np.ndarray]:
        return np.bincount(self.row, self.counts), np.bincount(self.column, self.counts)


def figures(links: np.ndarray, classes: np.ndarray) -> dict[str, Any]:
    """From the edges between each pair of clusters, and each cluster's nodes of each class."""
    edges, nodes = Cells.of(np.triu(links)), Cells.of(classes)
    found: dict[str, Any] = {"modularity": None, "intervals": {}}
    for figure, cells in ((modularity, edges), (nmi, nodes), (ari, nodes)):
        if len(cells.counts):
            name, value, half = figure.__name__, figure(cells), _STUDENT * _deviation(figure, cells)
            found[name] = value
            found["intervals"][name] = [max(value - half, _LOWEST[name]), min(value + half, 1.0)]
    return found


def modularity(edges: Cells) -> float:
    """The share of edges within clusters, less that of a random graph with the same degrees."""
    shares = edges.counts / max(edges.counts.sum(), 1)
    ends = np.bincount(np.r_[edges.row, edges.column], np.r_[shares, shares]) / 2
    return float(shares[edges.row == edges.column].sum() - np.square(ends).sum())


def nmi(nodes: Cells) -> float:
    """Mutual information, over the arithmetic mean of the two entropies."""
    apart = sum(map(_entropy, nodes.margins))
    return max(2 - 2 * _entropy(nodes.counts) / apart, 0.0) if apart else 1.0


def ari(nodes: Cells) -> float:
    """The adjusted Rand index."""
    one, other = map(_pairs, nodes.margins)
    expected = one * other / max(_pairs(nodes.counts.sum()), 1)
    most = (one + other) / 2 - expected
    return (_pairs(nodes.counts) - expected) / most if most else 1.0


def _entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log(shares)).sum())


def _pairs(counts: np.ndarray) -> float:
    return float((counts * (counts - 1.0)).sum() / 2)


def _deviation(figure: Callable[[Cells], float], cells: Cells) -> float:
    """A jackknife that leaves out a random share of what was counted, again and again."""
    random = np.random.default_rng(0)
    kept = (random.binomial(cells.counts, 1 - _LEFT_OUT) for _ in range(_REPLICATES))
    values = [figure(cells._replace(counts=counts)) for counts in kept]
    return float(np.std(values, ddof=1) * np.sqrt(1 / _LEFT_OUT - 1))
