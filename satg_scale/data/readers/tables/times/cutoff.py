"""Cutting the edges off where no example could see them, and checking that the times agree."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace

from satg_scale.data.base import Period
from satg_scale.data.edges.records import EdgeSchema
from satg_scale.data.readers.tables.edges.columns import EdgeColumns
from satg_scale.data.readers.tables.times.column import TimeColumn, common_clock
from satg_scale.data.readers.tables.times.spans import Span, TimeSpans
from satg_scale.data.summary import Summary
from satg_scale.data.temporal.times import DAY, WHOLE_DAYS, is_far, parse_time, show_time, unit_of
from satg_scale.data.wording import argument
from satg_scale.errors import InputError

_SAME_UNIT = "Write all times in one unit."
_SHORT_HISTORY = 0.25  # A window that rolls on keeps its length. One of this share is an increment.


def cut_edges(
    edges: list[EdgeColumns],
    labels: TimeColumn | None,
    as_of: str | None,
    trained: EdgeSchema | None,
    predicted: EdgeColumns | None,
    summary: Summary,
    *,
    of_nodes: Sequence[TimeColumn] = (),
    examples: EdgeColumns | None = None,
    present: float = math.inf,
) -> tuple[list[EdgeColumns], str | None, Period | None]:
    """Return the edges that are left, their clock and their period.

    They end at `as_of` or the last label's time, whichever is first; or else with the last edge.
    `predicted` is the table of the links, where those are split by time. The rows of a table
    of `examples` are all kept until `as_of`. Without that, a target says which is the `present`.
    """
    dated = [each.time for each in edges if each.time]
    clock = common_clock([*dated, *filter(None, [labels]), *of_nodes])
    if trained and not clock:
        clock = trained["clock"]
    if as_of and not (dated or (trained and clock)):
        raise InputError("--as-of needs the edges' times: name their column with --time-column.")
    if clock is None:
        return edges, None, None

    of_edges, of_labels = TimeSpans.of(dated, clock), TimeSpans.of([labels], clock)
    of_model = Span(*trained["span"]) if trained and trained["span"] else None
    typical = of_edges.bulk or of_labels.bulk or of_model or Span(0, 0)
    until = parse_time(as_of, clock, "--as-of", typical.last) if as_of else present
    now = min(until, of_labels.whole.last if of_labels.whole and not examples else math.inf)
    if of_edges.whole and all(each.view.share == 1 for each in dated):
        _ask_about_edges(of_edges, of_labels, until, now, summary)
    if trained and of_model and trained["clock"] == clock:
        _ask_about_model_span(edges, of_model, summary)
        _ask_about_history(edges, of_edges, of_model, summary)
    if of_labels.whole and of_labels.whole.last > until and not examples:
        summary.note(f"Labels after --as-of {as_of} see only the edges from before it")

    intervals = trained["intervals"] if trained else _intervals(edges, labels, predicted, summary)
    if 0 < len(intervals) < len(dated) and now == math.inf and of_edges.whole:
        now = math.nextafter(of_edges.whole.last, math.inf)  # The last interval is not over yet.
    unit = unit_of(typical.last, clock)
    whole_days = None
    asked = examples.time if examples else labels
    cuts_a_day = unit and until < math.inf and until % round(DAY / unit)
    if unit and (cuts_a_day or (asked and asked.midnight_share < 1)):
        whole_days = trained["whole_days"] if trained else WHOLE_DAYS
    given = edges
    edges = [_at_end(each, intervals.get(each.name), whole_days) for each in edges]
    of_edges = TimeSpans.of([each.time for each in edges], clock)
    span = of_edges.whole
    if span and span.first >= now:
        cause = f"--as-of {as_of}" if now == until else "The last label's time"
        ranges = of_edges.described("edges") + of_labels.described("labels")
        raise InputError(f"{cause} leaves no edge before it.{ranges} Check their units.")
    kept = [
        replace(each, view=as_given.before(until).view)
        if as_given is examples
        else each.before(now)
        for each, as_given in zip(edges, given, strict=True)
    ]
    if now == math.inf:
        now = math.nextafter(span.last, math.inf) if span else sys.float_info.max
    period = Period(first=span.first if span else now, now=now, fitted=now)
    if intervals:
        period["intervals"] = intervals
    return kept, clock, period


def _intervals(
    edges: list[EdgeColumns],
    labels: TimeColumn | None,
    predicted: EdgeColumns | None,
    summary: Summary,
) -> dict[str, str]:
    """Return the tables whose dates each stand for an interval that an example may fall within."""
    of_links = predicted.time if predicted else None
    intervals = {}
    for each in edges:
        if not (each.time and (labels or of_links)) or each is predicted:
            continue
        interval = each.time.rounded_to
        if of_links and of_links.midnight_share < WHOLE_DAYS <= each.time.midnight_share:
            interval = interval or "day"
        if interval:
            intervals[each.name] = interval
            summary.note(
                f"{each.view.name}: each date may stand for a whole {interval}, so its edges count "
                "from the end of that. If the dates are exact, give them an hour"
            )
    return intervals


def _at_end(edges: EdgeColumns, interval: str | None, whole_days: float | None) -> EdgeColumns:
    """Count an edge that has only a date from the last moment that the date may stand for."""
    if not (edges.time and edges.time.day):
        return edges
    if not interval and whole_days and edges.time.midnight_share >= whole_days:
        interval = "day"
    return replace(edges, time=edges.time.at_end_of(interval)) if interval else edges


def _ask_about_edges(
    edges: TimeSpans, labels: TimeSpans, until: float, now: float, summary: Summary
) -> None:
    """Ask about times in another unit, and about a few times that lie far from the rest."""
    assert edges.whole and edges.bulk
    clock, ranges = edges.clock, edges.described("edges") + labels.described("labels")
    if edges.mixes_units or labels.mixes_units:
        summary.ask(f"The times are in several units.{ranges} {_SAME_UNIT}")
        return
    if (
        labels.whole
        and labels.whole.last > edges.bulk.last
        and is_far(labels.whole.last, *edges.bulk, clock)
    ):
        summary.ask(
            f"The last label is long after every edge, so it would see them all.{ranges} "
            f"{_SAME_UNIT} If they are, and the labels are right, give the edges as undated, "
            "with --exclude for their times and --static."
        )
    if edges.whole.last < until < math.inf and is_far(until, *edges.whole, clock):
        summary.ask(
            f"--as-of {show_time(until, clock)} is long after every edge.{ranges} Give it in "
            "their unit, or leave it out to use them all."
        )
    last = show_time(edges.bulk.last, clock)
    if edges.late and now == math.inf:
        summary.ask(
            f"{edges.late:,} edge(s) are dated up to {show_time(edges.whole.last, clock)}, and all "
            f"others by {last}, so none of those would count as recent. Mend their times, or say "
            f"which time is the present with --as-of: just after {last} leaves them out."
        )
    if edges.early and labels.whole:
        first = show_time(edges.bulk.first, clock)
        summary.ask(
            f"{edges.early:,} edge(s) are dated from {show_time(edges.whole.first, clock)}, and "
            f"all others from {first}, so every label would see them. If their times are unknown, "
            f"remove them. If they were there from the start, date them {first}."
        )


def _ask_about_model_span(edges: list[EdgeColumns], trained: Span, summary: Summary) -> None:
    for each in edges:
        if not each.time or not (spans := TimeSpans.of([each.time], each.time.clock)).bulk:
            continue
        view, clock = each.view, each.time.clock
        accepted = each.time.column in map(view.find, each.spec.options.accept_shift)
        if not accepted and all(is_far(time, *trained, clock) for time in spans.bulk):
            summary.ask(
                f"{view.name} has times far from the model's.{spans.described('edges')} The "
                f"model's ran {trained.described(clock)}. Write them in that unit; or if they "
                f"are, pass --accept-shift {argument(view.names[each.time.column])}."
            )


def _ask_about_history(
    edges: list[EdgeColumns], spans: TimeSpans, trained: Span, summary: Summary
) -> None:
    """Ask about edges that seem to be only those since training. The model holds none itself."""
    dated = [(each.time, each.spec.options) for each in edges if each.time]
    if not spans.whole or any(time.view.share < 1 for time, _ in dated):
        return
    if any(time.column in map(time.view.find, options.accept_shift) for time, options in dated):
        return
    least = _SHORT_HISTORY * (trained.last - trained.first)
    first, last = spans.whole
    is_short = first > trained.first + least and last - first < least
    if is_short and not is_far(first, *trained, spans.clock):
        time = dated[0][0]
        summary.ask(
            f"The edges run only {spans.whole.described(spans.clock)}, and the model's ran "
            f"{trained.described(spans.clock)}. A model holds no edges, so give the earlier ones "
            "too. If there are none, pass --accept-shift "
            f"{argument(time.view.names[time.column])}."
        )
