"""Reading the TOML file that lists a database's tables, or a dict of the same shape."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from pathlib import PurePosixPath
from typing import Any

from satg_scale.data.events.layout import Target
from satg_scale.data.inputs import absolute, reading
from satg_scale.data.readers.tables.files.databases import DatabaseQuery
from satg_scale.data.readers.tables.files.input_table import InputTable
from satg_scale.data.readers.tables.specs import (
    Section,
    TableSpec,
    TableSpecs,
    as_declared,
    optional_table,
)
from satg_scale.data.wording import folded, listed
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions
from satg_scale.settings.chosen import checked

_OPTIONS = {each.name for each in fields(TableOptions)} - {"as_of"}
# Given to the command, these apply to the tables that have the column.
OF_NODES = ("label_column", "split_column", "label_time_column")
_OF_EDGES = ("edge_column", "weight_column", "edge_type_column", "edge_label_column")
_OF_ENDS = ("source_column", "target_column", "edge_header", "bipartite")
_OWN_KEYS: dict[Section, tuple[str, ...]] = {
    "nodes": ("file", "table", "query", "labels"),
    "edges": ("file", "table", "query", "source", "target"),
    "tables": ("file", "table", "query", "labels", "references"),
}
_MISPLACED: dict[Section, tuple[str, ...]] = {
    "nodes": (*_OF_EDGES, *_OF_ENDS, "time_column"),
    "edges": ("label_time_column", "text_model"),
    "tables": _OF_ENDS,
}
_DELAYED = {"label_column", "edge_label_column", "outcome_column", "outcome_columns", "labels"}
_TARGET_KEYS = ("for_each", "from", "value", "horizon", "every", "otherwise", "active", "by")
_MOST_TABLES, _MOST_REFERENCES = 100, 16
_SHAPE = "It has a section [tables.NAME] for each table, or [nodes.NAME] and [edges.NAME]."


def read_specs(source: Any, options: TableOptions) -> TableSpecs:
    """Read a TOML file, or a mapping whose files may be frames. `options` are the command's."""
    if isinstance(source, Mapping):
        where, folder, document = "The source", "", source
    else:
        where = absolute(source)
        folder = where.rpartition("/")[0]
        document = _load(where)
    if odd := [key for key in document if key not in (*_OWN_KEYS, "target")]:
        raise InputError(f"{where} has the key {odd[0]!r}. {_SHAPE} Settings go in --config.")
    sections = [each for kind in _OWN_KEYS for each in _Section.all(where, folder, document, kind)]
    names = [each.name for each in sections if each.kind != "edges"]
    _check_sections(where, sections, names)
    specs = [each.spec(number, names, options) for number, each in enumerate(sections)]
    for option in (*OF_NODES, *_OF_EDGES, "time_column", "outcome_column"):
        specs = _narrowed(specs, sections, option, getattr(options, option))

    target = (
        _target(f"{where}, [target]", document["target"], specs) if "target" in document else None
    )
    referred = {name for spec in specs for name in spec.types}
    nodes = [s for s in specs if s.section != "edges" and (s.name in referred or not s.types)]
    return TableSpecs(
        PurePosixPath(where).stem if folder else "tables",
        sorted(nodes, key=lambda spec: str(spec.name)),
        [spec for spec in specs if spec.types],
        options.as_of,
        target,
    )


