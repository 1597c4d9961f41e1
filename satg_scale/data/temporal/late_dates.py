"""Finding columns of dates that were still to come when an example saw them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from satg_scale.data.base import Labels, Schema
from satg_scale.data.database import ROW, SOURCE, TARGET, TIME, Database, DataColumn, DataTable
from satg_scale.data.encoders.cells import CellParser, without_words
from satg_scale.data.encoders.encode import Encoder
from satg_scale.data.features import NodeFeatures
from satg_scale.data.temporal.times import DAY, unit_of

_SLIPS = 0.01  # So many dates may follow a node's first edge through errors of record-keeping.
_ROUNDING = 1e3  # microseconds, which dates lose on their way through days


class LateColumn(NamedTuple):
    table: DataTable
    name: str
    finding: str


def late_node_columns(
    database: Database, nodes: Sequence[NodeFeatures], labels: Labels | None
) -> list[LateColumn]:
    """Compare each node's dates with its own first label, and with when others first see it."""
    dated = [
        (each.table, column, encoder)
        for each in nodes
        for column, encoder in _date_columns(each.table, each.encoders, database)
    ]
    if not dated:
        return []
    first_label, first_seen = _first_times(database, labels)
    found = []
    for table, column, encoder in dated:
        start = database.rows_of(table.name).start
        dates = np.full(database.nodes, np.nan)
        for batch in table.read(ROW, column.key):
            dates[start + batch[ROW].to_numpy()] = _moments(table, encoder, batch[column.key])
        unseen = np.count_nonzero(dates > first_seen + DAY)
        if count := np.count_nonzero(dates > first_label + _ROUNDING):
            finding = f"is later than the node's first label for {count:,} node(s)"
        elif unseen > _SLIPS * np.count_nonzero(np.isfinite(dates + first_seen)):
            finding = f"is later than the first example that sees the node for {unseen:,} node(s)"
        else:
            continue
        found.append(LateColumn(table, column.name, finding))
    return found


def late_edge_columns(database: Database, schema: Schema) -> list[LateColumn]:
    """Return the columns, such as the date of a refund, that follow their own row's time."""
    assert schema.edge_schema is not None
    fits = [
        (table, schema.edge_schema["tables"][str(table.name)]["encoders"], 0.0)
        for table in database.edge_tables
    ]
    if schema.event_schema:
        by_name = {str(table.name): table for table in database.events}
        tables = schema.event_schema["tables"]
        fits = [(by_name[fit["name"]], fit["encoders"], fit["delay"] or 0.0) for fit in tables]
    found = []
    for table, encoders, delay in fits:
        for column, encoder in _date_columns(table, encoders if table.timed else [], database):
            count = 0
            for batch in table.read(TIME, column.key):
                known = (batch[TIME].to_numpy() + delay) * _unit(database)
                dates = _moments(table, encoder, batch[column.key])
                count += int(np.count_nonzero(dates > known + DAY))
            if count:
                row = "row" if table.section == "tables" else "edge"
                own = f"the {row}'s own time" + (" and its delay" if delay else "")
                found.append(
                    LateColumn(table, column.name, f"is later than {own} for {count:,} {row}(s)")
                )
    return found


def _unit(database: Database) -> float:
    """Return the microseconds in a unit of the clock, or NaN, which compares with nothing."""
    assert database.period and database.clock
    return unit_of(database.period["now"], database.clock) or np.nan


def _date_columns(
    table: DataTable, encoders: Sequence[Encoder], database: Database
) -> Iterator[tuple[DataColumn, Encoder]]:
    """Yield the columns of dates, and of numbers since 1970 whose median is near the edges'."""
    assert database.period is not None
    first, now = (database.period[end] * _unit(database) for end in ("first", "now"))
    by_name = {column.name: column for column in table.columns}
    for encoder in encoders:
        unit = encoder["type"] == "number" and unit_of(encoder["fill"], "number")
        is_epoch = unit and first <= encoder["fill"] * unit <= now + (now - first)
        if encoder["type"] == "date" or is_epoch:
            yield by_name[encoder["column"]], encoder


def _moments(table: DataTable, encoder: Encoder, cells: pa.Array) -> np.ndarray:
    """Return microseconds since 1970, or NaN where a cell is blank."""
    parser = CellParser(table.options).spelled(encoder)
    unit = DAY if encoder["type"] == "date" else unit_of(encoder["fill"], "number")
    cells = without_words(encoder, cells)
    return parser.scalars(cells, encoder["type"], precise=True) * (unit or np.nan)


def _first_times(database: Database, labels: Labels | None) -> tuple[np.ndarray, np.ndarray]:
    """Return for each node its first label's time, and the first at which an example sees it."""
    first_label, first_seen = np.full((2, database.nodes), np.inf)
    for table in database.edge_tables:
        for batch in table.read(SOURCE, TARGET, TIME):
            times = batch[TIME].to_numpy() if table.timed else -np.inf
            for end in (SOURCE, TARGET):
                start = database.rows_of(table.references[end]).start
                np.minimum.at(first_seen, start + batch[end].to_numpy(), times)
    if labels and labels.times is not None and labels.nodes is not None:
        np.minimum.at(first_label, labels.nodes, labels.times)
        examples = np.append(np.unique(labels.times), np.inf)
        places = np.searchsorted(examples[:-1], first_seen, "right")
        first_seen = examples[places]
    elif database.period:
        first_seen = np.maximum(first_seen, database.period["first"])
    return first_label * _unit(database), first_seen * _unit(database)
