"""An edge table, attached: its ends, and the further columns that the options name."""

from dataclasses import dataclass, replace
from typing import Any

from satg_scale.data.duck import DuckDB
from satg_scale.data.readers.tables import id_columns
from satg_scale.data.readers.tables.excluded import excluded_columns
from satg_scale.data.readers.tables.id_columns import IdColumn
from satg_scale.data.readers.tables.names import position
from satg_scale.data.readers.tables.specs import EdgeSpec
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.readers.tables.times import TimeColumn
from satg_scale.data.summary import Summary
from satg_scale.data.wording import listed, shown
from satg_scale.errors import InputError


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

    @classmethod
    def attach(
        cls, db: DuckDB, spec: EdgeSpec, nodes: IdColumn | None, summary: Summary
    ) -> "EdgeColumns":
        options = spec.options
        others = options.weight_column, options.time_column, options.edge_type_column
        named = [*options.edge_column, *others]
        if options.edge_header == "auto" and any(n and position(n) is None for n in named):
            options = replace(options, edge_header="yes")
        expected = id_columns.expected_edges(options, nodes)
        view = spec.table.attach(db, expected, options)
        summary.take(view)
        ends = [
            e.column
            for e in id_columns.endpoints(view, expected, spec.source == spec.target, summary)
        ]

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
        if unused:
            summary.warn(
                f"Edge columns not used: {listed([view.names[i] for i in unused], 30)}. Name them "
                "with --edge-column, --weight-column, --edge-type-column or --time-column."
            )
        return cls(spec, view, ends[0], ends[1], time, kind, weight, columns)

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
