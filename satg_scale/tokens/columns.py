"""Slices of a table's columns, and loading one for every node so that it can be pooled."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import Budget, in_threads, load_once
from satg_scale.graph import Relation
from satg_scale.kernels.backend import backend_named
from satg_scale.kernels.csr import CSR
from satg_scale.store import Table


@dataclass(frozen=True)
class ColumnRange:
    """Consecutive columns of some tables that lie side by side."""

    tables: tuple[Table, ...]
    start: int
    stop: int

    @classmethod
    def of(cls, *tables: Table) -> "ColumnRange":
        return cls(tables, 0, sum(table.width for table in tables))

    @property
    def width(self) -> int:
        return self.stop - self.start

    def select(self, columns: slice) -> "ColumnRange":
        return replace(self, start=columns.start, stop=columns.stop)

    def read(self, chunk: int, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        parts, first = [], 0
        for table in self.tables:
            if first < self.stop and first + table.width > self.start:
                columns = slice(max(self.start - first, 0), self.stop - first)
                parts.append(table.read(chunk)[rows, columns])
            first += table.width
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def read_columns(self, columns: slice, chunk: int) -> np.ndarray:
        return self.select(columns).read(chunk)

    def load(self, budget: Budget) -> Any:
        """Return these columns of every row as a block, which all of a task's threads share."""
        like = self.tables[0]
        return load_once(like.name, partial(load_block, like, self.width, self.read, budget))


def load_block(like: Table, width: int, read: Callable[[int], np.ndarray], budget: Budget) -> Any:
    """Put every chunk that `read` gives where the backend pools, with the shape of `like`."""
    block = backend_named(budget.backend).block(like.rows, width, like.dtype)
    in_threads(lambda chunk: block.put(like.span(chunk), read(chunk)), like.chunks, budget.threads)
    return block


def neighbour_lists(relation: Relation, chunk: int, budget: Budget) -> CSR:
    """Return a chunk's lists as the backend pools by them. A GPU may have them already."""
    read = partial(relation.read, chunk)
    return backend_named(budget.backend).lists(relation.chunk_digest(chunk), read)
