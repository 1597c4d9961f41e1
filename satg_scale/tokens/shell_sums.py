"""Sums of a table's rows over shells: all members of exact ones, and samples of the others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from satg_scale.engine import Demand, Stage, once
from satg_scale.graph import Examples, ProblemSize, Relation
from satg_scale.kernels.csr import CSR, add_pieces
from satg_scale.kernels.search import Searcher
from satg_scale.store import Table
from satg_scale.tokens.family import Inputs
from satg_scale.tokens.hop import BATCH_BYTES
from satg_scale.tokens.samples import Sampled, Sampler, StoredSamples, draw, sample_bytes
from satg_scale.tokens.sketches import ball_bytes, sketch_balls

_SEARCH_STEP = 3  # nanoseconds
_PIECE = 512  # rows added in float32 before the sum moves to float64


Pool = Callable[[CSR, np.ndarray], None]
"""Adds each bag's rows of a table to its row of the results."""


@dataclass(frozen=True)
class Batch:
    """Some rows of a chunk. The arrays are (hops, rows, ...), from hop 1."""

    chunk: int
    rows: slice
    summed: np.ndarray  # how many rows went into each sum
    sizes: np.ndarray  # of the shells, or their estimates
    unreached: np.ndarray | None  # with sketches: the share of the graph beyond the ball
    sums: np.ndarray


def sums_demand(problem: ProblemSize, width: int, resident: int) -> Demand:
    """Beside the table: the deal and the searches; a chunk's lists, samples and tokens."""
    hops, entries, searches = problem.settings.tokens.hops, problem.entries, problem.exact > 1
    shared = 8 * problem.nodes * (problem.exact < hops) + searches * (
        4 * sum(entries) + 12 * problem.nodes
    )
    each = 12 * problem.nodes if searches else 4 * max(entries)
    each += problem.example_rows * max(ball_bytes(problem), sample_bytes(problem))
    each += 2 * problem.chunk_rows * problem.width + 6 * BATCH_BYTES
    columns = 2 * problem.example_rows * (hops + 2)
    return Demand(
        width=width,
        itemsize=2,
        resident=resident,
        nodes=problem.nodes,
        shared=shared,
        each=each,
        each_column=columns,
    )


def members_of(problem: ProblemSize) -> float:
    """The rows that go into all of the examples' sums."""
    slots = problem.settings.tokens.sketch_size
    return problem.examples * sum(
        h.shell if h.method == "exact" else min(h.shell, slots) for h in problem.hops
    )


def searching_time(problem: ProblemSize) -> float:
    """Nanoseconds to search the exact shells."""
    steps = problem.hops[problem.exact - 1].operations * problem.share if problem.exact > 1 else 0
    return steps * _SEARCH_STEP


@dataclass(frozen=True)
class ShellSums:
    graph: Relation
    examples: Examples
    lists: Relation  # of the examples
    hops: int
    exact: int  # hops up to this one are exact
    sampler: Sampler | None  # of the others

    @classmethod
    def of(
        cls,
        stage: Stage,
        inputs: Inputs,
        examples: Examples,
        labels: Table | None = None,
        again: bool = False,
    ) -> "ShellSums":
        """If the shells will be summed `again` and again, their samples are drawn only once."""
        graph, hops, exact = inputs.dataset.graph, inputs.settings.tokens.hops, inputs.problem.exact
        lists = examples.lists(stage, graph)
        sums = partial(cls, graph, examples, lists, hops, exact)
        if exact == hops:
            return sums(None)
        stored = StoredSamples.of(stage, examples.like, inputs.problem)
        if not stage.lacks(*stored.tables):
            stage.count(hops + 1)
            return sums(stored.read)
        sketches = sketch_balls(stage, inputs, examples, lists, labels)
        if not again:
            return sums(partial(draw, sketches))
        stored.fill(stage, sketches, inputs.problem)
        return sums(stored.read)

    def by_chunk(
        self, chunks: Sequence[int], width: int, pool: Pool
    ) -> Iterator[tuple[int, Iterator[Batch]]]:
        """`pool` adds up the rows of a table so wide."""
        return groupby(self._batches(chunks, width, pool), lambda batch: batch.chunk)

    def _batches(self, chunks: Sequence[int], width: int, pool: Pool) -> Iterator[Batch]:
        searcher = Searcher(once("graph", self.graph.load), self.exact) if self.exact > 1 else None
        most = max(BATCH_BYTES // (4 * max(self.hops, 1) * max(width, 128)), 1)
        for chunk in chunks:
            sources, size = self.examples.rows(chunk), self.examples.like.size(chunk)
            neighbours = self.lists.read(chunk) if self.exact == 1 else None
            sample, stop = self.sampler(chunk) if self.sampler else None, 0
            while (start := stop) < size:
                stop = min(start + most, size)
                if searcher:
                    listed = searcher.shells(sources[start:stop])
                    stop = start + len(listed.sizes) // self.exact
                elif neighbours:
                    listed = neighbours.between(start, stop)
                else:
                    listed = CSR.of(np.zeros(0, int), np.zeros(0, np.int32))
                rows = slice(start, stop)
                yield self._batch(
                    chunk, rows, listed, sample(rows) if sample else None, width, pool
                )
            del sample, neighbours, listed  # before the next chunk's are read

    def _batch(
        self, chunk: int, rows: slice, listed: CSR, sampled: Sampled | None, width: int, pool: Pool
    ) -> Batch:
        size = rows.stop - rows.start
        exact = listed.sizes.reshape(size, self.exact).T
        # Where the global token is a difference of sums, long sums need more than float32.
        bags, firsts = (listed, None) if sampled else listed.cut(_PIECE)
        pool(bags, found := np.zeros((len(bags.offsets) - 1, width), np.float32))
        found = found if firsts is None else add_pieces(found, firsts)
        sums = np.zeros((self.hops, size, width), found.dtype)
        sums[: self.exact] = found.reshape(size, self.exact, width).swapaxes(0, 1)
        if not sampled:
            return Batch(chunk, rows, exact, exact, None, sums)
        for members, results in zip(sampled.members, sums[self.exact :], strict=True):
            pool(members, results)
        summed = np.array([*exact, *(members.sizes for members in sampled.members)])
        sizes = np.array([*exact, *sampled.sizes])
        return Batch(chunk, rows, summed, sizes, sampled.unreached, sums)
