"""Shells of the root features: H itself (Eq. 5), the shells (Eq. 6), and the global token."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import (
    Budget,
    ChunkWriter,
    Cost,
    MemoryModel,
    Stage,
    fill_by_slices,
    run_chunks,
)
from satg_scale.graph import Examples, ProblemSize
from satg_scale.kernels.half import to_float16, to_float32
from satg_scale.kernels.tokens import estimated_global_token, exact_global_token, shell_means
from satg_scale.store import Table
from satg_scale.tokens.arrays import TokenPart
from satg_scale.tokens.columns import ColumnRange
from satg_scale.tokens.costs import READ_BYTE_NS, sliced_cost
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.operators.shell import samples, sketches, sums
from satg_scale.tokens.operators.shell.sums import ShellSums
from satg_scale.tokens.signals import features as root_features

_SUMMING_STEPS = 6  # On the progress bar, summing takes as long as so many other steps.
_CHUNKS_PER_REPORT = 8  # A thread searches from so many chunks before its task reports.
_MOVES_PER_VALUE = 3  # Making a token's value takes as long as moving so many.


def recipe(inputs: TokenInputs) -> dict[str, Any]:
    return {
        "graph": inputs.view.graph.digest,
        "inputs": root_features.table_digests(inputs),
        "scaler": inputs.scaler,
    }


def fill(stage: Stage, inputs: TokenInputs, part: TokenPart) -> None:
    problem = inputs.problem
    examples = part.examples
    hops = inputs.settings.tokens.hops
    root_token, *outputs = part.tables
    stage.steps = 1 + _SUMMING_STEPS + sketches.progress_steps(problem)
    stage.facts["methods"] = ["exact"] * problem.exact_hops + ["sketch"] * (
        hops - problem.exact_hops
    )
    into = None if examples.listed else root_token
    signal, totals = root_features.store_root_features(stage, inputs, into)
    stage.fill_each([root_token], partial(_example_rows, signal, examples), steps=0)
    if not stage.missing_chunks(*outputs):
        return
    shell_sums = ShellSums.of(stage, inputs, examples, reused=_passes(problem) > 1)
    tokens = _ShellTokens(shell_sums, signal, root_token, totals.load().sum(axis=0))
    if _divides_by_rows(problem):
        threads = _memory_model(problem).threads(stage.engine)
        shards = -(-len(root_token.chunks) // (_CHUNKS_PER_REPORT * threads))
        task = partial(tokens.compute, slice(0, signal.width))
        stage.fill(outputs, task, steps=_SUMMING_STEPS, per_worker=shards, threads=threads)
    else:
        slicing = _memory_model(problem).fit(stage.engine)
        fill_by_slices(stage, "pieces", outputs, tokens.compute_slice, slicing, _SUMMING_STEPS)


def cost(problem: ProblemSize) -> Cost:
    memory_model, tokens = _memory_model(problem), problem.settings.tokens.hops + 1
    total = sliced_cost(
        problem,
        memory_model,
        pooled_rows=sums.pooled_rows(problem),
        moved_rows=problem.nodes + _MOVES_PER_VALUE * tokens * problem.examples,
        edge_bytes=int(4 * sum(problem.entries) * problem.example_share),
        output_bytes=2 * tokens * problem.padded_examples * problem.width,
    )
    passes = _passes(problem)
    balls = problem.padded_examples * sketches.ball_bytes(problem)
    stores_samples = passes > 1 and balls > 0
    row_bytes = 2 * problem.width + (samples.sample_bytes(problem) if stores_samples else 0)
    read = passes * problem.padded_examples * row_bytes + balls + 8 * problem.nodes
    listing = passes * sums.search_nanoseconds(problem) + samples.drawing_nanoseconds(problem)
    seconds = problem.seconds(
        listing + read * READ_BYTE_NS, memory_model.fit(problem.engine).threads
    )
    if problem.example_share < 1:
        read += 2 * problem.rows * problem.width
    total = replace(total, seconds=total.seconds + seconds, read=total.read + read)
    if stores_samples:  # The sketches are dropped before the slices are written.
        total = replace(total, scratch=max(total.scratch - balls, 0))
        total = total.then(samples.storing_cost(problem))
    if problem.exact_hops > 1:
        scratch = 0 if _divides_by_rows(problem) else total.scratch
        total = replace(total, scratch=scratch, advice="use --shells sketch")
    total = total.then(root_features.storing_cost(problem))
    return total.then(root_features.reading_cost(problem, memory_model)).then(
        sketches.cost(problem)
    )


def _memory_model(problem: ProblemSize) -> MemoryModel:
    return sums.memory_model(problem, problem.width, problem.nodes)


def _divides_by_rows(problem: ProblemSize) -> bool:
    """Each slice would search again, so machines take different rows if the whole table fits."""
    return problem.exact_hops > 1 and _memory_model(problem).fits(
        problem.width, 1, problem.engine.machine_budget(1)
    )


def _passes(problem: ProblemSize) -> int:
    """Count how often the shells' members are gone through."""
    return (
        1 if _divides_by_rows(problem) else len(_memory_model(problem).fit(problem.engine).slices)
    )


def _example_rows(signal: ColumnRange, examples: Examples, chunk: int) -> list[np.ndarray]:
    parts = examples.nodes.by_chunk(examples.rows(chunk))
    return [np.vstack([signal.read(*part) for part in parts])]


@dataclass(frozen=True)
class _ShellTokens:
    shell_sums: ShellSums
    signal: ColumnRange
    root_token: Table  # It holds the examples' rows of the signal.
    total: np.ndarray  # This is the signal's sum over all nodes.

    def compute_slice(self, columns: slice, put: ChunkWriter, budget: Budget) -> None:
        run_chunks(partial(self.compute, columns), self.root_token.chunks, put, budget)

    def compute(
        self, columns: slice, chunks: Sequence[int], budget: Budget
    ) -> Iterator[list[np.ndarray]]:
        """Yield each chunk's means of these columns. The counts come with the first slice."""
        signal, hops = self.signal.select(columns), self.shell_sums.hops
        buffer = np.empty((hops + 1, self.root_token.chunk_rows, signal.width), np.float16)
        pool = signal.load(budget).pool
        for chunk, batches in self.shell_sums.by_chunk(chunks, signal.width, pool):
            roots = self.root_token.read(chunk)[:, columns]
            means = buffer[:, : len(roots)]
            counts = np.ones((len(roots), hops + 2), np.float32)
            for batch in batches:
                self._fill_batch(batch, roots, self.total[columns], means, counts)
            yield [*means, counts[:, :0] if columns.start else counts]

    def _fill_batch(
        self,
        batch: sums.Batch,
        roots: np.ndarray,
        total: np.ndarray,
        means: np.ndarray,
        counts: np.ndarray,
    ) -> None:
        rows, nodes = batch.rows, self.shell_sums.graph.nodes
        by_hop = np.concatenate([to_float32(roots[None, rows]), batch.sums])
        ones = np.ones((1, by_hop.shape[1]))
        sizes = np.concatenate([ones, batch.sizes])
        shells = shell_means(by_hop, np.concatenate([ones, batch.summed]))
        if batch.unreached is None:
            beyond, rest = exact_global_token(by_hop, sizes, total, nodes)
        else:
            beyond, rest = estimated_global_token(shells, sizes, batch.unreached, total, nodes)
        means[:-1, rows], counts[rows, :-1] = to_float16(shells[1:]), sizes.T
        means[-1, rows], counts[rows, -1] = to_float16(beyond), rest
