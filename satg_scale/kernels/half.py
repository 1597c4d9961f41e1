"""Conversions of arrays to and from float16, which are several times quicker than NumPy's."""

import numpy as np
from numba import njit

from satg_scale.kernels.simd import narrow, widen

LARGEST = 65_504.0


def to_float16(values: np.ndarray) -> np.ndarray:
    """Round to float16. Values beyond its range become its largest, never infinity."""
    values = np.ascontiguousarray(values, np.float32)
    result = np.empty(values.shape, np.float16)
    _narrow(values.reshape(-1), result.reshape(-1).view(np.uint16))
    return result


def to_float32(values: np.ndarray) -> np.ndarray:
    result = np.empty(values.shape, np.float32)
    _widen(np.ascontiguousarray(values).reshape(-1).view(np.uint16), result.reshape(-1))
    return result


def scale_rows(table: np.ndarray, factors: np.ndarray) -> None:
    """Multiply each row of a float16 table by its float32 factor, in place."""
    _scale(table.view(np.uint16), factors)


@njit(cache=True, nogil=True)
def _narrow(values: np.ndarray, bits: np.ndarray) -> None:
    largest = np.float32(LARGEST)
    for i in range(len(values)):
        bits[i] = narrow(min(max(values[i], -largest), largest))


@njit(cache=True, nogil=True)
def _widen(bits: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(bits)):
        values[i] = widen(bits[i])


@njit(cache=True, nogil=True)
def _scale(bits: np.ndarray, factors: np.ndarray) -> None:
    for i in range(len(bits)):
        row = bits[i]
        factor = factors[i]
        for column in range(len(row)):
            row[column] = narrow(widen(row[column]) * factor)
