"""Fitting what histories read of each table, on the rows from before validation begins."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from satg_scale.data.base import Labels, Period
from satg_scale.data.database import BLANK, TIME, Database, DataColumn, DataTable
from satg_scale.data.duck import DuckDB, open_duckdb
from satg_scale.data.edges.records import MAX_EDGE_COLUMNS, MAX_EDGE_TYPES
from satg_scale.data.edges.schema import count_rows, early_rows, sample_rows, type_sizes
from satg_scale.data.encoders.encode import feature_names, width
from satg_scale.data.events.columns import SCALARS, FittedColumns, fit_columns
from satg_scale.data.events.layout import EventSchema, EventTable, Reference
from satg_scale.data.features import NodeFeatures
from satg_scale.data.summary import Summary
from satg_scale.data.temporal import times
from satg_scale.data.wording import listed, shown
from satg_scale.errors import InputError

# A reference to rows that each have more events than this, on average, is only a category.
_MOST_EVENTS_A_NODE = 2**17


def fit_event_schema(
    database: Database,
    nodes: Sequence[NodeFeatures],
    labels: Labels | None,
    period: Period | None,
    scratch: Path,
    memory: int,
    summary: Summary,
) -> EventSchema | None:
    if not database.events:
        return None
    with open_duckdb(scratch, memory, database.name) as db:
        fitter = _TableFitter(db, database, labels, period, summary)
        tables = [fitted for table in database.events for fitted in fitter.fit(table)]
    own = own_rows(database)
    stops = np.cumsum([each.width for each in nodes]).tolist()
    key_columns = database.key_columns["ids"]
    return EventSchema(
        tables=tables,
        parents=_references(own)[:-1] if own else [],
        features=[
            (each.table.name, stop - each.width, stop)
            for each, stop in zip(nodes, stops, strict=True)
        ],
        labels_on_rows=database.labels_on_rows,
        numbered_rows=database.labels_on_rows and not key_columns[str(database.labelled_type)],
        target=database.target,
        label_times=len(np.unique(labels.times)) if labels and labels.times is not None else 0,
    )


def own_rows(database: Database) -> DataTable | None:
    """Return the labelled table, if it refers to others."""
    tables = (table for table in database.events if table.name == database.labelled_type)
    return next((table for table in tables if _is_node(table)), None)


def check_events(database: Database, saved: EventSchema) -> None:
    """Refuse tables that are not laid out as those that a model was trained on."""
    given = {str(table.name): table for table in database.events}
    for fit in saved["tables"]:
        if not (table := given.get(fit["name"])):
            raise InputError(
                f"The model was trained on the table {shown(fit['name'])} too. Give it tables of "
                "the same names and references, even if some are empty."
            )
        found, trained = _references(table), fit["references"]
        keys = ("table", "column") if table.section == "tables" else ("table",)
        alike = len(found) == len(trained) and all(
            str(one.get(key)).casefold() == str(other.get(key)).casefold()
            for one, other in zip(found, trained, strict=True)
            for key in keys
        )
        if not alike or table.timed != fit["dated"]:
            raise InputError(
                f"{table.where}: the model was trained {'with' if fit['dated'] else 'without'} "
                "times for this table, and with the references "
                f"{listed([each['column'] for each in trained if each['column']])}, in that order. "
                "Read it in the same way."
            )


def _is_node(table: DataTable) -> bool:
    return len(table.references) > len(table.reference_names)


def _is_ordered(table: DataTable) -> bool:
    return table.section != "edges" or _is_node(table)


def _references(table: DataTable) -> list[Reference]:
    names = [*table.reference_names, ""]
    return [
        Reference(column=column, table=name, pace=None, windows=[])
        for column, name in zip(names, table.references.values(), strict=False)
    ]


@dataclass(frozen=True)
class _TableFitter:
    db: DuckDB
    database: Database
    labels: Labels | None
    period: Period | None
    summary: Summary

    def fit(self, table: DataTable) -> list[EventTable]:
        """Return the table's events, and apart from them its outcomes, which come later."""
        before = self.period["fitted"] if self.period else math.inf
        if not (rows := count_rows(table, before)):
            self.summary.note(f"{table.where} has no row before validation begins, so no history")
            return []
        sizes = type_sizes(table, before)
        common = EventTable(
            name=str(table.name),
            references=self._paced_references(table, before, rows),
            ordered=_is_ordered(table),
            dated=table.timed,
            delay=None,
            types=sorted(sizes, key=lambda name: -sizes[name])[:MAX_EDGE_TYPES],
            encoders=[],
            columns=[],
            centres=[],
            scales=[],
            quantities=[],
            rows=rows,
        )
        inputs = table.having("feature", "weight", "history")
        outcomes = list(map(self._as_labelled, table.having("outcome")))
        delay = self._delay(table) if outcomes else None
        if delay == 0:  # They are then seen as soon as the row is.
            inputs, outcomes = [*inputs, *outcomes], []
        fitted = (
            [] if table.section == "target" else [self._with_columns(common, table, inputs, before)]
        )
        if delay and count_rows(table, before - delay):
            later = self._with_columns(common, table, outcomes, before - delay)
            fitted += [later | {"delay": delay}] if later["columns"] else []
        elif outcomes and table.timed:
            self.summary.note(
                f"{table.where}: {listed([column.name for column in outcomes])} are no input, "
                "since no --label-delay says when they are known, or none is known in training"
            )
        return fitted

    def _as_labelled(self, column: DataColumn) -> DataColumn:
        """Several classes are a category, though they be numbered."""
        table, labels = self.database.labels, self.labels
        is_label = table and column.name == table.columns[0].name and not column.stated
        if is_label and labels and labels.values is None and len(labels.classes) > 2:
            return replace(column, stated="category")
        return column

    def _delay(self, table: DataTable) -> float | None:
        labels, clock = self.database.labels, self.database.clock
        if not (labels and labels.timed and table.timed and clock and self.period):
            return None
        stated = table.options.label_delay or labels.options.label_delay
        return None if stated is None else times.parse_length(stated, clock, self.period["now"])

    def _with_columns(
        self, fit: EventTable, table: DataTable, columns: list[DataColumn], before: float
    ) -> EventTable:
        fitted = FittedColumns([], [], [])
        if columns:
            sample = sample_rows(table, before, [column.key for column in columns])
            fitted = fit_columns(self.db, table, columns, sample, self.summary)
        names = [name for encoder in fitted.encoders for name in feature_names(encoder)]
        if len(names) > MAX_EDGE_COLUMNS:
            raise InputError(
                f"{table.where}: its columns make {len(names):,} values, and a history may have "
                f"{MAX_EDGE_COLUMNS}. Leave some out with --exclude."
            )
        starts = np.cumsum([0, *map(width, fitted.encoders)]).tolist()
        pairs = zip(starts, fitted.encoders, strict=False)
        return fit | {
            "encoders": fitted.encoders,
            "columns": names,
            "centres": fitted.centres,
            "scales": fitted.scales,
            "quantities": [start for start, encoder in pairs if encoder["type"] in SCALARS],
        }

    def _paced_references(self, table: DataTable, before: float, rows: int) -> list[Reference]:
        references, clock = _references(table), self.database.clock
        are_alike = not _is_ordered(table) and len(set(table.references.values())) == 1
        for key, reference in zip(table.references, references, strict=True):
            if not reference["column"]:
                continue
            keys = list(table.references) if are_alike else [key]
            nodes, pace = _pace(table, keys, len(self.database.rows_of(reference["table"])), before)
            is_labelled = reference["table"] == self.database.labelled_type
            if not nodes or (rows > _MOST_EVENTS_A_NODE * nodes and not is_labelled):
                continue
            reference["pace"] = pace
            if table.timed and clock and self.period:
                reference["windows"] = times.windows_at(pace, clock, self.period["now"])
        return references


def _pace(table: DataTable, keys: list[str], nodes: int, before: float) -> tuple[int, float]:
    """Count the nodes that have events, and find the median of their mean times between two."""
    counts = np.zeros(nodes + 1, np.int64)  # Blank references go to the last place.
    first, last = np.full(nodes + 1, np.inf), np.full(nodes + 1, -np.inf)
    for batch in early_rows(table, before, *keys):
        for rows in (batch[key].to_numpy() for key in keys):
            np.add.at(counts, rows, 1)
            if table.timed:
                np.minimum.at(first, rows, batch[TIME].to_numpy())
                np.maximum.at(last, rows, batch[TIME].to_numpy())
    counts[BLANK], repeats = 0, last > first
    repeats[BLANK] = False
    if repeats.any():
        pace = np.median((last - first)[repeats] / (counts[repeats] - 1))
    else:
        pace = max(last.max() - first.min(), 0) / 16
    return int(np.count_nonzero(counts)), float(pace) or 1.0
