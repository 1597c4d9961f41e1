"""Position encodings: smoothed random vectors, then rounds of gradient steps on Eq. 3.

In a round every task moves its own rows against the last round's frozen table, so tasks never wait
for each other. Positives are the ends of short random walks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import (
    SCRATCH,
    Budget,
    Cost,
    MemoryModel,
    Stage,
    Workspace,
    load_once,
)
from satg_scale.graph import ProblemSize, Relation
from satg_scale.kernels.backend import backend_named
from satg_scale.kernels.contrastive import contrastive_loss, normalise_rows
from satg_scale.kernels.half import to_float16, to_float32
from satg_scale.kernels.hashing import draws, further_draws
from satg_scale.settings import TokenSettings
from satg_scale.store import Table
from satg_scale.tokens.columns import ColumnRange, load_block, neighbour_lists
from satg_scale.tokens.costs import BATCH_BYTES, READ_BYTE_NS, pooling_nanoseconds
from satg_scale.tokens.signals.positives import (
    POSITIVES,
    SampledNeighbours,
    columns_per_table,
    further_steps,
    sample_neighbours,
)
from satg_scale.tokens.signals.whole_rows import fetched_share, fill_by_rows, slices_of, waves_of

SMOOTHINGS = 4
NEGATIVES = 256
STEP_SIZE = 2  # It is multiplied by the temperature, since the gradient grows as its inverse.
_ROUND_NODE_NS, _SMOOTHING_NODE_NS = 2000, 400

_Results = Iterator[list[np.ndarray]]


def compute_encodings(
    workspace: Workspace, graph: Relation, problem: ProblemSize, saved: Table | None = None
) -> Table:
    """Store every node's encoding. Rows of `saved` that are not zero are kept as they are."""
    settings = problem.settings.tokens
    recipe = [settings.pe_dim, settings.pe_hops, settings.pe_rounds, settings.pe_temperature]
    with workspace.stage(
        "encodings",
        "encodings",
        graph=graph.digest,
        settings=[*recipe, settings.token_seed],
        known=saved and saved.digest,
    ) as stage:
        return _fill(stage, graph, problem, saved)


def _fill(stage: Stage, graph: Relation, problem: ProblemSize, saved: Table | None) -> Table:
    """Go on from the last step whose outputs are whole."""
    settings, slicing = problem.settings.tokens, _memory_model(problem).fit(problem.engine)
    last = SMOOTHINGS + settings.pe_rounds
    names = [*(f"{SCRATCH}values-{number}" for number in range(last)), "values"]
    values = [stage.table(name, graph.keys, np.float16, settings.pe_dim) for name in names]
    sampled = {n: SampledNeighbours.of(stage, graph.keys, n) for n in range(SMOOTHINGS, last)}
    outputs = [[table] for table in values]
    for number, neighbours in sampled.items():
        outputs[number] += neighbours.tables
    finished = [
        number for number, tables in enumerate(outputs) if not stage.missing_chunks(*tables)
    ]
    first = max(finished, default=-1) + 1
    stage.steps = last + 1
    stage.count_done(first)
    for number in range(first, last + 1):
        step, before = _Step(graph, settings, saved, number), values[number - 1]
        if number == 0:
            stage.fill(outputs[0], step.start, per_worker=1, threads=slicing.threads)
        elif number <= SMOOTHINGS:
            fill_by_rows(stage, outputs[number], _Smoothing(step, before), slicing, graph.work)
            stage.drop(before.name)
        else:
            ends = sampled[number - 1].walk(stage, settings.pe_hops, slicing.threads)
            fill_by_rows(stage, outputs[number], _GradientStep(step, before, ends), slicing)
            stage.drop(before.name, sampled[number - 1].name)
    return values[last]


