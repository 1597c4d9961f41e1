"""One part of a log in memory, and the values that a token holds of it.

Counts are stored as log(1 + n) / 2, and an age as (1 + 8 age / pace) ** -1/4, which is 0 where
there is no event. Means and extremes are centred on the mean of all events.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from satg_scale.data.events.layout import Events
from satg_scale.graph.events import EventStore
from satg_scale.kernels.half import to_float16
from satg_scale.kernels.history import AGE, COUNT, Runs, histories, latest_references, running_sums
from satg_scale.tokens.operators.history.routes import LABELS, Log

_AGES_A_PACE = 8


@dataclass(frozen=True)
class LogPart:
    log: Log
    events: Events  # An outcome's time is when it becomes known.
    keys: np.ndarray
    quantities: list[int]
    is_delayed: bool

    @classmethod
    def read(cls, store: EventStore, log: Log, part: int, partner: int | None = None) -> "LogPart":
        """With a `partner`, which is another reference, each pair of nodes has its own history."""
        number = 0 if log["table"] == LABELS else log["table"]
        table, end = store.tables[number], log["ends"][0]
        events = store.read(number, end, part)
        if log["ends"][1:]:
            back = store.read(number, log["ends"][1], part)
            back = back._replace(references=back.references[:, ::-1])
            events = Events(*map(np.concatenate, zip(events, back, strict=True)))
            ends = events.references
            events = _take(events, np.lexsort((ends[:, 1], events.kind, events.time, ends[:, 0])))
        if log["kind"] is not None:
            events = _take(events, np.flatnonzero(events.kind == log["kind"]))
        keys = events.references[:, end].astype(np.int64)
        if partner is not None:
            keys = pair_keys(keys, events.references[:, partner])
            order = np.argsort(keys, kind="stable")
            events, keys = _take(events, order), keys[order]
        events = events._replace(time=events.time + (table["delay"] or 0.0))
        quantities = table["quantities"] if log["has_extremes"] else []
        return cls(log, events, keys, quantities, bool(table["delay"]))

    def values(self, keys: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return the `log_columns` of each key at each time, in float16."""
        lasts, windows = np.array(self.log["lasts"], np.int64), np.array(self.log["windows"], float)
        spans, extremes = histories(self._runs, keys, times, self.is_delayed, lasts, windows)
        recency = (1 + spans[..., AGE] * np.float32(_AGES_A_PACE / self.log["pace"])) ** -0.25
        spans[..., AGE] = np.where(spans[..., COUNT] > 0, recency, 0)
        spans[..., COUNT] = np.log1p(spans[..., COUNT]) / 2
        rows = len(keys)
        return to_float16(np.hstack([spans.reshape(rows, -1), extremes.reshape(rows, -1)]))

    def latest(
        self, reference: int, nodes: np.ndarray, times: np.ndarray, count: int
    ) -> np.ndarray:
        references = np.ascontiguousarray(self.events.references[:, reference])
        return latest_references(self.keys, self.events.time, references, nodes, times, count)

    @cached_property
    def _runs(self) -> Runs:
        values, quantities = np.array(self.events.values), np.array(self.quantities, np.int64)
        return running_sums(self.keys, self.events.time, values, quantities)


def pair_keys(nodes: np.ndarray, partners: np.ndarray) -> np.ndarray:
    return nodes.astype(np.int64) << 32 | (partners.astype(np.int64) + 1)


def as_age(stored: float, pace: float) -> float:
    return (stored**-4 - 1) * pace / _AGES_A_PACE


def _take(events: Events, rows: np.ndarray) -> Events:
    return Events(*(column[rows] for column in events))
