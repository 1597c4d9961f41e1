"""What the clusters hold: their nodes by type and class, and the edges within and between them."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from satg_scale.engine import Workspace
from satg_scale.engine.stage import balanced
from satg_scale.graph import Dataset
from satg_scale.store import Table

_LISTED = 5  # of a cluster's links, and of its classes
_BATCH_ROWS = 4096


class Tally(NamedTuple):
    """Each has a row for each cluster."""

    types: np.ndarray
    classes: np.ndarray  # with no column unless labels are classes
    links: np.ndarray  # symmetric, with each edge once on the diagonal

    @classmethod
    def of(cls, workspace: Workspace, dataset: Dataset, clusters: Table, count: int) -> "Tally":
        """`clusters` has a row for each node. Those that are in none are left out."""
        runs = balanced(clusters.chunks, dataset.graph.work, workspace.engine.workers)
        parts = workspace.engine.map(
            [partial(_tally, dataset, clusters, count, run) for run in runs]
        )
        types, classes, ends = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
        return cls(types, classes, ends - np.diag(ends.diagonal() // 2))

    def describe(self, dataset: Dataset, cluster: int) -> dict[str, Any]:
        types, classes, links = (each[cluster] for each in self)
        outside = links * (np.arange(len(links)) != cluster)
        named = dataset.metadata.node_types
        return {
            "cluster": cluster,
            "nodes": int(types.sum()),
            **({"types": dict(zip(named, types.tolist(), strict=True))} if named else {}),
            "edges_within": int(links[cluster]),
            "edges_out": int(outside.sum()),
            "links": [{"cluster": at, "edges": count} for at, count in _largest(outside)],
            "labelled": int(classes.sum()),
            "classes": [{"class": dataset.classes[at], "nodes": n} for at, n in _largest(classes)],
        }


def _largest(counts: np.ndarray) -> list[tuple[int, int]]:
    order = np.argsort(-counts, kind="stable")[:_LISTED].tolist()
    return [(at, int(counts[at])) for at in order if counts[at]]


def _tally(dataset: Dataset, table: Table, count: int, chunks: list[int]) -> list[np.ndarray]:
    clusters, ends = table.load(), np.cumsum([*(dataset.metadata.node_types or {}).values()])
    widths = len(ends) or 1, 0 if dataset.values else len(dataset.classes), count
    types, classes, links = tables = [np.zeros((count, width), np.int64) for width in widths]
    for chunk in chunks:
        own, lists = clusters[span := table.span(chunk)], dataset.graph.read(chunk)
        _add(types, own, np.searchsorted(ends, np.arange(span.start, span.stop), "right"))
        if classes.size:
            _add(classes, own, dataset.labels.read(chunk))
        for start in range(0, len(own), _BATCH_ROWS):
            batch = lists.between(start, start + _BATCH_ROWS)
            _add(
                links, own[start : start + _BATCH_ROWS].repeat(batch.sizes), clusters[batch.members]
            )
    return tables


def _add(table: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
    """Count the pairs, less those with a negative member."""
    cells = rows.astype(np.int32) * table.shape[1] + columns
    np.add.at(table.reshape(-1), cells[(rows >= 0) & (columns >= 0)], 1)
