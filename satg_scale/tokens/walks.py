"""Walk tokens: powers of the normalised adjacency, with self-loops, times H."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from satg_scale.engine import Budget, Cost, Workspace
from satg_scale.graph import Relation, Workload
from satg_scale.kernels.half import to_half
from satg_scale.settings import Settings
from satg_scale.store import Table
from satg_scale.tokens.family import Inputs, TokenArrays, TokenFamily, numbered
from satg_scale.tokens.hop import hop, hop_cost


class Walks(TokenFamily):
    name = "walks"

    def names(self, settings: Settings) -> list[str]:
        return numbered("walk", settings.tokens.walk_hops)

    def cost(self, load: Workload) -> Cost:
        cost = walks_cost(load, load.width, load.settings.tokens.walk_hops)
        return replace(cost, stage="walk tokens", fix="use --walk-hops 0")

    def make(self, space: Workspace, inputs: Inputs) -> TokenArrays:
        graph, own = inputs.dataset.graph, inputs.arrays[0].mean
        hops = inputs.settings.tokens.walk_hops
        recipe = {"graph": graph.digest, "own": own.digest, "hops": hops}
        with space.stage(self.name, "walk tokens", **recipe) as stage:
            stage.steps = hops
            mean = stage.table("mean", own, np.float16, own.width, planes=hops)
            tokens = TokenArrays(self.name, mean, None, hops)
            for before, after in zip([own, *tokens.planes], tokens.planes, strict=False):
                stage.fill([after], partial(_step, graph, before), work=graph.work)
        return tokens


def walks_cost(load: Workload, width: int, hops: int) -> Cost:
    return replace(hop_cost(load, width), kept=2 * load.rows * width, files=load.chunks).times(hops)


def walk_step(
    graph: Relation, table: Table, chunks: Sequence[int], budget: Budget
) -> Iterator[np.ndarray]:
    """D^-1/2 (A + I) D^-1/2 times the table, where D counts the self-loop."""
    weights = 1 / np.sqrt(graph.degree.load().astype(np.float32) + 1)
    return hop(graph, table, chunks, budget, weights)


def _step(
    graph: Relation, table: Table, chunks: Sequence[int], budget: Budget
) -> Iterator[list[np.ndarray]]:
    return ([to_half(values)] for values in walk_step(graph, table, chunks, budget))
