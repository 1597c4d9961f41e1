"""What a token's columns mean in the user's own names, so that a reason can be put into words."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from satg_scale.data.edges.records import EdgeSchema
from satg_scale.data.events.layout import EventSchema
from satg_scale.data.temporal.times import show_length
from satg_scale.graph import Path, Relations
from satg_scale.graph.summaries import Column, as_age, as_count, profile_columns
from satg_scale.settings import Settings

ROOT = "the node itself"
_STATISTICS = {
    "sum": "total",
    "mean": "mean",
    "spread": "spread of",
    "least": "lowest",
    "most": "highest",
}


def high_or_low(value: float, typical: float) -> str:
    return "high" if value > typical else "low"


class Meaning(NamedTuple):
    topic: tuple[str, str]  # The columns of one topic add up to one reason.
    text: str
    show: Callable[[float, float], str] = high_or_low  # It takes a value and the typical one.

    def describe(self, value: float, typical: float) -> str:
        return f"{self.text}: {self.show(value, typical)}"


@dataclass(frozen=True)
class Vocabulary:
    """The names of a model's features, labels and relations."""

    features: list[str]
    labels: list[str]  # These name the columns of a label token.
    labels_are_shares: bool
    relations: Relations
    settings: Settings
    edge_schema: EdgeSchema | None = None
    event_schema: EventSchema | None = None

    def feature_columns(self, nodes: str) -> list[Meaning]:
        """Describe the root features' columns, as a mean over these nodes."""
        of_nodes = "" if nodes == ROOT else f" of {nodes}"
        meanings = [
            Meaning((source_column(name), nodes), f"`{name}`{of_nodes}") for name in self.features
        ]
        position = Meaning(("", nodes), f"place in the graph{of_nodes}", _show_unusual)
        meanings += [position] * self.settings.tokens.pe_dim
        if self.relations.plain:
            return meanings
        for relation in range(len(self.relations.names)):
            for column in profile_columns(self.relations):
                meaning = self.edge_column(relation, column)
                if nodes != ROOT:
                    topic = meaning.topic[0], f"{meaning.topic[1]} of {nodes}"
                    meaning = Meaning(topic, f"{meaning.text}, among {nodes}")
                meanings.append(meaning)
        return meanings

    def label_columns(self, nodes: str) -> list[Meaning]:
        where = "own last label" if nodes == ROOT else f"known labels of {nodes}"
        show = show_share if self.labels_are_shares else high_or_low
        return [Meaning(("labels", nodes), f"{where}, {name}", show) for name in self.labels]

    def count(self, nodes: str, labelled: bool) -> Meaning:
        if labelled:
            return Meaning(("labels", nodes), f"known labels of {nodes}", _show_many)
        return Meaning(("count", nodes), f"number of {nodes}", _show_number)

    def edge_column(self, relation: int, column: Column) -> Meaning:
        """Describe one column of the summary of a node's edges in a relation."""
        relations, schema = self.relations, self.relations.edge_schema
        statistic, source, window = column
        nodes, edge_type = self.nodes_along((relation,)), self._edge_type(relation)
        edge = f"`{edge_type}` edge" if edge_type else "edge"
        direction = (" sent", " received")[relation % 2] if relations.directed else ""
        clock = str(schema and schema["clock"])
        period = f" in the last {show_length(window, clock)}" if window else ""
        if statistic in ("latest", "earliest"):
            show = partial(_show_age, relations, clock)
            return Meaning(("recency", nodes), f"{statistic} {edge}{direction}", show)
        if statistic in ("count", "distinct"):
            text = nodes if statistic == "distinct" else f"{edge}s{direction}"
            return Meaning(("count", nodes), text + period, show_count)
        where = direction + (f" on {edge}s" if edge_type or not direction else "")
        # With several tables a column starts with its table's name, which the edge type repeats.
        name = source.partition(".")[2] if schema and len(schema["tables"]) > 1 else source
        text = f"{_STATISTICS[statistic]} `{name}`{where}{period}"
        return Meaning((f"edges' {source_column(source)}", nodes), text)

    def nodes_along(self, path: Path) -> str:
        """Describe the nodes at the end of a path, such as "recipients' senders"."""
        steps = []
        for relation in path:
            edge_type, ends = self._edge_type(relation), "neighbours"
            if self.relations.directed:
                ends = ("recipients", "senders")[relation % 2]
            steps.append(f"`{edge_type}` {ends}" if edge_type else ends)
        return "' ".join(steps) or ROOT

    def _edge_type(self, relation: int) -> str:
        return self.relations.types[relation // 2 if self.relations.directed else relation]["name"]


def nodes_by_distance(token: str) -> str:
    """Describe the nodes that a token such as "shell 2" covers."""
    hops = token.rpartition(" ")[2]
    named = {"self": ROOT, "global": "distant nodes", "1": "neighbours"}
    return named.get(hops, f"nodes {hops} hops away" if hops.isdigit() else f"the token {token}")


def source_column(feature: str) -> str:
    """Return the user's column that a feature was made from."""
    return re.sub(r"(=.*|\[\d+\]| \((other|missing)\))$", "", feature, flags=re.DOTALL)


def _show_unusual(value: float, typical: float) -> str:
    return "unlike most"


def _show_many(value: float, typical: float) -> str:
    return "many" if value > typical else "few"


def show_share(value: float, _: float) -> str:
    return f"{value:.0%}"


def _show_number(value: float, _: float) -> str:
    return f"{value:,.0f}"


def show_count(value: float, _: float) -> str:
    """A stored count is a float16 logarithm, so a large one is good to two digits."""
    count = as_count(value)
    return f"{count:.0f}" if count < 200 else f"about {float(f'{count:.2g}'):,.0f}"


def _show_age(relations: Relations, clock: str, value: float, _: float) -> str:
    return f"{show_length(as_age(value, relations), clock)} ago" if value else "none"
