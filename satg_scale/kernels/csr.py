"""The product of a sparse matrix and a dense table, which is the kernel under every hop.

Each row of the matrix lists rows of the table in ascending order. To pool them is to add them up
(a float16 table, into float32 results) or to take their element-wise minimum (unsigned integers).
They are pooled strictly in order, and each column alone, so any slice of the columns gives the
same bits.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import DTypeLike

from satg_scale.kernels.simd import combine, load_tile, prefetch, store_tile

CACHE_LINE_BYTES = 64
_ROWS_PER_PASS = 8  # This many table rows are pooled into one tile before the next tile starts.
_PREFETCH_DISTANCE = 24  # A table row is fetched this many indices before it is needed.


class CSR(NamedTuple):
    """A compressed sparse row matrix without values.

    Row i holds the column indices from position offsets[i] up to offsets[i + 1].
    """

    offsets: np.ndarray  # int64
    indices: np.ndarray  # int32

    @classmethod
    def of(cls, sizes: np.ndarray, indices: np.ndarray) -> "CSR":
        """Build a matrix from the number of indices in each row, and the indices end to end."""
        offsets = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, out=offsets[1:])
        return cls(offsets, indices)

    @classmethod
    def join(cls, parts: Sequence["CSR"]) -> "CSR":
        """Stack the rows of several matrices."""
        if len(parts) == 1:
            return parts[0]
        sizes = np.concatenate([part.sizes for part in parts])
        return cls.of(sizes, np.concatenate([part.indices for part in parts]))

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    def between(self, start: int, stop: int) -> "CSR":
        """Return the rows from `start` up to `stop`."""
        offsets = self.offsets[start : stop + 1]
        return CSR(offsets - offsets[0], self.indices[offsets[0] : offsets[-1]])

    def take(self, rows: np.ndarray) -> "CSR":
        sizes = self.sizes[rows]
        taken = CSR.of(sizes, self.indices)
        shifts = np.repeat(self.offsets[rows] - taken.offsets[:-1], sizes)
        return CSR(taken.offsets, self.indices[shifts + np.arange(len(shifts))])

    def split_rows(self, size: int) -> tuple["CSR", np.ndarray]:
        """Split each row into one or more pieces of at most `size` indices.

        Return a matrix with a row for each piece, and the number of each old row's first piece.
        """
        pieces = np.maximum(-(-self.sizes // size), 1)
        firsts = np.cumsum(pieces) - pieces
        starts = np.repeat(self.offsets[:-1] - firsts * size, pieces)
        starts += np.arange(len(starts)) * size
        return CSR(np.append(starts, self.offsets[-1]), self.indices), firsts


class NumbaBlock:
    """A dense table that is held in memory and pooled on the CPU."""

    def __init__(self, rows: int, width: int, dtype: np.dtype) -> None:
        self._width = width
        # Numba compiles a tuple's length in, so this tuple fixes the width of a tile.
        self._lanes = (0,) * (_tile_bytes(width * dtype.itemsize) // dtype.itemsize)
        padded_width = max(width, len(self._lanes))
        self._values = aligned_zeros((rows, padded_width), dtype)
        self._bits = self._values.view(np.uint16) if dtype == np.float16 else self._values

    def put(self, rows: slice, values: np.ndarray) -> None:
        self._values[rows, : self._width] = values

    def take(self, rows: slice | np.ndarray) -> np.ndarray:
        return np.array(self._values[rows, : self._width])

    def pool(self, matrix: CSR, results: np.ndarray) -> None:
        """Pool the table rows that each row of `matrix` lists into that row of `results`."""
        missing = len(self._lanes) - self._width
        padded = np.pad(results, ((0, 0), (0, missing))) if missing > 0 else results
        _pool(matrix.offsets, matrix.indices, self._bits, padded, self._lanes)
        if padded is not results:
            results[:] = padded[:, : self._width]

    def gather(self, rows: np.ndarray) -> np.ndarray:
        """Return the rows in an array of any shape. For scattered rows, this beats `take`."""
        out = np.empty((rows.size, self._bits.shape[1]), self._bits.dtype)
        _gather(self._bits, rows.reshape(-1), out, self._lanes)
        return out.view(self._values.dtype).reshape(*rows.shape, -1)[..., : self._width]


def _tile_bytes(row_bytes: int) -> int:
    """Return the size of a cache line, or of the half or quarter of one that holds a row."""
    return min(max(1 << (row_bytes - 1).bit_length(), CACHE_LINE_BYTES // 4), CACHE_LINE_BYTES)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return zeros that start on a cache line, so that rows straddle fewer lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % CACHE_LINE_BYTES
    return buffer[start : start + size].view(dtype).reshape(shape)


@njit(cache=True, nogil=True)
def _pool(
    offsets: np.ndarray, indices: np.ndarray, table: np.ndarray, out: np.ndarray, lanes: tuple
) -> None:
    width = table.shape[1]
    last = len(indices) - 1
    tail = width - len(lanes)  # The last tile overlaps the one before, so it is loaded first.
    for row in range(len(offsets) - 1):
        for start in range(offsets[row], offsets[row + 1], _ROWS_PER_PASS):
            stop = min(start + _ROWS_PER_PASS, offsets[row + 1])
            last_tile = load_tile(out, row, tail, lanes)
            for column in range(0, tail, len(lanes)):
                tile = load_tile(out, row, column, lanes)
                for at in range(start, stop):
                    coming = indices[np.uint64(min(at + _PREFETCH_DISTANCE, last))]
                    prefetch(table, coming, column)
                    tile = combine(tile, load_tile(table, indices[np.uint64(at)], column, lanes))
                store_tile(out, row, column, tile)
            for at in range(start, stop):
                coming = indices[np.uint64(min(at + _PREFETCH_DISTANCE, last))]
                prefetch(table, coming, tail)
                prefetch(table, coming, width - 1)
                last_tile = combine(
                    last_tile, load_tile(table, indices[np.uint64(at)], tail, lanes)
                )
            store_tile(out, row, tail, last_tile)


@njit(cache=True, nogil=True)
def add_pieces(sums: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """Add up, in float64, the sums over the pieces into which each row of a CSR was split."""
    totals = np.zeros((len(firsts), sums.shape[1]))
    for row in range(len(firsts)):
        total = totals[row]
        stop = firsts[row + 1] if row + 1 < len(firsts) else len(sums)
        for piece in sums[firsts[row] : stop]:
            for column in range(len(total)):
                total[column] += piece[column]
    return totals


@njit(cache=True, nogil=True)
def _gather(table: np.ndarray, rows: np.ndarray, out: np.ndarray, lanes: tuple) -> None:
    tail = table.shape[1] - len(lanes)
    for at in range(len(rows)):
        prefetch(table, rows[min(at + _PREFETCH_DISTANCE, len(rows) - 1)], 0)
        for column in range(0, tail, len(lanes)):
            store_tile(out, at, column, load_tile(table, rows[at], column, lanes))
        store_tile(out, at, tail, load_tile(table, rows[at], tail, lanes))
