"""Position encodings: smoothed random vectors, then rounds of gradient steps on Eq. 3.

In a round every task moves its own rows against the last round's frozen table, so tasks never wait
for each other. Positives are the ends of short random walks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import SCRATCH, Budget, Cost, Demand, Slicing, Workspace, once
from satg_scale.graph import ProblemSize, Relation
from satg_scale.kernels.contrastive import contrastive_loss, unit
from satg_scale.kernels.csr import NumbaBlock
from satg_scale.kernels.half import to_float16, to_float32
from satg_scale.kernels.hashing import draws, more_draws
from satg_scale.settings import TokenSettings
from satg_scale.store import Table
from satg_scale.tokens.hop import BATCH_BYTES, READ_BYTE, load_block, load_columns, pooling_time
from satg_scale.tokens.own import ColumnRange
from satg_scale.tokens.picks import POSITIVES, Picks, columns_together, further_steps, pick
from satg_scale.tokens.whole_rows import fetched_share, fill_by_rows, slices_of, waves_of

SMOOTHINGS = 4
NEGATIVES = 256
STEP = 2  # times the temperature, since the gradient grows as its inverse
_BATCH_ROWS = 1024
_ROUND_NODE, _SMOOTH_NODE = 2000, 400  # nanoseconds

_Results = Iterator[list[np.ndarray]]


def encodings(
    workspace: Workspace, graph: Relation, problem: ProblemSize, known: Table | None = None
) -> Table | None:
    """Every node's encoding. Rows of `known` that are not zero are kept as they are."""
    if not (settings := problem.settings.tokens).pe_dim:
        return None
    smoothing, training = _slicings(problem)
    recipe = [settings.pe_dim, settings.pe_hops, settings.pe_rounds, settings.pe_temperature]
    with workspace.stage(
        "encodings",
        "encodings",
        graph=graph.digest,
        settings=[*recipe, settings.token_seed],
        known=known and known.digest,
    ) as stage:
        last = SMOOTHINGS + settings.pe_rounds
        names = [*(f"{SCRATCH}values-{number}" for number in range(last)), "values"]
        values = [stage.table(name, graph.keys, np.float16, settings.pe_dim) for name in names]
        picks = {number: Picks.of(stage, graph.keys, number) for number in range(SMOOTHINGS, last)}
        outputs = [[t, *(picks[n].tables if n in picks else ())] for n, t in enumerate(values)]
        whole = [number for number, tables in enumerate(outputs) if not stage.lacks(*tables)]
        stage.steps, first = last + 1, max(whole, default=-1) + 1
        stage.count(first)
        for number in range(first, last + 1):
            step, before = _Step(graph, settings, known, number), values[number - 1]
            if number == 0:
                stage.fill(outputs[0], step.start, per_worker=1, threads=training.threads)
            elif number <= SMOOTHINGS:
                work = _Smoothing(step, before)
                fill_by_rows(stage, outputs[number], work, smoothing, graph.work)
                stage.drop(before.name)
            else:
                ends = picks[number - 1].walk(stage, settings.pe_hops, training.threads)
                fill_by_rows(stage, outputs[number], _Round(step, before, ends), training)
                stage.drop(before.name, picks[number - 1].name)
    return values[last]


def encodings_cost(problem: ProblemSize) -> Cost:
    tokens, demand, (smoothing, training) = (
        problem.settings.tokens,
        _demand(problem),
        _slicings(problem),
    )
    budget, edges = replace(problem.engine.whole(1), backend="numba"), 4 * sum(problem.entries)
    table, picks = 2 * problem.rows * tokens.pe_dim, 4 * problem.rows * POSITIVES

    def traffic(slicing: Slicing, growth: int, each_slice: int) -> tuple[float, float]:
        """A step's reads, and its scratch. Each machine loads each slice in each wave."""
        waves, fetched = waves_of(slicing, growth), growth * fetched_share(slicing) * table
        loads = waves * problem.engine.machines * table
        return len(slices_of(slicing)) * (loads + each_slice) + fetched, fetched / waves

    smoothed, summed = traffic(smoothing, 2, table)
    gathered, positives = traffic(training, POSITIVES, picks)
    steps, together = further_steps(tokens.pe_hops), columns_together(problem.nodes)
    walked = np.count_nonzero(steps) + sum(steps) if together == 1 else POSITIVES * any(steps)
    each_round = gathered + table + (4 * walked + 12) * problem.rows + edges
    passes = SMOOTHINGS * len(slices_of(smoothing))
    read = SMOOTHINGS * smoothed + passes * edges + tokens.pe_rounds * each_round
    work = passes * pooling_time(problem.nodes, 2 * smoothing.most, edges / 4)
    work += problem.nodes * (SMOOTHINGS * _SMOOTH_NODE + tokens.pe_rounds * _ROUND_NODE)
    written = tokens.pe_rounds * POSITIVES * fetched_share(training) * table
    work += (read - passes * edges + 2 * written) * READ_BYTE
    walking = 8 * together * problem.nodes
    return Cost(
        stage="encodings",
        seconds=problem.seconds(work, training.threads) + 1,
        least=max(demand.memory(demand.narrowest, 1, budget), walking),
        most=max(demand.memory(training.most, training.threads, budget), walking),
        kept=table,
        scratch=int(table + 3 * picks + max(summed, positives)),
        read=int(read),
        edges=(passes + tokens.pe_rounds) * edges,
        files=problem.chunks,
    )


