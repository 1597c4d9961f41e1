"""Shell tokens: H itself (Eq. 5), the shells (Eq. 6), and the global token."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import Budget, Cost, Put, Stage, fill_by_slices, run_task
from satg_scale.graph import Examples, ProblemSize
from satg_scale.kernels.half import to_float16, to_float32
from satg_scale.kernels.tokens import estimated_global_token, exact_global_token, shell_means
from satg_scale.store import Table
from satg_scale.tokens.family import Inputs, TokenFamily, TokenPart, numbered
from satg_scale.tokens.hop import READ_BYTE, load_columns, sliced_cost
from satg_scale.tokens.own import ColumnRange, own_cost, reading_own_cost, store_own
from satg_scale.tokens.samples import drawing_time, sample_bytes, storing_cost
from satg_scale.tokens.shell_sums import ShellSums, members_of, searching_time, sums_demand
from satg_scale.tokens.sketches import ball_bytes, sketches_cost

_SUMS = 6  # the last step takes about as long as so many of the others
_SEARCHED_CHUNKS = 8  # by a thread, before its task reports
_TOKEN_VALUE = 3  # times as long as a value's move


class Shells(TokenFamily):
    name, title, counted = "shells", "shell tokens", True

    def names(self, problem: ProblemSize) -> list[str]:
        settings = problem.settings
        beyond = ["global"] * settings.train.global_token
        return ["self", *numbered("shell", settings.tokens.hops), *beyond]

    def stored(self, problem: ProblemSize) -> int:
        return problem.settings.tokens.hops + 2

    def recipe(self, inputs: Inputs) -> dict[str, Any]:
        settings, exact = inputs.settings.tokens, inputs.problem.exact
        return {
            "graph": inputs.dataset.graph.digest,
            "inputs": inputs.own_digest,
            "scaler": inputs.scaler,
            "hops": [exact, settings.hops],
            "sketch": exact < settings.hops and [settings.sketch_size, settings.token_seed],
        }

    def fill(self, stage: Stage, inputs: Inputs, part: TokenPart) -> None:
        problem, examples, hops = inputs.problem, part.examples, inputs.settings.tokens.hops
        stage.steps = 1 + _SUMS + (problem.exact < hops) * (hops + 1)
        stage.facts["methods"] = ["exact"] * problem.exact + ["sketch"] * (hops - problem.exact)
        own, totals = store_own(stage, inputs, None if examples.listed else part.mean)
        stage.fill([part.mean], partial(_own_tokens, own, examples), steps=0)
        if not stage.lacks(*(outputs := part.tables[1:])):
            return
        demand = sums_demand(problem, own.width, problem.nodes)
        sums = ShellSums.of(stage, inputs, examples, again=_passes(problem) > 1)
        tokens = _Tokens(sums, own, part.mean, totals.load().sum(axis=0))
        if _by_rows(problem):
            threads = demand.threads(stage.engine)
            task = partial(tokens.of, slice(0, own.width))
            runs = -(-len(part.mean.chunks) // (_SEARCHED_CHUNKS * threads))
            stage.fill(outputs, task, steps=_SUMS, per_worker=runs, threads=threads)
        else:
            fill_by_slices(
                stage, "pieces", outputs, tokens.of_slice, demand.fit(stage.engine), _SUMS
            )

    def cost(self, problem: ProblemSize) -> Cost:
        demand, tokens = (
            sums_demand(problem, problem.width, problem.nodes),
            problem.settings.tokens.hops + 1,
        )
        edges, outputs = (
            int(4 * sum(problem.entries) * problem.share),
            2 * tokens * problem.padded * problem.width,
        )
        values = problem.nodes + _TOKEN_VALUE * tokens * problem.examples
        cost, slicing = (
            sliced_cost(problem, demand, members_of(problem), values, edges, outputs),
            demand.fit(problem.engine),
        )
        passes, balls = _passes(problem), problem.padded * ball_bytes(problem)
        stores = passes > 1 and balls > 0
        again = passes * problem.padded * (2 * problem.width + stores * sample_bytes(problem))
        again += balls + 8 * problem.nodes
        listing = passes * searching_time(problem) + drawing_time(problem)
        seconds = problem.seconds(listing + again * READ_BYTE, slicing.threads)
        cost = replace(
            cost,
            seconds=cost.seconds + seconds,
            read=cost.read + again + 2 * problem.rows * problem.width * (problem.share < 1),
        )
        if stores:  # the balls are dropped before the pieces are made
            cost = replace(cost, scratch=max(cost.scratch - balls, 0)).then(storing_cost(problem))
        if problem.exact > 1:
            scratch = 0 if _by_rows(problem) else cost.scratch
            cost = replace(cost, scratch=scratch, fix="use --shells sketch")
        return (
            cost.then(own_cost(problem))
            .then(reading_own_cost(problem, demand))
            .then(sketches_cost(problem))
        )


def _by_rows(problem: ProblemSize) -> bool:
    """Each slice would search again, so machines take different rows if the whole table fits."""
    demand = sums_demand(problem, problem.width, problem.nodes)
    return problem.exact > 1 and demand.fits(problem.width, 1, problem.engine.whole(1))


def _passes(problem: ProblemSize) -> int:
    """Over the shells' members."""
    demand = sums_demand(problem, problem.width, problem.nodes)
    return 1 if _by_rows(problem) else len(demand.fit(problem.engine).slices)


def _own_tokens(
    own: ColumnRange, examples: Examples, chunks: Sequence[int], _: Budget
) -> Iterator[list[np.ndarray]]:
    for chunk in chunks:
        yield [np.vstack([own.read(*part) for part in own.like.by_chunk(examples.rows(chunk))])]


@dataclass(frozen=True)
class _Tokens:
    shells: ShellSums
    table: ColumnRange
    own: Table  # the examples' rows of it
    total: np.ndarray

    def of_slice(self, columns: slice, put: Put, budget: Budget) -> None:
        run_task(partial(self.of, columns), self.own.chunks, put, budget)

    def of(
        self, columns: slice, chunks: Sequence[int], budget: Budget
    ) -> Iterator[list[np.ndarray]]:
        """The means of these columns. The counts come with the first ones."""
        table, total = self.table.part(columns), self.total[columns]
        nodes, hops = self.shells.graph.nodes, self.shells.hops
        tokens = np.empty((hops + 1, self.own.chunk_rows, table.width), np.float16)
        pool = load_columns(table, budget).pool
        for chunk, batches in self.shells.by_chunk(chunks, table.width, pool):
            own = self.own.read(chunk)[:, columns]
            mean, count = tokens[:, : len(own)], np.ones((len(own), hops + 2), np.float32)
            for batch in batches:
                rows = batch.rows
                sums = np.concatenate([to_float32(own[None, rows]), batch.sums])
                ones = np.ones((1, sums.shape[1]))
                sizes = np.concatenate([ones, batch.sizes])
                means = shell_means(sums, np.concatenate([ones, batch.summed]))
                if batch.unreached is None:
                    beyond, rest = exact_global_token(sums, sizes, total, nodes)
                else:
                    beyond, rest = estimated_global_token(
                        means, sizes, batch.unreached, total, nodes
                    )
                mean[:-1, rows], mean[-1, rows] = to_float16(means[1:]), to_float16(beyond)
                count[rows, :-1], count[rows, -1] = sizes.T, rest
            yield [*mean, count[:, : 0 if columns.start else None]]
