"""Which tables make up a graph: one of edges and one of nodes, or several of each type."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import PurePosixPath
from typing import Any

from satg_scale.data.base import Schema
from satg_scale.data.inputs import absolute, reading
from satg_scale.data.readers.tables.edges.ends import expected_edges
from satg_scale.data.readers.tables.files.input_table import InputTable
from satg_scale.data.readers.tables.names import places
from satg_scale.data.readers.tables.nodes import id_columns
from satg_scale.data.wording import folded, listed
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions
from satg_scale.settings.chosen import checked

_OPTIONS = {each.name for each in fields(TableOptions)} - {"as_of"}
# Given to the command, these apply to the tables that have the column.
OF_NODES = ("label_column", "split_column", "label_time_column")
_OF_EDGES = ("edge_column", "weight_column", "edge_type_column", "time_column")
_ONLY_NODES = (*OF_NODES, "id_column", "label_delay", "keep_class", "text_model")
_ONLY_EDGES = (*_OF_EDGES, "source_column", "target_column", "edge_header", "bipartite")
_MOST_TABLES = 100
_SHAPE = "It has a section [nodes.NAME] for each node type, and [edges.NAME] for each edge table."


@dataclass(frozen=True)
class NodeSpec:
    name: str | None  # of its type, where there are types
    table: InputTable | None  # without one, the nodes are those that the edges name
    labels: InputTable | None
    options: TableOptions

    @property
    def tables(self) -> list[InputTable]:
        return [table for table in (self.labels, self.table) if table]

    def columns(self) -> set[str]:
        expected = id_columns.expected_ids(self.options)
        return {name for t in self.tables for name in places(t.names(expected, self.options))}


@dataclass(frozen=True)
class EdgeSpec:
    name: str
    table: InputTable
    source: str | None
    target: str | None
    options: TableOptions

    def columns(self) -> set[str]:
        options = replace(self.options, edge_header="yes")
        return set(places(self.table.names(expected_edges(options), options)))


@dataclass(frozen=True)
class TableSpecs:
    name: str
    nodes: list[NodeSpec]
    edges: list[EdgeSpec]
    as_of: str | None

    @property
    def typed(self) -> bool:
        return self.nodes[0].name is not None

    @classmethod
    def of_tables(cls, edges: Any, nodes: Any, labels: Any, options: TableOptions) -> "TableSpecs":
        """Name single tables. They have one type of node until the edges' ends are known."""
        table = InputTable.of("edges", edges)
        options = _as_declared(table, options)
        kind = NodeSpec(None, _table("nodes", nodes), _table("labels", labels), options)
        name = PurePosixPath(table.urls[0]).name if table.urls else "tables"
        return cls(name, [kind], [EdgeSpec("", table, None, None, options)], options.as_of)

    @classmethod
    def read(cls, source: Any, options: TableOptions) -> "TableSpecs":
        """Read a TOML file, or a mapping of the same shape whose files may be frames."""
        if isinstance(source, Mapping):
            where, folder, document = "The source", "", source
        else:
            where = absolute(source)
            folder = where.rpartition("/")[0]
            document = _load(where)
        if odd := [key for key in document if key not in ("nodes", "edges")]:
            raise InputError(f"{where} has the key {odd[0]!r}. {_SHAPE} Settings go in --config.")
        nodes, edges = (_Section.all(where, folder, document, kind) for kind in ("nodes", "edges"))
        kinds = [
            NodeSpec(
                each.name,
                each.table("file", f"nodes{i}"),
                each.table("labels", f"labels{i}"),
                each.options(options, "file", "labels"),
            )
            for i, each in enumerate(nodes)
        ]
        names = [each.name for each in nodes]
        tables = [each.edges(f"edges{i}", names, options) for i, each in enumerate(edges)]
        return cls(
            PurePosixPath(where).stem if folder else "tables",
            _narrowed(kinds, nodes, options, OF_NODES),
            _narrowed(tables, edges, options, _OF_EDGES),
            options.as_of,
        )

    def with_two_types(self, types: Sequence[str], of_nodes: str, of_labels: str) -> "TableSpecs":
        """Give the ends of the only edge table a type each, and say whose the other tables are."""
        [given], [edges] = self.nodes, self.edges
        nodes = [
            NodeSpec(
                name,
                given.table if name == of_nodes else None,
                given.labels if name == of_labels else None,
                given.options,
            )
            for name in sorted(types)
        ]
        return replace(self, nodes=nodes, edges=[replace(edges, source=types[0], target=types[1])])

    def as_trained(self, saved: Schema) -> "TableSpecs":
        """Read one table of edges as two types if the model's own was."""
        tables = saved.edge_schema["tables"] if saved.edge_schema else {}
        if self.typed or "" not in tables or self.edges[0].options.bipartite == "no":
            return self
        source, target = tables[""]["ends"]
        if source == target:
            return self
        listed_types = saved.key_columns["ids"] if saved.key_columns else {}
        of_nodes = next(iter(listed_types), saved.labelled_type or source)
        return self.with_two_types((source, target), of_nodes, of_nodes)

    def labelled(self) -> NodeSpec | None:
        """Return the node type that the labels lie on. Without types, that is the only one."""
        if not self.typed:
            return self.nodes[0]
        found = [n for n in self.nodes if n.labels or n.options.label_column]
        found = found or [n for n in self.nodes if "label" in n.columns()]
        if len(found) > 1:
            raise InputError(
                f"Labels lie on one node type, and {listed([n.name for n in found])} each have "
                "some. Set label_column for the one to predict, and no labels for the others."
            )
        return found[0] if found else None


