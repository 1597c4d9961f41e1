"""Walk tokens: powers of the normalised adjacency, with self-loops, times H."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from satg_scale.cluster.base import Budget
from satg_scale.kernels.half import to_half
from satg_scale.store.graph import Graph
from satg_scale.store.table import Table
from satg_scale.store.workspace import Workspace
from satg_scale.tokens.family import TokenArrays
from satg_scale.tokens.hop import hop


def walk_tokens(space: Workspace, graph: Graph, own: Table, hops: int) -> TokenArrays:
    with space.stage(
        "walks", "walk tokens", graph=graph.digest, own=own.digest, hops=hops
    ) as stage:
        stage.steps = hops
        mean = stage.table("mean", own, np.float16, own.width, planes=hops)
        tokens = TokenArrays("walks", mean, None, hops)
        for before, after in zip([own, *tokens.planes], tokens.planes, strict=False):
            stage.fill([after], partial(_step, graph, before), work=graph.work)
    return tokens


def walk_step(
    graph: Graph, table: Table, chunks: Sequence[int], budget: Budget
) -> Iterator[np.ndarray]:
    """D^-1/2 (A + I) D^-1/2 times the table, where D counts the self-loop."""
    weights = 1 / np.sqrt(graph.degree.load().astype(np.float32) + 1)
    return hop(graph, table, chunks, budget, weights)


def _step(
    graph: Graph, table: Table, chunks: Sequence[int], budget: Budget
) -> Iterator[list[np.ndarray]]:
    return ([to_half(values)] for values in walk_step(graph, table, chunks, budget))
