"""The rule that brings feature columns to a common scale and into float16's range."""

import numpy as np
from numba import njit

from satg_scale.kernels.half import LARGEST

MOMENTS = 5  # rows, non-zero rows, mean, squared deviations, largest magnitude


@njit(cache=True, nogil=True)
def moments(values: np.ndarray) -> np.ndarray:
    """The MOMENTS of each column of one chunk, in float64."""
    rows, width = values.shape
    result = np.zeros((MOMENTS, width))
    count, filled, mean, squares, largest = result[0], result[1], result[2], result[3], result[4]
    count[:] = rows
    for row in values:
        for column in range(width):
            filled[column] += row[column] != 0
            mean[column] += row[column]
            largest[column] = max(largest[column], abs(row[column]))
    mean /= rows
    for row in values:
        for column in range(width):
            squares[column] += (row[column] - mean[column]) ** 2
    return result


def summarise(chunks: np.ndarray) -> dict[str, list[float]]:
    """Each column's statistics, from the (chunks, MOMENTS, width) moments of its chunks."""
    count, filled, mean, squares, largest = chunks.transpose(1, 0, 2)
    overall = np.average(mean, axis=0, weights=count)
    variance = (squares + count * (mean - overall) ** 2).sum(axis=0) / count.sum(axis=0)
    return {
        "mean": overall.tolist(),
        "deviation": np.sqrt(variance).tolist(),
        "density": (filled.sum(axis=0) / count.sum(axis=0)).tolist(),
        "largest": largest.max(axis=0).tolist(),
    }


def fit_scaler(statistics: dict[str, list[float]], standardise: bool) -> dict[str, list[float]]:
    """The centre and scale of each column.

    A dense column gets mean 0 and deviation 1. One that is mostly zeros keeps its zeros, and its
    other values get a root mean square of 1. One that never varies has taught the model nothing,
    so it stays 0 in later graphs too. Without `standardise`, a column is only halved until it fits
    float16.
    """
    mean, deviation, density, largest = (
        np.array(statistics[name]) for name in ("mean", "deviation", "density", "largest")
    )
    if standardise:
        sparse = density <= 0.5
        centre = np.where(sparse, 0, mean)
        non_zero_rms = np.hypot(mean, deviation) / np.sqrt(np.maximum(density, 1e-300))
        scale = np.where(sparse, non_zero_rms, deviation).astype(np.float32)
        scale[scale < np.finfo(np.float32).tiny] = np.finfo(np.float32).max
    else:
        centre = np.zeros_like(mean)
        scale = 2 ** np.ceil(np.log2(np.maximum(largest / LARGEST, 1)))
    return {"centre": centre.astype(np.float32).tolist(), "scale": scale.tolist()}


def apply_scaler(values: np.ndarray, scaler: dict[str, list[float]]) -> np.ndarray:
    """Scale float32 rows in place."""
    values -= np.array(scaler["centre"], np.float32)
    values /= np.array(scaler["scale"], np.float32)
    return values
