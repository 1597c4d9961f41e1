"""A graph given as the user's own tables, and what each part of it depends on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from satg_scale.data.base import GraphStreams, Part
from satg_scale.data.database import Database
from satg_scale.data.duck import open_duckdb
from satg_scale.data.encoders.text_model import folder_stamp
from satg_scale.data.readers.tables.files.input_table import InputTable
from satg_scale.data.readers.tables.loading import Loader
from satg_scale.data.readers.tables.names import position
from satg_scale.data.readers.tables.nodes import id_columns
from satg_scale.data.readers.tables.nodes.label_columns import (
    is_category,
    reserved_columns,
)
from satg_scale.data.readers.tables.sample import first_rows, load_sample
from satg_scale.data.readers.tables.specs import TableSpecs
from satg_scale.data.settle import settle
from satg_scale.data.source import DatabaseSource
from satg_scale.data.wording import folded, listed
from satg_scale.errors import InputError

# The options that each part depends on. Those of the nodes decide which nodes there are.
_OF_NODES = (
    *("id_column", "unknown_ids", "text_encoding", "separator", "source_column", "target_column"),
    *("quotes", "edge_header", "time_column", "as_of", "date_format", "bipartite"),
)
_OF_CELLS = ("column_type", "missing_value", "decimal")
_OPTIONS = {
    "edges": _OF_NODES,
    "features": (*_OF_NODES, *_OF_CELLS, "exclude", "static", "keep_column"),
    "labels": (
        *_OF_NODES,
        "label_column",
        "split_column",
        "keep_class",
        "keep_column",
        "missing_value",
        "decimal",
    ),
}


@dataclass
class TableSource(DatabaseSource):
    """Each table is a path or URL (file, folder or pattern), a list of them, or held in memory."""

    specs: TableSpecs

    def __post_init__(self) -> None:
        if self.saved:
            self.specs = self.specs.as_trained(self.saved)
        encoders = self.saved.encoders if self.saved else None
        given = {spec.name for spec in self.specs.all if spec.table}
        if absent := [each for each in encoders or () if each.get("node_type") not in given]:
            name = absent[0].get("node_type")
            how = f"in SOURCE, as the type {name!r}" if name else "with --nodes"
            columns = listed([each["column"] for each in absent])
            raise InputError(
                f"The model was trained on the node columns {columns}. Give them {how}."
            )

    def read(self, scratch: Path, memory: int) -> Database:
        with open_duckdb(scratch, memory, self._name()) as db:
            return Loader(db, scratch, self.specs, self.settings, self.saved).load()

    def sample(self, scratch: Path, memory: int) -> GraphStreams:
        if self.specs.is_relational or not any(table.is_large() for table in self._tables()):
            return self.open(scratch, memory)
        specs = first_rows(self.specs)
        with open_duckdb(scratch, memory, self._name()) as db:
            database = load_sample(Loader(db, scratch, specs, self.settings, None, sampling=True))
        return settle(database, self.settings, None, scratch, memory)

    @property
    def dated(self) -> bool:
        return any(spec.options.time_column for spec in self.specs.edges)

    @property
    def for_links(self) -> bool:
        return self.settings.train.task == "link"

    @property
    def is_in_files(self) -> bool:
        has_model = any(spec.options.text_model for spec in self.specs.all)
        return not has_model and all(table.arrow is None for table in self._tables())

    def contents(self, part: Part) -> Any:
        specs = self.specs
        models = [folder_stamp(n.options.text_model) for n in specs.all if n.options.text_model]
        nodes, options = specs.nodes[0], specs.nodes[0].options
        if (
            specs.typed
            or specs.is_relational
            or options.label_time_column
            or options.outcome_column
        ):
            return [part, self._everything(), models]
        adding = options.unknown_ids == "add"
        tables = [nodes.table]
        reads_edges = part == "edges" or adding or not nodes.table
        if reads_edges:
            tables.append(specs.edges[0].table)
        if part == "labels" or adding or (specs.as_of and not nodes.table):
            tables.append(nodes.labels)  # it adds nodes, as does cutting off a node's only edges

        found: list[Any] = [[table and table.fingerprint() for table in tables]]
        found.append([getattr(options, name) for name in _OPTIONS[part]])
        found.append(adding and self.for_links)  # The added nodes may then be of a second type.
        if reads_edges:
            found.append(self._decides_ends())
        if part == "edges" and (options.edge_column or options.weight_column):
            found.append([getattr(options, name) for name in _OF_CELLS])
        if part == "features" and nodes.table:
            names = nodes.table.names(id_columns.expected_ids(options), options)
            found += [sorted(reserved_columns(names, options, nodes.labels is not None)), models]
        if part == "labels":
            needs_column = bool(options.split_column) and self.settings.train.custom_split is None
            found.append([is_category(options), options.exclude, needs_column])
        return found

    def _decides_ends(self) -> list[Any]:
        """Return what else can decide the ends of the only edge table, their types and its rows."""
        edges = self.specs.edges[0]
        options = edges.options
        columns = edges.columns() if options.exclude else set()
        excluded = [n for n in options.exclude if folded(n) in columns or position(n) is not None]
        named = [options.edge_column, options.weight_column, options.edge_type_column, excluded]
        return [*named, bool(options.weight_column) and self.for_links]

    def _name(self) -> str:
        return " or ".join(table.name for table in self._tables())

    def _tables(self) -> list[InputTable]:
        return [table for spec in self.specs.all for table in reversed(spec.tables)]

    def _everything(self) -> list[Any]:
        """With types or labels' times, each part may depend on any table."""
        specs, split = self.specs, self.settings.train.custom_split
        timed = specs.is_relational or any(spec.options.label_time_column for spec in specs.nodes)
        return [
            [[table.role, table.fingerprint()] for table in self._tables()],
            [[spec.title, spec.types, spec.keys, vars(spec.options)] for spec in specs.all],
            [
                specs.as_of,
                specs.target,
                self.settings.train.task,
                split if timed else split is None,
            ],
        ]
