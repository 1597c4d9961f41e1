"""Graphs handed over from Python. PyG's are known by their attributes: it is never imported."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import xxhash

from satg_scale.data.base import Part
from satg_scale.data.database import Database, DataTable
from satg_scale.data.readers import checks
from satg_scale.data.readers.arrays import (
    NodeArray,
    label_table,
    mask_tables,
    node_table,
)
from satg_scale.data.readers.bipartite import (
    bipartite_database,
    database_of_ends,
    has_distinct_ends,
    is_bipartite,
)
from satg_scale.data.readers.edge_types import Triple, title, typed_edge_tables
from satg_scale.data.readers.held_edges import (
    Attributes,
    HeldEdges,
    least_sides,
    other_arrays,
    with_period,
)
from satg_scale.data.readers.tensors import as_features, as_labels, convert, shape_of
from satg_scale.data.readers.unused import ask_of_unused_split, with_unread_times
from satg_scale.data.source import DatabaseSource, wants_latest_links
from satg_scale.data.summary import Summary
from satg_scale.errors import InputError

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

    @property
    def dated(self) -> bool:
        return self._database.clock is not None

    @property
    def _reads_times(self) -> bool:
        """Times serve to split links. The labels of these graphs have none to compare them with."""
        if self.saved:
            return bool(self.saved.edge_schema and self.saved.edge_schema["clock"])
        return wants_latest_links(self.settings)

    @cached_property
    def _database(self) -> Database:
        graph = self.graph
        if hasattr(graph, "node_types"):
            return self._of_hetero_data()
        if hasattr(graph, "num_events"):
            return self._of_one_type(_of_events(graph))
        if hasattr(graph, "edge_index") and hasattr(graph, "to_dict"):
            attributes = {name: getattr(graph, name, None) for name in ("edge_index", "x", "y")}
            return self._of_one_type(graph.to_dict() | attributes)
        return self._of_one_type({"edge_index": graph})

    def _of_one_type(self, data: Attributes) -> Database:
        found = HeldEdges.of(data, "The edge array", self._reads_times)
        features = as_features(data.get("x") if self.features is None else self.features)
        labels = as_labels(data.get("y") if self.labels is None else self.labels)
        matrix = None if features is None else NodeArray.held(features, "The feature matrix")
        values = None if labels is None or self.saved else NodeArray.held(labels, "The label array")
        masks, summary = _masks_of(data), Summary()
        unused = other_arrays(data, *found.keys, "x", "y", *_MASKS)
        _warn_of_unused("Data", unused, summary)

        if is_bipartite(found.sides, self.settings, self.saved):
            database = bipartite_database(
                "graph", found.array, found.sides, matrix, values, masks, summary
            )
        else:
            count = self._count_nodes(data, found, [features, labels], summary)
            checks.rows_within(found.ends, count, "The edge array")
            database = Database(
                name="graph",
                tables=[node_table(count, matrix), found.array.table()],
                labels=label_table(values, count) if values else None,
                splits=mask_tables(masks, count, "the Data"),
                summary=summary,
            )
            if not found.sides and has_distinct_ends(found.ends, self.settings, self.saved):
                database = database_of_ends(found.ends, found.array, features, summary)
        ask_of_unused_split(database, unused, all(mask is not None for mask in masks))
        return with_unread_times(with_period(database, [found.array]), found.unread)

    def _count_nodes(
        self, data: Attributes, edges: HeldEdges, of_nodes: list[Any], summary: Summary
    ) -> int:
        if edges.sides:
            return checks.square(edges.sides, "The graph")
        if count := data.get("num_nodes"):
            return checks.node_count(count, "The graph")
        least = max(least_sides(edges.ends))
        count = next((shape[0] for each in of_nodes if (shape := shape_of(each))), least)
        counts_y = of_nodes[0] is None and self.labels is None and not self.saved
        if counts_y and least < count == edges.array.rows:
            summary.ask(
                f"The Data's y has a value for each of its {count:,} edges, which name {least:,} "
                "nodes. If the values are the edges', remove them with del data.y. If they are "
                f"the labels of nodes, set data.num_nodes = {count}."
            )
        return checks.node_count(count, "The graph")

    def _of_hetero_data(self) -> Database:
        if self.features is not None or self.labels is not None:
            raise InputError(
                "A HeteroData brings its own features and labels. Set them on their node type, "
                "as in data['paper'].y = labels."
            )
        found = {
            triple: HeldEdges.of(store.to_dict(), f"data[{triple}]", self._reads_times)
            for triple, store in sorted(self.graph.edge_items(), key=lambda item: item[0])
        }
        edges = {triple: each.array for triple, each in found.items()}
        least = _least_counts(found)
        of_edges = [f"{title(triple)}.{n}" for triple, each in found.items() for n in each.unread]
        unused = [
            f"{title(triple)}.{name}"
            for triple, each in found.items()
            for name in other_arrays(self.graph[triple].to_dict(), *each.keys)
        ]
        types: dict[str, Attributes] = {name: {} for name in least}
        types |= {name: store.to_dict() for name, store in self.graph.node_items()}
        labelled = self.saved.labelled_type if self.saved else _labelled_type(types)
        nodes = {}
        for name, attributes in sorted(types.items()):
            features = as_features(attributes.get("x"))
            matrix = None if features is None else NodeArray.held(features, f"data[{name!r}].x")
            nodes[name] = node_table(_count(attributes, least.get(name, 0)), matrix, name)
            used = ("x", "y", *_MASKS) if name == labelled else ("x",)
            unused += [f"{name}.{each}" for each in other_arrays(attributes, *used)]
        checks.node_count(sum(table.rows for table in nodes.values()), "The graph")

        labels, splits = None, []
        if labelled is not None and not self.saved:
            where, count = f"data[{labelled!r}]", nodes[labelled].rows
            values = NodeArray.held(as_labels(types[labelled]["y"]), f"{where}.y")
            labels = label_table(values, count, labelled)
            splits = mask_tables(_masks_of(types[labelled]), count, where, labelled)
        summary = Summary()
        _warn_of_unused("HeteroData", unused, summary)
        database = Database(
            name="graph",
            tables=[*nodes.values(), *typed_edge_tables(edges, nodes, self.saved, summary)],
            labels=labels,
            splits=splits,
            summary=summary,
            binary=True,
        )
        has_masks = labelled is not None and set(_MASKS) <= set(types[labelled])
        ask_of_unused_split(database, unused, has_masks)
        return with_unread_times(with_period(database, edges.values()), of_edges)


def _of_events(data: Any) -> Attributes:
    """A TemporalData's arrays are its events', so none is taken for a node's label or mask."""
    arrays = {name: value for name, value in data.to_dict().items() if name not in ("src", "dst")}
    for name in ("x", "y", *_MASKS):
        if name in arrays and (name != "x" or shape_of(arrays[name])[:1] == (data.num_events,)):
            arrays[f"{name} (of the events)"] = arrays.pop(name)
    return arrays | {"edge_index": data.edge_index}


def _digest(table: DataTable) -> str:
    digest = xxhash.xxh3_128(repr([column.type for column in table.columns]).encode())
    for ids in table.ids() if table.ids else ():
        digest.update(ids.to_numpy().data)
    for batch in table.read(*table.references, *(column.key for column in table.columns)):
        digest.update(batch.serialize())
    return digest.hexdigest()


def _least_counts(edges: Mapping[Triple, HeldEdges]) -> dict[str, int]:
    """Return the least size that the edges allow each node type."""
    least: dict[str, int] = {}
    for triple, found in edges.items():
        for name, side in zip(triple[::2], found.sides or least_sides(found.ends), strict=True):
            least[name] = max(least.get(name, 0), side)
    return least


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


def _warn_of_unused(holder: str, names: Sequence[str], summary: Summary) -> None:
    if names:
        summary.warn(
            f"The {holder} has arrays that are not used: {', '.join(names)}. Those that are read "
            "are x, y, the masks, edge_index or adj_t, and the edges' times where links are split "
            "by them. Other edge values are read from tables: see --edge-column."
        )
