"""What the clusters hold: their nodes by type and class, and the edges within and between them."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from satg_scale.engine import Workspace
from satg_scale.engine.stage import balanced_runs
from satg_scale.graph import Dataset
from satg_scale.store import Table

_LISTED = 5  # A cluster's description has so many of its links, and of its classes.
_BATCH_ROWS = 4096


class ClusterCounts(NamedTuple):
    """Each array has a row for each cluster."""

    types: np.ndarray
    classes: np.ndarray  # It has no column unless the labels are classes.
    links: np.ndarray  # It is symmetric, with each edge once on the diagonal.

    @classmethod
    def of(
        cls, workspace: Workspace, dataset: Dataset, clusters: Table, count: int
    ) -> "ClusterCounts":
        """Count by each node's cluster. Nodes that are in none are left out."""
        runs = balanced_runs(clusters.chunks, dataset.graph.work, workspace.engine.workers)
        parts = workspace.engine.map(
            [partial(_count, dataset, clusters, count, run) for run in runs]
        )
        types, classes, ends = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
        return cls(types, classes, ends - np.diag(ends.diagonal() // 2))

    def describe(self, dataset: Dataset, cluster: int) -> dict[str, Any]:
        types, classes, links = (counts[cluster] for counts in self)
        outside = np.where(np.arange(len(links)) == cluster, 0, links)
        description: dict[str, Any] = {"cluster": cluster, "nodes": int(types.sum())}
        if names := dataset.metadata.node_types:
            description["types"] = dict(zip(names, types.tolist(), strict=True))
        return description | {
            "edges_within": int(links[cluster]),
            "edges_out": int(outside.sum()),
            "links": [{"cluster": other, "edges": edges} for other, edges in _largest(outside)],
            "labelled": int(classes.sum()),
            "classes": [
                {"class": dataset.classes[code], "nodes": nodes}
                for code, nodes in _largest(classes)
            ],
        }


def _largest(counts: np.ndarray) -> list[tuple[int, int]]:
    order = np.argsort(-counts, kind="stable")[:_LISTED].tolist()
    return [(index, int(counts[index])) for index in order if counts[index]]


def _count(dataset: Dataset, table: Table, count: int, chunks: list[int]) -> list[np.ndarray]:
    clusters = table.load()
    type_ends = np.cumsum(list((dataset.metadata.node_types or {}).values()))
    types = np.zeros((count, len(type_ends) or 1), np.int64)
    classes = np.zeros((count, 0 if dataset.values else len(dataset.classes)), np.int64)
    links = np.zeros((count, count), np.int64)
    for chunk in chunks:
        span, lists = table.span(chunk), dataset.graph.read(chunk)
        _add(
            types,
            clusters[span],
            np.searchsorted(type_ends, np.arange(span.start, span.stop), "right"),
        )
        if classes.size:
            _add(classes, clusters[span], dataset.labels.read(chunk))
        for start in range(0, table.size(chunk), _BATCH_ROWS):
            offsets, neighbours = lists.between(start, start + _BATCH_ROWS)
            owners = clusters[span][start : start + _BATCH_ROWS].repeat(np.diff(offsets))
            _add(links, owners, clusters[neighbours])
    return [types, classes, links]


def _add(table: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
    """Count the pairs of a row and a column, less those where either is negative."""
    cells = rows.astype(np.int32) * table.shape[1] + columns
    np.add.at(table.reshape(-1), cells[(rows >= 0) & (columns >= 0)], 1)
