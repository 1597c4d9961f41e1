"""Signs that a graph was not read as its owner meant, whichever reader read it."""

import numpy as np

from satg_scale.data.base import TRAIN, VALID
from satg_scale.errors import InputError
from satg_scale.graph.dataset import Dataset

_MANY = 20  # Fewer classes or edges than this make a toy, which may have any shape.
_NEARLY_ALL = 0.8


def warnings(dataset: Dataset, counts: np.ndarray | None) -> list[str]:
    """Return all warnings. For a run that trains, `counts` are its labels by split and class."""
    lines = dataset.metadata.warnings + dataset.outlier_warnings
    lines += [*_edge_warnings(dataset), *_class_warnings(dataset, counts)]
    if counts is not None and counts[TRAIN].any():
        if not counts[VALID].any():
            lines.append("No node validates, so the last epoch is kept and nothing is calibrated.")
        absent = np.flatnonzero(counts[TRAIN] == 0)
        if len(absent):
            examples = ", ".join(repr(dataset.classes[code]) for code in absent[:3])
            lines.append(f"{len(absent)} class(es) have no training node: {examples}.")
    return lines


def _edge_warnings(dataset: Dataset) -> list[str]:
    nodes = dataset.metadata.nodes
    edges = dataset.edges["edges"]
    isolated = dataset.edges["isolated"]
    check = "Check that the edges are listed one a row, and name the nodes by their ids."
    if dataset.events and dataset.metadata.node_types:  # Its events need not join two nodes.
        return []
    if not edges:
        return ["The graph has no edges, so each node is scored by its own features."]
    if isolated > _NEARLY_ALL * nodes:
        return [f"Nearly all nodes are isolated: {isolated:,} of {nodes:,} have no edge. {check}"]
    if edges >= _MANY and 2 * edges == nodes - isolated:
        return [f"No two of the {edges:,} edges share a node. {check}"]
    return []


def _class_warnings(dataset: Dataset, counts: np.ndarray | None) -> list[str]:
    """Warn of labels that look like names or measurements. Refuse them if nearly all differ."""
    classes = len(dataset.classes)
    nodes = dataset.metadata.nodes
    labelled = nodes if counts is None else int(counts.sum())
    if dataset.values or classes < _MANY or 2 * classes <= labelled:
        return []
    examples = ", ".join(repr(name)[:60] for name in dataset.classes[:3])
    line = (
        f"{dataset.metadata.name} has about one class a node: {classes:,} classes for {labelled:,} "
        f"nodes, such as {examples}. They look like names, or like a number to predict, which "
        "takes --task regress. In a table, name the classes with --label-column, and "
        "leave the names out with --exclude."
    )
    if counts is not None and classes > _NEARLY_ALL * labelled and 2 * labelled > nodes:
        raise InputError(line)
    return [line]