def _demand(problem: ProblemSize) -> Demand:
    """Beside the slice: a chunk's lists, values, picks, and positives in float16."""
    width = problem.settings.tokens.pe_dim
    row = (12 + 2 * POSITIVES) * width + 24 * POSITIVES
    each = 4 * max(problem.entries) + 6 * BATCH_BYTES + problem.chunk_rows * row
    return Demand(width=width, itemsize=2, resident=problem.rows, nodes=problem.nodes, each=each)


def _slicings(problem: ProblemSize) -> tuple[Slicing, Slicing]:
    """For smoothing, and for the rounds, which no other backend runs."""
    return _demand(problem).fit(problem.engine), _demand(problem).fit(problem.engine, "numba")


@dataclass(frozen=True)
class _Step:
    """Step 0 draws the start, the next ones smooth it, and the rest are rounds of training."""

    graph: Relation
    settings: TokenSettings
    known: Table | None
    number: int

    def start(self, chunks: Sequence[int], _: Budget) -> _Results:
        for chunk in chunks:
            random = self._draws(chunk, "start", self.settings.pe_dim).view(np.int64)
            yield self.outputs(chunk, random.astype(np.float32) * np.float32(2.0**-63))

    def outputs(self, chunk: int, values: np.ndarray) -> list[np.ndarray]:
        """The values at length 1, and the picks of a round that follows."""
        values = to_float16(unit(values))
        if self.known is not None:
            known = self.known.read(chunk)
            values = np.where(known.any(axis=1, keepdims=True), known, values)
        if not SMOOTHINGS <= self.number < SMOOTHINGS + self.settings.pe_rounds:
            return [values]
        picks = pick(self.graph, chunk, self._draws(chunk, "picks", POSITIVES))
        return [values, *np.hsplit(picks, POSITIVES // columns_together(self.graph.nodes))]

    def _draws(self, chunk: int, purpose: str, count: int) -> np.ndarray:
        keys = self.graph.keys.read(chunk)
        return more_draws(draws(keys, purpose, self.settings.token_seed, self.number), count)


@dataclass(frozen=True)
class _Smoothing:
    """Each row becomes the sum of itself and its neighbours' rows."""

    step: _Step
    table: Table
    fetches: tuple[Any, int] = np.float32, 1

    def fetch(self, columns: slice, chunks: Sequence[int], budget: Budget) -> _Results:
        block = load_columns(ColumnRange.of(self.table).part(columns), budget)
        for chunk in chunks:
            sums = to_float32(self.table.read(chunk)[:, columns])
            block.pool(self.step.graph.read(chunk), sums)
            yield [sums]

    def finish(
        self, columns: slice, fetched: list[Table], chunks: Sequence[int], budget: Budget
    ) -> _Results:
        for chunk, first in zip(chunks, self.fetch(columns, chunks, budget), strict=True):
            yield self.step.outputs(chunk, _joined([*first, *(t.read(chunk) for t in fetched)]))


@dataclass(frozen=True)
class _Round:
    """Each row takes one gradient step."""

    step: _Step
    table: Table
    ends: ColumnRange
    fetches: tuple[Any, int] = np.float16, POSITIVES

    def fetch(self, columns: slice, chunks: Sequence[int], budget: Budget) -> _Results:
        block, _ = once("slice", partial(self._load, columns, budget))
        for ends in map(self.ends.read, chunks):
            yield [block.gather(ends).reshape(len(ends), -1)]

    def finish(
        self, columns: slice, fetched: list[Table], chunks: Sequence[int], budget: Budget
    ) -> _Results:
        block, negatives = once("slice", partial(self._load, columns, budget))
        tau = self.step.settings.pe_temperature
        for chunk in chunks:
            values, ends = to_float32(self.table.read(chunk)), self.ends.read(chunk)
            rest = [table.read(chunk).reshape(*ends.shape, -1) for table in fetched]
            away = ends != np.r_[self.table.span(chunk)][:, None]  # or it is no positive
            for start in range(0, len(ends), _BATCH_ROWS):
                batch = slice(start, start + _BATCH_ROWS)
                positives = _joined([block.gather(ends[batch]), *(part[batch] for part in rest)])
                _, gradient = contrastive_loss(
                    values[batch], to_float32(positives), away[batch], negatives, tau
                )
                values[batch] -= np.float32(STEP * tau) * gradient
            del rest
            yield self.step.outputs(chunk, values)

    def _load(self, columns: slice, budget: Budget) -> tuple[NumbaBlock, np.ndarray]:
        """The slice, and the negatives' whole rows, which are taken as the table goes by."""
        table, seed = self.table, self.step.settings.token_seed
        random = draws(np.arange(NEGATIVES, dtype=np.uint64), "negatives", seed, self.step.number)
        homes, places = np.divmod((random % np.uint64(table.rows)).astype(int), table.chunk_rows)
        negatives = np.empty((NEGATIVES, table.width), table.dtype)

        def read(chunk: int) -> np.ndarray:
            values = table.read(chunk)
            negatives[homes == chunk] = values[places[homes == chunk]]
            return values[:, columns]

        width = columns.stop - columns.start
        block = load_block(table, width, read, replace(budget, backend="numba"))
        return block, to_float32(negatives)


def _joined(slices: list[np.ndarray]) -> np.ndarray:
    return slices[0] if len(slices) == 1 else np.concatenate(slices, axis=-1)
