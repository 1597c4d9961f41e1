"""Each example's sequence: which stored tokens the model reads, packed into rows of bytes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from satg_scale.graph import Examples, ProblemSize
from satg_scale.graph.dataset import Timeline
from satg_scale.graph.timeline import snapshot_of
from satg_scale.tokens import FAMILIES
from satg_scale.tokens.family import TokenArrays
from satg_scale.tokens.layout import Layout, TokenGroup


class Sequences(Protocol):
    @property
    def layout(self) -> Layout: ...

    @property
    def examples(self) -> Examples: ...

    @property
    def arrays(self) -> tuple[TokenArrays, ...]: ...  # all that they are read from

    @property
    def digest(self) -> list[object]: ...

    def read(
        self, chunk: int, wanted: np.ndarray | slice = ..., /, skipped: Collection[int] = ()
    ) -> np.ndarray:
        """The rows of a chunk's examples, or of the `wanted` ones.

        Class and place are 0, as are the means of the `skipped` tokens.
        """


def layout_of(arrays: Sequence[TokenArrays], problem: ProblemSize) -> Layout:
    def section(tokens: TokenArrays) -> TokenGroup:
        family, width = FAMILIES[tokens.name], tokens.parts[0].mean.width
        return TokenGroup(family.name, tuple(family.names(problem)), width, family.counted)

    return Layout(tuple(map(section, arrays)))


@dataclass(frozen=True)
class NodeSequences:
    arrays: tuple[TokenArrays, ...]
    layout: Layout
    examples: Examples

    @property
    def digest(self) -> list[object]:
        arrays = [tokens.digest for tokens in self.arrays]
        return [self.layout.tokens, arrays, *self.examples.digest]

    def read(
        self, chunk: int, wanted: np.ndarray | slice = slice(None), skipped: Collection[int] = ()
    ) -> np.ndarray:
        return rows_of(self.arrays, self.layout, self.examples.rows(chunk)[wanted], skipped)


@dataclass(frozen=True)
class TimedSequences:
    """Each case has its node's tokens in the last snapshot that is not after its time."""

    snapshots: dict[int, tuple[TokenArrays, ...]]
    cuts: np.ndarray
    timeline: Timeline
    layout: Layout
    examples: Examples

    @property
    def arrays(self) -> tuple[TokenArrays, ...]:
        return tuple(each for _, arrays in sorted(self.snapshots.items()) for each in arrays)

    @property
    def digest(self) -> list[object]:
        cases = [self.cuts.tolist(), self.timeline.nodes.digest, self.timeline.times.digest]
        return [self.layout.tokens, [t.digest for t in self.arrays], cases, *self.examples.digest]

    def read(
        self, chunk: int, wanted: np.ndarray | slice = slice(None), skipped: Collection[int] = ()
    ) -> np.ndarray:
        cases = self.examples.rows(chunk)[wanted]
        nodes = self.timeline.nodes.take(cases)
        snapshots = snapshot_of(self.timeline.times.take(cases), self.cuts)
        rows = np.empty((len(cases), self.layout.row_bytes), np.uint8)
        for snapshot in np.unique(snapshots).tolist():
            here = snapshots == snapshot
            rows[here] = rows_of(self.snapshots[snapshot], self.layout, nodes[here], skipped)
        return rows


def rows_of(
    arrays: Sequence[TokenArrays], layout: Layout, nodes: np.ndarray, skipped: Collection[int] = ()
) -> np.ndarray:
    """Of any nodes that have tokens, in any order."""
    rows, first = np.zeros((len(nodes), layout.row_bytes), np.uint8), 0
    for tokens, section, means, counts in zip(
        arrays, layout.groups, layout.means, layout.counts, strict=True
    ):
        used = len(section.tokens)
        planes = enumerate(np.hsplit(rows[:, means].view(np.float16), used))
        targets = {table: each for table, each in planes if first + table not in skipped}
        if section.counted:
            targets[-1] = rows[:, counts].view(np.float32)
        for target, values in zip(targets.values(), tokens.take(nodes, targets), strict=True):
            target[:] = values[:, : target.shape[1]]
        first += used
    return rows
