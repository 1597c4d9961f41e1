"""Graphs handed over from Python. PyG's are known by their attributes: it is never imported."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from satg_scale.data.base import Part
from satg_scale.data.database import Database, DataTable
from satg_scale.data.readers import checks
from satg_scale.data.readers.arrays import (
    EdgeArray,
    NodeArray,
    label_table,
    mask_tables,
    node_table,
)
from satg_scale.data.readers.edge_types import Triple, title, typed_edge_tables
from satg_scale.data.readers.tensors import as_features, as_labels, convert, shape_of
from satg_scale.data.source import DatabaseSource
from satg_scale.data.summary import Summary
from satg_scale.errors import InputError

Attributes = Mapping[str, Any]  # of a Data, or of one node or edge type of a HeteroData
_MASKS = ("train_mask", "val_mask", "test_mask")


@dataclass
class InMemory(DatabaseSource):
    """An edge array, a sparse adjacency matrix or a graph of PyG's, with features and labels."""

    graph: Any
    features: Any = None
    labels: Any = None
    in_memory = True

    def read(self, scratch: Path, memory: int) -> Database:
        return self._database

    def contents(self, part: Part) -> Any:
        database = self._database
        tables = {
            "edges": database.edge_tables,
            "features": database.node_tables,
            "labels": [*filter(None, [database.labels]), *database.splits],
        }[part]
        sizes = [[table.name, table.rows] for table in database.node_tables]
        return [sizes, [[table.name, table.references, _digest(table)] for table in tables]]

    @cached_property
    def _database(self) -> Database:
        graph = self.graph
        if hasattr(graph, "node_types"):
            return self._of_hetero_data()
        if hasattr(graph, "edge_index") and hasattr(graph, "to_dict"):
            attributes = {name: getattr(graph, name, None) for name in ("edge_index", "x", "y")}
            return self._of_one_type(graph.to_dict() | attributes)
        return self._of_one_type({"edge_index": graph})

    def _of_one_type(self, data: Attributes) -> Database:
        edges, sides = _edges_of(data, "The edge array")
        features = as_features(data.get("x") if self.features is None else self.features)
        labels = as_labels(data.get("y") if self.labels is None else self.labels)
        if sides:
            count = checks.square(sides, "The graph")
        else:
            lengths = [shape[0] for each in (features, labels) if (shape := shape_of(each))]
            count = data.get("num_nodes") or (lengths[0] if lengths else max(_least_sides(edges)))
            count = checks.node_count(count, "The graph")
        checks.rows_within(edges, count, "The edge array")

        summary = Summary()
        _warn_of_unused("Data", _unused(data, _edges_key(data), "x", "y", *_MASKS), summary)
        matrix = None if features is None else NodeArray.held(features, "The feature matrix")
        labelled = labels is not None and not self.saved
        return Database(
            name="graph",
            tables=[node_table(count, matrix), EdgeArray.held(edges, "The edge array").table()],
            labels=label_table(NodeArray.held(labels, "The label array"), count)
            if labelled
            else None,
            splits=mask_tables(_masks_of(data), count, "the Data"),
            summary=summary,
        )

    def _of_hetero_data(self) -> Database:
        if self.features is not None or self.labels is not None:
            raise InputError(
                "A HeteroData brings its own features and labels. Set them on their node type, "
                "as in data['paper'].y = labels."
            )
        edges, least, unused = _typed_edges(self.graph)
        types: dict[str, Attributes] = {name: {} for name in least}
        types |= {name: store.to_dict() for name, store in self.graph.node_items()}
        labelled = self.saved.labelled_type if self.saved else _labelled_type(types)
        nodes = {}
        for name, attributes in sorted(types.items()):
            features = as_features(attributes.get("x"))
            matrix = None if features is None else NodeArray.held(features, f"data[{name!r}].x")
            nodes[name] = node_table(_count(attributes, least.get(name, 0)), matrix, name)
            used = ("x", "y", *_MASKS) if name == labelled else ("x",)
            unused += [f"{name}.{each}" for each in _unused(attributes, *used)]
        checks.node_count(sum(table.rows for table in nodes.values()), "The graph")

        labels, splits = None, []
        if labelled is not None and not self.saved:
            where, count = f"data[{labelled!r}]", nodes[labelled].rows
            values = NodeArray.held(as_labels(types[labelled]["y"]), f"{where}.y")
            labels = label_table(values, count, labelled)
            splits = mask_tables(_masks_of(types[labelled]), count, where, labelled)
        summary = Summary()
        _warn_of_unused("HeteroData", unused, summary)
        return Database(
            name="graph",
            tables=[*nodes.values(), *typed_edge_tables(edges, nodes, self.saved, summary)],
            labels=labels,
            splits=splits,
            summary=summary,
            binary=True,
        )