def encodings_cost(problem: ProblemSize) -> Cost:
    settings, memory_model = problem.settings.tokens, _memory_model(problem)
    slicing = memory_model.fit(problem.engine)
    table, samples = 2 * problem.rows * settings.pe_dim, 4 * problem.rows * POSITIVES
    edges = 4 * sum(problem.entries)

    def traffic(growth: int, each_slice: int) -> tuple[float, float]:
        """Return a step's reads and its scratch. Each machine loads each slice in each wave."""
        waves, fetched = waves_of(slicing, growth), growth * fetched_share(slicing) * table
        loads = waves * problem.engine.machines * table
        return len(slices_of(slicing)) * (loads + each_slice) + fetched, fetched / waves

    smoothing_read, smoothing_scratch = traffic(2, table)
    round_read, round_scratch = traffic(POSITIVES, samples)
    steps, columns = further_steps(settings.pe_hops), columns_per_table(problem.nodes)
    if columns == 1:
        columns_read = int(np.count_nonzero(steps)) + sum(steps)
    else:
        columns_read = POSITIVES if any(steps) else 0
    round_read += table + (4 * columns_read + 12) * problem.rows + edges
    passes = SMOOTHINGS * len(slices_of(slicing))
    read = SMOOTHINGS * smoothing_read + settings.pe_rounds * round_read
    written = settings.pe_rounds * POSITIVES * fetched_share(slicing) * table
    work = passes * pooling_nanoseconds(problem.nodes, 2 * slicing.max_columns, edges / 4)
    work += problem.nodes * (SMOOTHINGS * _SMOOTHING_NODE_NS + settings.pe_rounds * _ROUND_NODE_NS)
    work += (read + 2 * written) * READ_BYTE_NS
    budget = problem.engine.machine_budget(1, pools=True)
    walking = 8 * columns * problem.nodes
    return Cost(
        stage="encodings",
        seconds=problem.seconds(work, slicing.threads) + 1,
        min_memory=max(memory_model.memory(memory_model.min_columns, 1, budget), walking),
        memory=max(memory_model.memory(slicing.max_columns, slicing.threads, budget), walking),
        kept=table,
        scratch=int(table + 3 * samples + max(smoothing_scratch, round_scratch)),
        read=int(read + passes * edges),
        edges=(passes + settings.pe_rounds) * edges,
        files=problem.chunks,
    )


def _memory_model(problem: ProblemSize) -> MemoryModel:
    """Beside the slice, a thread holds a chunk's lists, values, samples and positives."""
    width = problem.settings.tokens.pe_dim
    row = (12 + 2 * POSITIVES) * width + 24 * POSITIVES
    thread = 4 * max(problem.entries) + 6 * BATCH_BYTES + problem.chunk_rows * row
    return MemoryModel(
        width=width, itemsize=2, resident=problem.rows, nodes=problem.nodes, per_thread=thread
    )


