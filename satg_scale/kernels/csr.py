"""A sparse row block times a dense table: the kernel under every hop.

A *bag* is a list of table rows in ascending order. Pooling it adds those rows up (a float16 table
into float32 results) or takes their element-wise minimum (unsigned integers). Rows are pooled
strictly in order, and each column alone, so any slice of the columns gives the same bits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from satg_scale.kernels.simd import combine, load_tile, prefetch, store_tile

LINE = 64  # bytes of a cache line
_RUN = 8  # members pooled into one tile before moving to the next
_AHEAD = 24  # how many members ahead of the pool their rows are fetched


class CSR(NamedTuple):
    """Bag i holds members[offsets[i] : offsets[i + 1]]."""

    offsets: np.ndarray  # int64
    members: np.ndarray  # int32

    @classmethod
    def of(cls, sizes: np.ndarray, members: np.ndarray) -> "CSR":
        offsets = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, out=offsets[1:])
        return cls(offsets, members)

    @classmethod
    def join(cls, parts: Sequence["CSR"]) -> "CSR":
        if len(parts) == 1:
            return parts[0]
        sizes = np.concatenate([part.sizes for part in parts])
        return cls.of(sizes, np.concatenate([part.members for part in parts]))

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    def between(self, start: int, stop: int) -> "CSR":
        """Bags start to stop - 1."""
        offsets = self.offsets[start : stop + 1]
        return CSR(offsets - offsets[0], self.members[offsets[0] : offsets[-1]])

    def take(self, bags: np.ndarray) -> "CSR":
        taken = CSR.of(sizes := self.sizes[bags], self.members)
        shifts = np.repeat(self.offsets[bags] - taken.offsets[:-1], sizes)
        return CSR(taken.offsets, self.members[shifts + np.arange(len(shifts))])

    def cut(self, size: int) -> tuple["CSR", np.ndarray]:
        """Pieces of at most `size` members, and each bag's first piece. Every bag has one."""
        pieces = np.maximum(-(-self.sizes // size), 1)
        firsts = np.cumsum(pieces) - pieces
        starts = np.repeat(self.offsets[:-1] - firsts * size, pieces)
        starts += np.arange(len(starts)) * size
        return CSR(np.append(starts, self.offsets[-1]), self.members), firsts


class NumbaBlock:
    """Rows of a table, held in memory to be pooled on the CPU."""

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

    def pool(self, bags: CSR, results: np.ndarray) -> None:
        """Pool each bag's rows into its row of `results`."""
        missing = len(self._lanes) - self._width
        padded = np.pad(results, ((0, 0), (0, missing))) if missing > 0 else results
        _pool(bags.offsets, bags.members, self._bits, padded, self._lanes)
        if padded is not results:
            results[:] = padded[:, : self._width]

    def gather(self, wanted: np.ndarray) -> np.ndarray:
        """As `take`, and quicker for scattered rows. They may come in an array of any shape."""
        out = np.empty((wanted.size, self._bits.shape[1]), self._bits.dtype)
        _gather(self._bits, wanted.reshape(-1), out, self._lanes)
        return out.view(self._values.dtype).reshape(*wanted.shape, -1)[..., : self._width]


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
def _gather(table: np.ndarray, wanted: np.ndarray, out: np.ndarray, lanes: tuple) -> None:
    tail = table.shape[1] - len(lanes)
    for at in range(len(wanted)):
        prefetch(table, wanted[min(at + _AHEAD, len(wanted) - 1)], 0)
        for column in range(0, tail, len(lanes)):
            store_tile(out, at, column, load_tile(table, wanted[at], column, lanes))
        store_tile(out, at, tail, load_tile(table, wanted[at], tail, lanes))
