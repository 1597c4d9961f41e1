"""Propagate rows that are mostly zeros, with the same sums and roundings as dense rows get."""

import threading

import numpy as np
from numba import njit

from satg_scale.kernels.csr import CSR
from satg_scale.kernels.half import LARGEST
from satg_scale.kernels.simd import narrow, prefetch, widen

MAX_SPARSE_COLUMNS = 2**16
_SIZE_BITS = 17
_SIZE_MASK = 2**_SIZE_BITS - 1
_PREFETCH_DISTANCE = 16


class SparseRows:
    """A sparse matrix of positive float16 values, to which several threads may add rows.

    An entry is column << 16 | the value's bits. A row's extent is its first entry's position
    << _SIZE_BITS | its number of entries.
    """

    def __init__(self, rows: int, capacity: int) -> None:
        self._extents = np.empty((rows, 1), np.int64)
        self._entries = np.empty(capacity, np.uint32)
        self._used = 0
        self._lock = threading.Lock()

    def put(self, rows: slice, sizes: np.ndarray, entries: np.ndarray) -> None:
        with self._lock:
            first = self._used
            self._used += len(entries)
        self._entries[first : first + len(entries)] = entries
        self._extents[rows, 0] = (first + np.cumsum(sizes) - sizes) << _SIZE_BITS | sizes

    def put_one_hot(self, rows: slice, columns: np.ndarray, values: np.ndarray) -> None:
        """Store rows of one value each. A negative column stands for an empty row."""
        filled = columns >= 0
        bits = values[filled].astype(np.float16).view(np.uint16)
        self.put(rows, filled.astype(np.int64), columns[filled] << 16 | bits)

    def step(
        self, adjacency: CSR, rows: np.ndarray, weights: np.ndarray, width: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the sizes and entries of these rows after a hop, weighted for the next hop."""
        return _step(self._extents, self._entries, *adjacency, rows, weights, width)

    def step_out_of_fold(
        self,
        adjacency: CSR,
        rows: np.ndarray,
        weights: np.ndarray,
        hidden: np.ndarray,
        folds: int,
        classes: int,
    ) -> np.ndarray:
        """Return these rows after a hop, dense, summed over every fold but a row's `hidden` one."""
        out = np.zeros((len(rows), classes), np.float32)
        _step_out_of_fold(
            self._extents, self._entries, *adjacency, rows, weights, hidden, folds, out
        )
        return out


@njit(cache=True, nogil=True)
def _accumulate(
    extents: np.ndarray,
    entries: np.ndarray,
    neighbours: np.ndarray,
    row: int,
    start: int,
    stop: int,
    sums: np.ndarray,
    touched: np.ndarray,
) -> int:
    """Add a row and its neighbours' rows to `sums`, and list the columns that were zero."""
    count = 0
    as_matrix = entries.reshape(-1, 1)  # `prefetch` takes a matrix.
    for at in range(start - 1, stop):
        if at + _PREFETCH_DISTANCE < len(neighbours):
            prefetch(extents, neighbours[at + _PREFETCH_DISTANCE], 0)
            prefetch(
                as_matrix, extents[neighbours[at + _PREFETCH_DISTANCE // 2], 0] >> _SIZE_BITS, 0
            )
        extent = extents[row if at < start else neighbours[at], 0]
        first = extent >> _SIZE_BITS
        for position in range(first, first + (extent & _SIZE_MASK)):
            entry = entries[np.uint64(position)]
            column = np.uint64(entry >> 16)
            touched[count] = column
            count += sums[column] == 0
            sums[column] += widen(np.uint16(entry))
    return count


@njit(cache=True, nogil=True)
def _step(
    extents: np.ndarray,
    entries: np.ndarray,
    offsets: np.ndarray,
    neighbours: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    width: int,
) -> tuple[np.ndarray, np.ndarray]:
    sums = np.zeros(width, np.float32)
    touched = np.empty(width + 1, np.uint32)
    sizes = np.zeros(len(rows), np.int64)
    out = np.empty(2**16 + width, np.uint32)
    used = 0
    for i, row in enumerate(rows):
        if used + width > len(out):
            out = np.concatenate((out, out))
        count = _accumulate(
            extents, entries, neighbours, row, offsets[i], offsets[i + 1], sums, touched
        )
        for column in touched[:count]:
            value = widen(narrow(min(sums[column] * weights[i], np.float32(LARGEST))))
            sums[column] = 0
            bits = narrow(value * weights[i])
            if bits:
                out[used + sizes[i]] = column << 16 | bits
                sizes[i] += 1
        used += sizes[i]
    return sizes, out[:used]


@njit(cache=True, nogil=True)
def _step_out_of_fold(
    extents: np.ndarray,
    entries: np.ndarray,
    offsets: np.ndarray,
    neighbours: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    hidden: np.ndarray,
    folds: int,
    out: np.ndarray,
) -> None:
    classes = out.shape[1]
    sums = np.zeros(folds * classes, np.float32)
    touched = np.empty(folds * classes + 1, np.uint32)
    for i, row in enumerate(rows):
        count = _accumulate(
            extents, entries, neighbours, row, offsets[i], offsets[i + 1], sums, touched
        )
        if count:
            for fold in range(folds):
                if fold != hidden[i]:
                    part = sums[fold * classes :]
                    result = out[i]
                    weight = weights[i]
                    for column in range(classes):
                        result[column] += part[column] * weight
            sums[:] = 0
