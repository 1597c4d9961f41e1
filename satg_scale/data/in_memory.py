"""Graphs handed over from Python."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from satg_scale.data import checks, pyg, splits
from satg_scale.data.asked import NumberedSource
from satg_scale.data.base import Part, Reader, Source
from satg_scale.data.label_arrays import LabelArray, read_labels, remarks_on
from satg_scale.data.tensors import as_features, as_labels, convert
from satg_scale.data.whole import Arrays, Held
from satg_scale.errors import InputError


class InMemory(NumberedSource):
    """An edge array, a sparse adjacency matrix or a graph of PyG's, with features and labels."""

    def __init__(self, graph: Any, features: Any = None, labels: Any = None) -> None:
        self._given = graph, features, labels

    def fingerprint(self, part: Part) -> str:
        return self.asked.mark(part, self._source.fingerprint(part))

    def open(self, scratch: Path, memory: int) -> Reader:
        return self._source.open(scratch, memory)

    @cached_property
    def _source(self) -> Source:
        graph, features, labels = self._given
        if hasattr(graph, "node_types"):
            if features is not None or labels is not None:
                raise InputError(
                    "A HeteroData brings its own features and labels. Set them on their node type, "
                    "as in data['paper'].y = labels."
                )
            return pyg.Hetero(graph, self.asked)
        if not (hasattr(graph, "edge_index") and hasattr(graph, "to_dict")):
            return Held(self._arrays(graph, features, labels))
        held = graph.to_dict() | {n: getattr(graph, n, None) for n in ("edge_index", "x", "y")}
        key = pyg.edges_key(held)
        arrays = self._arrays(
            held[key] if key else np.empty((2, 0), np.int64),
            held.get("x") if features is None else features,
            held.get("y") if labels is None else labels,
            held.get("num_nodes"),
        )
        split = splits.from_masks(pyg.masks_of(held), arrays.nodes, "the Data")
        unused = pyg.unused_warnings("Data", pyg.unused(held, key, "x", "y", *pyg.MASKS))
        arrays = replace(
            arrays, labels=replace(arrays.labels, splits=split), warnings=arrays.warnings + unused
        )
        if key != "adj_t":
            return Held(arrays)
        # Without direction, a matrix and its transpose are one input.
        turned = replace(arrays, edges=arrays.edges[::-1])
        return Held(turned, None if self.asked.directed else arrays)

    def _arrays(self, graph: Any, features: Any, labels: Any, nodes: int | None = None) -> Arrays:
        graph, features, labels = convert(graph), convert(features), as_labels(labels)
        if isinstance(graph, np.ndarray):
            edges = _edge_array(graph)
            nodes = checks.node_count(nodes or _implied_nodes(edges, features, labels), "The graph")
        else:
            nodes = checks.square(graph.shape, "The graph")
            edges = np.stack(graph.nonzero())
        checks.rows_within(edges, nodes, "The edge array")
        features = as_features(features, nodes)
        checks.feature_names(features.shape, features.dtype, nodes, "The feature matrix")
        array = None if labels is None else LabelArray.held(labels, "The label array")
        notes, warnings = remarks_on(array, nodes, self.asked)
        return Arrays(
            name="graph",
            nodes=nodes,
            edges=edges,
            features=features,
            labels=read_labels(array, nodes, self.asked),
            notes=notes,
            warnings=warnings,
        )


def _edge_array(array: np.ndarray) -> np.ndarray:
    if array.dtype == object and array.shape[1:] != (2,):
        raise InputError(
            "The source is not a graph that can be read. Pass a path, a data set's name, an edge "
            "array, a SciPy matrix, a SparseTensor, or a PyG Data or HeteroData."
        )
    return array if checks.edge_axis(array.shape, array.dtype, "The edge array") else array.T


def _implied_nodes(edges: np.ndarray, features: Any, labels: Any) -> int:
    for rows in (features, labels):
        if rows is not None and rows.ndim:
            return rows.shape[0]
    return int(edges.max()) + 1 if edges.size else 0