@dataclass(frozen=True)
class _Step:
    """Step 0 draws the start, the next ones smooth it, and the rest are rounds of training."""

    graph: Relation
    settings: TokenSettings
    saved: Table | None
    number: int

    def start(self, chunks: Sequence[int], _: Budget) -> _Results:
        for chunk in chunks:
            random = self._draws(chunk, "start", self.settings.pe_dim).view(np.int64)
            yield self.outputs(chunk, random.astype(np.float32) * np.float32(2.0**-63))

    def outputs(self, chunk: int, values: np.ndarray) -> list[np.ndarray]:
        """Return the values at length 1, and the sampled neighbours if a round follows."""
        values = to_float16(normalise_rows(values))
        if self.saved is not None:
            saved = self.saved.read(chunk)
            values = np.where(saved.any(axis=1, keepdims=True), saved, values)
        if not SMOOTHINGS <= self.number < SMOOTHINGS + self.settings.pe_rounds:
            return [values]
        sampled = sample_neighbours(self.graph, chunk, self._draws(chunk, "picks", POSITIVES))
        return [values, *np.hsplit(sampled, POSITIVES // columns_per_table(self.graph.nodes))]

    def _draws(self, chunk: int, purpose: str, count: int) -> np.ndarray:
        keys = self.graph.keys.read(chunk)
        return further_draws(draws(keys, purpose, self.settings.token_seed, self.number), count)


@dataclass(frozen=True)
class _Smoothing:
    """Each row becomes the sum of itself and its neighbours' rows."""

    step: _Step
    table: Table
    fetches: tuple[Any, int] = np.float32, 1

    def fetch(self, columns: slice, chunks: Sequence[int], budget: Budget) -> _Results:
        block = ColumnRange.of(self.table).select(columns).load(budget)
        for chunk in chunks:
            sums = to_float32(self.table.read(chunk)[:, columns])
            block.pool(neighbour_lists(self.step.graph, chunk, budget), sums)
            yield [sums]

    def finish(
        self, columns: slice, fetched: list[Table], chunks: Sequence[int], budget: Budget
    ) -> _Results:
        for chunk, first in zip(chunks, self.fetch(columns, chunks, budget), strict=True):
            rest = [table.read(chunk) for table in fetched]
            yield self.step.outputs(chunk, _joined([*first, *rest]))


@dataclass(frozen=True)
class _GradientStep:
    """Each row takes one step down the gradient of Eq. 3."""

    step: _Step
    table: Table
    walk_ends: ColumnRange
    fetches: tuple[Any, int] = np.float16, POSITIVES

    def fetch(self, columns: slice, chunks: Sequence[int], budget: Budget) -> _Results:
        block, _ = load_once("slice", partial(self._load, columns, budget))
        download = backend_named(budget.backend).download
        for ends in map(self.walk_ends.read, chunks):
            yield [download(block.gather(ends)).reshape(len(ends), -1)]

    def finish(
        self, columns: slice, fetched: list[Table], chunks: Sequence[int], budget: Budget
    ) -> _Results:
        block, negatives = load_once("slice", partial(self._load, columns, budget))
        backend, temperature = backend_named(budget.backend), self.step.settings.pe_temperature
        xp, upload, negatives = backend.library, backend.upload, backend.upload(negatives)
        for chunk in chunks:
            values, ends = upload(to_float32(self.table.read(chunk))), self.walk_ends.read(chunk)
            rest = [upload(table.read(chunk).reshape(*ends.shape, -1)) for table in fetched]
            is_positive = upload(ends != np.r_[self.table.span(chunk)][:, None])  # It may return.
            for start in range(0, len(ends), backend.batch_rows):
                batch = slice(start, start + backend.batch_rows)
                parts = [block.gather(ends[batch]), *(part[batch] for part in rest)]
                positives = backend.to_float32(_joined(parts, xp))
                _, gradient = contrastive_loss(
                    values[batch], positives, is_positive[batch], negatives, temperature, xp
                )
                values[batch] -= STEP_SIZE * temperature * gradient
            del rest
            yield self.step.outputs(chunk, backend.download(values))

    def _load(self, columns: slice, budget: Budget) -> tuple[Any, np.ndarray]:
        """Load the slice, and take the negatives' whole rows as the table goes by."""
        table, seed = self.table, self.step.settings.token_seed
        random = draws(np.arange(NEGATIVES, dtype=np.uint64), "negatives", seed, self.step.number)
        chunks, places = np.divmod((random % np.uint64(table.rows)).astype(int), table.chunk_rows)
        negatives = np.empty((NEGATIVES, table.width), table.dtype)

        def read(chunk: int) -> np.ndarray:
            values = table.read(chunk)
            negatives[chunks == chunk] = values[places[chunks == chunk]]
            return values[:, columns]

        width = columns.stop - columns.start
        block = load_block(table, width, read, budget)
        return block, to_float32(negatives)


def _joined(slices: list[Any], xp: Any = np) -> Any:
    return slices[0] if len(slices) == 1 else xp.concatenate(slices, axis=-1)
