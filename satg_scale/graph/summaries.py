"""What a node's edges in one relation add up to: the columns of a summary, and what each means.

Counts are stored as log(1 + n) / 2 and sums as asinh(sum) / 2. An age is (1 + age / unit) ** -1/4,
which is 0 for a node without edges. The other figures are centred on the mean of all edges.
"""

from typing import NamedTuple

import numpy as np

from satg_scale.data.records import Edges
from satg_scale.graph.relations import Relations
from satg_scale.kernels.records import extremes, tally

FIGURES = ("sum", "mean", "spread", "least", "most")
_PROFILE_COLUMNS = 48  # at most, over all relations
_UNITS = 8  # in the shortest window


class Column(NamedTuple):
    figure: str  # one of FIGURES, or count, distinct, latest or earliest
    of: str = ""  # an encoded edge column
    window: float = 0  # if it covers only the edges of so recent a period


def summary_columns(relations: Relations) -> list[Column]:
    columns = [Column("count"), Column("distinct")]
    columns += [Column(figure, name) for name in relations.columns for figure in FIGURES]
    columns += [Column("latest"), Column("earliest")] * bool(relations.windows)
    for window in relations.windows:
        columns += [Column("count", "", window), Column("distinct", "", window)]
        columns += [Column("mean", name, window) for name in relations.columns]
    return columns


def profile_columns(relations: Relations) -> list[Column]:
    """The few that join H for each relation, so that other tokens say what neighbours are like."""
    means = relations.columns[: _PROFILE_COLUMNS // len(relations.names) - 1]
    return [Column("count"), *(Column("mean", name) for name in means)]


def profile_width(relations: Relations) -> int:
    return 0 if relations.plain else len(relations.names) * len(profile_columns(relations))


def chosen(edges: Edges, relations: Relations, relation: int, now: float) -> np.ndarray:
    """A mask of one relation's records from before `now`."""
    mask = edges.kind >> (not relations.directed) == relation
    return mask & (edges.time < now) if len(edges.time) else mask


def profile(
    edges: Edges, relations: Relations, relation: int, mask: np.ndarray, rows: slice
) -> np.ndarray:
    counts, figures = _tally(edges, relations.centres(relation), mask, rows)
    return np.hstack([counts[:, :1], figures[:, : len(profile_columns(relations)) - 1, 1]])


def summary(
    edges: Edges, relations: Relations, relation: int, nodes: int, now: float
) -> np.ndarray:
    """For records whose rows count from 0."""
    mask, centres = chosen(edges, relations, relation, now), relations.centres(relation)
    counts, figures = _tally(edges, centres, mask, slice(0, nodes))
    parts = [counts, figures.reshape(nodes, -1)]
    if relations.windows:
        ages = now - extremes(edges.row, edges.time, mask, 0, nodes)
        parts.append((1 + ages * _UNITS / relations.windows[0]) ** -0.25)
    for window in relations.windows:
        counts, figures = _tally(
            edges, centres, mask & (edges.time >= now - window), slice(0, nodes)
        )
        parts += [counts, figures[:, :, 1]]
    return np.hstack(parts)


def as_count(stored: float) -> float:
    return float(np.expm1(2 * stored))


def as_age(stored: float, relations: Relations) -> float:
    return (stored**-4 - 1) * relations.windows[0] / _UNITS if stored else np.inf


def _tally(
    edges: Edges, centres: list[float], mask: np.ndarray, rows: slice
) -> tuple[np.ndarray, np.ndarray]:
    """The two counts, and each column's FIGURES."""
    size = rows.stop - rows.start
    counts, figures = tally(edges.row, edges.other, edges.values, mask, rows.start, size)
    total, spread, least, most = np.moveaxis(figures, 2, 0)
    mean, centre = total / np.maximum(counts[:, :1], 1), (counts[:, :1] > 0) * np.array(centres)
    columns = [np.arcsinh(total) / 2, mean - centre, spread, least - centre, most - centre]
    return np.log1p(counts) / 2, np.stack(columns, axis=2)
