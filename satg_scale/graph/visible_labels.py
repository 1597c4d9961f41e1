"""The labels that tokens may see: the training labels, or those that are known by some time."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from satg_scale.data.base import UNLABELLED, Labels
from satg_scale.data.temporal.times import is_known
from satg_scale.engine import Workspace
from satg_scale.store import Table, files


@dataclass(frozen=True)
class VisibleLabels:
    """The stored labels that tokens may read, with a row for each node."""

    codes: Table
    values: Table | None = None  # These exist where labels are not classes.

    @property
    def digest(self) -> list[str]:
        return [table.digest for table in (self.codes, self.values) if table]


class LabelHistory(NamedTuple):
    """Labels with their times. If a node has two at one time, the later row counts."""

    nodes: np.ndarray
    times: np.ndarray
    codes: np.ndarray
    values: np.ndarray  # It has no columns where labels are classes.

    @classmethod
    def of(cls, labels: Labels, rows: np.ndarray) -> "LabelHistory":
        """`rows` gives the node of each id that `labels` was read for, or -1 to drop it."""
        count = len(labels.codes)
        nodes = rows if labels.nodes is None else rows[labels.nodes]
        times = np.full(count, -np.inf) if labels.times is None else labels.times
        values = np.empty((count, 0), np.float16) if labels.values is None else labels.values
        return cls(nodes, times, labels.codes, values).where((labels.codes >= 0) & (nodes >= 0))

    @classmethod
    def stored(
        cls, nodes: Table, times: Table, codes: Table, values: Table | None
    ) -> "LabelHistory":
        given = values.load() if values else np.empty((codes.rows, 0), np.float16)
        history = cls(nodes.load(), times.load(), codes.load(), given)
        return history.where(history.codes >= 0)

    def where(self, index: np.ndarray) -> "LabelHistory":
        return LabelHistory(*(column[index] for column in self))

    def concatenate(self, other: "LabelHistory") -> "LabelHistory":
        return LabelHistory(*map(np.concatenate, zip(self, other, strict=True)))

    def latest(self, delay: float = 0.0, now: float = np.inf) -> "LabelHistory":
        """Return each node's last label among those known by `now`, in the nodes' order."""
        known = self.where(is_known(self.times, delay, now))
        order = np.lexsort((known.times, known.nodes))
        return known.where(order[np.diff(known.nodes[order], append=-1) != 0])


def store_visible_labels(
    workspace: Workspace,
    name: str,
    keys: Table,
    labels: LabelHistory,
    below: VisibleLabels | None = None,
) -> VisibleLabels:
    """Store the result of `LabelHistory.latest`. Other nodes keep any label they have `below`."""

    def overlay(new: np.ndarray, old: Table | None, blank: float, chunk: int) -> np.ndarray:
        span = keys.span(chunk)
        shape = keys.size(chunk), *new.shape[1:]
        merged = old.read(chunk) if old else np.full(shape, blank, new.dtype)
        here = slice(*np.searchsorted(labels.nodes, [span.start, span.stop]))
        merged[labels.nodes[here] - span.start] = new[here]
        return merged

    width = labels.values.shape[1]
    columns = labels.nodes, labels.codes, labels.values
    with workspace.stage(
        name,
        "visible labels",
        labels=([files.checksum(column.tobytes()) for column in columns], below and below.digest),
        shape=[keys.rows, keys.chunk_rows, width],
    ) as stage:
        values = stage.table("values", keys, labels.values.dtype, width) if width else None
        codes = stage.table("codes", keys, np.int32)
        if not stage.complete:
            old_codes = below.codes if below else None
            stage.put(codes, partial(overlay, labels.codes, old_codes, UNLABELLED))
            if values:
                old_values = below.values if below else None
                stage.put(values, partial(overlay, labels.values, old_values, np.nan))
    return VisibleLabels(codes, values)
