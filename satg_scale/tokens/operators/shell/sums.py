"""Sums of a signal over shells: every member of an exact shell, and a sample of a sketched one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from satg_scale.engine import MemoryModel, Stage, load_once
from satg_scale.graph import Examples, ProblemSize, Relation
from satg_scale.kernels.csr import CSR, add_pieces
from satg_scale.kernels.search import Searcher
from satg_scale.store import Table
from satg_scale.tokens.costs import BATCH_BYTES
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.operators.shell.samples import (
    Sampler,
    ShellSamples,
    StoredSamples,
    draw_samples,
    sample_bytes,
)
from satg_scale.tokens.operators.shell.sketches import ball_bytes, sketch_balls

_SEARCH_STEP_NS = 3
_FLOAT32_ROWS = 512  # So many rows are added in float32 before the sum moves to float64.

Pool = Callable[[CSR, np.ndarray], None]
"""Adds the signal's rows that each list names to that list's row of the results."""


@dataclass(frozen=True)
class Batch:
    """The sums for some rows of a chunk. The arrays are (hops, rows, ...), from hop 1."""

    chunk: int
    rows: slice
    summed: np.ndarray  # It counts the rows that went into each sum.
    sizes: np.ndarray  # These are the shells' sizes, or their estimates.
    unreached: np.ndarray | None  # Sketches estimate the share of the graph beyond the last hop.
    sums: np.ndarray


@dataclass(frozen=True)
class ShellSums:
    graph: Relation
    examples: Examples
    example_lists: Relation
    hops: int
    exact: int  # The hops up to this one are exact, and the sampler gives the others.
    precise: bool  # Whether the sums are in float64.
    sampler: Sampler | None

    @classmethod
    def of(
        cls,
        stage: Stage,
        inputs: TokenInputs,
        examples: Examples,
        labels: Table | None = None,
        reused: bool = False,
    ) -> "ShellSums":
        """Sketch the far shells. If they are `reused` by several slices, store their samples."""
        graph = inputs.view.graph
        hops = inputs.settings.tokens.hops
        exact = inputs.problem.exact_hops
        lists = examples.adjacency(stage, graph)
        with_sampler = partial(cls, graph, examples, lists, hops, exact, is_precise(inputs.problem))
        if exact == hops:
            return with_sampler(None)
        stored = StoredSamples.of(stage, examples.like, inputs.problem)
        if not stage.missing_chunks(*stored.tables):
            stage.count_done(hops + 1)
            return with_sampler(stored.read)
        sketches = sketch_balls(stage, inputs, examples, lists, labels)
        if not reused:
            return with_sampler(partial(draw_samples, sketches))
        stored.fill(stage, sketches, inputs.problem)
        return with_sampler(stored.read)

    def by_chunk(
        self, chunks: Sequence[int], width: int, pool: Pool
    ) -> Iterator[tuple[int, Iterator[Batch]]]:
        """Yield each chunk with its batches of sums, for a signal of this width."""
        return groupby(self._batches(chunks, width, pool), lambda batch: batch.chunk)

    def _batches(self, chunks: Sequence[int], width: int, pool: Pool) -> Iterator[Batch]:
        searcher = (
            Searcher(load_once("graph", self.graph.load), self.exact) if self.exact > 1 else None
        )
        batch_rows = max(BATCH_BYTES // (4 * max(self.hops, 1) * max(width, 128)), 1)
        for chunk in chunks:
            sources = self.examples.rows(chunk)
            neighbours = self.example_lists.read(chunk) if self.exact == 1 else None
            sample = self.sampler(chunk) if self.sampler else None
            start = 0
            while start < len(sources):
                stop = min(start + batch_rows, len(sources))
                if searcher:  # It stops early if the shells fill its buffer.
                    shells = searcher.shells(sources[start:stop])
                    stop = start + len(shells.sizes) // self.exact
                elif neighbours:
                    shells = neighbours.between(start, stop)
                else:
                    shells = CSR.of(np.zeros(0, int), np.zeros(0, np.int32))
                rows, start = slice(start, stop), stop
                yield self._sum(chunk, rows, shells, sample(rows) if sample else None, width, pool)
            del sample, neighbours, shells  # Free them before the next chunk's are read.

    def _sum(
        self,
        chunk: int,
        rows: slice,
        shells: CSR,
        samples: ShellSamples | None,
        width: int,
        pool: Pool,
    ) -> Batch:
        count = rows.stop - rows.start
        sizes = shells.sizes.reshape(count, self.exact).T
        pieces, first_pieces = shells.split_rows(_FLOAT32_ROWS) if self.precise else (shells, None)
        exact_sums = np.zeros((len(pieces.sizes), width), np.float32)
        pool(pieces, exact_sums)
        if first_pieces is not None:
            exact_sums = add_pieces(exact_sums, first_pieces)
        sums = np.zeros((self.hops, count, width), exact_sums.dtype)
        sums[: self.exact] = exact_sums.reshape(count, self.exact, width).swapaxes(0, 1)
        if not samples:
            return Batch(chunk, rows, sizes, sizes, None, sums)
        for members, results in zip(samples.members, sums[self.exact :], strict=True):
            pool(members, results)
        summed = np.array([*sizes, *(members.sizes for members in samples.members)])
        return Batch(
            chunk, rows, summed, np.array([*sizes, *samples.sizes]), samples.unreached, sums
        )


def is_precise(problem: ProblemSize) -> bool:
    """Without sketches the global token is a difference of sums, which needs float64.

    This looks at every planned hop, so that a shell has the same bits in a narrowed group.
    """
    return all(hop.method == "exact" for hop in problem.hops)


def memory_model(problem: ProblemSize, width: int, resident: int) -> MemoryModel:
    """Return the memory that summing takes, for a signal with `resident` rows in memory."""
    hops, nodes = problem.settings.tokens.hops, problem.nodes
    shared = 8 * nodes if problem.exact_hops < hops else 0  # The hash partition takes this.
    thread = 4 * max(problem.entries)
    if problem.exact_hops > 1:  # Searches hold the whole graph.
        shared += 4 * sum(problem.entries) + 12 * nodes
        thread = 12 * nodes
    thread += problem.example_rows * max(ball_bytes(problem), sample_bytes(problem))
    thread += 2 * problem.chunk_rows * problem.width + 6 * BATCH_BYTES
    return MemoryModel(
        width=width,
        itemsize=2,
        resident=resident,
        nodes=nodes,
        fixed=shared,
        per_thread=thread,
        per_thread_column=2 * problem.example_rows * (hops + 2),
    )


def pooled_rows(problem: ProblemSize) -> float:
    """Estimate how many rows go into all of the examples' sums."""
    slots = problem.settings.tokens.sketch_size
    return problem.examples * sum(
        hop.shell if hop.method == "exact" else min(hop.shell, slots)
        for hop in problem.hops[: problem.settings.tokens.hops]
    )


def search_nanoseconds(problem: ProblemSize) -> float:
    if problem.exact_hops <= 1:
        return 0
    return problem.hops[problem.exact_hops - 1].operations * problem.example_share * _SEARCH_STEP_NS
