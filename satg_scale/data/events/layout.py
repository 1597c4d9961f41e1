"""What is known of a database's events, as plain data that a model keeps, and how one is packed."""

from typing import Any, NamedTuple, TypedDict

import numpy as np

EARLIER_WINDOWS = "[target]"  # This names the table of a target's values. No section can have it.


class Target(TypedDict):
    """The section [target]. Its lengths of time are as the user wrote them."""

    for_each: str
    table: str
    by: str | None
    value: str
    horizon: str
    every: str
    active: str | None
    otherwise: bool | int | float | str | None


class Reference(TypedDict):
    column: str  # It is empty for the reference to a row's own node.
    table: str | None
    # The nodes that it refers to have a history of these events only if it has a pace: the usual
    # time from one of a node's events to the next.
    pace: float | None
    windows: list[float]


class EventTable(TypedDict):
    name: str
    references: list[Reference]
    ordered: bool  # If not, it is a table of edges, whose ends are alike without --directed.
    dated: bool
    delay: float | None  # It has one if its columns are outcomes, known so long after their time.
    types: list[str]  # These values of its type column each have a history. Others share a last.
    encoders: list[dict[str, Any]]
    columns: list[str]  # There is one name for each encoded value.
    centres: list[float]
    scales: list[float]
    quantities: list[int]  # These values are numbers or dates. The others are 0 or 1.
    rows: int  # So many are from before validation begins.


class EventSchema(TypedDict):
    tables: list[EventTable]
    parents: list[Reference]  # The labelled rows themselves refer to these.
    features: list[tuple[str | None, int, int]]  # Each type's features start and stop here.
    labels_on_rows: bool
    numbered_rows: bool  # The labelled rows have no ids but their places in the table.
    target: Target | None
    label_times: int  # The labels have so many distinct times.


def takes_dated_labels(events: EventSchema | None) -> bool:
    """Return whether labels come in a table of their own, and do not follow from the events."""
    return not (events and (events["labels_on_rows"] or events["target"]))


class Events(NamedTuple):
    """Views of the fields of packed events, each of which is one row of 32-bit words."""

    time: np.ndarray  # This is float64. An event without a time has always been there.
    kind: np.ndarray
    references: np.ndarray  # These are rows among all nodes, or BLANK.
    values: np.ndarray  # These are float32, and NaN where missing.

    @classmethod
    def of(cls, words: np.ndarray, references: int) -> "Events":
        return cls(
            words[:, :2].view(np.float64)[:, 0],
            words[:, 2],
            words[:, 3 : 3 + references],
            words[:, 3 + references :].view(np.float32),
        )


def event_words(table: EventTable) -> int:
    return 3 + len(table["references"]) + len(table["columns"])
