"""[target]: labels that are an aggregate of each entity's rows in a window of time.

The window of an example at the time t runs from just after t up to t + horizon.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import duckdb
import numpy as np

from satg_scale.data.duck import DuckDB, identifier, literal
from satg_scale.data.events.layout import EARLIER_WINDOWS, Target
from satg_scale.data.readers.tables.edges.columns import EdgeColumns
from satg_scale.data.readers.tables.nodes.id_columns import IdColumn
from satg_scale.data.readers.tables.nodes.label_columns import LabelColumns
from satg_scale.data.readers.tables.specs import TableSpec
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.readers.tables.target_value import (
    checked_value,
    label_sql,
    refusal,
    typed_columns,
)
from satg_scale.data.readers.tables.times.column import TimeColumn
from satg_scale.data.readers.tables.times.spans import Span, TimeSpans
from satg_scale.data.summary import Summary
from satg_scale.data.temporal import times
from satg_scale.data.wording import folded, listed, shown
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

MAX_EXAMPLES = 200_000_000
_MOST_TIMES = 100_000
_MOST_GRIDS = 200  # Scores are evaluated at so many of their latest times.
_MOST_ROWS_IN_WINDOWS = 2**32
# These lie beside the user's names.
_ID, _TIME, _START = '"satg id"', '"satg time"', '"satg start"'


class Grid(NamedTuple):
    """The times `anchor` + k * `step`, for every k from `first` to `last`."""

    anchor: float
    step: float
    first: int
    last: int

    @classmethod
    def within(cls, anchor: float, step: float, after: float, until: float) -> "Grid":
        return cls(
            anchor,
            step,
            math.floor((after - anchor) / step) + 1,
            math.floor((until - anchor) / step),
        )

    @property
    def size(self) -> int:
        return max(self.last - self.first + 1, 0)

    def times(self, since: str = "", until: str = "") -> str:
        """Return the SQL that unnests its times, or at least those between two others."""
        anchor, step = _number(self.anchor), _number(self.step)
        first, last = str(self.first), str(self.last)
        if since:
            first = f"greatest({first}, floor(({since} - {anchor}) / {step})::BIGINT)"
            last = f"least({last}, ceil(({until} - {anchor}) / {step})::BIGINT)"
        return f"{anchor} + {step} * unnest(generate_series({first}, {last}))"


@dataclass(frozen=True)
class TargetWindows:
    target: Target
    events: EdgeColumns
    entities: IdColumn | None  # Without a table, they are those that have had an event.
    entity_times: TimeColumn | None
    as_of: str | None
    summary: Summary

    @property
    def db(self) -> DuckDB:
        return self.events.view.db

    @cached_property
    def time(self) -> TimeColumn:
        if self.events.time is None:
            raise InputError(
                f"[target] needs the times of {self.events.spec.title}. Name them with time_column."
            )
        return self.events.time

    @cached_property
    def now(self) -> float:
        """The moment just after the last row. A bare date stands for its whole day."""
        if self.as_of:
            return times.parse_time(self.as_of, self.time.clock, "--as-of", self._span.last)
        if self.time.day and self.time.midnight_share == 1:
            return self._span.last + self.time.day
        return math.nextafter(self._span.last, math.inf)

    def labels(self, spec: TableSpec, split: str | None) -> LabelColumns:
        """Make the table of labels. If a split gives times, the examples' times start at those."""
        view = self._labels_on(self._training_grids(split))
        count = self.db.count(view.sql)
        if not count:
            raise InputError(
                f"[target] gives no example: no window of {self.target['horizon']} has a label. "
                "Check its value, and any active."
            )
        self.summary.note(
            f"[target] gives {count:,} examples, of {shown(self.target['value'])} over the next "
            f"{self.target['horizon']} of {shown(self.target['table'])}"
        )
        options = replace(
            spec.options,
            id_column=None,
            label_column="label",
            label_delay=self.target["horizon"],
            missing_value=(),
            decimal="plain",
        )
        time = TimeColumn(view, 1, "c1", self.time.clock)
        return LabelColumns(spec.name, options, self.entities, IdColumn(view, 0), time)

    def labels_at(self, starts: np.ndarray) -> SqlTable:
        """Make the labels of those windows that begin at these ascending times, and are over."""
        clock, horizon = self.time.clock, self._length("horizon")
        if not len(over := starts[starts + horizon <= self._span.last]):
            last, end = (times.show_time(t, clock) for t in (self._span.last, starts[0] + horizon))
            raise InputError(
                f"[target]: {self.events.view.name} ends at {last}, and the window of the scores "
                f"at {end}. Evaluate them once it is over."
            )
        return self._labels_on(
            [Grid(start, horizon, 0, 0) for start in over[-_MOST_GRIDS:].tolist()]
        )

    def earlier_windows(self, split: str | None, now: float, trains: bool) -> EdgeColumns:
        """Return the windows that are over by `now`, as events whose outcome is the value.

        These stop just short of their end, since an example sees nothing from its own time.
        """
        horizon = self._length("horizon")
        grids = (
            self._training_grids(split) if trains else [self._grid(now - horizon, now - horizon)]
        )
        end = f"{_START} + {_number(horizon)}"
        rows = self._aggregated(
            grids, f"{_START} <= {_TIME} AND {_TIME} < {end} AND {end} <= {_number(now)}"
        )
        view = self._stored("target_earlier", rows, self.target["value"])
        spec = TableSpec(
            name=EARLIER_WINDOWS,
            section="target",
            table=None,
            types=(self.target["for_each"],),
            options=TableOptions(label_delay=self.target["horizon"]),
        )
        time = TimeColumn(view, 1, "c1", self.time.clock)
        return EdgeColumns(spec=spec, view=view, references=(0,), time=time, outcomes=(2,))

    def active_rows(self, nodes: str, count: int) -> np.ndarray:
        """Return a mask of the entities to score from now, given their table of (id, row)."""
        candidates = f"(SELECT id, row, {_number(self.now)} AS start FROM {nodes})"
        active = np.zeros(count, bool)
        rows = self.db.connection.sql(f"SELECT row FROM {self._eligible(candidates)}")
        active[rows.fetchnumpy()["row"]] = True
        return active

    @cached_property
    def _span(self) -> Span:
        spans = TimeSpans.of([self.time], self.time.clock)
        if not (spans.whole and spans.bulk):
            raise InputError(f"{self.events.view.name} has no rows, so [target] has none to read.")
        if (spans.late and not self.as_of) or spans.early:
            raise InputError(
                f"{self.events.view.name} has {spans.late + spans.early:,} row(s) dated far from "
                f"the others, which run {spans.bulk.described(spans.clock)}. [target] would take "
                "the time between for one in which nothing happened. Mend their times, or say "
                "which time is the present with --as-of."
            )
        return spans.whole

    def _length(self, key: str) -> float:
        text, flag = str(self.target.get(key)), f"{key} under [target]:"
        if not (length := times.parse_length(text, self.time.clock, self._span.last, flag)):
            raise InputError(f"[target]: {key} is 0. Give a length of time, such as 30d.")
        return length

    def _grid(self, anchor: float, until: float, after: float | None = None) -> Grid:
        after = self._span.first if after is None else after
        return Grid.within(anchor, self._length("every"), after, until)

    def _training_grids(self, split: str | None) -> list[Grid]:
        (first, last), clock, day = self._span, self.time.clock, self.time.day
        horizon, every = self._length("horizon"), self._length("every")
        until = min(last, math.nextafter(self.now, -math.inf)) - horizon
        if split and split.startswith(times.BY_TIME):
            valid_start, test_start = times.boundaries(split, np.array([last]), clock)
            early = self._grid(valid_start, until)
            stop = math.ceil((test_start - valid_start) / every) - 1
            late = self._grid(test_start, until)
            grids = [
                early._replace(last=min(early.last, stop)),
                late._replace(first=max(late.first, 0)),
            ]
        else:
            step = day if day and every >= day else every
            grids = [self._grid(math.floor(until / step) * step if day else until, until)]
        if not (count := sum(grid.size for grid in grids)):
            raise InputError(
                f"[target]: the horizon {self.target['horizon']} is longer than the data allows. "
                f"{self.events.view.name} runs {Span(first, until + horizon).described(clock)}, "
                "and a window must end within that. Shorten the horizon."
            )
        repeats = self.db.count(self.events.view.sql) * horizon / every
        if count > _MOST_TIMES or repeats > _MOST_ROWS_IN_WINDOWS:
            raise InputError(
                f"[target] would have {count:,} times, and each row would lie in "
                f"{horizon / every:,.0f} windows. The limits are {_MOST_TIMES:,} times, and "
                f"{_MOST_ROWS_IN_WINDOWS:,} rows in all windows. Lengthen every."
            )
        return grids

    @cached_property
    def _entity(self) -> IdColumn:
        """The reference by which a row belongs to its entity."""
        ends, by = self.events.ends_of(self.target["for_each"]), self.target["by"]
        named = [end for end in ends if by is None or folded(end.name) == folded(by)]
        if len(named) != 1:
            raise InputError(
                f"[target]: {shown(self.target['table'])} refers to "
                f"{shown(self.target['for_each'])} by {listed([end.name for end in ends])}. Say "
                f'which of those to follow, as in by = "{ends[0].name}".'
            )
        return named[0]

    @cached_property
    def _rows_and_label(self) -> tuple[str, str]:
        """The SQL for the typed rows of known entities, and for the aggregate over them."""
        value, view, key = self.target["value"], self.events.view, self._entity.key
        expression, names = checked_value(self.db, value)
        cells = typed_columns(view, names, self.events.spec.options, value)
        known = f"IN ({self.entities.query})" if self.entities else "IS NOT NULL"
        cells += [f"{key} AS {_ID}", f"{self.time.sql} AS {_TIME}"]
        rows = f"(SELECT {', '.join(cells)} FROM {view.sql} WHERE {key} {known})"
        return rows, label_sql(self.db, value, expression, f"{rows} {self._alias}")

    @property
    def _alias(self) -> str:
        return identifier(self.target["table"])

    def _labels_on(self, grids: list[Grid]) -> SqlTable:
        horizon = _number(self._length("horizon"))
        rows = self._aggregated(grids, f"{_START} < {_TIME} AND {_TIME} <= {_START} + {horizon}")
        if (otherwise := self.target["otherwise"]) is not None:
            value = literal(otherwise) if isinstance(otherwise, str) else repr(otherwise)
            rows = (
                f"(SELECT id, start, coalesce(label, {value}) AS label "
                f"FROM {self._candidates(grids)} LEFT JOIN {rows} USING (id, start))"
            )
        return self._stored("target_labels", self._eligible(rows), "label")

    def _aggregated(self, grids: list[Grid], in_window: str) -> str:
        rows, label = self._rows_and_label
        since = f"{_TIME} - {_number(self._length('horizon'))}"
        repeated = " UNION ALL ".join(
            f"SELECT *, {grid.times(since, _TIME)} AS {_START} FROM {rows}" for grid in grids
        )
        return (
            f"(SELECT {_ID} AS id, {_START} AS start, {label} AS label FROM ({repeated}) "
            f"{self._alias} WHERE {in_window} GROUP BY {_ID}, {_START})"
        )

    def _candidates(self, grids: list[Grid]) -> str:
        """Return the SQL for every entity at every time."""
        ids = (
            f"({self.entities.query})"
            if self.entities
            else f"(SELECT DISTINCT id FROM {self._events})"
        )
        if (count := self.db.count(ids) * sum(grid.size for grid in grids)) > MAX_EXAMPLES:
            raise InputError(
                f"[target] has otherwise, so every entity at every time may be an example. That is "
                f"{count:,}, and the limit is {MAX_EXAMPLES:,}. Lengthen every."
            )
        starts = " UNION ALL ".join(f"SELECT {grid.times()} AS start" for grid in grids)
        return f"(FROM {ids} CROSS JOIN ({starts}))"

    @property
    def _events(self) -> str:
        cells = f"{self._entity.key} AS id, {self.time.sql} AS time"
        return f"(FROM (SELECT {cells} FROM {self.events.view.sql}) WHERE id IS NOT NULL)"

    def _eligible(self, rows: str) -> str:
        """Keep the rows of (id, start) whose entity is known by then, and active if it must be."""
        if self.entities and self.entity_times:
            made = f"SELECT {self.entities.key} AS id, {self.entity_times.sql} AS time"
            made += f" FROM {self.entity_times.view.sql}"
            rows = f"(SELECT a.* FROM {rows} a JOIN ({made}) b ON a.id = b.id AND b.time < a.start)"
        if self.target["active"] or not self.entities:
            recent = _number(self._length("active") if self.target["active"] else math.inf)
            rows = (
                f"(SELECT a.* FROM {rows} a ASOF JOIN {self._events} b ON a.id = b.id "
                f"AND a.start > b.time WHERE b.time >= a.start - {recent})"
            )
        return rows

    def _stored(self, name: str, rows: str, label: str) -> SqlTable:
        ids = self.entities or self._entity
        kind = ids.view.types[ids.column] if ids.view.is_integer(ids.column) else "VARCHAR"
        try:
            self.db.run(
                f"CREATE TABLE {name} AS SELECT id::{kind} AS c0, start AS c1, label AS c2 "
                f"FROM {rows} WHERE label IS NOT NULL"
            )
        except (duckdb.BinderException, duckdb.ConversionException) as error:
            cause = str(error).splitlines()[0]
            fault = f"cannot be computed, or otherwise is of another type ({cause})"
            raise refusal(self.target["value"], fault) from None
        types = [row[1] for row in self.db.run(f"DESCRIBE {name}")]
        if types[2] in ("FLOAT", "DOUBLE") and self.db.count(f"{name} WHERE isinf(c2)"):
            fault = "is infinite in some windows (nullif(divisor, 0) would leave those unknown)"
            raise refusal(self.target["value"], fault)
        return SqlTable(self.db, EARLIER_WINDOWS, name, ["id", "time", label], types)


def _number(value: float) -> str:
    return f"'{value!r}'::DOUBLE"
