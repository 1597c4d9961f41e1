"""Graphs handed over from Python. Their libraries are recognised by what the objects can do."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from satg_scale.errors import InputError
from satg_scale.sources import checks, splits
from satg_scale.sources.base import Labels
from satg_scale.sources.whole import Arrays, WholeSource


class InMemory(WholeSource):
    """An edge array, a sparse adjacency matrix or PyG Data, with features and labels."""

    def __init__(self, graph: Any, features: Any = None, labels: Any = None) -> None:
        if hasattr(graph, "node_types"):
            raise InputError(
                "The graph is a HeteroData, and several node types are not supported. "
                "Pass data.to_homogeneous(), or the subgraph of one node type."
            )
        nodes, masks = None, []
        if hasattr(graph, "edge_index") and hasattr(graph, "num_nodes"):
            features = graph.x if features is None else features
            labels = graph.y if labels is None else labels
            masks = [getattr(graph, f"{part}_mask", None) for part in ("train", "val", "test")]
            nodes, graph = (graph.num_nodes if "num_nodes" in graph else None), _edges_of(graph)
        if isinstance(labels, list | tuple):
            labels = np.array(labels, object)  # or a NaN among text would become "nan"
        graph, features, labels = map(_convert, (graph, features, labels))

        if isinstance(graph, np.ndarray):
            edges = _edge_array(graph)
            nodes = checks.node_count(nodes or _implied_nodes(edges, features, labels), "The graph")
        else:
            nodes = checks.square(graph.shape, "The graph")
            edges = np.stack(graph.nonzero())
        checks.rows_within(edges, nodes, "The edge array")

        if features is None:
            features = np.empty((nodes, 0), np.float32)
        elif features.ndim == 1:
            features = features.reshape(-1, 1)
        checks.feature_names(features.shape, features.dtype, nodes, "The feature matrix")
        codes, classes = checks.class_codes(labels, nodes, "The label array")
        split = splits.from_masks([*map(_convert, masks)], nodes, "the Data") if masks else None
        self._graph = Arrays(
            name="graph",
            nodes=nodes,
            edges=edges,
            features=features,
            labels=Labels(codes, classes, split),
        )

    def load(self) -> Arrays:
        return self._graph


def _edges_of(data: Any) -> Any:
    for name in ("edge_index", "adj_t", "adj"):
        if getattr(data, name, None) is not None:
            return getattr(data, name)
    return np.empty((2, 0), np.int64)


def _edge_array(array: np.ndarray) -> np.ndarray:
    if array.dtype == object and array.shape[1:] != (2,):
        raise InputError(
            "The source is not a graph that can be read. Pass a path, a data set's name, an edge "
            "array, a SciPy matrix, a SparseTensor or a PyG Data."
        )
    return array if checks.edge_axis(array.shape, array.dtype, "The edge array") else array.T


def _implied_nodes(edges: np.ndarray, features: Any, labels: Any) -> int:
    for rows in (features, labels):
        if rows is not None and rows.ndim:
            return rows.shape[0]
    return int(edges.max()) + 1 if edges.size else 0


def _convert(value: Any) -> Any:
    """A NumPy array, or a SciPy CSR matrix for anything sparse. None stays None."""
    if value is None:
        return None
    if hasattr(value, "tocsr"):
        return value.tocsr()
    if hasattr(value, "sparse_sizes"):  # torch-sparse
        rows, columns, weights = value.coo()
        return _sparse(rows, columns, weights, value.sparse_sizes())
    if hasattr(value, "detach"):  # torch
        return _from_tensor(value.detach().cpu())
    try:
        return np.asarray(value)
    except ValueError as error:
        raise InputError(
            f"A {type(value).__name__} cannot be read as an array ({error}). Give rows of one "
            "length; of a PyG data set, pass its first graph."
        ) from error


def _from_tensor(tensor: Any) -> Any:
    if str(tensor.layout) != "torch.strided":
        tensor = tensor.to_sparse_coo().coalesce()
        rows, columns = tensor.indices()
        return _sparse(rows, columns, tensor.values(), tensor.shape)
    narrow = tensor.is_floating_point() and tensor.element_size() < 4  # NumPy lacks bfloat16
    return (tensor.float() if narrow else tensor).numpy()


def _sparse(rows: Any, columns: Any, weights: Any, shape: Any) -> Any:
    values = np.ones(len(rows), bool) if weights is None or weights.ndim > 1 else _convert(weights)
    return csr_array((values, (_convert(rows), _convert(columns))), tuple(shape))
