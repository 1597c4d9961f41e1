"""Walk tokens: powers of the normalised adjacency, with self-loops, times H."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import Budget, Cost, Demand, Put, Stage, fill_by_slices
from satg_scale.graph import ProblemSize
from satg_scale.store import Table
from satg_scale.tokens.family import Inputs, TokenFamily, TokenPart, numbered
from satg_scale.tokens.hop import Hops, hops_cost, hops_demand
from satg_scale.tokens.own import ColumnRange, own_cost, reading_own_cost, store_own


class Walks(TokenFamily):
    name, title = "walks", "walk tokens"

    def names(self, problem: ProblemSize) -> list[str]:
        return numbered("walk", problem.settings.tokens.walk_hops * problem.relations.plain)

    def recipe(self, inputs: Inputs) -> dict[str, Any]:
        whole, made = whole_own(inputs), [inputs.scaler, *inputs.own_digest]
        hops = inputs.settings.tokens.walk_hops
        return {
            "graph": inputs.dataset.graph.digest,
            "own": whole.digest if whole else made,
            "hops": hops,
        }

    def fill(self, stage: Stage, inputs: Inputs, part: TokenPart) -> None:
        if stage.lacks(*part.planes):
            graph, whole, stage.steps = inputs.dataset.graph, whole_own(inputs), 3
            own = ColumnRange.of(whole) if whole else store_own(stage, inputs)[0]
            lists = part.examples.lists(stage, graph)
            hops = Hops(graph, part.examples, lists, part.tokens, np.dtype(np.float16))
            slicing = _demand(inputs.problem).fit(stage.engine)
            fill_by_slices(
                stage, "pieces", part.planes, partial(_walk, hops, own), slicing, 3 if whole else 2
            )

    def cost(self, problem: ProblemSize) -> Cost:
        demand, hops = _demand(problem), problem.settings.tokens.walk_hops
        cost = hops_cost(problem, demand, hops, hops).then(reading_own_cost(problem, demand))
        return replace(
            cost.then(own_cost(problem)) if problem.share < 1 else cost, fix="use --walk-hops 0"
        )


def whole_own(inputs: Inputs) -> Table | None:
    """H, where the shells hold it for every node."""
    first = inputs.arrays[0].parts[0]
    return None if first.examples.listed else first.mean


def _demand(problem: ProblemSize) -> Demand:
    return hops_demand(
        problem, problem.width, 2, problem.settings.tokens.walk_hops, 2 * problem.width
    )


def _walk(hops: Hops, own: ColumnRange, columns: slice, put: Put, budget: Budget) -> None:
    hops.run(own.part(columns).read, columns.stop - columns.start, put, budget)
