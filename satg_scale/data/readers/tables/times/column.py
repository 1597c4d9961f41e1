"""A column of times, as SQL that gives each row's time."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from satg_scale.data.duck import literal
from satg_scale.data.encoders.spellings import DATE_FORMATS
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.temporal.iso_times import iso_time
from satg_scale.data.temporal.times import CLOCKS, DAY, unit_of
from satg_scale.data.wording import shown
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_ISO = literal(r"^\d{4}[-/]\d\d?[-/]\d\d?($|[T ])")
_ZONE = literal(
    r"(:\d\d(\.\d+)?| ?[AaPp][Mm]) ?(Z|[-+]\d\d(:?\d\d)?|[A-Za-z][\w/+:-]{2,})( [A-Z]{3,5})?$"
)
_ABBREVIATION = literal(r"(?i)(?::\d\d(?:\.\d+)?|[AP]M) ?([A-Z]{3,5})$")
_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL")
_YEAR_1000 = -3.06e16
_BINS = 1024  # for each factor of e, so that a bin of recent dates is about three weeks wide
_LEAST_DATES = 4  # Fewer dates than this may share a day of the week by chance.
_MONTHS = {"year": 12, "quarter": 3, "month": 1}


@dataclass(frozen=True)
class TimeColumn:
    view: SqlTable
    column: int
    sql: str
    clock: str

    @classmethod
    def of(
        cls, view: SqlTable, name: str, flag: str, options: TableOptions, needed: str = "true"
    ) -> "TimeColumn":
        """Find the column. Every row must have a time, where the SQL `needed` holds."""
        column = view.require(name, flag)
        kind, cell, text = view.types[column], f"c{column}", view.text(column)
        where = f"{view.name}: the time column {shown(view.names[column])}"
        if re.match("TIMESTAMP|DATE", kind):
            sql = f"if(isfinite({cell}), epoch_us({cell})::DOUBLE, NULL)"
            clock = "zoned" if re.search("ZONE|TZ", kind) else "date"
        elif _NUMERIC.match(kind):
            sql, clock = _number(cell), "number"
        else:
            sql, clock = _of_text(view, text, where, options)
        if clock == "number" and _are_days(view, sql):
            sql, clock = _formatted(f"try_cast({sql} AS BIGINT)::VARCHAR", "%Y%m%d"), "date"
        faulty = f"FROM {view.sql} WHERE {sql} IS NULL AND ({text} IS NOT NULL OR {needed})"
        found = cls(view, column, sql, clock)
        if found.has_gaps and view.db.count(f"({faulty})"):
            unread, examples = view.db.count_and_examples(
                f"SELECT {text} {faulty} AND {text} IS NOT NULL"
            )
            if not unread:
                blank = view.db.count(f"({faulty})")
                raise InputError(
                    f"{where} is blank on {blank:,} row(s). Fill them in, or remove them."
                )
            _refuse_abbreviations(view, text, where)
            raise InputError(
                f"{where} has {unread:,} cell(s) that are not a time, such as {examples}. "
                "Write all as numbers, or all as in 2024-01-31 12:00; --date-format reads other "
                "dates, as in '%d/%m/%Y'."
            )
        return found

    @cached_property
    def day(self) -> float | None:
        """The length of a day, unless the times are numbers in no evident unit."""
        found = self.view.db.run(f"FROM {self._times} WHERE t <> 0 LIMIT 1")
        unit = unit_of(found[0][0], self.clock) if found else None
        return unit and float(round(DAY / unit))

    @property
    def histogram(self) -> list[tuple[float, float, int, int]]:
        """Each narrow bin's first and last time, its rows, and those of them at midnight."""
        return [each for each in self._bins if each[0] is not None]

    @property
    def midnight_share(self) -> float:
        rows = sum(count for _, _, count, _ in self.histogram)
        return sum(count for _, _, _, count in self.histogram) / max(rows, 1)

    @property
    def rounded_to(self) -> str | None:
        """The year, quarter, month or week of which every time is the start, if there is one."""
        times = np.unique([row[:2] for row in self.histogram])
        if not self.day or self.midnight_share < 1 or len(times) < _LEAST_DATES:
            return None
        days = np.round(times / self.day).astype(np.int64)
        dates = days.astype("datetime64[D]")
        months = dates.astype("datetime64[M]")
        for name, length in _MONTHS.items():
            if (months == dates).all() and not (months.astype(np.int64) % length).any():
                return name
        return None if (np.diff(days) % 7).any() else "week"

    def at_end_of(self, interval: str) -> "TimeColumn":
        """Move each midnight to the last microsecond of the day, week and so on that it begins."""
        assert self.day is not None
        day, rest = f"{self.day!r}::DOUBLE", f"{self.day - self.day / DAY!r}::DOUBLE"
        if interval == "week":
            rest += f" + 6 * {day}"
        elif interval in _MONTHS:
            date = f"DATE '1970-01-01' + try_cast(({self.sql}) / {day} AS INTEGER)"
            days = f"date_diff('day', {date}, {date} + INTERVAL {_MONTHS[interval]} MONTH)"
            rest += f" + ({days} - 1) * {day}"
        return replace(self, sql=f"(({self.sql}) + if(({self.sql}) % {day} = 0, {rest}, 0))")

    @cached_property
    def _bins(self) -> list[Any]:
        """One pass over the column. The rows that have no time share a bin."""
        midnights = f"count_if(t % {self.day!r}::DOUBLE = 0)" if self.day else "0"
        return self.view.db.run(
            f"SELECT min(t), max(t), count(*), {midnights} FROM {self._times} "
            f"GROUP BY floor({_BINS} * asinh(t))"
        )

    @property
    def has_gaps(self) -> bool:
        return len(self.histogram) < len(self._bins)

    @property
    def _times(self) -> str:
        return f"(SELECT {self.sql} AS t FROM {self.view.sql})"


