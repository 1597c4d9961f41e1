"""Random access to a stored table within a memory budget.

A task states what it needs of the table as jobs. If the table fits, it is loaded once. If not, as
many jobs as fit wait while the table passes by in blocks. The results are the same to the bit.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from satg_scale.kernels.bags import Bags, NumbaBlock, take_rows
from satg_scale.kernels.simd import TILE
from satg_scale.store import Table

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

    def absorb(self, block: np.ndarray, rows: range | None) -> None:
        take_rows(block, rows.start if rows else 0, self.wanted, self.results)


def sweep(
    table: Table,
    jobs: Iterable[J],
    room: int,
    prepare: Callable[[np.ndarray, int], Any] | None = None,
) -> Iterator[J]:
    """Finish each job, in order, in about `room` bytes. Pools need a `prepare` for each block."""
    width = held_width(table.width) if prepare else table.width
    chunk_bytes = table.chunk_rows * width * table.dtype.itemsize
    prepare = prepare or (lambda block, first: block)
    if len(table.chunks) * chunk_bytes <= room:
        whole = prepare(table.load(), 0)
        for job in jobs:
            job.absorb(whole, None)
            yield job
        return
    block_chunks = max(room // 3 // chunk_bytes, 1)
    for group in _groups(jobs, room - block_chunks * chunk_bytes):
        for first, values in table.blocks(block_chunks):
            block = prepare(values, first)
            for job in group:
                job.absorb(block, range(first, first + len(values)))
        del block, values
        while group:
            yield group.pop(0)


def held_width(width: int) -> int:
    """The columns in memory during a pool, which pads a copy of a table narrower than a tile."""
    return width if width >= TILE else width + TILE


def pooling(backend: str) -> Callable[[np.ndarray, int], Any]:
    """The `prepare` of a sweep whose jobs are pools."""
    kind: Any = NumbaBlock
    if backend != "numba":
        from satg_scale.kernels.torch_bags import TorchBlock, TorchSparseBlock

        kind = TorchBlock if backend == "cuda" else TorchSparseBlock
    return lambda block, first: kind(block)


def _groups(jobs: Iterable[J], room: int) -> Iterator[list[J]]:
    group, size = [], 0
    for job in jobs:
        group.append(job)
        size += job.nbytes
        if size >= room:
            yield group
            group, size = [], 0
    if group:
        yield group
