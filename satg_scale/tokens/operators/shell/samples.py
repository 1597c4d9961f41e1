"""The samples of sketched shells: drawn as they are needed, or stored once for several slices."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from satg_scale.engine import SCRATCH, Cost, MemoryModel, Stage, load_once
from satg_scale.graph import ProblemSize
from satg_scale.kernels.csr import CSR
from satg_scale.kernels.sketch import sample_shells, share_unreached
from satg_scale.store import Table
from satg_scale.tokens.costs import BATCH_BYTES, READ_BYTE_NS
from satg_scale.tokens.operators.shell.sketches import Sketches, ball_bytes

_SLOT_NS = 8


class ShellSamples(NamedTuple):
    """The samples for some rows of a chunk. Each list has an item for each sketched hop."""

    members: list[CSR]
    sizes: list[np.ndarray]  # These estimate the whole shells' sizes.
    unreached: np.ndarray  # This estimates the share of the graph beyond the last hop.


Sampler = Callable[[int], Callable[[slice], ShellSamples]]
"""Opens a chunk of the examples, and returns a function that samples some of its rows."""


def draw_samples(sketches: Sketches, chunk: int) -> Callable[[slice], ShellSamples]:
    partition = load_once("partition", sketches.load_partition)
    balls = [ball.read(chunk) for ball in sketches.balls]

    def sample(rows: slice) -> ShellSamples:
        shells = [sample_shells(near[rows], far[rows], partition) for near, far in pairwise(balls)]
        members, sizes = map(list, zip(*shells, strict=True))
        return ShellSamples(members, sizes, share_unreached(balls[-1][rows], partition))

    return sample


@dataclass(frozen=True)
class StoredSamples:
    members: list[Table]  # For each hop, a chunk holds its samples end to end and then zeros.
    counts: Table
    sizes: Table
    unreached: Table

    @classmethod
    def of(cls, stage: Stage, like: Table, problem: ProblemSize) -> "StoredSamples":
        hops, slots = _sketched_hops(problem), problem.settings.tokens.sketch_size
        return cls(
            [stage.table(f"{SCRATCH}sample-{hop}", like, np.int32, slots) for hop in range(hops)],
            stage.table(f"{SCRATCH}sample-counts", like, np.int32, hops),
            stage.table(f"{SCRATCH}shell-sizes", like, np.float32, hops),
            stage.table(f"{SCRATCH}unreached", like, np.float64),
        )

    @property
    def tables(self) -> list[Table]:
        return [*self.members, self.counts, self.sizes, self.unreached]

    def fill(self, stage: Stage, sketches: Sketches, problem: ProblemSize) -> None:
        """Store the samples, and drop the sketches that they replace."""
        task = partial(self._draw, sketches)
        threads = _memory_model(problem).threads(stage.engine)
        stage.fill_each(self.tables, task, steps=0, per_worker=1, threads=threads)
        stage.drop(*(ball.name for ball in sketches.balls))

    def read(self, chunk: int) -> Callable[[slice], ShellSamples]:
        counts, sizes, unreached = (table.read(chunk) for table in self.tables[-3:])
        by_hop = [
            CSR.of(counts[:, hop], table.read(chunk).ravel())
            for hop, table in enumerate(self.members)
        ]

        def sample(rows: slice) -> ShellSamples:
            members = [lists.between(rows.start, rows.stop) for lists in by_hop]
            return ShellSamples(members, list(sizes[rows].T), unreached[rows])

        return sample

    def _draw(self, sketches: Sketches, chunk: int) -> list[np.ndarray]:
        return self._as_arrays(draw_samples(sketches, chunk), self.counts.size(chunk))

    def _as_arrays(self, sample: Callable[[slice], ShellSamples], count: int) -> list[np.ndarray]:
        arrays = [np.zeros((count, *table.row_shape), table.dtype) for table in self.tables]
        *members, counts, sizes, unreached = arrays
        filled = [0] * len(members)
        batch_rows = max(BATCH_BYTES // (8 * self.members[0].width * len(members)), 1)
        for start in range(0, count, batch_rows):
            rows = slice(start, start + batch_rows)
            drawn = sample(rows)
            sizes[rows], unreached[rows] = np.transpose(drawn.sizes), drawn.unreached
            for hop, lists in enumerate(drawn.members):
                _, nodes = lists
                counts[rows, hop] = lists.sizes
                members[hop].reshape(-1)[filled[hop] : filled[hop] + len(nodes)] = nodes
                filled[hop] += len(nodes)
        return arrays


def sample_bytes(problem: ProblemSize) -> int:
    """Return the size of one example's stored samples."""
    hops = _sketched_hops(problem)
    return hops * (4 * problem.settings.tokens.sketch_size + 8) + 8 if hops else 0


def drawing_nanoseconds(problem: ProblemSize) -> float:
    slots = problem.settings.tokens.sketch_size * _sketched_hops(problem)
    return problem.examples * slots * _SLOT_NS


def storing_cost(problem: ProblemSize) -> Cost:
    """Estimate writing the samples, apart from drawing them."""
    memory_model, budget = _memory_model(problem), problem.engine.machine_budget(1)
    size = problem.padded_examples * sample_bytes(problem)
    threads = memory_model.threads(problem.engine)
    return Cost(
        seconds=problem.seconds(size * READ_BYTE_NS, threads),
        min_memory=memory_model.memory(1, 1, budget),
        memory=memory_model.memory(1, threads, budget),
        scratch=size,
    )


def _sketched_hops(problem: ProblemSize) -> int:
    return problem.settings.tokens.hops - problem.exact_hops


def _memory_model(problem: ProblemSize) -> MemoryModel:
    thread = problem.example_rows * (ball_bytes(problem) + sample_bytes(problem)) + 2 * BATCH_BYTES
    nodes = problem.nodes
    return MemoryModel(
        width=1, itemsize=2, resident=0, nodes=nodes, fixed=8 * nodes, per_thread=thread
    )
