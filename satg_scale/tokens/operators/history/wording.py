"""What a history token and its columns mean, in the names of the user's tables and columns."""

import math
from dataclasses import dataclass
from functools import partial

from satg_scale.data.edges.records import EdgeSchema
from satg_scale.data.encoders.encode import width
from satg_scale.data.events.layout import EARLIER_WINDOWS, EventTable
from satg_scale.data.temporal.times import show_length
from satg_scale.tokens.meanings import Meaning, high_or_low, show_count, show_share, source_column
from satg_scale.tokens.operators.history.logs import as_age
from satg_scale.tokens.operators.history.routes import (
    LABELS,
    Column,
    Log,
    Route,
    RoutePlanner,
    log_columns,
)

_STATISTICS = {"mean": "mean", "least": "lowest", "most": "highest"}


@dataclass(frozen=True)
class RouteWording:
    route: Route
    planner: RoutePlanner
    edge_schema: EdgeSchema

    @property
    def token(self) -> str:
        """A name such as "results", or "results > constructorId" for a second hop."""
        route, steps = self.route, []
        if route["parent"] is not None:
            steps.append(self._parent(route["parent"]))
        if route["partner"] is not None:
            steps[0] += f" and {self._parent(route['partner'])}"
        if via := route["via"]:
            steps += [self._log_name(via), self._reached]
        if route["logs"] and (not via or route["logs"][0]["table"] == LABELS):
            steps.append(self._log_name(route["logs"][0]))
        return " > ".join(steps).replace("`", "")

    def meanings(self, features: list[str], labels_are_shares: bool) -> list[Meaning]:
        whose = self._whose
        meanings = [
            Meaning((source_column(name), whose), f"`{name}`{whose}")
            for name in features[slice(*self.route["features"])]
        ]
        for log in self.route["logs"]:
            columns = log_columns(log, self.planner.table(log))
            meanings += [self._meaning(log, column, labels_are_shares) for column in columns]
        return meanings

    @property
    def _whose(self) -> str:
        route = self.route
        start = "" if route["parent"] is None else f"its {self._parent(route['parent'])}"
        if route["partner"] is not None:
            return f", between {start} and its {self._parent(route['partner'])}"
        if via := route["via"]:
            latest = "latest" if self.planner.table(via)["dated"] else "last few"
            owner = f"{start}'s" if start else "its"
            return f", for the {self._reached} of {owner} {latest} {self._log_name(via)}"
        return start and f", for {start}"

    def _parent(self, place: int) -> str:
        return f"`{self.planner.schema['parents'][place]['column']}`"

    @property
    def _reached(self) -> str:
        via, reference = self.route["via"], self.route["reference"]
        assert via is not None and reference is not None
        column = self.planner.table(via)["references"][reference]["column"]
        return "other end" if via["ends"][1:] else f"`{column}`" if column else "row"

    def _log_name(self, log: Log) -> str:
        table = self.planner.table(log)
        if log["table"] == LABELS or table["name"] == EARLIER_WINDOWS:
            return "labels" if log["table"] == LABELS else "earlier windows"
        name = (
            f"{table['name']} {'' if log['kind'] is None else table['types'][log['kind']]}".strip()
        )
        outcomes = " with outcomes" if table["delay"] is not None else ""
        return (f"`{name}`" if name else "edges") + outcomes + self._role(log, table)

    def _role(self, log: Log, table: EventTable) -> str:
        """Say which reference is meant, where a table has several to one type."""
        reference = table["references"][log["ends"][0]]
        alike = [each for each in table["references"] if each["table"] == reference["table"]]
        return f" as `{reference['column']}`" if alike[1:] and not log["ends"][1:] else ""

    def _meaning(self, log: Log, column: Column, labels_are_shares: bool) -> Meaning:
        table, name, whose = self.planner.table(log), self._log_name(log), self._whose
        span = "over all so far"
        if column.last or column.window:
            span = f"over the last {column.last or self._length(column.window)}"
        if column.statistic == "count":
            return Meaning(
                (f"number of {name}", whose), f"number of {name} {span}{whose}", show_count
            )
        if column.statistic == "age":
            which = f"latest of {name}" if column.last == 1 else f"earliest of {name} {span}"
            return Meaning((f"times of {name}", whose), which + whose, partial(self._show_age, log))
        assert column.value is not None
        value = table["columns"][column.value]
        if log["table"] == LABELS:
            show = show_share if labels_are_shares else high_or_low
            return Meaning(("labels", whose), f"known labels {span}{whose}, {value}", show)
        if table["name"] not in ("", EARLIER_WINDOWS):
            value = f"{table['name']}.{value}"
        kind = "" if log["kind"] is None else f" of `{table['types'][log['kind']]}`"
        of_events = kind + self._role(log, table)
        text = f"{_STATISTICS[column.statistic]} `{value}`{of_events} {span}{whose}"
        topic = source_column(value) + of_events, whose
        return Meaning(
            topic, text, partial(_show_value, table, column.value, bool(self.route["via"]))
        )

    def _length(self, length: float) -> str:
        span = self.edge_schema["span"]
        return show_length(length, str(self.edge_schema["clock"]), span[0] if span else 0.0)

    def _show_age(self, log: Log, value: float, typical: float) -> str:
        if self.route["via"]:
            return "recent" if value > typical else "long ago"
        age = (
            as_age(value, log["pace"]) + (self.planner.table(log)["delay"] or 0) if value else None
        )
        return "none" if age is None else f"{self._length(age)} ago"


def _show_value(
    table: EventTable, place: int, is_pooled: bool, value: float, typical: float
) -> str:
    """Give the user's own number where the token still holds it. Without events, it holds 0."""
    if not value:
        return "none"
    encoder = [each for each in table["encoders"] for _ in range(width(each))][place]
    plain = value * table["scales"][place] + table["centres"][place]
    if is_pooled or encoder["type"] == "list":
        return high_or_low(value, typical)
    if place not in table["quantities"]:
        return show_share(min(max(plain, 0), 1), typical)
    if encoder["type"] != "number" or encoder["asinh_scale"] or encoder["centre"]:
        return high_or_low(value, typical)
    digits = 1 - math.floor(math.log10(table["scales"][place]))  # More would be rounding error.
    return f"{round(plain, digits) + 0:,.{max(digits, 0)}f}"
