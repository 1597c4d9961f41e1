"""The labels that tokens may see: the training labels, or those that are known by some time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from satg_scale.data.base import UNLABELLED, Labels
from satg_scale.data.times import is_known
from satg_scale.engine import Workspace
from satg_scale.store import Table, files


@dataclass(frozen=True)
class VisibleLabels:
    """With a row for each node."""

    codes: Table
    values: Table | None = None  # where labels are not classes

    @property
    def digest(self) -> list[str]:
        return [table.digest for table in (self.codes, self.values) if table]


class LabelHistory(NamedTuple):
    """Some nodes' labels. Of two for one node at one time, the later in this order counts."""

    nodes: np.ndarray
    times: np.ndarray
    codes: np.ndarray
    values: np.ndarray  # with no column for classes

    @classmethod
    def of(cls, labels: Labels, rows: np.ndarray) -> "LabelHistory":
        """`rows` gives the node of each id that `labels` was read for, or -1 to drop it."""
        cases = len(labels.codes)
        nodes = rows if labels.nodes is None else rows[labels.nodes]
        times = np.full(cases, -np.inf) if labels.times is None else labels.times
        values = np.empty((cases, 0), np.float16) if labels.values is None else labels.values
        return cls(nodes, times, labels.codes, values).where((labels.codes >= 0) & (nodes >= 0))

    @classmethod
    def stored(
        cls, nodes: Table, times: Table, codes: Table, values: Table | None
    ) -> "LabelHistory":
        given = values.load() if values else np.empty((codes.rows, 0), np.float16)
        cases = cls(nodes.load(), times.load(), codes.load(), given)
        return cases.where(cases.codes >= 0)

    def where(self, index: np.ndarray) -> "LabelHistory":
        return LabelHistory(*(column[index] for column in self))

    def then(self, other: "LabelHistory") -> "LabelHistory":
        return LabelHistory(*map(np.concatenate, zip(self, other, strict=True)))

    def latest(self, delay: float = 0.0, now: float = np.inf) -> "LabelHistory":
        """Each node's last label among those that are known by `now`, in the nodes' order."""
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
    """The `latest` labels, on top of those `below`."""

    def chunk_of(given: np.ndarray, earlier: Table | None, blank: float, chunk: int) -> np.ndarray:
        span, shape = keys.span(chunk), (keys.size(chunk), *given.shape[1:])
        values = earlier.read(chunk) if earlier else np.full(shape, blank, given.dtype)
        here = slice(*np.searchsorted(labels.nodes, [span.start, span.stop]))
        values[labels.nodes[here] - span.start] = given[here]
        return values

    width, parts = labels.values.shape[1], (labels.nodes, labels.codes, labels.values)
    recipe = [files.checksum(part.tobytes()) for part in parts], below and below.digest
    with workspace.stage(
        name, "known labels", labels=recipe, shape=[keys.rows, keys.chunk_rows, width]
    ) as stage:
        values = stage.table("values", keys, labels.values.dtype, width) if width else None
        known = VisibleLabels(stage.table("codes", keys, np.int32), values)
        if not stage.complete:
            stage.put(
                known.codes,
                lambda c: chunk_of(labels.codes, below.codes if below else None, UNLABELLED, c),
            )
            if values:
                stage.put(
                    values,
                    lambda c: chunk_of(labels.values, below.values if below else None, np.nan, c),
                )
    return known
