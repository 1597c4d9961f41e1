"""An edge table, attached: its ends, and the further columns that the options name."""

from dataclasses import dataclass, replace
from typing import Any

from satg_scale.data.base import Schema
from satg_scale.data.duck import DuckDB
from satg_scale.data.readers.tables.edges.end_names import TRIPLE_ENDS
from satg_scale.data.readers.tables.edges.ends import (
    SavedEnds,
    expected_edges,
    find_ends,
    named_ends,
)
from satg_scale.data.readers.tables.excluded import excluded_columns
from satg_scale.data.readers.tables.names import position
from satg_scale.data.readers.tables.nodes.id_columns import IdColumn
from satg_scale.data.readers.tables.specs import EdgeSpec
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.readers.tables.times.column import TimeColumn
from satg_scale.data.summary import Summary
from satg_scale.data.wording import listed, shown
from satg_scale.errors import InputError

_RELATION_NAMES = ("relation", "relation_type", "relation_id", "rel", "predicate")


@dataclass(frozen=True)
class EdgeColumns:
    spec: EdgeSpec
    view: SqlTable
    source: int
    target: int
    time: TimeColumn | None
    kind: int | None
    weight: int | None
    columns: list[int]  # to summarise, the weight among them
    unused: list[int]

    @classmethod
    def attach(
        cls,
        db: DuckDB,
        spec: EdgeSpec,
        nodes: IdColumn | None,
        saved: Schema | None,
        summary: Summary,
    ) -> "EdgeColumns":
        options, types = spec.options, (spec.source, spec.target)
        others = options.weight_column, options.time_column, options.edge_type_column
        named = [*options.edge_column, *others]
        if options.edge_header == "auto" and any(n and position(n) is None for n in named):
            options = replace(options, edge_header="yes")
        ordered = spec.table.directed or spec.source != spec.target
        trained = SavedEnds.of(saved.key_columns, spec.name, ordered) if saved else None
        view = spec.table.attach(db, expected_edges(options, nodes, trained), options)
        summary.take(view)
        ends = find_ends(view, options, types, trained, summary)
        source, target = (shown(view.names[column]) for column in ends)
        summary.note(f"Edges join {source} and {target}" + ("" if view.headed else " (no header)"))

        def find(name: str | None, flag: str) -> int | None:
            if name and view.require(name, flag) in ends:
                raise InputError(
                    f"{flag} {shown(name)} is an end of the edges. Name another column."
                )
            return view.find(name) if name else None

        kind = find(options.edge_type_column, "--edge-type-column")
        weight = find(options.weight_column, "--weight-column")
        wanted = [*(find(name, "--edge-column") for name in options.edge_column), weight]
        columns = [column for column in dict.fromkeys(wanted) if column is not None]
        time = None
        if find(options.time_column, "--time-column") is not None:
            time = TimeColumn.of(view, str(options.time_column), "--time-column", options)
        used = {*ends, kind, *columns, time and time.column, *excluded_columns(view, options)}
        unused = [i for i, name in enumerate(view.names) if name and i not in used]
        if kind is None and (saved is None or _has_edge_types(saved, spec.name)):
            kind = _relation_of_triples(view, ends, unused)
            unused = [column for column in unused if column != kind]
        if unused:
            summary.note(
                f"{view.name}: edge columns not used: {listed([view.names[i] for i in unused], 30)}"
                ". To use one, name it with --edge-column, --weight-column, --edge-type-column or "
                "--time-column"
            )
        return cls(spec, view, ends[0], ends[1], time, kind, weight, columns, unused)

    @property
    def end_names(self) -> tuple[str, str]:
        return self.view.names[self.source], self.view.names[self.target]

    @property
    def ends(self) -> tuple[IdColumn, IdColumn]:
        return IdColumn(self.view, self.source), IdColumn(self.view, self.target)

    def ends_of(self, node_type: str | None) -> list[IdColumn]:
        types = self.spec.source, self.spec.target
        return [end for end, name in zip(self.ends, types, strict=True) if name == node_type]

    def as_trained(self, saved: dict[str, Any]) -> "EdgeColumns":
        """Take the columns that a model's edge schema lists for this table, in its order."""
        columns = [self.view.require(each["column"], "--edge-column") for each in saved["encoders"]]
        if self.weight is not None and self.weight not in columns:
            raise InputError(
                f"{self.view.name}: the model was trained without 'weight_column' "
                f"{shown(self.view.names[self.weight])} for this table. Read it in the same way."
            )
        return replace(self, columns=columns)

    def before(self, time: float) -> "EdgeColumns":
        """Keep only the edges from strictly before then. A table without times is kept whole."""
        if self.time is None or time == float("inf"):
            return self
        rows = f"(FROM {self.view.sql} WHERE {self.time.sql} < '{time!r}'::DOUBLE)"
        return replace(self, view=replace(self.view, sql=rows))


def _has_edge_types(saved: Schema, table: str) -> bool:
    tables = saved.edge_schema["tables"] if saved.edge_schema else {}
    return table in tables and tables[table]["uses"]["edge_type_column"]


def _relation_of_triples(view: SqlTable, ends: tuple[int, int], unused: list[int]) -> int | None:
    """Return the third column of a table such as head, relation, tail."""
    if named_ends(view, TRIPLE_ENDS) != ends:
        return None
    return next((column for column in map(view.find, _RELATION_NAMES) if column in unused), None)
