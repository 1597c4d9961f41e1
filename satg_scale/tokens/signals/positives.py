"""The positives for the position encodings, which are the ends of short random walks.

A walk needs no random access to the edges. Each round stores a few sampled neighbours of every
node, and walks follow those. Walk j takes 1 + j % hops steps, and at step t it follows sample
(j + t) % POSITIVES, so it needs only one column of the samples at a time.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from satg_scale.engine import SCRATCH, Stage, in_threads
from satg_scale.graph import Relation
from satg_scale.store import Checksums, Table
from satg_scale.tokens.columns import ColumnRange

POSITIVES = 8
_FEW_NODES = 2**19  # Below this, a file for each column costs more than it saves.


def sample_neighbours(graph: Relation, chunk: int, random: np.ndarray) -> np.ndarray:
    """Return a neighbour of each node for each of its 64-bit draws, or itself if it has none."""
    offsets, neighbours = graph.read(chunk)
    nodes = np.r_[graph.keys.span(chunk)].astype(np.int32)[:, None]
    if not len(neighbours):
        return np.repeat(nodes, POSITIVES, axis=1)
    degree = np.diff(offsets)[:, None]
    random = (random >> np.uint64(32)).view(np.int64)
    places = offsets[:-1, None] + (random * degree >> 32)
    return np.where(degree > 0, neighbours.take(places, mode="clip"), nodes)


def columns_per_table(nodes: int) -> int:
    return POSITIVES if nodes < _FEW_NODES else 1


def further_steps(hops: int) -> list[int]:
    """Return the number of steps that each walk takes after its first."""
    return [walk % hops for walk in range(POSITIVES)]


@dataclass(frozen=True)
class SampledNeighbours:
    """One round's samples, as a stage's scratch."""

    name: str
    tables: tuple[Table, ...]

    @classmethod
    def of(cls, stage: Stage, keys: Table, step: int) -> "SampledNeighbours":
        name, width = f"{SCRATCH}neighbours-{step}", columns_per_table(keys.rows)
        firsts = range(0, POSITIVES, width)
        return cls(name, tuple(stage.table(f"{name}/{j}", keys, np.int32, width) for j in firsts))

    def walk(self, stage: Stage, hops: int, threads: int) -> ColumnRange:
        """Return where each node's walks end. Machines follow different tables."""
        ends, shards = list(self.tables), []
        for index, table in enumerate(self.tables):
            steps = further_steps(hops)[index * table.width : (index + 1) * table.width]
            if not any(steps):
                continue
            ends[index] = stage.table(f"{table.name}-ends", table, np.int32, table.width)
            if stage.missing_chunks(ends[index]):
                call = partial(self._follow, index, steps, ends[index], threads)
                shards.append(stage.shard(call, 0, threads=threads))
        stage.engine.run(shards)
        return ColumnRange.of(*ends)

    def _follow(self, index: int, steps: list[int], output: Table, threads: int) -> Checksums:
        """Follow the walks that start in one table, with one other table in memory at a time."""
        ends, width = _load_transposed(self.tables[index], threads), output.width
        loaded = {index: ends.copy()} if width > 1 else {}
        written: Checksums = {}

        def step(walk: int, column: int, chunk: int) -> None:
            reached = ends[walk, output.span(chunk)]
            reached[:] = loaded[column // width][column % width].take(reached)

        def write(chunk: int) -> None:
            written.update(output.write(chunk, ends[:, output.span(chunk)].T))

        for walk, count in enumerate(steps):
            for taken in range(1, count + 1):
                column = (index * width + walk + taken) % POSITIVES
                if column // width not in loaded:
                    loaded.clear()
                    loaded[column // width] = _load_transposed(
                        self.tables[column // width], threads
                    )
                in_threads(partial(step, walk, column), output.chunks, threads)
        in_threads(write, output.chunks, threads)
        return written


def _load_transposed(table: Table, threads: int) -> np.ndarray:
    def read(chunk: int) -> None:
        columns[:, table.span(chunk)] = table.read(chunk).T

    columns = np.empty((table.width, table.rows), table.dtype)
    in_threads(read, table.chunks, threads)
    return columns
