"""One hop: combine each node's row of a table with its neighbours' rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from satg_scale.engine import Budget, Cost
from satg_scale.graph import Relation, Workload
from satg_scale.kernels.half import scale_rows, to_single
from satg_scale.store import Table
from satg_scale.tokens.sweep import Pool, held_width, pooling, sweep

_POOL_ROW, _POOL_BYTE, _MOVE_BYTE = 12, 0.16, 1.0  # nanoseconds


def hop_overhead(rows: int, width: int, entries: int, nodes: int) -> int:
    """What a hop holds beside the table: a chunk's edges, input, results and output; weights."""
    return 8 * entries + 16 * rows * max(width, 32) + 8 * nodes


def pass_cost(load: Workload, width: int, members: float, overhead: int, results: int) -> Cost:
    """Every node pools rows of a float16 table: `members` in all, into `results` bytes."""
    chunk, table = (2 * rows * held_width(width) for rows in (load.chunk_rows, load.rows))
    room = max(load.engine.budget.memory - overhead, 2 * chunk)
    loads = max(2 * load.engine.workers, load.chunks // 32)
    if table > room:
        loads += int((4 * members + results) / (room * 2 / 3))
    read = min(loads, load.chunks) * table + table + 4 * sum(load.entries)
    work = members * (_POOL_ROW + _POOL_BYTE * 2 * width) + (read / 4 + results) * _MOVE_BYTE
    least, most = overhead + 2 * chunk, overhead + table + chunk
    return Cost(seconds=load.seconds(work), least=least, most=most, read=read)


def hop_cost(load: Workload, width: int) -> Cost:
    overhead = hop_overhead(load.chunk_rows, width, max(load.entries), load.nodes)
    return pass_cost(load, width, sum(load.entries), overhead, 4 * load.rows * width)


def hop(
    graph: Relation,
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