def _digest(table: DataTable) -> str:
    digest = xxhash.xxh3_128(repr([column.type for column in table.columns]).encode())
    for batch in table.read(*table.references, *(column.key for column in table.columns)):
        digest.update(batch.serialize())
    return digest.hexdigest()


def _edges_key(attributes: Attributes) -> str | None:
    keys = ("edge_index", "adj_t", "adj")
    return next((key for key in keys if attributes.get(key) is not None), None)


def _edges_of(attributes: Attributes, where: str) -> tuple[np.ndarray, tuple[int, ...] | None]:
    """Return the edges as (2, edges), and the sides of their matrix if they come as one."""
    key = _edges_key(attributes)
    given = convert(attributes[key]) if key else np.empty((2, 0), np.int64)
    step = -1 if key == "adj_t" else 1
    if not isinstance(given, np.ndarray):
        return np.stack(given.nonzero())[::step], given.shape[::step]
    if given.dtype == object and given.shape[1:] != (2,):
        raise InputError(
            "The source is not a graph that can be read. Pass a path, a data set's name, an edge "
            "array, a SciPy matrix, a SparseTensor, or a PyG Data or HeteroData."
        )
    edges = given if checks.edge_axis(given.shape, given.dtype, where) else given.T
    return edges[::step], None


def _least_sides(edges: np.ndarray) -> list[int]:
    return [int(ends.max()) + 1 if ends.size else 0 for ends in edges]


def _typed_edges(data: Any) -> tuple[dict[Triple, EdgeArray], dict[str, int], list[str]]:
    """Return each type's edges, the least size that they allow a node type, and unused arrays."""
    arrays, least, unused = {}, dict[str, int](), list[str]()
    for triple, store in sorted(data.edge_items(), key=lambda item: item[0]):
        attributes = store.to_dict()
        edges, sides = _edges_of(attributes, f"data[{triple}]")
        arrays[triple] = EdgeArray.held(edges, f"data[{triple}]")
        for name, side in zip(triple[::2], sides or _least_sides(edges), strict=True):
            least[name] = max(least.get(name, 0), side)
        unused += [f"{title(triple)}.{n}" for n in _unused(attributes, _edges_key(attributes))]
    return arrays, least, unused


def _count(attributes: Attributes, least: int) -> int:
    if attributes.get("num_nodes") is not None:
        return int(attributes["num_nodes"])
    shapes = (shape_of(attributes.get(name)) for name in ("x", "y", *_MASKS, "node_id", "n_id"))
    return next((int(shape[0]) for shape in shapes if shape), least)


def _labelled_type(types: Mapping[str, Attributes]) -> str | None:
    """Where several types have a `y`, choose the one that has masks too."""
    found = [name for name, attributes in types.items() if attributes.get("y") is not None]
    found = sorted([name for name in found if "train_mask" in types[name]] or found)
    if len(found) > 1:
        raise InputError(
            f"Labels lie on one node type, and {', '.join(map(repr, found))} each have a y. Keep "
            f"the one to predict, and remove the others, as in del data[{found[1]!r}].y."
        )
    return found[0] if found else None


def _masks_of(attributes: Attributes) -> list[Any]:
    return [convert(attributes.get(name)) for name in _MASKS]


def _unused(attributes: Attributes, *used: str | None) -> list[str]:
    return [name for name, value in attributes.items() if name not in used and shape_of(value)]


def _warn_of_unused(holder: str, names: Sequence[str], summary: Summary) -> None:
    if names:
        summary.warn(
            f"The {holder} has arrays that are not used: {', '.join(names)}. Those that are read "
            "are x, y, the masks, and edge_index or adj_t. Edge values and times are read from "
            "tables: see --edge-column and --time-column."
        )