@dataclass(frozen=True)
class _Section:
    where: str
    folder: str
    name: str
    keys: dict[str, Any]

    @classmethod
    def all(cls, where: str, folder: str, document: Any, kind: str) -> list["_Section"]:
        """Return the sections by name, so that the order in the file plays no part."""
        given = document.get(kind)
        if not (isinstance(given, Mapping) and given) or not all(
            isinstance(each, Mapping) for each in given.values()
        ):
            raise InputError(f"{where} lacks a section such as [{kind}.NAME]. {_SHAPE}")
        if len(given) > _MOST_TABLES:
            raise InputError(
                f"{where} has {len(given):,} {kind} tables; the limit is {_MOST_TABLES}."
            )
        if odd := [name for name in given if not re.fullmatch(r"\w[\w -]{0,63}", str(name))]:
            raise InputError(
                f"{where}: name {odd[0]!r} with letters, digits, spaces, _ and - only."
            )
        return [
            cls(
                f"{where}, [{kind}.{name}]",
                folder,
                str(name),
                {key.replace("-", "_"): value for key, value in given[name].items()},
            )
            for name in sorted(given)
        ]

    def table(self, key: str, role: str) -> InputTable | None:
        def placed(path: Any) -> Any:
            relative = isinstance(path, str) and self.folder and "://" not in path
            return os.path.join(self.folder, os.path.expanduser(path)) if relative else path

        given = self.keys.get(key)
        table = _table(role, [*map(placed, given)] if isinstance(given, list) else placed(given))
        return table and replace(table, title=f"{self.name} {role.rstrip('0123456789')}")

    def options(self, options: TableOptions, *others: str) -> TableOptions:
        chosen = {key: value for key, value in self.keys.items() if key not in others}
        if odd := [key for key in chosen if key not in _OPTIONS]:
            raise InputError(
                f"{self.where} has the key {odd[0]!r}. It takes {', '.join(others)}, and the table "
                "options, such as id_column or edge_column."
            )
        if (model := chosen.get("text_model")) and self.folder:
            beside = os.path.join(self.folder, str(model))
            chosen["text_model"] = beside if os.path.isdir(beside) else model
        of_nodes = "labels" in others
        if astray := [key for key in chosen if key in (_ONLY_EDGES if of_nodes else _ONLY_NODES)]:
            kind = "edges" if of_nodes else "nodes"
            raise InputError(
                f"{self.where} has the key {astray[0]!r}. Move it under [{kind}.NAME]."
            )
        values = {key: checked(key, value) for key, value in chosen.items()}
        values["exclude"] = (*options.exclude, *values.get("exclude", ()))
        return replace(options, **values)

    def edges(self, role: str, types: list[str], options: TableOptions) -> EdgeSpec:
        chosen = self.options(options, "file", "source", "target")
        only_type = types[0] if len(types) == 1 else None
        ends = [self.keys.get(end, only_type) for end in ("source", "target")]
        for end, name in zip(("source", "target"), ends, strict=True):
            if name not in types:
                fault = f"no {end}" if name is None else f"the {end} {name!r}, an unknown node type"
                raise InputError(
                    f"{self.where} has {fault}. Name one of {listed(types)}; the column of its ids "
                    f"goes in {end}_column."
                )
        if (table := self.table("file", role)) is None:
            raise InputError(f"{self.where} has no file. Give the path of its table.")
        if ends[0] == ends[1] and _as_declared(table, chosen).bipartite == "yes":
            raise InputError(
                f"{self.where} joins two types of node, and has {ends[0]!r} at both ends. Name a "
                'type for each in source and target, or set bipartite = "no".'
            )
        return EdgeSpec(self.name, table, ends[0], ends[1], chosen)


def _narrowed(
    tables: list[Any], groups: list[_Section], given: TableOptions, options: tuple[str, ...]
) -> list[Any]:
    """Take from each table the command's column options that are meant for other tables."""
    for option in options:
        value = getattr(given, option)
        for name in value if isinstance(value, tuple) else filter(None, [value]):
            wanted = {folded(name), folded(name.split(",")[0])}
            inheriting = [i for i, each in enumerate(groups) if option not in each.keys]
            lacking = [i for i in inheriting if not wanted & tables[i].columns()]
            if len(lacking) == len(tables):
                raise InputError(f"--{option.replace('_', '-')} {name}: no table has that column.")
            for i in lacking:
                chosen = getattr(tables[i].options, option)
                left = tuple(n for n in chosen if n != name) if isinstance(chosen, tuple) else None
                changed: dict[str, Any] = {option: left}
                tables[i] = replace(tables[i], options=replace(tables[i].options, **changed))
    return tables


def _as_declared(edges: InputTable, options: TableOptions) -> TableOptions:
    """Take a file's own word that it joins two types, unless the options say otherwise."""
    if options.bipartite == "auto" and edges.is_bipartite():
        return replace(options, bipartite="yes")
    return options


def _table(role: str, given: Any) -> InputTable | None:
    return None if given is None else InputTable.of(role, given)


def _load(url: str) -> dict[str, Any]:
    with reading(url) as file:
        data = file.read()
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{url} is not TOML in UTF-8: {error}") from None
