"""What a token's columns mean, in the user's own names, so that a reason can be put into words."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from satg_scale.data.times import show_length
from satg_scale.graph import Path, Relations
from satg_scale.graph.summaries import Column, as_age, as_count, profile_columns
from satg_scale.settings import Settings

OWN = "the node itself"
_FIGURES = {
    "sum": "total",
    "mean": "mean",
    "spread": "spread of",
    "least": "lowest",
    "most": "highest",
}


def level(value: float, typical: float) -> str:
    return "high" if value > typical else "low"


class Meaning(NamedTuple):
    topic: tuple[str, str]  # columns of one topic add up to one reason
    text: str
    show: Callable[[float, float], str] = level  # from the value, and the typical one

    def say(self, value: float, typical: float) -> str:
        return f"{self.text}: {self.show(value, typical)}"


@dataclass(frozen=True)
class Words:
    features: list[str]
    labels: list[str]  # the columns of a label token
    shares: bool  # whether those are shares of nodes
    relations: Relations
    settings: Settings

    def of_own(self, whom: str) -> list[Meaning]:
        """The columns of H, as a mean over these nodes."""
        of, relations = "" if whom == OWN else f" of {whom}", self.relations
        meanings = [Meaning((_column(name), whom), f"`{name}`{of}") for name in self.features]
        position = Meaning(("", whom), f"place in the graph{of}", _unusual)
        meanings += [position] * self.settings.tokens.pe_dim
        for relation in () if relations.plain else range(len(relations.names)):
            for own in (self.of_edges(relation, each) for each in profile_columns(relations)):
                topic = own.topic[0], f"{own.topic[1]} of {whom}"
                meanings.append(Meaning(topic, f"{own.text}, among {whom}") if of else own)
        return meanings

    def of_labels(self, whom: str) -> list[Meaning]:
        where = "own last label" if whom == OWN else f"known labels of {whom}"
        show = _share if self.shares else level
        return [Meaning(("labels", whom), f"{where}, {name}", show) for name in self.labels]

    def of_count(self, whom: str, labelled: bool) -> Meaning:
        if labelled:
            return Meaning(("labels", whom), f"known labels of {whom}", _many)
        return Meaning(("count", whom), f"number of {whom}", _number)

    def of_edges(self, relation: int, column: Column) -> Meaning:
        relations, whom = self.relations, self.along((relation,))
        name = relations.types[relation >> relations.directed]["name"]
        way = [" sent", " received"][relation % 2] if relations.directed else ""
        edge = f"`{name}` edge" if name else "edge"
        clock = str(relations.edge_schema and relations.edge_schema["clock"])
        when = f" in the last {show_length(column.window, clock)}" if column.window else ""
        if column.figure in ("latest", "earliest"):
            show = partial(_age, relations, clock)
            return Meaning(("recency", whom), f"{column.figure} {edge}{way}", show)
        if column.figure in ("count", "distinct"):
            text = whom if column.figure == "distinct" else f"{edge}s{way}"
            return Meaning(("count", whom), text + when, _logged)
        where = way + (f" on {edge}s" if name or not way else "")
        several = relations.edge_schema and len(relations.edge_schema["tables"]) > 1
        own = column.of.partition(".")[2] if several else column.of  # the edge type names the table
        text = f"{_FIGURES[column.figure]} `{own}`{where}{when}"
        return Meaning((f"edges' {_column(column.of)}", whom), text)

    def along(self, path: Path) -> str:
        """The nodes at the end of a path."""
        relations, steps = self.relations, []
        for step in path:
            name = relations.types[step >> relations.directed]["name"]
            ends = ["recipients", "senders"][step % 2] if relations.directed else "neighbours"
            steps.append(f"`{name}` {ends}" if name else ends)
        return "' ".join(steps) or OWN


def by_distance(token: str) -> str:
    hops = token.rpartition(" ")[2]
    named = {"self": OWN, "global": "distant nodes", "1": "neighbours"}
    return named.get(hops, f"nodes {hops} hops away" if hops.isdigit() else f"the token {token}")


def _column(feature: str) -> str:
    """The user's column that a feature was made from."""
    return re.sub(r"(=.*|\[\d+\]| \((other|missing)\))$", "", feature, flags=re.DOTALL)


def _unusual(value: float, typical: float) -> str:
    return "unlike most"


def _many(value: float, typical: float) -> str:
    return "many" if value > typical else "few"


def _share(value: float, _: float) -> str:
    return f"{value:.0%}"


def _number(value: float, _: float) -> str:
    return f"{value:,.0f}"


def _logged(value: float, _: float) -> str:
    count = as_count(value)
    return f"{count:.0f}" if count < 200 else f"about {float(f'{count:.2g}'):,.0f}"


def _age(relations: Relations, clock: str, value: float, _: float) -> str:
    return f"{show_length(as_age(value, relations), clock)} ago" if value else "none"