@dataclass(frozen=True)
class _Section:
    where: str
    folder: str
    kind: Section
    name: str
    keys: dict[str, Any]

    @classmethod
    def all(cls, where: str, folder: str, document: Any, kind: Section) -> list["_Section"]:
        """Return the sections by name, so that the order in the file plays no part."""
        given = document.get(kind, {})
        if not isinstance(given, Mapping) or not all(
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
        sections = []
        for name in sorted(given):
            keys = {key.replace("-", "_"): value for key, value in given[name].items()}
            if "outcome_columns" in keys:
                keys["outcome_column"] = keys.pop("outcome_columns")
            if kind == "edges" and "label_column" in keys:
                keys["edge_label_column"] = checked("label_column", keys.pop("label_column"))
            sections.append(cls(f"{where}, [{kind}.{name}]", folder, kind, str(name), keys))
        return sections

    def spec(self, number: int, names: list[str], options: TableOptions) -> TableSpec:
        """`names` are those of the tables that can be referred to."""
        options = self._options(options)
        references = self._references(names)
        types = self._ends(names) if self.kind == "edges" else tuple(references.values())
        table = self._table("file", f"{'edges' if self.kind == 'edges' else 'nodes'}{number}")
        if table is None and types:
            raise InputError(f"{self.where} has no file. Give the path of its table.")
        if table is None and self.kind == "tables" and "time_column" in self.keys:
            raise InputError(f"{self.where} has a time_column and no file. Give its path.")
        if table and self.kind == "edges" and types[0] == types[1]:
            self._check_one_type(table, options, types[0])
        return TableSpec(
            name=self.name,
            section=self.kind,
            table=table and self._queried(table),
            labels=self._table("labels", f"labels{number}"),
            types=types,
            keys=tuple(references),
            options=options,
        )

    def _table(self, key: str, role: str) -> InputTable | None:
        def placed(path: Any) -> Any:
            relative = isinstance(path, str) and self.folder and "://" not in path
            return os.path.join(self.folder, os.path.expanduser(path)) if relative else path

        given = self.keys.get(key)
        given = [*map(placed, given)] if isinstance(given, list) else placed(given)
        table = optional_table(role, given)
        content = "" if self.kind == "tables" and key == "file" else role.rstrip("0123456789")
        return table and replace(table, title=f"{self.name} {content}".strip())

    def _queried(self, table: InputTable) -> InputTable:
        """Of a database file, take the section's table or query, or the table of its own name."""
        name, query = self.keys.get("table"), self.keys.get("query")
        if name is not None and query is not None:
            raise InputError(f"{self.where} has both table and query. Leave one out.")
        found = DatabaseQuery.of(table.urls, str(name or self.name), query and str(query))
        if not found and (name is not None or query is not None):
            raise InputError(
                f"{self.where}: table and query go with a file that is a SQLite or DuckDB database."
            )
        return replace(table, query=found)

    def _options(self, options: TableOptions) -> TableOptions:
        own = _OWN_KEYS[self.kind]
        chosen = {key: value for key, value in self.keys.items() if key not in own}
        if odd := [key for key in chosen if key not in _OPTIONS]:
            raise InputError(
                f"{self.where} has the key {odd[0]!r}. It takes {', '.join(own)}, and the table "
                "options, such as id_column or time_column."
            )
        if (model := chosen.get("text_model")) and self.folder:
            beside = os.path.join(self.folder, str(model))
            chosen["text_model"] = beside if os.path.isdir(beside) else model
        astray = [key for key in chosen if key in _MISPLACED[self.kind]]
        is_delayed = options.edge_label_column or options.outcome_column or _DELAYED & {*self.keys}
        if self.kind == "edges" and "label_delay" in chosen and not is_delayed:
            astray.append("label_delay")
        if astray:
            kind = "nodes" if self.kind == "edges" else "edges"
            raise InputError(
                f"{self.where} has the key {astray[0]!r}. Move it under [{kind}.NAME]."
            )
        values = {key: checked(key, value) for key, value in chosen.items()}
        values["exclude"] = (*options.exclude, *values.get("exclude", ()))
        if self.kind == "edges":  # The command's --id-column is that of nodes.
            values.setdefault("id_column", None)
        return replace(options, **values)

    def _references(self, names: list[str]) -> dict[str, str]:
        given = self.keys.get("references", {})
        if not isinstance(given, Mapping) or len(given) > _MOST_REFERENCES:
            raise InputError(
                f"{self.where}: write up to {_MOST_REFERENCES} references, as in "
                'references = { customer_id = "customers" }.'
            )
        for column, name in given.items():
            if name not in names:
                raise InputError(
                    f"{self.where}: the column {column!r} refers to {name!r}, which is no table. "
                    f"There are {listed(names)}."
                )
        return {str(column): name for column, name in given.items()}

    def _ends(self, types: list[str]) -> tuple[str, ...]:
        only_type = types[0] if len(types) == 1 else None
        ends = tuple(self.keys.get(end, only_type) for end in ("source", "target"))
        for end, name in zip(("source", "target"), ends, strict=True):
            if name not in types:
                fault = f"no {end}" if name is None else f"the {end} {name!r}, an unknown node type"
                raise InputError(
                    f"{self.where} has {fault}. Name one of {listed(types)}; the column of its ids "
                    f"goes in {end}_column."
                )
        return tuple(map(str, ends))

    def _check_one_type(self, table: InputTable, options: TableOptions, name: str) -> None:
        if as_declared(self._queried(table), options).bipartite == "yes":
            raise InputError(
                f"{self.where} joins two types of node, and has {name!r} at both ends. Name a "
                'type for each in source and target, or set bipartite = "no".'
            )


def _check_sections(where: str, sections: list[_Section], names: list[str]) -> None:
    kinds = {each.kind for each in sections}
    if not names:
        raise InputError(f"{where} lacks a section such as [nodes.NAME]. {_SHAPE}")
    if "edges" not in kinds and not any(each.keys.get("references") for each in sections):
        lacking = (
            "a table with references" if "tables" in kinds else "a section such as [edges.NAME]"
        )
        raise InputError(f"{where} lacks {lacking}. {_SHAPE}")
    for each in sections:
        shares = each.kind == "tables" or "edge_label_column" in each.keys
        if shares and any(other.name == each.name for other in sections if other is not each):
            raise InputError(f"{where} has two sections named {each.name!r}. Rename one.")


def _narrowed(
    specs: list[TableSpec], sections: list[_Section], option: str, value: Any
) -> list[TableSpec]:
    """Take one of the command's options from the tables that it is not meant for."""

    def can_take(spec: TableSpec) -> bool:
        if option in OF_NODES:
            return spec.section != "edges"
        if option == "time_column":
            return spec.section != "nodes"
        return bool(spec.types) or option not in _OF_EDGES

    specs = list(specs)
    inheriting = [i for i, each in enumerate(sections) if option not in each.keys]
    for name in value if isinstance(value, tuple) else filter(None, [value]):
        wanted = {folded(name), folded(name.split(",")[0])}
        lacking = [
            i for i in inheriting if not (can_take(specs[i]) and wanted & specs[i].columns())
        ]
        if all(i in lacking or not can_take(spec) for i, spec in enumerate(specs)):
            raise InputError(f"--{option.replace('_', '-')} {name}: no table has that column.")
        for i in lacking:
            chosen = getattr(specs[i].options, option)
            left = tuple(n for n in chosen if n != name) if isinstance(chosen, tuple) else None
            changed: dict[str, Any] = {option: left}
            specs[i] = replace(specs[i], options=replace(specs[i].options, **changed))
    return specs


def _target(where: str, given: Any, specs: list[TableSpec]) -> Target:
    takes = f"It takes {', '.join(_TARGET_KEYS)}."
    keys = {k.replace("-", "_"): v for k, v in given.items()} if isinstance(given, Mapping) else {}
    if odd := [key for key in keys if key not in _TARGET_KEYS]:
        raise InputError(f"{where} has the key {odd[0]!r}. {takes}")
    if absent := [key for key in _TARGET_KEYS[:4] if key not in keys]:
        raise InputError(f"{where} lacks the key {absent[0]!r}. {takes}")
    if not isinstance(keys.get("otherwise", 0), bool | int | float | str):
        raise InputError(f"{where}: otherwise is a number, a text, true or false.")
    if labelled := [spec for spec in specs if spec.labels or spec.label_column]:
        raise InputError(f"{where} makes the labels, and {labelled[0].title} has some. Keep one.")
    referring = {spec.name: spec for spec in specs if spec.types}
    if keys["from"] not in list(referring):
        raise InputError(
            f"{where}: from is {keys['from']!r}. Name a table with references: "
            f"{listed(list(referring))}."
        )
    if keys["for_each"] not in (types := referring[keys["from"]].types):
        raise InputError(
            f"{where}: for_each is {keys['for_each']!r}, and {keys['from']!r} refers only to "
            f"{listed(types)}. Name one of those, or add the reference."
        )

    def text(key: str) -> Any:
        value = keys.get(key)
        if isinstance(value, timedelta):
            return f"{value.total_seconds():f}s"
        return None if value is None else str(value)

    return Target(
        for_each=keys["for_each"],
        table=keys["from"],
        by=text("by"),
        value=text("value"),
        horizon=text("horizon"),
        every=text("every") or text("horizon"),
        active=text("active"),
        otherwise=keys.get("otherwise"),
    )


def _load(url: str) -> dict[str, Any]:
    with reading(url) as file:
        data = file.read()
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{url} is not TOML in UTF-8: {error}") from None
