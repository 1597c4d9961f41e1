"""The encodings' positives: the ends of short random walks.

A walk needs no random access to the edges. Each round stores a few random neighbours of every node,
its *picks*, and walks follow those. Walk j takes 1 + j % hops steps, and at step t it follows pick
(j + t) % POSITIVES, so it needs one column of picks at a time.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from satg_scale.engine import SCRATCH, Stage, in_threads
from satg_scale.graph import Relation
from satg_scale.store import Checksums, Table
from satg_scale.tokens.own import ColumnRange

POSITIVES = 8
_FEW_NODES = 2**19  # below which a file for each column costs more than it saves


def pick(graph: Relation, chunk: int, random: np.ndarray) -> np.ndarray:
    """A neighbour of each node for each of its 64-bit draws. One that has none picks itself."""
    lists = graph.read(chunk)
    degree, random = lists.sizes[:, None], (random >> np.uint64(32)).view(np.int64)
    own = np.r_[graph.keys.span(chunk)].astype(np.int32)[:, None]
    if not len(lists.members):
        return np.repeat(own, POSITIVES, axis=1)
    at = lists.offsets[:-1, None] + (random * degree >> 32)
    return np.where(degree > 0, lists.members.take(at, mode="clip"), own)


def columns_together(nodes: int) -> int:
    """In one table of picks, which one task follows."""
    return POSITIVES if nodes < _FEW_NODES else 1


def further_steps(hops: int) -> list[int]:
    """Of each walk, after its first."""
    return [walk % hops for walk in range(POSITIVES)]


@dataclass(frozen=True)
class Picks:
    """One round's picks, as a stage's scratch."""

    name: str
    tables: tuple[Table, ...]

    @classmethod
    def of(cls, stage: Stage, keys: Table, step: int) -> "Picks":
        name, width = f"{SCRATCH}picks-{step}", columns_together(keys.rows)
        firsts = range(0, POSITIVES, width)
        return cls(name, tuple(stage.table(f"{name}/{j}", keys, "i4", width) for j in firsts))

    def walk(self, stage: Stage, hops: int, threads: int) -> ColumnRange:
        """Where each node's walks end. Machines follow different tables."""
        ends, shards = list(self.tables), []
        for index, table in enumerate(self.tables):
            first = index * table.width
            if any(steps := further_steps(hops)[first : first + table.width]):
                ends[index] = stage.table(f"{table.name}-ends", table, "i4", table.width)
                if stage.lacks(ends[index]):
                    call = partial(self._follow, index, steps, ends[index], threads)
                    shards.append(stage.shard(call, 0, threads=threads))
        stage.engine.run(shards)
        return ColumnRange.of(*ends)

    def _follow(self, index: int, steps: list[int], output: Table, threads: int) -> Checksums:
        def load(table: Table) -> np.ndarray:
            def read(chunk: int) -> None:
                columns[:, table.span(chunk)] = table.read(chunk).T

            columns = np.empty((table.width, table.rows), table.dtype)
            in_threads(read, table.chunks, threads)
            return columns

        def step(walk: int, column: int, chunk: int) -> None:
            reached = ends[walk, output.span(chunk)]
            reached[:] = held[column // width][column % width].take(reached)

        def write(chunk: int) -> None:
            written.update(output.write(chunk, ends[:, output.span(chunk)].T))

        ends, width = load(self.tables[index]), output.width
        held = {index: ends.copy()} if width > 1 else {}
        for walk, count in enumerate(steps):
            for taken in range(1, count + 1):
                column = (index * width + walk + taken) % POSITIVES
                if column // width not in held:
                    held.clear()
                    held[column // width] = load(self.tables[column // width])
                in_threads(partial(step, walk, column), output.chunks, threads)
        written: Checksums = {}
        in_threads(write, output.chunks, threads)
        return written
