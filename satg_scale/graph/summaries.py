"""What a node's edges in one relation add up to: the columns of a summary, and what each means.

Counts are stored as log(1 + n) / 2 and sums as asinh(sum) / 2. An age is (1 + age / unit) ** -1/4,
which is 0 for a node without edges. The other statistics are centred on the mean of all edges.
"""

from typing import NamedTuple

import numpy as np

from satg_scale.data.edges.records import Edges
from satg_scale.graph.relations import Relations
from satg_scale.kernels.records import edge_statistics, time_ranges

_STATISTICS = ("sum", "mean", "spread", "least", "most")
_MEAN = _STATISTICS.index("mean")
_MOST_PROFILE_COLUMNS = 48  # All relations share these.
_AGE_UNITS_PER_WINDOW = 8  # The shortest window is this many units of age.


class Column(NamedTuple):
    statistic: str  # One of _STATISTICS, or "count", "distinct", "latest" or "earliest".
    of: str = ""  # The encoded edge column that it summarises, if any.
    window: float = 0  # If this is not 0, only the edges of so recent a period count.


def summary_columns(relations: Relations) -> list[Column]:
    columns = [Column("count"), Column("distinct")]
    columns += [Column(statistic, name) for name in relations.columns for statistic in _STATISTICS]
    if relations.windows:
        columns += [Column("latest"), Column("earliest")]
    for window in relations.windows:
        columns += [Column("count", "", window), Column("distinct", "", window)]
        columns += [Column("mean", name, window) for name in relations.columns]
    return columns


def profile_columns(relations: Relations) -> list[Column]:
    """Return the columns of a relation's profile: a short summary that joins a node's features.

    Through it, the other tokens say what the edges of a node's neighbours are like.
    """
    means = relations.columns[: _MOST_PROFILE_COLUMNS // len(relations.names) - 1]
    return [Column("count"), *(Column("mean", name) for name in means)]


def profile_width(relations: Relations) -> int:
    return 0 if relations.plain else len(relations.names) * len(profile_columns(relations))


def relation_mask(edges: Edges, relations: Relations, relation: int) -> np.ndarray:
    """Return a mask of one relation's records. A kind's lowest bit is the edge's direction."""
    return (edges.kind if relations.directed else edges.kind // 2) == relation


def profile(
    edges: Edges, relations: Relations, relation: int, nodes: int, mask: np.ndarray
) -> np.ndarray:
    """Return the `profile_columns` of the edges in `mask`. Their rows count from 0."""
    counts, statistics = _aggregate(edges, relations.centres(relation), mask, nodes)
    means = statistics[:, : len(profile_columns(relations)) - 1, _MEAN]
    return np.hstack([counts[:, :1], means])


def summary(
    edges: Edges, relations: Relations, relation: int, nodes: int, now: float
) -> np.ndarray:
    """Return the `summary_columns` of the edges from before `now`. Their rows count from 0."""
    mask = relation_mask(edges, relations, relation)
    if len(edges.time):
        mask &= edges.time < now
    centres = relations.centres(relation)
    counts, statistics = _aggregate(edges, centres, mask, nodes)
    parts = [counts, statistics.reshape(nodes, -1)]
    if relations.windows:
        ages = now - time_ranges(edges.row, edges.time, mask, 0, nodes)
        parts.append(recency(ages, relations))
    for window in relations.windows:
        recent = mask & (edges.time >= now - window)
        counts, statistics = _aggregate(edges, centres, recent, nodes)
        parts += [counts, statistics[:, :, _MEAN]]
    return np.hstack(parts)


def recency(ages: np.ndarray, relations: Relations) -> np.ndarray:
    return (1 + ages * _AGE_UNITS_PER_WINDOW / relations.windows[0]) ** -0.25


def as_count(stored: float) -> float:
    return float(np.expm1(2 * stored))


def as_age(stored: float, relations: Relations) -> float:
    return (stored**-4 - 1) * relations.windows[0] / _AGE_UNITS_PER_WINDOW if stored else np.inf


def _aggregate(
    edges: Edges, centres: list[float], mask: np.ndarray, nodes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's counts of edges and of neighbours, and each column's _STATISTICS."""
    counts, totals = edge_statistics(edges.row, edges.other, edges.values, mask, 0, nodes)
    total, spread, least, most = np.moveaxis(totals, 2, 0)
    degree = counts[:, :1]
    mean = total / np.maximum(degree, 1)
    centre = np.where(degree > 0, centres, 0.0)
    statistics = [np.arcsinh(total) / 2, mean - centre, spread, least - centre, most - centre]
    return np.log1p(counts) / 2, np.stack(statistics, axis=2)
