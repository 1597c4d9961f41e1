"""Each example's sequence of stored tokens, read as one row of bytes."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from satg_scale.graph import Dataset, Examples
from satg_scale.graph.timeline import snapshot_of
from satg_scale.tokens.arrays import TokenArrays
from satg_scale.tokens.layout import Layout
from satg_scale.tokens.unreached import Unreached

_Columns = tuple[int, np.ndarray]  # Some values of every row, and the byte at which they start.


@dataclass(frozen=True)
class NodeSequences:
    """An example has its own histories, and its node's tokens in the last snapshot before it."""

    dataset: Dataset
    examples: Examples
    layout: Layout
    snapshots: dict[int, tuple[TokenArrays, ...]]  # Without times there is only snapshot 0.
    snapshot_times: np.ndarray | None = None
    unreached: Unreached | None = None
    histories: tuple[TokenArrays, ...] = ()

    @property
    def arrays(self) -> list[TokenArrays]:
        snapshots = map(self.snapshots.__getitem__, sorted(self.snapshots))
        return [*(arrays for snapshot in snapshots for arrays in snapshot), *self.histories]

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

    def batches(
        self, chunk: int, wanted: np.ndarray | slice, skipped: Collection[int], size: int
    ) -> Iterator[np.ndarray]:
        """Yield what `read` returns, so many rows at a time. A few rows stay in the cache."""
        examples = self.examples.rows(chunk)[wanted]
        if self.snapshot_times is not None:
            yield self.take(examples, skipped)
            return
        columns = list(self._columns(self.snapshots[0], examples, skipped))
        for start in range(0, len(examples), size):
            yield self._rows(columns, slice(start, min(start + size, len(examples))))

    def take(self, examples: np.ndarray, skipped: Collection[int] = ()) -> np.ndarray:
        """Return any examples' rows. Class, position and `skipped` or absent tokens are 0."""
        if self.snapshot_times is None:
            return self._node_rows(self.snapshots[0], examples, skipped)
        numbers = self.snapshot_numbers(examples)
        rows = np.empty((len(examples), self.layout.row_bytes), np.uint8)
        for number in np.unique(numbers).tolist():
            here = numbers == number
            rows[here] = self._node_rows(self.snapshots[number], examples[here], skipped)
        return rows

    def snapshot_numbers(self, examples: np.ndarray) -> np.ndarray:
        assert self.dataset.timeline is not None and self.snapshot_times is not None
        return snapshot_of(self.dataset.timeline.times.take(examples), self.snapshot_times)

    def _node_rows(
        self, snapshot: tuple[TokenArrays, ...], examples: np.ndarray, skipped: Collection[int]
    ) -> np.ndarray:
        return self._rows(self._columns(snapshot, examples, skipped), slice(0, len(examples)))

    def _columns(
        self, snapshot: tuple[TokenArrays, ...], examples: np.ndarray, skipped: Collection[int]
    ) -> Iterator[_Columns]:
        layout, first, nodes = self.layout, 0, self.dataset.nodes_of(examples)
        sources = {arrays.name: (arrays, nodes) for arrays in snapshot}
        sources |= {arrays.name: (arrays, examples) for arrays in self.histories}
        for group, means, counts in zip(layout.groups, layout.means, layout.counts, strict=True):
            arrays, rows = sources[group.name]
            stored = arrays.tokens if arrays.tokens is not None else group.tokens
            starts = {
                stored.index(token): means.start + 2 * group.width * number
                for number, token in enumerate(group.tokens)
                if token in stored and first + number not in skipped
            }
            yield from zip(starts.values(), arrays.take(rows, starts), strict=True)
            if group.counted:  # A counted group is only ever narrowed or widened at its end.
                (values,) = arrays.take(rows, [-1])
                yield counts.start, values[:, : len(group.tokens)]
            first += len(group.tokens)

    def _rows(self, columns: Iterable[_Columns], span: slice) -> np.ndarray:
        rows = np.zeros((span.stop - span.start, self.layout.row_bytes), np.uint8)
        for start, values in columns:
            stop = start + values.shape[1] * values.itemsize
            rows[:, start:stop].view(values.dtype)[:] = values[span]
        if self.unreached:
            self.unreached.blank(rows)
        return rows
