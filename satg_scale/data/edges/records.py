"""Edges that are more than their two ends: with a type, a time, a weight and encoded columns."""

from typing import Any, NamedTuple, TypedDict

import numpy as np

MAX_EDGE_TYPES = 8  # with a relation of their own; past that, the rarest share the last
MAX_EDGE_COLUMNS = 128  # once encoded
OTHER = "other"


class EdgeType(TypedDict):
    name: str  # empty for the only one
    source: str | None  # the types of its ends, where they have one
    target: str | None


class EdgeSchema(TypedDict):
    """What a graph's edges carry, and how it was encoded. A saved model holds it for good."""

    types: list[EdgeType]
    columns: list[str]  # one name for each encoded value
    centres: list[float]  # the values are scaled, and these are their means
    weighted: bool
    clock: str | None  # "number", "date", or "zoned" for dates that have a time zone
    windows: list[float]  # the lengths of the recent periods in which edges are counted
    delay: float | None  # where labels have times: how long until they are known
    delay_stated: bool  # if not, it is 0, and no label is an input
    span: list[float] | None  # the first and last time that training saw
    whole_days: float | None  # the least share of midnights at which they stand for whole days
    intervals: dict[str, str]  # by edge table: the "week" or the like that each date stands for
    tables: dict[str, Any]  # by name: each edge table's encoders, scales and types
    labels: dict[str, str]  # the options that named the columns of ids, labels and their times


def label_delay(edge_schema: EdgeSchema) -> float:
    """Return how long it takes a dated label to become an input: for ever, unless it is stated."""
    return (edge_schema["delay"] or 0.0) if edge_schema["delay_stated"] else np.inf


def spare_type(edge_schema: EdgeSchema) -> int:
    """Return the type of edges unseen in training: the shared one, or one past every relation."""
    types = edge_schema["types"]
    shares_last = types[-1] == EdgeType(name=OTHER, source=None, target=None)
    return len(types) - 1 if shares_last else len(types)


class Edges(NamedTuple):
    """A batch of edges. What they do not have is empty."""

    row: np.ndarray  # the source, until the edge is stored at both of its ends
    other: np.ndarray
    kind: np.ndarray  # the type; once stored, twice that, plus 1 at the edge's target
    time: np.ndarray  # float64
    weight: np.ndarray  # float32
    values: np.ndarray  # float32, (edges, columns)

    @classmethod
    def of(cls, source: np.ndarray, target: np.ndarray, kind: int = 0) -> "Edges":
        kinds = np.full(len(source), kind)
        values = np.empty((len(source), 0), np.float32)
        return cls(source, target, kinds, np.empty(0), np.empty(0, np.float32), values)


class Packing(NamedTuple):
    """An edge as one row of 32-bit words, so that it is shuffled and sorted in one piece."""

    timed: bool = False
    weighted: bool = False
    columns: int = 0

    @classmethod
    def of(cls, edge_schema: EdgeSchema | None) -> "Packing":
        if edge_schema is None:
            return cls()
        return cls(
            edge_schema["clock"] is not None, edge_schema["weighted"], len(edge_schema["columns"])
        )

    @property
    def words(self) -> int:
        return 3 + 2 * self.timed + self.weighted + self.columns

    def pack(self, edges: Edges) -> np.ndarray:
        words = np.empty((len(edges.row), self.words), np.int32)
        for target, values in zip(self.fields(words), edges, strict=True):
            if target.size:
                target[:] = values
        return words

    def fields(self, words: np.ndarray) -> Edges:
        """Return views of the fields of packed edges."""
        floats, at = words.view(np.float32), 3 + 2 * self.timed
        return Edges(
            words[:, 0],
            words[:, 1],
            words[:, 2],
            words[:, 3:5].view(np.float64)[:, 0] if self.timed else np.empty(0),
            floats[:, at] if self.weighted else np.empty(0, np.float32),
            floats[:, at + self.weighted :],
        )

    def unpack(self, words: np.ndarray) -> Edges:
        return Edges(*map(np.ascontiguousarray, self.fields(words)))
