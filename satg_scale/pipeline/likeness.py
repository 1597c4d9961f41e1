"""Checking that an inference graph is the training graph grown older, where its ids say so."""

from typing import TypedDict

import numpy as np

from satg_scale.data.summary import Summary
from satg_scale.graph import Dataset
from satg_scale.store import Table

_NODES, _COLUMNS = 64, 8  # A model keeps so many values, to recognise its nodes by.
_DISTINCT = 0.9  # A column tells nodes apart if so many of those values differ.
_STAYED, _MOVED = 0.1, 0.5  # These are the shares at the same ids, and at any ids.
_RELATED = 0.4  # Chance seldom gives so many nodes this correlation.
_FEWEST_KNOWN = 30  # So many of the model's nodes show what has become of their degrees.
_FEWEST_EDGES = 1 / 4  # They must keep this share of the training graph's mean degree.


class Likeness(TypedDict):
    degree: float  # This is the mean.
    # Where the ids just count the nodes, these are the first nodes' values of a few features.
    columns: list[int]
    values: list[list[float]]


def likeness_of(dataset: Dataset) -> Likeness:
    likeness = Likeness(
        degree=sum(dataset.graph.entries) / dataset.graph.nodes, columns=[], values=[]
    )
    if dataset.features and _has_counted_ids(dataset):
        for column, values in enumerate(dataset.features.take(np.arange(_NODES)).T):
            if len(likeness["columns"]) < _COLUMNS and len(set(values)) > _DISTINCT * _NODES:
                likeness["columns"].append(column)
                likeness["values"].append(values.tolist())
    return likeness


def check_numbering(trained: Likeness, dataset: Dataset, summary: Summary) -> None:
    """Ask if the ids have been dealt anew, as by `pandas.factorize`.

    Then no column follows its old values at the same ids, and some column has them at others.
    """
    if not (trained["columns"] and dataset.features and _has_counted_ids(dataset)):
        return
    before = np.array(trained["values"], np.float32)
    now = dataset.features.take(np.arange(_NODES)).T[trained["columns"]]
    if any(map(_are_related, before, now)):
        return
    if _share_found(dataset.features, trained["columns"], before).max() > _MOVED:
        summary.ask(
            f"{dataset.metadata.name}: its ids count the nodes, and the values that those ids had "
            "in training now belong to others. If the nodes were numbered anew, give them lasting "
            "ids, or pass --new-ids. If equal ids are the same node, pass --match-ids."
        )


def check_degrees(trained: Likeness, dataset: Dataset, is_new: Table, summary: Summary) -> None:
    """Ask if the model's nodes have lost most of their edges."""
    degrees = dataset.graph.degree.load()[is_new.load() == 0]
    if len(degrees) >= _FEWEST_KNOWN and degrees.mean() < _FEWEST_EDGES * trained["degree"]:
        summary.ask(
            f"{dataset.metadata.name}: the nodes that the model knows have {degrees.mean():,.1f} "
            f"neighbours on average, and had {trained['degree']:,.1f} in training. Give the whole "
            "graph, not just its new edges. If this is all of it, pass --accept-shift edges."
        )


def _has_counted_ids(dataset: Dataset) -> bool:
    """Return whether a table's ids count from 0 or from 1."""
    if dataset.metadata.numbered or dataset.metadata.node_types or dataset.graph.nodes < _NODES:
        return False
    ids = list(map(str, dataset.ids.take_sorted(np.arange(_NODES)).to_pylist()))
    return any(ids == list(map(str, range(first, first + _NODES))) for first in (0, 1))


def _are_related(before: np.ndarray, now: np.ndarray) -> bool:
    if np.mean(before == now) > _STAYED:
        return True
    ranks = np.argsort(np.argsort([before, now], kind="stable"), kind="stable")
    return bool(np.asarray(np.corrcoef(ranks))[0, 1] > _RELATED)


def _share_found(features: Table, columns: list[int], values: np.ndarray) -> np.ndarray:
    """Return the share of each column's values that any node has in that column."""
    found = np.zeros(values.shape, bool)
    for chunk in features.chunks:
        found |= list(map(np.isin, values, features.read(chunk).T[columns]))
    return found.mean(axis=1)
