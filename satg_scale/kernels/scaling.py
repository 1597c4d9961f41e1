"""The rule that brings feature columns to a common scale and into float16's range."""

import numpy as np
from numba import njit

from satg_scale.kernels.half import LARGEST

# The moments of a column are its rows, non-zero rows, mean, summed squared deviations and largest
# magnitude.
MOMENTS = 5
UNLIMITED = float(np.finfo(np.float32).max)

# Statistics and scalers are stored as JSON. Each name maps to one number for each column.
ByColumn = dict[str, list[float]]


@njit(cache=True, nogil=True)
def moments(values: np.ndarray) -> np.ndarray:
    """Return the moments of each column of one chunk, in float64."""
    rows, width = values.shape
    result = np.zeros((MOMENTS, width))
    count, non_zero, mean, squares, largest = result[0], result[1], result[2], result[3], result[4]
    count[:] = rows
    for row in values:
        for column in range(width):
            non_zero[column] += row[column] != 0
            mean[column] += row[column]
            largest[column] = max(largest[column], abs(row[column]))
    mean /= max(rows, 1)
    for row in values:
        for column in range(width):
            squares[column] += (row[column] - mean[column]) ** 2
    return result


def summarise(chunks: np.ndarray) -> ByColumn:
    """Combine moments of the shape (chunks, MOMENTS, width) into each column's statistics."""
    count, non_zero, mean, squares, largest = chunks.transpose(1, 0, 2)
    overall = np.average(mean, axis=0, weights=count)
    variance = (squares + count * (mean - overall) ** 2).sum(axis=0) / count.sum(axis=0)
    return {
        "mean": overall.tolist(),
        "deviation": np.sqrt(variance).tolist(),
        "density": (non_zero.sum(axis=0) / count.sum(axis=0)).tolist(),
        "largest": largest.max(axis=0).tolist(),
    }


def is_sparse(statistics: ByColumn) -> np.ndarray:
    return np.array(statistics["density"]) <= 0.5


def column_scales(statistics: ByColumn) -> np.ndarray:
    """Return a dense column's deviation, or the root mean square of a sparse one's non-zeros."""
    mean, deviation, density = (statistics[name] for name in ("mean", "deviation", "density"))
    non_zero_rms = np.hypot(mean, deviation) / np.sqrt(np.maximum(density, 1e-300))
    return np.where(is_sparse(statistics), non_zero_rms, deviation)


def fit_scaler(statistics: ByColumn, standardise: bool) -> ByColumn:
    """Return the centre and scale of each column, and its limits if the statistics have any.

    A dense column gets mean 0 and deviation 1. One that is mostly zeros keeps its zeros, and its
    other values get a root mean square of 1. One that never varies has taught the model nothing,
    so it stays 0 in inference graphs too. The columns of one `group` share a scale, and so keep
    their weights. Without `standardise`, a column is only halved until it fits float16.
    """
    mean, largest = np.array(statistics["mean"]), np.array(statistics["largest"])
    if standardise:
        centre = np.where(is_sparse(statistics), 0, mean)
        scale = _share_within_groups(column_scales(statistics), statistics).astype(np.float32)
        scale[scale < np.finfo(np.float32).tiny] = np.finfo(np.float32).max
    else:
        centre = np.zeros_like(mean)
        scale = 2 ** np.ceil(np.log2(np.maximum(largest / LARGEST, 1)))
    limits = {name: limit for name, limit in statistics.items() if name in ("low", "high")}
    return {"centre": centre.astype(np.float32).tolist(), "scale": scale.tolist(), **limits}


def column_groups(width: int, spans: list[tuple[int, int]]) -> ByColumn:
    """Return the statistic `group`, which numbers the (first, width) spans from 1. 0 is no span."""
    group = np.zeros(width)
    for number, (first, columns) in enumerate(spans, 1):
        group[first : first + columns] = number
    return {"group": group.tolist()} if spans else {}


def _share_within_groups(scale: np.ndarray, statistics: ByColumn) -> np.ndarray:
    """Give the columns of each group that vary the root mean square of their scales."""
    group = np.array(statistics.get("group", ()))
    density = np.array(statistics["density"])
    for number in np.unique(group[group > 0]):
        varying = (group == number) & (scale > 0)
        if varying.any():
            scale[varying] = np.sqrt(np.average(scale[varying] ** 2, weights=density[varying]))
    return scale


def origin_shift(training: ByColumn, inference: ByColumn) -> np.ndarray:
    """Return what moves an inference graph's stored features to the training graph's origin."""
    zeros = np.zeros(len(training["mean"]))
    return np.subtract(inference.get("origin", zeros), training.get("origin", zeros))


def adapt_scaler(scaler: ByColumn, training: ByColumn, inference: ByColumn) -> ByColumn:
    """Adapt a model's scaler to an inference graph, given the statistics of the two graphs.

    The inference graph's outliers are clipped too, but never to less than the model has seen.
    """
    shift = origin_shift(training, inference)
    if "low" in inference:
        seen = np.array(training["largest"])
        low = np.maximum(scaler.get("low", -UNLIMITED), np.minimum(inference["low"] + shift, -seen))
        high = np.minimum(
            scaler.get("high", UNLIMITED), np.maximum(inference["high"] + shift, seen)
        )
        if "low" in scaler:  # Where the model has limits, they stand.
            limited = np.less(scaler["high"], UNLIMITED)
            low, high = np.where(limited, [scaler["low"], scaler["high"]], [low, high])
        scaler = scaler | {"low": low.tolist(), "high": high.tolist()}
    return scaler | {"shift": shift.tolist()} if shift.any() else scaler


def apply_scaler(values: np.ndarray, scaler: ByColumn) -> np.ndarray:
    """Scale float32 rows in place."""
    if "shift" in scaler:
        values += np.array(scaler["shift"])  # The sum is in float64, so it is rounded once.
    if "low" in scaler:
        low, high = np.array([scaler["low"], scaler["high"]], np.float32)
        np.clip(values, low, high, out=values)
    values -= np.array(scaler["centre"], np.float32)
    values /= np.array(scaler["scale"], np.float32)
    return values
