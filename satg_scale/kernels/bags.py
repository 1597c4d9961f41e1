"""A sparse row block times a dense table: the kernel under every hop.

A *bag* is a list of table rows in ascending order. Pooling it adds those rows up (a float16 table
into float32 results) or takes their element-wise minimum (unsigned integers). Rows are pooled
strictly in order, so passing over the table in blocks gives the same bits as one pass.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from satg_scale.kernels.simd import TILE, combine, load_tile, prefetch, store_tile

_RUN = 8  # members pooled into one tile before moving to the next
_AHEAD = 24  # how many members ahead of the pool their rows are fetched


class Bags(NamedTuple):
    """Bag i holds members[offsets[i] : offsets[i + 1]]."""

    offsets: np.ndarray  # int64
    members: np.ndarray  # int32

    @classmethod
    def of(cls, sizes: np.ndarray, members: np.ndarray) -> "Bags":
        offsets = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, out=offsets[1:])
        return cls(offsets, members)

    @classmethod
    def join(cls, parts: Sequence["Bags"]) -> "Bags":
        if len(parts) == 1:
            return parts[0]
        sizes = np.concatenate([part.sizes for part in parts])
        return cls.of(sizes, np.concatenate([part.members for part in parts]))

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    def between(self, start: int, stop: int) -> "Bags":
        """Bags start to stop - 1."""
        offsets = self.offsets[start : stop + 1]
        return Bags(offsets - offsets[0], self.members[offsets[0] : offsets[-1]])

    def within(self, first: int, rows: int) -> "Bags":
        """The members that lie in a block of the table, counted from the block's first row."""
        return Bags(*_within(self.offsets, self.members, first, rows))

    def cut(self, size: int) -> tuple["Bags", np.ndarray]:
        """Pieces of at most `size` members, and each bag's first piece. Every bag has one."""
        pieces = np.maximum(-(-self.sizes // size), 1)
        firsts = np.cumsum(pieces) - pieces
        starts = np.repeat(self.offsets[:-1] - firsts * size, pieces)
        starts += np.arange(len(starts)) * size
        return Bags(np.append(starts, self.offsets[-1]), self.members), firsts


class NumbaBlock:
    """A block of a table, ready to be pooled on the CPU."""

    def __init__(self, table: np.ndarray) -> None:
        self._table = _padded(table.view(np.uint16) if table.dtype == np.float16 else table)

    def pool(self, bags: Bags, results: np.ndarray) -> None:
        """Pool each bag's rows into its row of `results`."""
        padded = _padded(results)
        _pool(bags.offsets, bags.members, self._table, padded)
        if padded is not results:
            results[:] = padded[:, : results.shape[1]]


def _padded(table: np.ndarray) -> np.ndarray:
    missing = TILE - table.shape[1]
    return np.pad(table, ((0, 0), (0, missing))) if missing > 0 else table


@njit(cache=True, nogil=True)
def _pool(offsets: np.ndarray, members: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    width, last = table.shape[1], len(members) - 1
    tail = width - TILE  # the last tile overlaps the one before, and so is loaded first
    for bag in range(len(offsets) - 1):
        for start in range(offsets[bag], offsets[bag + 1], _RUN):
            stop = min(start + _RUN, offsets[bag + 1])
            end = load_tile(out, bag, tail)
            for column in range(0, tail, TILE):
                tile = load_tile(out, bag, column)
                for at in range(start, stop):
                    prefetch(table, members[np.uint64(min(at + _AHEAD, last))], column)
                    tile = combine(tile, load_tile(table, members[np.uint64(at)], column))
                store_tile(out, bag, column, tile)
            for at in range(start, stop):
                coming = members[np.uint64(min(at + _AHEAD, last))]
                prefetch(table, coming, tail)
                prefetch(table, coming, width - 1)
                end = combine(end, load_tile(table, members[np.uint64(at)], tail))
            store_tile(out, bag, tail, end)


@njit(cache=True, nogil=True)
def _within(
    offsets: np.ndarray, members: np.ndarray, first: int, rows: int
) -> tuple[np.ndarray, np.ndarray]:
    kept_offsets, kept = np.zeros_like(offsets), np.empty(len(members) + 1, np.int32)
    count = 0
    for bag in range(len(offsets) - 1):
        for at in range(offsets[bag], offsets[bag + 1]):
            row = members[at] - first
            kept[count] = row
            count += (row >= 0) & (row < rows)
        kept_offsets[bag + 1] = count
    return kept_offsets, kept[:count]


@njit(cache=True, nogil=True)
def add_pieces(sums: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """The float64 sum of each bag that `Bags.cut` took apart."""
    totals = np.zeros((len(firsts), sums.shape[1]))
    for bag in range(len(firsts)):
        total = totals[bag]
        for piece in sums[firsts[bag] : firsts[bag + 1] if bag + 1 < len(firsts) else len(sums)]:
            for column in range(len(total)):
                total[column] += piece[column]
    return totals


def take_rows(block: np.ndarray, first: int, wanted: np.ndarray, results: np.ndarray) -> None:
    """Copy those `wanted` rows of a table that lie in this block, which starts at row `first`."""
    block, results = block.view(np.uint16), results.view(np.uint16)
    _take(block, first, wanted.reshape(-1), results.reshape(wanted.size, block.shape[1]))


@njit(cache=True, nogil=True)
def _take(block: np.ndarray, first: int, wanted: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(wanted)):
        coming, row = wanted[min(at + _AHEAD, len(wanted) - 1)] - first, wanted[at] - first
        if 0 <= coming < len(block):
            prefetch(block, coming, 0)
        if 0 <= row < len(block):
            if block.shape[1] == TILE:
                store_tile(out, at, 0, load_tile(block, row, 0))
            else:
                for column in range(block.shape[1]):
                    out[at, column] = block[row, column]
