"""Random walks of *truncated* rows, whose cost does not grow with the number of columns.

A truncated row is four 32-bit slots. The first is its mass in float32: the chance of meeting a
label at all. The others are its three entries of greatest magnitude, each as column << 16 | the
value's bits in bfloat16, which has the range for the faintest signal. An empty slot is 0.
Tables have the shape (nodes, folds, SLOTS), and no fold's rows bear on another's.
"""

from typing import Any

import numpy as np
from numba import njit

from satg_scale.kernels.simd import as_bits, as_float, prefetch

SLOTS = 4
_PREFETCH_DISTANCE = 16


def truncate(vectors: np.ndarray, salts: np.ndarray) -> np.ndarray:
    """Return a truncated row of mass 1 for each of these dense ones. Its salt breaks its ties."""
    rows = np.zeros((len(vectors), SLOTS), np.uint32)
    rows[:, 0] = np.float32(1).view(np.uint32)
    _truncate(np.array(vectors, np.float32), salts.astype(np.uint64), rows)
    return rows


def one_hot(columns: np.ndarray) -> np.ndarray:
    """Return what `truncate` would for one-hot rows, without making those."""
    rows = truncate(np.ones((len(columns), 1)), columns)
    rows[:, 1] |= columns.astype(np.uint32) << 16
    return rows


@njit(cache=True, nogil=True)
def step(
    table: np.ndarray,
    offsets: np.ndarray,
    neighbours: np.ndarray,
    decay: float,
    width: int,
    rows: np.ndarray,
) -> None:
    """Add to each of the `rows` the mean of its neighbours' rows times `decay`, and truncate it."""
    folds, flat = table.shape[1], table.reshape(len(table), -1)
    sums, masses = np.zeros((folds, width), np.float32), np.zeros(folds, np.float32)
    for row in range(len(rows)):
        start, stop = offsets[row], offsets[row + 1]
        if start == stop:
            continue
        for at in range(start, stop):
            prefetch(flat, neighbours[min(at + _PREFETCH_DISTANCE, len(neighbours) - 1)], 0)
            node = np.uint64(neighbours[at])
            for fold in range(folds):
                masses[fold] += as_float(table[node, fold, 0])
                for slot in range(1, SLOTS):
                    entry = table[node, fold, slot]
                    sums[fold, np.uint64(entry >> 16)] += _value(entry)

        factor, salt = np.float32(decay / (stop - start)), np.uint64(neighbours[start])
        for fold in range(folds):
            rows[row, fold, 0] = as_bits(as_float(rows[row, fold, 0]) + factor * masses[fold])
            masses[fold] = 0
            own = rows[row, fold, 1], rows[row, fold, 2], rows[row, fold, 3]
            for entry in own:
                sums[fold, entry >> 16] += _value(entry) / factor
            kept = (np.uint64(0), np.uint64(0), np.uint64(0))
            if (stop - start) * (SLOTS - 1) >= width:
                for column in range(width):
                    kept = _offer(kept, column, factor * sums[fold, column], salt)
                    sums[fold, column] = 0
            else:  # Few columns were touched, so it is quicker to find them again.
                for entry in own:
                    kept = _take(kept, sums, fold, entry, factor, salt)
                for at in range(start, stop):
                    node = np.uint64(neighbours[np.uint64(at)])
                    for slot in range(1, SLOTS):
                        kept = _take(kept, sums, fold, table[node, fold, slot], factor, salt)
            for slot in range(1, SLOTS):
                rows[row, fold, slot] = np.uint32(kept[slot - 1])


@njit(cache=True, nogil=True)
def expand(rows: np.ndarray, hidden: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return dense rows and their masses, each summed over every fold but its `hidden` one."""
    sums, masses = np.zeros((len(rows), width), np.float32), np.zeros(len(rows), np.float32)
    for row in range(len(rows)):
        for fold in range(rows.shape[1]):
            if fold != hidden[row]:
                masses[row] += as_float(rows[row, fold, 0])
                for entry in rows[row, fold, 1:]:
                    sums[row, entry >> 16] += _value(entry)
    return sums, masses


@njit(cache=True, nogil=True)
def _truncate(vectors: np.ndarray, salts: np.ndarray, rows: np.ndarray) -> None:
    for row in range(len(vectors)):
        kept = (np.uint64(0), np.uint64(0), np.uint64(0))
        for column, value in enumerate(vectors[row]):
            kept = _offer(kept, column, value, salts[row])
        for slot in range(1, SLOTS):
            rows[row, slot] = np.uint32(kept[slot - 1])


@njit(cache=True, nogil=True, inline="always")
def _value(entry: int) -> float:
    return as_float(np.uint32(entry << 16))


@njit(cache=True, nogil=True, inline="always")
def _take(
    kept: tuple, sums: np.ndarray, fold: int, entry: int, factor: Any, salt: np.uint64
) -> tuple:
    """Offer the sum in an entry's column, and clear it."""
    column = np.uint64(entry >> 16)
    total, sums[fold, column] = sums[fold, column], 0
    return _offer(kept, column, factor * total, salt)


@njit(cache=True, nogil=True, inline="always")
def _offer(kept: tuple, column: Any, value: float, salt: np.uint64) -> tuple:
    """Return the three greatest entries, in order.

    Above its own bits each has its magnitude's, and then a hash, so that ties favour no column.
    """
    bits = (np.uint64(as_bits(np.float32(value))) + np.uint64(0x8000)) >> np.uint64(16)
    magnitude = bits & np.uint64(0x7FFF)
    first, second, third = kept
    if magnitude < max(third >> np.uint64(48), np.uint64(1)):  # One test is easier to predict.
        return kept
    scattered = (np.uint64(column) ^ salt) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(48)
    rank = magnitude << np.uint64(16) | scattered
    new = rank << np.uint64(32) | np.uint64(column) << np.uint64(16) | bits
    return max(first, new), max(second, min(first, new)), max(third, min(second, new))
