"""A sparse row block times a dense table: the kernel under every hop.

A *bag* is a list of table rows in ascending order. Pooling it adds those rows up (a float16 table
into float32 results) or takes their element-wise minimum (unsigned integers). Rows are pooled
strictly in order, so passing over the table in blocks gives the same bits as one pass.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from satg_scale.kernels.simd import combine, load_tile, prefetch, store_tile

LINE = 64  # bytes of a cache line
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

    def take(self, bags: np.ndarray) -> "Bags":
        taken = Bags.of(sizes := self.sizes[bags], self.members)
        shifts = np.repeat(self.offsets[bags] - taken.offsets[:-1], sizes)
        return Bags(taken.offsets, self.members[shifts + np.arange(len(shifts))])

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
    """Rows of a table, held in memory to be pooled on the CPU."""

    widening = 1  # bytes held for each byte stored

    def __init__(self, rows: int, width: int, dtype: np.dtype) -> None:
        self._width, size = width, dtype.itemsize
        self._lanes = (0,) * (tile_bytes(width * size) // size)
        held = max(width, len(self._lanes))
        raw = np.zeros(rows * held * size + LINE, np.uint8)
        aligned = raw[-raw.ctypes.data % LINE :][: len(raw) - LINE]  # so that rows straddle fewer
        self._values = aligned.view(dtype).reshape(rows, held)
        self._bits = self._values.view(np.uint16) if dtype == np.float16 else self._values

    def put(self, rows: slice, values: np.ndarray) -> None:
        self._values[rows, : self._width] = values

    def take(self, rows: slice | np.ndarray) -> np.ndarray:
        return np.array(self._values[rows, : self._width])

    def pool(self, bags: Bags, results: np.ndarray) -> None:
        """Pool each bag's rows into its row of `results`."""
        missing = len(self._lanes) - self._width
        padded = np.pad(results, ((0, 0), (0, missing))) if missing > 0 else results
        _pool(bags.offsets, bags.members, self._bits, padded, self._lanes)
        if padded is not results:
            results[:] = padded[:, : self._width]

    def gather(self, rows: range | None, wanted: np.ndarray, results: np.ndarray) -> None:
        """Copy those `wanted` rows that lie in this block, which holds `rows` or all."""
        out = results.view(self._bits.dtype).reshape(wanted.size, self._width)
        held = rows or range(len(self._bits))
        _take(self._bits[: len(held)], held.start, wanted.reshape(-1), out, self._lanes)


def tile_bytes(row: int) -> int:
    """A cache line, or the half or quarter of one that holds a row of so many bytes."""
    return min(max(1 << (row - 1).bit_length(), LINE // 4), LINE)


@njit(cache=True, nogil=True)
def _pool(
    offsets: np.ndarray, members: np.ndarray, table: np.ndarray, out: np.ndarray, lanes: tuple
) -> None:
    width, last = table.shape[1], len(members) - 1
    tail = width - len(lanes)  # the last tile overlaps the one before, and so is loaded first
    for bag in range(len(offsets) - 1):
        for start in range(offsets[bag], offsets[bag + 1], _RUN):
            stop = min(start + _RUN, offsets[bag + 1])
            end = load_tile(out, bag, tail, lanes)
            for column in range(0, tail, len(lanes)):
                tile = load_tile(out, bag, column, lanes)
                for at in range(start, stop):
                    prefetch(table, members[np.uint64(min(at + _AHEAD, last))], column)
                    tile = combine(tile, load_tile(table, members[np.uint64(at)], column, lanes))
                store_tile(out, bag, column, tile)
            for at in range(start, stop):
                coming = members[np.uint64(min(at + _AHEAD, last))]
                prefetch(table, coming, tail)
                prefetch(table, coming, width - 1)
                end = combine(end, load_tile(table, members[np.uint64(at)], tail, lanes))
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


@njit(cache=True, nogil=True)
def _take(block: np.ndarray, first: int, wanted: np.ndarray, out: np.ndarray, lanes: tuple) -> None:
    for at in range(len(wanted)):
        coming, row = wanted[min(at + _AHEAD, len(wanted) - 1)] - first, wanted[at] - first
        if 0 <= coming < len(block):
            prefetch(block, coming, 0)
        if 0 <= row < len(block):
            if out.shape[1] == len(lanes):
                store_tile(out, at, 0, load_tile(block, row, 0, lanes))
            else:
                for column in range(out.shape[1]):
                    out[at, column] = block[row, column]
