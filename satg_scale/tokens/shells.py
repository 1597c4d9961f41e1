"""Shell tokens: H itself (Eq. 5), the shells (Eq. 6), and the global token."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import Budget, Cost, Put, Stage, fill_by_slices, run_task
from satg_scale.graph import Examples, Workload
from satg_scale.kernels.half import to_half, to_single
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

    def names(self, load: Workload) -> list[str]:
        settings = load.settings
        beyond = ["global"] * settings.train.global_token
        return ["self", *numbered("shell", settings.tokens.hops), *beyond]

    def stored(self, load: Workload) -> int:
        return load.settings.tokens.hops + 2

    def recipe(self, inputs: Inputs) -> dict[str, Any]:
        settings, exact = inputs.settings.tokens, inputs.load.exact
        return {
            "graph": inputs.dataset.graph.digest,
            "inputs": inputs.own_digest,
            "scaler": inputs.scaler,
            "hops": [exact, settings.hops],
            "sketch": exact < settings.hops and [settings.sketch_size, settings.token_seed],
        }

    def fill(self, stage: Stage, inputs: Inputs, part: TokenPart) -> None:
        load, examples, hops = inputs.load, part.examples, inputs.settings.tokens.hops
        stage.steps = 1 + _SUMS + (load.exact < hops) * (hops + 1)
        stage.facts["methods"] = ["exact"] * load.exact + ["sketch"] * (hops - load.exact)
        own, totals = store_own(stage, inputs, None if examples.listed else part.mean)
        stage.fill([part.mean], partial(_own_tokens, own, examples), steps=0)
        if not stage.lacks(*(outputs := part.tables[1:])):
            return
        demand = sums_demand(load, own.width, load.nodes)
        sums = ShellSums.of(stage, inputs, examples, again=_passes(load) > 1)
        tokens = _Tokens(sums, own, part.mean, totals.load().sum(axis=0))
        if _by_rows(load):
            threads = demand.threads(stage.engine)
            task = partial(tokens.of, slice(0, own.width))
            runs = -(-len(part.mean.chunks) // (_SEARCHED_CHUNKS * threads))
            stage.fill(outputs, task, steps=_SUMS, per_worker=runs, threads=threads)
        else:
            fill_by_slices(
                stage, "pieces", outputs, tokens.of_slice, demand.fit(stage.engine), _SUMS
            )

    def cost(self, load: Workload) -> Cost:
        demand, tokens = sums_demand(load, load.width, load.nodes), load.settings.tokens.hops + 1
        edges, outputs = (
            int(4 * sum(load.entries) * load.share),
            2 * tokens * load.padded * load.width,
        )
        values = load.nodes + _TOKEN_VALUE * tokens * load.examples
        cost, slicing = (
            sliced_cost(load, demand, members_of(load), values, edges, outputs),
            demand.fit(load.engine),
        )
        passes, balls = _passes(load), load.padded * ball_bytes(load)
        stores = passes > 1 and balls > 0
        again = passes * load.padded * (2 * load.width + stores * sample_bytes(load))
        again += balls + 8 * load.nodes
        listing = passes * searching_time(load) + drawing_time(load)
        seconds = load.seconds(listing + again * READ_BYTE, slicing.threads)
        cost = replace(
            cost,
            seconds=cost.seconds + seconds,
            read=cost.read + again + 2 * load.rows * load.width * (load.share < 1),
        )
        if stores:  # the balls are dropped before the pieces are made
            cost = replace(cost, scratch=max(cost.scratch - balls, 0)).then(storing_cost(load))
        if load.exact > 1:
            scratch = 0 if _by_rows(load) else cost.scratch
            cost = replace(cost, scratch=scratch, fix="use --shells sketch")
        return (
            cost.then(own_cost(load)).then(reading_own_cost(load, demand)).then(sketches_cost(load))
        )


def _by_rows(load: Workload) -> bool:
    """Each slice would search again, so machines take different rows if the whole table fits."""
    demand = sums_demand(load, load.width, load.nodes)
    return load.exact > 1 and demand.fits(load.width, 1, load.engine.whole(1))


def _passes(load: Workload) -> int:
    """Over the shells' members."""
    demand = sums_demand(load, load.width, load.nodes)
    return 1 if _by_rows(load) else len(demand.fit(load.engine).slices)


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
                sums = np.concatenate([to_single(own[None, rows]), batch.sums])
                ones = np.ones((1, sums.shape[1]))
                sizes = np.concatenate([ones, batch.sizes])
                means = shell_means(sums, np.concatenate([ones, batch.summed]))
                if batch.unreached is None:
                    beyond, rest = exact_global_token(sums, sizes, total, nodes)
                else:
                    beyond, rest = estimated_global_token(
                        means, sizes, batch.unreached, total, nodes
                    )
                mean[:-1, rows], mean[-1, rows] = to_half(means[1:]), to_half(beyond)
                count[rows, :-1], count[rows, -1] = sizes.T, rest
            yield [*mean, count[:, : 0 if columns.start else None]]
