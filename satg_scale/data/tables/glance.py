"""Estimating large tables' sizes from their first rows, for a plan."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from satg_scale.data.base import Labels, Metadata, Reader
from satg_scale.data.tables import graph
from satg_scale.data.tables.edges import EdgeView
from satg_scale.data.tables.graph import IdColumn
from satg_scale.data.tables.input_table import InputTable
from satg_scale.data.tables.labelling import Labelling
from satg_scale.data.tables.matrix import Matrix
from satg_scale.data.tables.opening import Opening
from satg_scale.data.tables.schema import NodeTable, Schema

_OF_A_SAMPLE = ("Nodes added with", "Labelled nodes with no edge")  # warnings that say nothing here
_NOTE = (
    "Only the first rows of the large tables were read, so counts are estimates, and faults "
    "further on are not found"
)


def heads_of(schema: Schema) -> Schema:
    """Labels with times are read whole, since the split depends on all of them."""

    def head(table: InputTable | None, whole: bool = False) -> InputTable | None:
        return replace(table, head_only=table.is_large() and not whole) if table else None

    def of_nodes(each: NodeTable) -> NodeTable:
        timed = bool(each.options.label_time_column)
        return replace(
            each,
            table=head(each.table, timed and not each.labels),
            labels=head(each.labels, timed),
            options=replace(each.options, unknown_ids="add"),
        )

    edges = [replace(e, table=head(e.table) or e.table) for e in schema.edges]
    edges = [replace(e, options=replace(e.options, unknown_ids="add")) for e in edges]
    return replace(schema, nodes=list(map(of_nodes, schema.nodes)), edges=edges)


@dataclass
class Glance(Opening):
    """The edges' first rows name other nodes than the node table's, so those are added."""

    sizes: list[int] = field(default_factory=list)  # each type's nodes, in all
    edge_rows: int = 0
    labels_read: float = 1.0

    def sample(self) -> Reader:
        reader = self.read()
        metadata = reader.metadata
        metadata = replace(
            metadata,
            nodes=sum(self.sizes),
            edge_rows=max(self.edge_rows, metadata.edge_rows),
            node_types=metadata.node_types
            and dict(zip(metadata.node_types, self.sizes, strict=True)),
            notes=[*metadata.notes, _NOTE],
            warnings=[line for line in metadata.warnings if not line.startswith(_OF_A_SAMPLE)],
        )
        return _Sampled(metadata, reader, self.labels_read)

    def _number(
        self,
        nodes: NodeTable,
        ids: IdColumn | None,
        edges: list[EdgeView],
        labelling: Labelling | None,
    ) -> None:
        db = self.db
        if ids:  # the encoders are fitted before any node is added
            graph.number_nodes(db, ids, [])
            super()._features(nodes, ids, labelled=labelling is not None)
            db.run("DROP TABLE node; DROP TABLE added")
        super()._number(nodes, ids, edges, labelling)
        self.edge_rows = round(sum(db.count(each.view.sql) / each.view.share for each in edges))
        if labelling and labelling.holders:
            self.labels_read = labelling.holders[0].view.share
        named = [end for each in edges for end in each.ends_of(nodes.name)]
        size = (
            db.count(ids.view.sql) / ids.view.share
            if ids
            else max(map(_distinct, named), default=0)
        )
        self.sizes.append(max(round(size), 0 if ids else self.numbered[nodes.name].count))

    def _features(self, nodes: NodeTable, ids: IdColumn, labelled: bool) -> Matrix | None:
        return None


def _distinct(ids: IdColumn) -> float:
    """The ids in a whole column. In a sorted one they grow with the rows; else Chao's estimate."""
    [(seen, once, twice)] = ids.view.db.run(
        "SELECT count(*), count_if(n = 1), count_if(n = 2) FROM "
        f"(SELECT count(*) AS n FROM ({ids.query}) GROUP BY id)"
    )
    if not seen:
        return 0
    first = ids.view.db.connection.sql(f"{ids.query} LIMIT 100000").to_arrow_table()[0].to_numpy()
    grouped = np.count_nonzero(first[1:] != first[:-1]) < 1.05 * len(set(first)) < 0.9 * len(first)
    most = seen / ids.view.share
    return most if grouped else min(seen + once**2 / (2 * twice + 2), most)


@dataclass
class _Sampled(Reader):
    metadata: Metadata
    first: Reader
    labels_read: float | None

    def edges(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return self.first.edges()

    def features(self) -> Iterator[np.ndarray]:
        raise AssertionError("a plan of sampled tables reads no features")

    def labels(self) -> Labels:
        return self.first.labels()
