"""Random access to a stored table within a memory budget.

A task states what it needs of the table as jobs. If the table fits, it is loaded once. If not, as
many jobs as fit wait while the table passes by in blocks. The results are the same to the bit.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from satg_scale.kernels.bags import Bags, NumbaBlock
from satg_scale.kernels.simd import TILE
from satg_scale.store.table import Table

BATCH_BYTES = 4 * 2**20  # a job's results: small enough to stay in cache


class Job(Protocol):
    @property
    def nbytes(self) -> int: ...
    def absorb(self, block: Any, rows: range | None) -> None: ...


J = TypeVar("J", bound=Job)


@dataclass
class Fold:
    """Fold each bag's rows of the table into `results`."""

    bags: Bags
    results: np.ndarray
    tag: Any  # whatever the task needs to carry on afterwards

    @property
    def nbytes(self) -> int:
        return self.bags.members.nbytes + self.results.nbytes + 32 * len(self.results)

    def absorb(self, block: Any, rows: range | None) -> None:
        bags = self.bags if rows is None else self.bags.within(rows.start, len(rows))
        block.fold(bags, self.results)


@dataclass
class Take:
    """Copy the table's rows `wanted` into `results`."""

    wanted: np.ndarray
    results: np.ndarray
    tag: Any

    @property
    def nbytes(self) -> int:
        return 2 * self.wanted.nbytes + self.results.nbytes

    def absorb(self, block: np.ndarray, rows: range | None) -> None:
        if rows is None:
            np.take(block, self.wanted, axis=0, out=self.results, mode="clip")
        else:
            here = (self.wanted >= rows.start) & (self.wanted < rows.stop)
            self.results[here] = block[self.wanted[here] - rows.start]


def sweep(
    table: Table,
    jobs: Iterable[J],
    room: int,
    prepare: Callable[[np.ndarray, int], Any] = lambda block, first: block,
) -> Iterator[J]:
    """Finish each job, in order, in about `room` bytes. `prepare` sees each block first."""
    chunk_bytes = held_bytes(table.chunk_rows, table.width, table.dtype.itemsize)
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


def held_bytes(rows: int, width: int, itemsize: int) -> int:
    """What rows take while they are folded: a table narrower than a tile gets a padded copy."""
    return rows * itemsize * (width if width >= TILE else width + TILE)


def folding(backend: str) -> Callable[[np.ndarray, int], Any]:
    """The `prepare` of a sweep whose jobs are folds."""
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
