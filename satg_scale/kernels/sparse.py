"""Walks of rows that are mostly zeros, with the same sums and roundings as dense ones."""

import threading

import numpy as np
from numba import njit

from satg_scale.kernels.csr import CSR
from satg_scale.kernels.half import LARGEST
from satg_scale.kernels.simd import narrow, prefetch, widen

MOST_COLUMNS = 2**16
_SIZE_BITS, _AHEAD = 17, 16
_SIZE = 2**_SIZE_BITS - 1


class SparseRows:
    """Positive float16 values. An entry is column << 16 | bits, and threads may add rows."""

    def __init__(self, rows: int, capacity: int) -> None:
        self.index = np.empty((rows, 1), np.int64)  # first entry << _SIZE_BITS | entries
        self.entries = np.empty(capacity, np.uint32)
        self._used, self._lock = 0, threading.Lock()

    def put(self, rows: slice, sizes: np.ndarray, entries: np.ndarray) -> None:
        with self._lock:
            first, self._used = self._used, self._used + len(entries)
        self.entries[first : first + len(entries)] = entries
        self.index[rows, 0] = (first + np.cumsum(sizes) - sizes) << _SIZE_BITS | sizes

    def put_one_hot(self, rows: slice, columns: np.ndarray, values: np.ndarray) -> None:
        """A negative column is an empty row."""
        filled = columns >= 0
        bits = values[filled].astype(np.float16).view(np.uint16)
        self.put(rows, filled.astype(np.int64), columns[filled] << 16 | bits)

    def step(
        self, lists: CSR, rows: np.ndarray, weights: np.ndarray, width: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """These rows after a hop, weighted for the next: their sizes and entries."""
        return _step(self.index, self.entries, *lists, rows, weights, width)

    def seen(
        self,
        lists: CSR,
        rows: np.ndarray,
        weights: np.ndarray,
        hidden: np.ndarray,
        folds: int,
        classes: int,
    ) -> np.ndarray:
        """These rows after a hop, dense, with the folds added up but for each one's `hidden`."""
        out = np.zeros((len(rows), classes), np.float32)
        _seen(self.index, self.entries, *lists, rows, weights, hidden, folds, out)
        return out


@njit(cache=True, nogil=True)
def _add(
    index: np.ndarray,
    entries: np.ndarray,
    members: np.ndarray,
    row: int,
    start: int,
    stop: int,
    sums: np.ndarray,
    touched: np.ndarray,
) -> int:
    """Add a row and its neighbours' rows to `sums`, and list the columns that were zero."""
    count, lines = 0, entries.reshape(-1, 1)
    for at in range(start - 1, stop):
        if at + _AHEAD < len(members):
            prefetch(index, members[at + _AHEAD], 0)
            prefetch(lines, index[members[at + _AHEAD // 2], 0] >> _SIZE_BITS, 0)
        where = index[row if at < start else members[at], 0]
        for place in range(where >> _SIZE_BITS, (where >> _SIZE_BITS) + (where & _SIZE)):
            entry = entries[np.uint64(place)]
            column = np.uint64(entry >> 16)
            touched[count] = column
            count += sums[column] == 0
            sums[column] += widen(np.uint16(entry))
    return count


@njit(cache=True, nogil=True)
def _step(
    index: np.ndarray,
    entries: np.ndarray,
    offsets: np.ndarray,
    members: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    width: int,
) -> tuple[np.ndarray, np.ndarray]:
    sums, touched = np.zeros(width, np.float32), np.empty(width + 1, np.uint32)
    sizes, out, used = np.zeros(len(rows), np.int64), np.empty(2**16 + width, np.uint32), 0
    for i, row in enumerate(rows):
        if used + width > len(out):
            out = np.concatenate((out, out))
        count = _add(index, entries, members, row, offsets[i], offsets[i + 1], sums, touched)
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
def _seen(
    index: np.ndarray,
    entries: np.ndarray,
    offsets: np.ndarray,
    members: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    hidden: np.ndarray,
    folds: int,
    out: np.ndarray,
) -> None:
    classes = out.shape[1]
    sums, touched = np.zeros(folds * classes, np.float32), np.empty(folds * classes + 1, np.uint32)
    for i, row in enumerate(rows):
        count = _add(index, entries, members, row, offsets[i], offsets[i + 1], sums, touched)
        if count:
            for fold in range(folds):
                if fold != hidden[i]:
                    part, result, weight = sums[fold * classes :], out[i], weights[i]
                    for column in range(classes):
                        result[column] += part[column] * weight
            sums[:] = 0
