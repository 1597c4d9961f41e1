"""Each example's sequence of stored tokens, read as one row of bytes."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from satg_scale.graph import Dataset, Examples
from satg_scale.graph.timeline import snapshot_of
from satg_scale.tokens.arrays import TokenArrays
from satg_scale.tokens.layout import Layout
from satg_scale.tokens.unreached import Unreached


@dataclass(frozen=True)
class NodeSequences:
    """An example with a time has its node's tokens in the last snapshot that is not after it."""

    dataset: Dataset
    examples: Examples
    layout: Layout
    snapshots: dict[int, tuple[TokenArrays, ...]]  # Without times there is only snapshot 0.
    snapshot_times: np.ndarray | None = None
    unreached: Unreached | None = None

    @property
    def arrays(self) -> list[TokenArrays]:
        return [arrays for number in sorted(self.snapshots) for arrays in self.snapshots[number]]

    @property
    def digest(self) -> list[object]:
        digest: list[object] = [self.layout.tokens, [arrays.digest for arrays in self.arrays]]
        if self.snapshot_times is not None and (timeline := self.dataset.timeline):
            times = self.snapshot_times.tolist()
            digest.append([times, timeline.nodes.digest, timeline.times.digest])
        return [*digest, *self.examples.digest]

    def read(
        self, chunk: int, wanted: np.ndarray | slice = slice(None), skipped: Collection[int] = ()
    ) -> np.ndarray:
        """Return the rows of a chunk's examples, or of the `wanted` ones among them."""
        return self.take(self.examples.rows(chunk)[wanted], skipped)

    def take(self, examples: np.ndarray, skipped: Collection[int] = ()) -> np.ndarray:
        """Return any examples' rows. Class, position and the `skipped` tokens' means are 0."""
        if self.snapshot_times is None:
            return self._node_rows(self.snapshots[0], examples, skipped)
        nodes, numbers = self.dataset.nodes_of(examples), self.snapshot_numbers(examples)
        rows = np.empty((len(examples), self.layout.row_bytes), np.uint8)
        for number in np.unique(numbers).tolist():
            here = numbers == number
            rows[here] = self._node_rows(self.snapshots[number], nodes[here], skipped)
        return rows

    def snapshot_numbers(self, examples: np.ndarray) -> np.ndarray:
        assert self.dataset.timeline is not None and self.snapshot_times is not None
        return snapshot_of(self.dataset.timeline.times.take(examples), self.snapshot_times)

    def _node_rows(
        self, snapshot: tuple[TokenArrays, ...], nodes: np.ndarray, skipped: Collection[int]
    ) -> np.ndarray:
        layout, first = self.layout, 0
        rows = np.zeros((len(nodes), layout.row_bytes), np.uint8)
        for arrays, group, counts in zip(snapshot, layout.groups, layout.counts, strict=True):
            tables = [table for table in range(len(group.tokens)) if first + table not in skipped]
            targets = {table: layout.token(rows, first + table) for table in tables}
            if group.counted:
                targets[-1] = rows[:, counts].view(np.float32)
            for target, values in zip(targets.values(), arrays.take(nodes, targets), strict=True):
                target[:] = values[:, : target.shape[1]]
            first += len(group.tokens)
        if self.unreached:
            self.unreached.blank(rows)
        return rows
