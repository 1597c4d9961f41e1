"""The samples of sketched shells: drawn as they are needed, or stored once for several slices."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from satg_scale.engine import SCRATCH, Budget, Cost, Demand, Stage, once
from satg_scale.graph import ProblemSize
from satg_scale.kernels.csr import CSR
from satg_scale.kernels.sketch import sample_shells, share_unreached
from satg_scale.store import Table
from satg_scale.tokens.hop import BATCH_BYTES, READ_BYTE
from satg_scale.tokens.sketches import Sketches, ball_bytes

_SAMPLE_SLOT = 8  # nanoseconds


class Sampled(NamedTuple):
    """Of some rows of a chunk. The lists have an item for each sketched hop."""

    members: list[CSR]
    sizes: list[np.ndarray]  # the shells', as estimated
    unreached: np.ndarray  # the share of the graph beyond the last ball


Sampler = Callable[[int], Callable[[slice], Sampled]]
"""Opens a chunk of the examples."""


def draw(sketches: Sketches, chunk: int) -> Callable[[slice], Sampled]:
    def of(rows: slice) -> Sampled:
        found = [sample_shells(one[rows], other[rows], dealt) for one, other in pairwise(balls)]
        unreached = share_unreached(balls[-1][rows], dealt)
        return Sampled([bags for bags, _ in found], [sizes for _, sizes in found], unreached)

    dealt, balls = once("deal", sketches.deal), [ball.read(chunk) for ball in sketches.balls]
    return of


@dataclass(frozen=True)
class StoredSamples:
    members: list[Table]  # for each hop: a chunk's samples end to end, and then zeros
    counts: Table
    sizes: Table
    unreached: Table

    @classmethod
    def of(cls, stage: Stage, like: Table, problem: ProblemSize) -> "StoredSamples":
        hops, slots = _hops(problem), problem.settings.tokens.sketch_size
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
        """They take the place of the sketches."""
        task, threads = partial(self._draw, sketches), _demand(problem).threads(stage.engine)
        stage.fill(self.tables, task, steps=0, per_worker=1, threads=threads)
        stage.drop(*(ball.name for ball in sketches.balls))

    def read(self, chunk: int) -> Callable[[slice], Sampled]:
        def of(rows: slice) -> Sampled:
            members = [each.between(rows.start, rows.stop) for each in bags]
            return Sampled(members, [*sizes[rows].T], unreached[rows])

        counts, sizes, unreached = (table.read(chunk) for table in self.tables[-3:])
        bags = [CSR.of(counts[:, i], t.read(chunk).ravel()) for i, t in enumerate(self.members)]
        return of

    def _draw(
        self, sketches: Sketches, chunks: Sequence[int], _: Budget
    ) -> Iterator[list[np.ndarray]]:
        return (self._packed(draw(sketches, chunk), self.counts.size(chunk)) for chunk in chunks)

    def _packed(self, sample: Callable[[slice], Sampled], size: int) -> list[np.ndarray]:
        arrays = [np.zeros((size, *table.row_shape), table.dtype) for table in self.tables]
        *members, counts, sizes, unreached = arrays
        free = [each.reshape(-1) for each in members]
        step = max(BATCH_BYTES // (8 * self.members[0].width * len(members)), 1)
        for rows in (slice(start, start + step) for start in range(0, size, step)):
            found = sample(rows)
            sizes[rows], unreached[rows] = np.transpose(found.sizes), found.unreached
            for hop, bags in enumerate(found.members):
                counts[rows, hop] = bags.sizes
                taken, free[hop] = np.split(free[hop], [len(bags.members)])
                taken[:] = bags.members
        return arrays


def sample_bytes(problem: ProblemSize) -> int:
    """Of an example's stored samples."""
    return _hops(problem) * (4 * problem.settings.tokens.sketch_size + 8) + 8 * bool(_hops(problem))


def drawing_time(problem: ProblemSize) -> float:
    """Nanoseconds."""
    return problem.examples * problem.settings.tokens.sketch_size * _hops(problem) * _SAMPLE_SLOT


def storing_cost(problem: ProblemSize) -> Cost:
    """Of writing the samples, beside drawing them."""
    demand, budget, size = (
        _demand(problem),
        problem.engine.whole(1),
        problem.padded * sample_bytes(problem),
    )
    threads = demand.threads(problem.engine)
    return Cost(
        seconds=problem.seconds(size * READ_BYTE, threads),
        least=demand.memory(1, 1, budget),
        most=demand.memory(1, threads, budget),
        scratch=size,
    )


def _hops(problem: ProblemSize) -> int:
    return problem.settings.tokens.hops - problem.exact


def _demand(problem: ProblemSize) -> Demand:
    each = problem.example_rows * (ball_bytes(problem) + sample_bytes(problem)) + 2 * BATCH_BYTES
    return Demand(
        width=1, itemsize=2, resident=0, nodes=problem.nodes, shared=8 * problem.nodes, each=each
    )
