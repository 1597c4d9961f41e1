"""Hops: combine each node's row of a table with its neighbours' rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import Budget, Cost, Demand, in_threads, once
from satg_scale.graph import Examples, ProblemSize, Relation
from satg_scale.kernels.csr import CSR, NumbaBlock
from satg_scale.kernels.half import scale_rows, to_float16, to_float32
from satg_scale.store import Table
from satg_scale.tokens.own import ColumnRange

# Nanoseconds: to pool a cache line from the cache, and from memory; to read and check a byte; to
# move a value between types and tables.
_CACHED_LINE, _LINE, _CACHE_BYTES = 4, 13, 2**24
READ_BYTE, MOVE_VALUE = 0.7, 2.5
BATCH_BYTES = 4 * 2**20  # of results that are made at once: few enough to stay in cache

Emit = Callable[[int, int, np.ndarray], None]
"""Takes a hop's number from 0, a chunk of the examples, and its rows."""


def load_columns(table: ColumnRange, budget: Budget) -> Any:
    """These columns of every row, loaded once for all of a task's threads."""
    return once(table.name, partial(load_block, table.like, table.width, table.read, budget))


def load_block(like: Table, width: int, read: Callable[[int], np.ndarray], budget: Budget) -> Any:
    """Every chunk that `read` gives, with the rows and type of `like`, where the backend pools."""
    block = block_kind(budget)(like.rows, width, like.dtype)
    in_threads(lambda chunk: block.put(like.span(chunk), read(chunk)), like.chunks, budget.threads)
    return block


def block_kind(budget: Budget) -> Any:
    if budget.backend == "numba":
        return NumbaBlock
    from satg_scale.kernels.torch_csr import TorchBlock, TorchSparseBlock

    return TorchBlock if budget.backend == "cuda" else TorchSparseBlock


@dataclass(frozen=True)
class Hops:
    """Several hops over a slice of columns that stays in memory, in two generations.

    A float16 slice is multiplied by D^-1/2 (A + I) D^-1/2, where D counts the self-loop. An integer
    one takes minima. Only the examples' rows come out, and the last hop computes no others.
    """

    graph: Relation
    examples: Examples
    lists: Relation  # of the examples
    count: int
    dtype: np.dtype
    skipped: int = 0  # the first hops, which nobody wants

    def run(
        self, first: Callable[[int], np.ndarray], width: int, emit: Emit, budget: Budget
    ) -> None:
        """`first` gives each chunk's rows before any hop."""
        like, degree = replace(self.graph.keys, dtype=self.dtype), self.graph.degree
        block = load_block(like, width, lambda c: self._held(first(c), degree.read(c)), budget)
        for hop in range(self.count):
            last, wanted = hop == self.count - 1, hop >= self.skipped
            alike = self.examples.listed is None and not last
            tell = partial(emit, hop - self.skipped)
            if wanted and not alike:
                in_threads(partial(self._tell, block, tell), self.lists.keys.chunks, budget.threads)
            if not last:
                following = block_kind(budget)(like.rows, width, self.dtype)
                step = partial(self._step, block, following, tell if wanted and alike else None)
                in_threads(step, like.chunks, budget.threads)
                block = following
                del step

    def _tell(self, block: Any, tell: Callable[..., None], chunk: int) -> None:
        tell(chunk, self._pool(block, self.lists.read(chunk), self.examples.rows(chunk)))

    def _step(
        self, block: Any, following: Any, tell: Callable[..., None] | None, chunk: int
    ) -> None:
        lists, rows = self.graph.read(chunk), self.graph.keys.span(chunk)
        values = self._pool(block, lists, rows)
        if tell:
            tell(chunk, values)
        following.put(rows, self._held(values, lists.sizes))

    def _pool(self, block: Any, lists: CSR, rows: slice | np.ndarray) -> np.ndarray:
        sums = self.dtype == np.float16
        results = to_float32(block.take(rows)) if sums else block.take(rows)
        block.pool(lists, results)
        return (
            to_float16(np.multiply(results, weights(lists.sizes)[:, None], out=results))
            if sums
            else results
        )

    def _held(self, values: np.ndarray, degree: np.ndarray) -> np.ndarray:
        if self.dtype == np.float16:
            scale_rows(values := np.ascontiguousarray(values), weights(degree))
        return values


def weights(degree: np.ndarray) -> np.ndarray:
    return 1 / np.sqrt(degree.astype(np.float32) + 1)


def hops_demand(problem: ProblemSize, width: int, itemsize: int, count: int, stored: int) -> Demand:
    """`stored` are the bytes of a row, as it is read."""
    each = 4 * max(problem.entries) + problem.chunk_rows * (stored + 32)
    resident, each_column = problem.nodes * min(count, 2), 10 * problem.chunk_rows
    return Demand(
        width=width,
        itemsize=itemsize,
        resident=resident,
        nodes=problem.nodes,
        each=each,
        each_column=each_column,
    )


def pooling_time(rows: int, row_bytes: int, members: float) -> float:
    """Nanoseconds to pool so many random rows of a table, their reading included."""
    line = _LINE if rows * row_bytes > _CACHE_BYTES else _CACHED_LINE
    return members * (-(-row_bytes // 64) * line + 4 * READ_BYTE)


def sliced_cost(
    problem: ProblemSize, demand: Demand, members: float, values: float, edges: int, outputs: int
) -> Cost:
    """Each slice pools `members` rows, moves `values` a column, and reads `edges` bytes.

    The outputs take `outputs` bytes in all.
    """
    slicing, budget = demand.fit(problem.engine), problem.engine.whole(1)
    widths = [each.stop - each.start for each in slicing.slices]
    each = [
        pooling_time(problem.nodes, w * demand.itemsize, members) + w * values * MOVE_VALUE
        for w in widths
    ]
    machines, joined = problem.engine.machines, outputs * (len(widths) > 1)
    busiest = max(sum(each[machine::machines]) for machine in range(machines))
    return Cost(
        seconds=busiest / 1e9 / slicing.threads + problem.seconds(3 * joined * READ_BYTE),
        least=demand.memory(demand.narrowest, 1, budget),
        most=demand.memory(max(widths), slicing.threads, budget),
        scratch=joined,
        read=len(widths) * edges + joined,
        edges=len(widths) * edges,
    )


def hops_cost(problem: ProblemSize, demand: Demand, count: int, told: int) -> Cost:
    """Of `count` hops, of which the examples get `told`."""
    passes = count - 1 + (1 if problem.share == 1 else told * problem.share)
    members, outputs = (
        passes * sum(problem.entries),
        told * problem.padded * demand.width * demand.itemsize,
    )
    return sliced_cost(
        problem, demand, members, (passes + 1) * problem.nodes, int(4 * members), outputs
    )
