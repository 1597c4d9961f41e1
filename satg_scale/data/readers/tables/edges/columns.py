"""A table that refers to others, attached: its references, and the parts of its other columns."""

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
from satg_scale.data.readers.tables.specs import TableSpec
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.readers.tables.times.column import TimeColumn
from satg_scale.data.summary import Summary
from satg_scale.data.wording import listed, shown
from satg_scale.errors import InputError

_RELATION_NAMES = ("relation", "relation_type", "relation_id", "rel", "predicate")


@dataclass(frozen=True, kw_only=True)
class EdgeColumns:
    spec: TableSpec
    view: SqlTable
    references: tuple[int, ...]  # An edge's are its source and its target.
    id_column: int | None = None  # It has one if its own rows are nodes.
    time: TimeColumn | None = None
    kind: int | None = None
    weight: int | None = None
    columns: tuple[int, ...] = ()  # The options name these, the weight among them.
    outcomes: tuple[int, ...] = ()
    unused: tuple[int, ...] = ()  # No option names these.
    inputs: tuple[int, ...] = ()  # Histories read these too.

    @classmethod
    def of(
        cls,
        spec: TableSpec,
        view: SqlTable,
        references: tuple[int, ...],
        id_column: int | None,
        time: TimeColumn | None,
        saved: Schema | None,
    ) -> "EdgeColumns":
        options = spec.options

        def find(name: str | None, flag: str) -> int | None:
            if name and view.require(name, flag) in references:
                raise InputError(
                    f"{flag} {shown(name)} is an end of the edges. Name another column."
                )
            return view.find(name) if name else None

        find(options.time_column if spec.section == "edges" else None, "--time-column")
        kind = find(options.edge_type_column, "--edge-type-column")
        weight = find(options.weight_column, "--weight-column")
        outcomes = [c for c in map(view.find, options.outcome_column) if c is not None]
        if clash := {kind, weight, *references, time and time.column}.intersection(outcomes):
            raise InputError(
                f"{view.name}: {shown(view.names[clash.pop() or 0])} is a key, a time, a type or a "
                "weight, so it cannot be an outcome too. Leave it out of --outcome-column."
            )
        wanted = [*(find(name, "--edge-column") for name in options.edge_column), weight]
        columns = [c for c in dict.fromkeys(wanted) if c is not None and c not in outcomes]
        used = {*references, id_column, kind, *columns, *outcomes, time and time.column}
        used |= excluded_columns(view, options)
        if spec.section == "tables" and id_column is None:
            used.add(view.find(options.id_column or "id"))
        unused = [i for i, name in enumerate(view.names) if name and i not in used]
        may_be_triples = saved is None or _has_edge_types(saved, str(spec.name))
        if kind is None and spec.section == "edges" and may_be_triples and not spec.label_column:
            kind = _relation_of_triples(view, references, unused)
            unused = [column for column in unused if column != kind]
        takes_all = spec.section == "tables" or (spec.label_column and not options.edge_column)
        return cls(
            spec=spec,
            view=view,
            references=references,
            id_column=id_column,
            time=time,
            kind=kind,
            weight=weight,
            columns=tuple(columns),
            outcomes=tuple(outcomes),
            unused=tuple(unused),
            inputs=tuple(unused) if takes_all else (),
        )

    @property
    def name(self) -> str:
        return str(self.spec.name)

    @property
    def end_names(self) -> tuple[str, ...]:
        return tuple(self.view.names[column] for column in self.references)

    @property
    def ends(self) -> tuple[IdColumn, ...]:
        return tuple(IdColumn(self.view, column) for column in self.references)

    def ends_of(self, node_type: str | None) -> list[IdColumn]:
        pairs = zip(self.ends, self.spec.types, strict=True)
        return [end for end, name in pairs if name == node_type]

    def note_unused(self, summary: Summary) -> None:
        if unused := [i for i in self.unused if i not in (*self.inputs, *self.outcomes)]:
            names = listed([self.view.names[i] for i in unused], 30)
            summary.note(
                f"{self.view.name}: edge columns not used: {names}. To use one, name it with "
                "--edge-column, --weight-column, --edge-type-column or --time-column"
            )

    def as_trained(self, saved: dict[str, Any]) -> "EdgeColumns":
        """Take the columns that a model's edge schema lists for this table, in its order."""
        columns = [self.view.require(each["column"], "--edge-column") for each in saved["encoders"]]
        if self.weight is not None and self.weight not in columns:
            raise InputError(
                f"{self.view.name}: the model was trained without 'weight_column' "
                f"{shown(self.view.names[self.weight])} for this table. Read it in the same way."
            )
        return replace(self, columns=tuple(columns))

    def before(self, time: float) -> "EdgeColumns":
        """Keep only the edges from strictly before then. A table without times is kept whole."""
        if self.time is None or time == float("inf"):
            return self
        rows = f"(FROM {self.view.sql} WHERE {self.time.sql} < '{time!r}'::DOUBLE)"
        return replace(self, view=replace(self.view, sql=rows))


def attach_edges(
    db: DuckDB, spec: TableSpec, nodes: IdColumn | None, saved: Schema | None, summary: Summary
) -> tuple[SqlTable, tuple[int, ...]]:
    """Return a table of edges and its two ends. `nodes` are those of the sources' type."""
    assert spec.table is not None
    options = spec.options
    others = options.weight_column, options.time_column, options.edge_type_column
    named = [*options.edge_column, *others, options.edge_label_column]
    if options.edge_header == "auto" and any(n and position(n) is None for n in named):
        options = replace(options, edge_header="yes")
    ordered = spec.table.directed or spec.types[0] != spec.types[1] or bool(spec.label_column)
    trained = SavedEnds.of(saved.key_columns, str(spec.name), ordered) if saved else None
    view = spec.table.attach(db, expected_edges(options, nodes, trained), options)
    summary.take(view)
    ends = find_ends(view, options, spec.types, trained, summary)
    source, target = (shown(view.names[column]) for column in ends)
    summary.note(f"Edges join {source} and {target}" + ("" if view.headed else " (no header)"))
    return view, ends


def _has_edge_types(saved: Schema, table: str) -> bool:
    tables = saved.edge_schema["tables"] if saved.edge_schema else {}
    return table in tables and tables[table]["uses"]["edge_type_column"]


def _relation_of_triples(view: SqlTable, ends: tuple[int, ...], unused: list[int]) -> int | None:
    """Return the third column of a table such as head, relation, tail."""
    if named_ends(view, TRIPLE_ENDS) != ends:
        return None
    return next((column for column in map(view.find, _RELATION_NAMES) if column in unused), None)
