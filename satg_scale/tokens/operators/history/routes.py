"""Which histories an example gets. A route is plain data, and a model keeps those of its tokens."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, TypedDict

from satg_scale.data.events.layout import EventSchema, EventTable

LABELS = -1  # This is the number of the table of dated labels.
_LASTS, _BRIEF_LASTS = [1, 4, 16], [1, 16]
_LATEST = 4  # A second hop follows so many events.
_MOST_FIRST_HOPS, _MOST_SECOND_HOPS, _MOST_LOGS_OF_A_HOP = 24, 8, 6


class Log(TypedDict):
    """A table's events as the nodes at some of its references see them, and what is read."""

    table: int
    ends: list[int]  # An undirected edge is seen from both of its references.
    kind: int | None  # If this is given, only the events of one type count.
    lasts: list[int]
    windows: list[float]
    pace: float  # Ages are measured by this.
    has_extremes: bool


class Route(TypedDict):
    """The way from an example to some nodes, and what its token holds of them."""

    parent: (
        int | None
    )  # It starts at the row that this reference of the example names, or at itself.
    via: Log | None  # It goes on to what the `latest` of these events refer to by `reference`.
    latest: int
    reference: int | None
    partner: int | None  # Or only those events count whose `reference` is this other parent.
    features: list[int]  # The nodes' features start and stop at these columns.
    logs: list[Log]


class Column(NamedTuple):
    statistic: str  # It is "count", "age", "mean", "least" or "most".
    value: int | None = None  # This is its place among the table's encoded values.
    last: int = 0
    window: float = 0  # With neither this nor `last`, all events count.


def log_columns(log: Log, table: EventTable) -> list[Column]:
    spans = [*((last, 0.0) for last in log["lasts"]), *((0, w) for w in log["windows"]), (0, 0.0)]
    columns = []
    for span in spans:
        columns += [Column("count", None, *span), Column("age", None, *span)]
        columns += [Column("mean", value, *span) for value in range(len(table["columns"]))]
    for statistic in ("least", "most") if log["has_extremes"] else ():
        last = log["lasts"][-1] if log["lasts"] else 0
        columns += [Column(statistic, value, last) for value in table["quantities"]]
    return columns


@dataclass(frozen=True)
class RoutePlanner:
    schema: EventSchema
    labelled_type: str | None
    directed: bool
    labels: EventTable | None  # These are the dated labels, if they are an input.

    def table(self, log: Log) -> EventTable:
        return (
            self.labels
            if self.labels and log["table"] == LABELS
            else self.schema["tables"][log["table"]]
        )

    def width(self, route: Route) -> int:
        start, stop = route["features"]
        return stop - start + sum(len(log_columns(log, self.table(log))) for log in route["logs"])

    def routes(self, hops: int) -> list[Route]:
        """Where there are too many, those through the largest tables are kept."""
        starts: list[tuple[int | None, str | None]] = [(None, self.labelled_type)]
        starts += enumerate(parent["table"] for parent in self.schema["parents"])
        if self.schema["labels_on_rows"] and self._are_dated:
            starts = starts[1:]  # Nothing can have happened to an event before its own time.
        first = [
            _route(parent, features=self._features(name))
            for parent, name in starts
            if parent is not None
        ]
        first += islice(self._first_hops(starts), _MOST_FIRST_HOPS)
        first += self._pairs()
        second = list(islice(self._second_hops(starts), _MOST_SECOND_HOPS)) if hops > 1 else []
        routes = [*first, *second, *self._of_labels(second)] if hops else []
        return [route for route in routes if self.width(route)]

    @property
    def _are_dated(self) -> bool:
        return self.schema["label_times"] > 0

    def _first_hops(self, starts: list[tuple[int | None, str | None]]) -> Iterator[Route]:
        found = [(log, parent) for parent, name in starts for log in self._logs_at(name)]
        for log, parent in sorted(found, key=lambda each: self._rank(each[0])):
            yield _route(parent, logs=[log])

    def _pairs(self) -> Iterator[Route]:
        """Yield what has passed between the first two rows that an example refers to."""
        if len(parents := self.schema["parents"]) < 2:
            return
        for log in self._logs_at(parents[0]["table"])[:_MOST_LOGS_OF_A_HOP]:
            for reference, name in self._onward(log):
                if name == parents[1]["table"]:
                    yield _route(0, logs=[_brief(log)]) | {"reference": reference, "partner": 1}

    def _second_hops(self, starts: list[tuple[int | None, str | None]]) -> Iterator[Route]:
        found = [(log, parent) for parent, name in starts for log in self._logs_at(name)]
        for via, parent in sorted(found, key=lambda each: self._rank(each[0])):
            for reference, name in self._onward(via) if self.table(via)["delay"] is None else ():
                logs = list(map(_brief, self._logs_at(name)[:_MOST_LOGS_OF_A_HOP]))
                if logs or self.table(via)["references"][reference]["column"]:
                    route = _route(parent, features=self._features(name), logs=logs)
                    yield route | {"via": via, "latest": _LATEST, "reference": reference}

    def _of_labels(self, second: list[Route]) -> list[Route]:
        """Return the routes to the example's own earlier labels, and to those of its like."""
        if not self.labels:
            return []
        own = self._log(LABELS, self.labels, [0], None)
        routes = [_route(None, logs=[own])]
        for route in second:
            assert route["via"] is not None and route["reference"] is not None
            reached = self.table(route["via"])["references"][route["reference"]]
            if reached["table"] == self.labelled_type:
                routes.append(route | {"features": [0, 0], "logs": [_brief(own)]})
        return routes

    def _logs_at(self, node_type: str | None) -> list[Log]:
        logs = []
        for number, table in enumerate(self.schema["tables"]):
            references = enumerate(table["references"])
            places = [i for i, each in references if each["pace"] and each["table"] == node_type]
            are_alike = len(places) == 2 and not (table["ordered"] or self.directed)
            kinds = range(len(table["types"])) if table["types"] != [""] else [None]
            for ends in [places] if are_alike else [[place] for place in places]:
                logs += [self._log(number, table, ends, kind) for kind in kinds]
        return sorted(logs, key=self._rank)

    def _log(self, number: int, table: EventTable, ends: list[int], kind: int | None) -> Log:
        reference = table["references"][ends[0]]
        return Log(
            table=number,
            ends=ends,
            kind=kind,
            lasts=_LASTS if table["dated"] else [],
            windows=reference["windows"],
            pace=reference["pace"] or 1.0,
            has_extremes=True,
        )

    def _rank(self, log: Log) -> tuple[int, int]:
        return log["kind"] or 0, -self.table(log)["rows"]

    def _onward(self, log: Log) -> list[tuple[int, str | None]]:
        """Return the other references of a log's events, each with the type that it names."""
        references = enumerate(self.table(log)["references"])
        return [(place, each["table"]) for place, each in references if place != log["ends"][0]]

    def _features(self, node_type: str | None) -> list[int]:
        return next(
            [start, stop] for name, start, stop in self.schema["features"] if name == node_type
        )


def _route(
    parent: int | None, features: list[int] | None = None, logs: list[Log] | None = None
) -> Route:
    return Route(
        parent=parent,
        via=None,
        latest=1,
        reference=None,
        partner=None,
        features=features or [0, 0],
        logs=logs or [],
    )


def _brief(log: Log) -> Log:
    return log | {
        "lasts": _BRIEF_LASTS if log["lasts"] else [],
        "windows": [],
        "has_extremes": False,
    }
