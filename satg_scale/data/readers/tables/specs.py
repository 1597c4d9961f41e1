"""Which tables make up a database, and which of them refer to which."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any, Literal

from satg_scale.data.base import Schema
from satg_scale.data.events.layout import Target
from satg_scale.data.readers.tables.edges.ends import expected_edges
from satg_scale.data.readers.tables.files.input_table import InputTable
from satg_scale.data.readers.tables.names import HeaderHints, places
from satg_scale.data.readers.tables.nodes import id_columns
from satg_scale.data.wording import listed
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

Section = Literal["nodes", "edges", "tables", "target"]
NODE_TYPE, EDGE_TYPE = (
    "node",
    "edge",
)  # These name the types where a lone table's edges have labels.


@dataclass(frozen=True, kw_only=True)
class TableSpec:
    """A table of nodes refers to nothing, and a table of edges to two types of node."""

    name: str | None  # It is None for the only node table, and empty for the only edge table.
    section: Section
    table: InputTable | None  # Without one, the nodes are those that other tables name.
    options: TableOptions
    labels: InputTable | None = None
    types: tuple[str | None, ...] = ()  # These are the tables that it refers to.
    keys: tuple[str, ...] = ()  # These columns hold their ids. Those of edges are found instead.

    @property
    def tables(self) -> list[InputTable]:
        return [table for table in (self.labels, self.table) if table]

    @property
    def title(self) -> str:
        return f"[{self.section}.{self.name}]"

    @property
    def header_hints(self) -> HeaderHints:
        if self.section == "edges":
            return expected_edges(replace(self.options, edge_header="yes"))
        if self.keys:
            return HeaderHints([self.keys], f"references under {self.title}")
        return id_columns.expected_ids(self.options)

    @property
    def label_column(self) -> str | None:
        """The column that the options name. Of a lone table, --label-column means the nodes'."""
        if self.section == "edges":
            return self.options.edge_label_column
        return (self.types and self.options.edge_label_column) or self.options.label_column

    def columns(self) -> set[str]:
        options = replace(self.options, edge_header="yes")
        return {name for t in self.tables for name in places(t.names(self.header_hints, options))}


@dataclass(frozen=True)
class TableSpecs:
    """A table that refers to others, and that others refer to, is in both lists."""

    name: str
    nodes: list[TableSpec]
    edges: list[TableSpec]
    as_of: str | None
    target: Target | None = None

    @property
    def typed(self) -> bool:
        return self.nodes[0].name is not None

    @property
    def all(self) -> list[TableSpec]:
        return [*self.edges, *(spec for spec in self.nodes if not spec.types)]

    @property
    def is_relational(self) -> bool:
        """Whether it is more than nodes and edges, so that its tables can only be read whole."""
        return bool(self.target) or any(
            spec.section == "tables" or spec.options.edge_label_column for spec in self.all
        )

    @classmethod
    def of_tables(cls, edges: Any, nodes: Any, labels: Any, options: TableOptions) -> "TableSpecs":
        """Name single tables. They have one type of node until the edges' ends are known."""
        table = InputTable.of("edges", edges)
        options = as_declared(table, options)
        if options.edge_label_column and (labels is not None or options.label_column):
            raise InputError(
                "Labels lie on the edges or on the nodes. With --edge-label-column, leave out "
                "--labels and --label-column."
            )
        if options.edge_label_column:
            time = options.time_column or options.label_time_column
            options = replace(options, time_column=time, label_time_column=None)
        of_nodes = TableSpec(
            name=None,
            section="nodes",
            table=optional_table("nodes", nodes),
            labels=optional_table("labels", labels),
            options=options,
        )
        of_edges = TableSpec(
            name=EDGE_TYPE if options.edge_label_column else "",
            section="edges",
            table=table,
            types=(None, None),
            options=replace(options, id_column=None) if options.edge_label_column else options,
        )
        name = PurePosixPath(table.urls[0]).name if table.urls else "tables"
        return cls(name, [of_nodes], [of_edges], options.as_of)

    def directed(self) -> "TableSpecs":
        edges = [
            replace(spec, table=replace(spec.table, directed=True))
            if spec.table and spec.section == "edges"
            else spec
            for spec in self.edges
        ]
        return replace(self, edges=edges)

    def with_types(self, types: Sequence[str], of_nodes: str, of_labels: str) -> "TableSpecs":
        """Give the ends of the only edge table a type each, and say whose the other tables are."""
        [given], [edges] = self.nodes, self.edges
        nodes = [
            replace(
                given,
                name=name,
                table=given.table if name == of_nodes else None,
                labels=given.labels if name == of_labels else None,
            )
            for name in sorted(set(types))
        ]
        return replace(self, nodes=nodes, edges=[replace(edges, types=tuple(types))])

    def as_trained(self, saved: Schema) -> "TableSpecs":
        """Take the model's target, and the types that it gave the ends of a lone edge table."""
        events = saved.event_schema
        specs = replace(self, target=events["target"] if events else None)
        tables = saved.edge_schema["tables"] if saved.edge_schema else {}
        if self.typed:
            return specs
        if events and saved.labelled_type == EDGE_TYPE:
            types = [parent["table"] for parent in events["parents"]]
        elif "" in tables and self.edges[0].options.bipartite != "no":
            types = tables[""]["ends"]
        else:
            return specs
        if types[0] is None:
            return specs
        listed_types = saved.key_columns["ids"] if saved.key_columns else {}
        candidates = (*listed_types, saved.labelled_type, types[0])
        of_nodes = str(next(name for name in candidates if name in types))
        return specs.with_types(list(map(str, types)), of_nodes, of_nodes)

    def labelled(self, saved: Schema | None) -> TableSpec | None:
        """Return the table whose rows get predictions."""
        if name := saved.labelled_type if saved else self.target and self.target["for_each"]:
            named = [spec for spec in (*self.nodes, *self.edges) if spec.name == name]
            return named[0] if named else None
        if not self.typed:
            return self.edges[0] if self.edges[0].label_column else self.nodes[0]
        if saved:
            return None
        found = [spec for spec in self.all if spec.labels or spec.label_column]
        found = found or [s for s in self.all if s.section != "edges" and "label" in s.columns()]
        if len(found) > 1:
            raise InputError(
                f"Labels lie on one node type, and {listed([n.name for n in found])} each have "
                "some. Set label_column for the one to predict, and no labels for the others."
            )
        return found[0] if found else None


def as_declared(edges: InputTable, options: TableOptions) -> TableOptions:
    """Take a file's own word that it joins two types, unless the options say otherwise."""
    if options.bipartite == "auto" and edges.is_bipartite():
        return replace(options, bipartite="yes")
    return options


def optional_table(role: str, given: Any) -> InputTable | None:
    return None if given is None else InputTable.of(role, given)
