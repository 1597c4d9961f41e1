"""Cutting the edges off where no example could see them, and checking that the times agree."""

import math
import sys

from satg_scale.data.base import Period
from satg_scale.data.readers.tables.edges import EdgeColumns
from satg_scale.data.readers.tables.times import TimeColumn, common_clock
from satg_scale.data.records import EdgeSchema
from satg_scale.data.summary import Summary
from satg_scale.data.times import DAY, parse_time, show_time
from satg_scale.errors import InputError


def cut_edges(
    edges: list[EdgeColumns],
    labels: TimeColumn | None,
    as_of: str | None,
    trained: EdgeSchema | None,
    summary: Summary,
) -> tuple[list[EdgeColumns], str | None, Period | None]:
    """Return the edges that are left, their clock and their period.

    They end at `as_of` or the last label's time, whichever is first; or else with the last edge.
    """
    dated = [each.time for each in edges if each.time]
    clock = common_clock([*dated, labels] if labels else dated)
    if trained and not clock:
        clock = trained["clock"]
    if as_of and not (dated or (trained and clock)):
        raise InputError("--as-of needs the edges' times: name their column with --time-column.")
    if clock is None:
        return edges, None, None
    until = parse_time(as_of, clock, "--as-of") if as_of else math.inf
    asked = _span([labels])
    if clock != "number" and ((as_of and until % DAY) or (labels and labels.has_hours)):
        edges = [each.by_whole_days() for each in edges]
    first, last = _span([each.time for each in edges])
    now = min(until, asked[1] if asked[0] <= asked[1] else math.inf)
    if first <= last:
        ranges = _ranges(clock, edges=(first, last), labels=asked)
        if first >= now:
            cause = f"--as-of {as_of}" if now == until else "The last label's time"
            raise InputError(f"{cause} leaves no edge before it. {ranges} Check their units.")
        if labels and asked[0] - last > 10 * (last - first) > 0:
            summary.warn(f"Every label is long after every edge. {ranges} Check their units.")
    if labels and not dated:
        summary.warn(
            "The labels have times and the edges have none, so every label sees every edge. Name "
            "the edges' times with --time-column."
        )
    if asked[1] > until:
        summary.warn(f"Labels after --as-of {as_of} see only the edges from before it.")
    kept = [each.before(now) for each in edges]
    if now == math.inf:
        now = math.nextafter(last, math.inf) if first <= last else sys.float_info.max
    return kept, clock, Period(first=min(first, now), now=now, fitted=now)


def _span(columns: list[TimeColumn | None]) -> tuple[float, float]:
    """Return the first and last time in these columns, out of order if they have none."""
    found = [
        each.view.db.run(f"SELECT min({each.sql}), max({each.sql}) FROM {each.view.sql}")[0]
        for each in filter(None, columns)
    ]
    times = [time for pair in found for time in pair if time is not None]
    return min(times, default=math.inf), max(times, default=-math.inf)


def _ranges(clock: str, **spans: tuple[float, float]) -> str:
    return " ".join(
        f"The {name} run from {show_time(first, clock)} to {show_time(last, clock)}."
        for name, (first, last) in spans.items()
        if first <= last
    )
