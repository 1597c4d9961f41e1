"""One hop: combine each node's row of a table with its neighbours' rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from satg_scale.cluster.base import Budget
from satg_scale.kernels.half import scale_rows, to_single
from satg_scale.store.graph import Graph
from satg_scale.store.table import Table
from satg_scale.tokens.sweep import Pool, pooling, sweep


def hop_overhead(rows: int, width: int, entries: int, nodes: int) -> int:
    """What a hop holds beside the table: a chunk's edges, input, results and output; weights."""
    return 8 * entries + 16 * rows * max(width, 32) + 8 * nodes


def hop(
    graph: Graph,
    table: Table,
    chunks: Sequence[int],
    budget: Budget,
    weights: np.ndarray | None = None,
) -> Iterator[np.ndarray]:
    """Each chunk's float32 sums of a float16 table, or its minima of an integer one.

    With `weights`, the sum is W (A + I) W X, where W is their diagonal matrix.
    """
    place = pooling(budget.backend)

    def prepare(block: np.ndarray, first: int) -> object:
        if weights is not None:
            scale_rows(block, weights[first : first + len(block)])
        return place(block, first)

    def job(chunk: int) -> Pool:
        own = table.read(chunk)
        if weights is not None:
            scale_rows(own, weights[table.span(chunk)])
        return Pool(graph.read(chunk), to_single(own) if own.dtype == np.float16 else own, chunk)

    room = budget.memory - hop_overhead(
        table.chunk_rows, table.width, max(graph.entries), graph.nodes
    )
    for done in sweep(table, map(job, chunks), room, prepare):
        if weights is not None:
            done.results *= weights[table.span(done.tag), None]
        yield done.results
