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
    has_global = len(part.means) > hops + 1
    total = totals.load().sum(axis=0) if has_global else None
    tokens = _ShellTokens(shell_sums, signal, root_token, total)
    slicing = _memory_model(problem).fit(stage.engine)
    if _divides_by_rows(problem):
        threads = min(_memory_model(problem).threads(stage.engine, pools=True), slicing.threads)
        shards = -(-len(root_token.chunks) // (_CHUNKS_PER_REPORT * threads * slicing.machines))
        task = partial(tokens.compute, slice(0, signal.width))
        per_worker = shards if problem.exact_hops > 1 else 1
        options = {"per_worker": per_worker, "threads": threads, "pools": True}
        stage.fill(outputs, task, steps=_SUMMING_STEPS, **options)
    else:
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
    if _divides_by_rows(problem):
        total = replace(total, scratch=0)
    if problem.exact_hops > 1:
        total = replace(total, advice="use --shells sketch")
    total = total.then(root_features.storing_cost(problem))
    return total.then(root_features.reading_cost(problem, memory_model)).then(
        sketches.cost(problem)
    )


def _memory_model(problem: ProblemSize) -> MemoryModel:
    return sums.memory_model(problem, problem.width, problem.nodes)


def _divides_by_rows(problem: ProblemSize) -> bool:
    """Machines take different rows if the whole table fits, since each slice would search again.

    They do so too where there are more machines than slices.
    """
    memory_model, budget = _memory_model(problem), problem.engine.machine_budget(1, pools=True)
    slicing = memory_model.fit(problem.engine)
    helps = problem.exact_hops > 1 or slicing.machines > len(slicing.slices)
    return helps and memory_model.fits(problem.width, 1, budget)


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
    total: np.ndarray | None  # For a global token, this is the signal's sum over all nodes.

    def compute_slice(self, columns: slice, put: ChunkWriter, budget: Budget) -> None:
        run_chunks(partial(self.compute, columns), self.root_token.chunks, put, budget)

    def compute(
        self, columns: slice, chunks: Sequence[int], budget: Budget
    ) -> Iterator[list[np.ndarray]]:
        """Yield each chunk's means of these columns. The counts come with the first slice."""
        signal, hops = self.signal.select(columns), self.shell_sums.hops
        total, tokens = (None, hops) if self.total is None else (self.total[columns], hops + 1)
        buffer = np.empty((tokens, self.root_token.chunk_rows, signal.width), np.float16)
        pool = signal.load(budget).pool
        for chunk, batches in self.shell_sums.by_chunk(chunks, signal.width, pool):
            roots = self.root_token.read(chunk)[:, columns]
            means = buffer[:, : len(roots)]
            counts = np.ones((len(roots), tokens + 1), np.float32)
            for batch in batches:
                self._fill_batch(batch, roots, total, means, counts)
            yield [*means, counts[:, :0] if columns.start else counts]

    def _fill_batch(
        self,
        batch: sums.Batch,
        roots: np.ndarray,
        total: np.ndarray | None,
        means: np.ndarray,
        counts: np.ndarray,
    ) -> None:
        rows, nodes, hops = batch.rows, self.shell_sums.graph.nodes, self.shell_sums.hops
        shells = shell_means(batch.sums, batch.summed)
        means[:hops, rows], counts[rows, 1 : hops + 1] = to_float16(shells), batch.sizes.T
        if total is None:
            return
        own = to_float32(roots[None, rows])
        sizes = np.concatenate([np.ones((1, own.shape[1])), batch.sizes])
        if batch.unreached is None:
            beyond, rest = exact_global_token(
                np.concatenate([own, batch.sums]), sizes, total, nodes
            )
        else:
            shells = np.concatenate([own, shells])
            beyond, rest = estimated_global_token(shells, sizes, batch.unreached, total, nodes)
        means[-1, rows], counts[rows, -1] = to_float16(beyond), rest