def common_clock(columns: list[TimeColumn]) -> str | None:
    for each in columns[1:]:
        if each.clock != (first := columns[0]).clock:
            raise InputError(
                f"The times in {first.view.name} are {CLOCKS[first.clock]}, and those in "
                f"{each.view.name} are {CLOCKS[each.clock]}. Write both in one way."
            )
    return columns[0].clock if columns else None


def _refuse_abbreviations(view: SqlTable, text: str, where: str) -> None:
    zones = f"(SELECT upper(regexp_extract({text}, {_ABBREVIATION}, 1)) AS zone FROM {view.sql})"
    query = f"SELECT DISTINCT zone FROM {zones} WHERE zone NOT IN ('', 'UTC', 'GMT')"
    count, examples = view.db.count_and_examples(query)
    if count:
        raise InputError(
            f"{where} has times that end in {examples}. The short name of a time zone can stand "
            "for several: write an offset such as +01:00, or a place such as Europe/London."
        )


def _are_days(view: SqlTable, number: str) -> bool:
    """Return whether all numbers are such as 20240131."""
    day = "try_strptime(try_cast(v AS BIGINT)::VARCHAR, '%Y%m%d') IS NOT NULL"
    sound = f"v BETWEEN 19000101 AND 21001231 AND v % 1 = 0 AND {day}"
    rows = f"(SELECT {number} AS v FROM {view.sql})"
    if view.db.count(f"(FROM {rows} WHERE v IS NOT NULL AND NOT ({sound}) LIMIT 1)"):
        return False
    return bool(view.db.count(f"(FROM {rows} WHERE v IS NOT NULL LIMIT 1)"))


def _number(cell: str) -> str:
    return f"if(isfinite(try_cast({cell} AS DOUBLE)), try_cast({cell} AS DOUBLE), NULL)"


def _formatted(text: str, patterns: str) -> str:
    time = f"epoch_us(try_strptime({text}, [{', '.join(map(literal, patterns.splitlines()))}]))"
    return f"if({time} > {_YEAR_1000}, {time}::DOUBLE, NULL)"


def _of_text(view: SqlTable, text: str, where: str, options: TableOptions) -> tuple[str, str]:
    """Return the SQL and the clock, by what most cells are."""
    [(cells, numbers, dated, zoned)] = view.db.run(
        f"SELECT count(v), count(try_cast(v AS DOUBLE)), count_if(regexp_matches(v, {_ISO})), "
        f"count_if(regexp_matches(v, {_ZONE})) FROM (SELECT {text} AS v FROM {view.sql})"
    )
    if zoned and zoned < cells - numbers and dated:
        examples = view.db.count_and_examples(
            f"SELECT {text} FROM {view.sql} WHERE "
            f"regexp_matches({text}, {_ZONE}) = {2 * zoned < cells}"
        )[1]
        raise InputError(
            f"{where} mixes time zones: {zoned:,} of {cells:,} cells name one, and the others do "
            f"not. The fewer are such as {examples}. Give every time its zone, or none."
        )
    clock = "zoned" if zoned else "date"
    iso = f"epoch_us({iso_time(text, 'TIMESTAMPTZ' if zoned else 'TIMESTAMP')})::DOUBLE"
    if zoned and "%Z" in (options.date_format or ""):
        _refuse_abbreviations(view, text, where)
    if options.date_format:
        formatted = _formatted(text, options.date_format)
        if view.db.count(f"(FROM {view.sql} WHERE {formatted} IS NOT NULL LIMIT 1)"):
            return f"coalesce({formatted}, {iso})", clock
    if 2 * numbers > cells:
        return _number(text), "number"
    if dated or not cells:
        return iso, clock
    readings = [
        sql
        for sql in (_formatted(text, patterns) for patterns in DATE_FORMATS)
        if not view.db.count(
            f"(FROM {view.sql} WHERE {sql} IS NULL AND {text} IS NOT NULL LIMIT 1)"
        )
    ]
    if any(view.db.count(f"{view.sql} WHERE {readings[0]} != {sql}") for sql in readings[1:]):
        raise InputError(
            f"{where} can be read with the day first or the month first. Say which with "
            "--date-format, as in '%d/%m/%Y'."
        )
    return (readings[0] if readings else iso), clock
