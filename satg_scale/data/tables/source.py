"""A graph given as the user's own tables, and what each part of it depends on."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from satg_scale.data.base import Part, Reader, Saved, Source
from satg_scale.data.tables import graph
from satg_scale.data.tables.duck import open_duckdb
from satg_scale.data.tables.glance import Glance, heads_of
from satg_scale.data.tables.input_table import InputTable
from satg_scale.data.tables.labelling import reserved_columns
from satg_scale.data.tables.labels import is_category
from satg_scale.data.tables.names import folded, listed
from satg_scale.data.tables.opening import Opening
from satg_scale.data.tables.schema import NodeTable, Schema
from satg_scale.data.tables.splits import follows_masks
from satg_scale.data.text_model import folder_stamp
from satg_scale.errors import InputError

_OF_EDGES = ("edge_column", "weight_column", "edge_type_column", "time_column", "as_of")
_OF_CELLS = ("column_type", "missing_value", "decimal", "date_format")


@dataclass(frozen=True)
class TableSource(Source):
    """Each table is a path or URL (file, folder or pattern), a list of them, or held in memory.

    With what a model has `saved`, the columns are encoded as they were in training, and labels and
    splits are not read.
    """

    schema: Schema
    task: str = "auto"
    split: str | None = None
    saved: Saved | None = None

    def __post_init__(self) -> None:
        encoders = self.saved.encoders if self.saved else None
        given = {each.name for each in self.schema.nodes if each.table}
        if absent := [e for e in encoders or () if e.get("node_type") not in given]:
            kind, columns = absent[0].get("node_type"), listed([e["column"] for e in absent])
            raise InputError(
                f"The model was trained on the node columns {columns}. "
                + (
                    f"Give them in SOURCE, as the type {kind!r}."
                    if kind
                    else "Give them with --nodes."
                )
            )

    def open(self, scratch: Path, memory: int) -> Reader:
        scratch.mkdir(parents=True, exist_ok=True)
        with open_duckdb(
            scratch, memory, " or ".join(table.name for table in self._tables())
        ) as db:
            return Opening(db, scratch, self.schema, self.task, self.split, self.saved).read()

    def sample(self, scratch: Path, memory: int) -> Reader:
        if not any(table.is_large() for table in self._tables()):
            return self.open(scratch, memory)
        with open_duckdb(
            scratch, memory, " or ".join(table.name for table in self._tables())
        ) as db:
            return Glance(db, scratch, heads_of(self.schema), self.task, self.split, None).sample()

    def fingerprint(self, part: Part) -> str:
        schema = self.schema
        models = [folder_stamp(m) for each in schema.nodes if (m := each.options.text_model)]
        if schema.typed or schema.nodes[0].options.label_time_column:
            return _digest([part, *self._everything(), *models])
        nodes, options = schema.nodes[0], schema.nodes[0].options
        adding = options.unknown_ids == "add"
        cut = schema.as_of and not nodes.table  # a labelled node may have only later edges
        tables = [
            nodes.table,
            schema.edges[0].table if part == "edges" or adding or not nodes.table else None,
            nodes.labels if part == "labels" or adding or cut else None,
        ]
        settings: list[Any] = [options.id_column, options.unknown_ids, options.text_encoding]
        settings += [options.source_column, options.target_column, options.edge_header]
        settings += [{"separator": options.separator}] if options.separator else []
        if any(getattr(options, name) for name in _OF_EDGES):
            names = (
                _OF_EDGES + _OF_CELLS
                if part == "edges"
                else ("time_column", "as_of", "date_format")
            )
            settings += [{name: getattr(options, name) for name in names}]
            settings += [self.saved.edge_schema] if self.saved and part == "edges" else []
        if part == "labels":
            settings += [options.label_column, options.split_column, options.missing_value]
            settings += [self.saved is None, *self._label_rules(nodes)]
        if part == "features" and nodes.table:
            columns = nodes.table.names(graph.expected_ids(options), options)
            reserved = reserved_columns(columns, options, nodes.labels is not None)
            settings += [sorted(folded(columns[i]) for i in reserved)]
            settings += [self.saved and self.saved.encoders]
            settings += [options.exclude, options.column_type, options.missing_value]
            settings += [options.decimal, options.date_format, *models]
        return _digest([part, [table and table.fingerprint() for table in tables], settings])

    def _tables(self) -> list[InputTable]:
        of_nodes = (table for each in self.schema.nodes for table in reversed(each.tables))
        return [*(each.table for each in self.schema.edges), *of_nodes]

    def _everything(self) -> list[Any]:
        """With types or labels' times, each part may depend on any table."""
        schema = self.schema
        timed = any(each.options.label_time_column for each in schema.nodes)
        return [
            [[table.role, table.fingerprint()] for table in self._tables()],
            [[each.name, vars(each.options)] for each in schema.nodes],
            [[e.name, e.source, e.target, vars(e.options)] for e in schema.edges],
            [schema.as_of, self.task, self.split if timed else self.split is None],
            self.saved and vars(self.saved),
        ]

    def _label_rules(self, nodes: NodeTable) -> list[Any]:
        """What else decides labels and splits. Only rules in force count, so others add nothing."""
        if self.saved:
            return []
        options, names = nodes.options, nodes.columns()
        lacking = options.split_column and folded(options.split_column) not in names
        rules = {
            "keep_class": options.keep_class,
            "category": not nodes.table and is_category(options),
            "masks": "train_mask" in names and follows_masks(options),
            "split must be here": lacking and self.split is None,
            "task": self.task in ("classify", "regress", "multilabel") and self.task,
            "decimal": options.decimal != "plain" and options.decimal,
        }
        return [{name: rule} for name, rule in rules.items() if rule]


def _digest(value: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(value).encode())
