"""Random access to a stored table within a memory budget.

A task states what it needs of the table as jobs. If the table fits, it is loaded once for all
threads. If not, as many jobs as fit wait while the table passes by in blocks. The results are the
same to the bit.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np

from satg_scale.engine import Budget, in_threads, once
from satg_scale.kernels.bags import Bags, NumbaBlock
from satg_scale.store import Table
from satg_scale.tokens.own import ColumnRange

BATCH_BYTES = 4 * 2**20  # a job's results: small enough to stay in cache


class Job(Protocol):
    @property
    def nbytes(self) -> int: ...
    def absorb(self, block: Any, rows: range | None) -> None: ...


J = TypeVar("J", bound=Job)


@dataclass
class Pool:
    """Pool each bag's rows of the table into `results`."""

    bags: Bags
    results: np.ndarray
    tag: Any  # whatever the task needs to carry on afterwards

    @property
    def nbytes(self) -> int:
        return self.bags.members.nbytes + self.results.nbytes + 32 * len(self.results)

    def absorb(self, block: Any, rows: range | None) -> None:
        bags = self.bags if rows is None else self.bags.within(rows.start, len(rows))
        block.pool(bags, self.results)


@dataclass
class Take:
    """Copy the table's rows `wanted` into `results`."""

    wanted: np.ndarray
    results: np.ndarray
    tag: Any

    @property
    def nbytes(self) -> int:
        return self.wanted.nbytes + self.results.nbytes

    def absorb(self, block: Any, rows: range | None) -> None:
        block.gather(rows, self.wanted, self.results)


def sweep(
    table: ColumnRange, jobs: Iterable[J], budget: Budget, room: float, sharers: int = 1
) -> Iterator[J]:
    """Finish each job, in order. All of a task's threads and `sharers` have `room` bytes."""
    like, kind = table.like, block_kind(budget)
    chunk_bytes = kind.widening * like.chunk_rows * max(table.width * like.dtype.itemsize, 16)
    if kind is not NumbaBlock and budget.gpu_bytes and room < np.inf:
        room = 0.8 * budget.gpu_bytes
    if len(like.chunks) * chunk_bytes <= room:
        whole = once(table.name, partial(load_block, like, table.width, table.read, budget))
        for job in jobs:
            job.absorb(whole, None)
            yield job
        return
    room //= budget.threads * sharers
    count = max(int(room // 3 // chunk_bytes), 1)
    for group in _groups(jobs, room - count * chunk_bytes):
        block = kind(count * like.chunk_rows, table.width, like.dtype)
        for first in like.chunks[::count]:
            start = like.span(first).start
            for chunk in like.chunks[first : first + count]:
                stop = like.span(chunk).stop
                block.put(slice(like.span(chunk).start - start, stop - start), table.read(chunk))
            for job in group:
                job.absorb(block, range(start, stop))
        del block
        while group:
            yield group.pop(0)


def load_block(like: Table, width: int, read: Callable[[int], np.ndarray], budget: Budget) -> Any:
    """Every chunk that `read` gives, with the rows and type of `like`, where the backend pools."""
    block = block_kind(budget)(like.rows, width, like.dtype)
    in_threads(lambda chunk: block.put(like.span(chunk), read(chunk)), like.chunks, budget.threads)
    return block


def block_kind(budget: Budget) -> Any:
    if budget.backend == "numba":
        return NumbaBlock
    from satg_scale.kernels.torch_bags import TorchBlock, TorchSparseBlock

    return TorchBlock if budget.backend == "cuda" else TorchSparseBlock


def _groups(jobs: Iterable[J], room: float) -> Iterator[list[J]]:
    group, size = [], 0
    for job in jobs:
        group.append(job)
        size += job.nbytes
        if size >= room:
            yield group
            group, size = [], 0
    if group:
        yield group
