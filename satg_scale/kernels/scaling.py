"""The rule that brings feature columns to a common scale and into float16's range."""

import numpy as np
from numba import njit

from satg_scale.kernels.half import LARGEST

MOMENTS = 5  # rows, non-zero rows, mean, squared deviations, largest magnitude
UNLIMITED = float(np.finfo(np.float32).max)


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


def is_sparse(statistics: dict[str, list[float]]) -> np.ndarray:
    return np.array(statistics["density"]) <= 0.5


def spread(statistics: dict[str, list[float]]) -> np.ndarray:
    """A dense column's deviation, and the root mean square of a sparse one's non-zero values."""
    mean, deviation, density = (statistics[name] for name in ("mean", "deviation", "density"))
    non_zero_rms = np.hypot(mean, deviation) / np.sqrt(np.maximum(density, 1e-300))
    return np.where(is_sparse(statistics), non_zero_rms, deviation)


def fit_scaler(statistics: dict[str, list[float]], standardise: bool) -> dict[str, list[float]]:
    """The centre and scale of each column, and its limits if the statistics have any.

    A dense column gets mean 0 and deviation 1. One that is mostly zeros keeps its zeros, and its
    other values get a root mean square of 1. One that never varies has taught the model nothing,
    so it stays 0 in later graphs too. The columns of one `group` share a scale, and so keep their
    weights. Without `standardise`, a column is only halved until it fits float16.
    """
    mean, largest = np.array(statistics["mean"]), np.array(statistics["largest"])
    if standardise:
        centre = np.where(is_sparse(statistics), 0, mean)
        scale = _shared(spread(statistics), statistics).astype(np.float32)
        scale[scale < np.finfo(np.float32).tiny] = np.finfo(np.float32).max
    else:
        centre = np.zeros_like(mean)
        scale = 2 ** np.ceil(np.log2(np.maximum(largest / LARGEST, 1)))
    limits = {name: each for name, each in statistics.items() if name in ("low", "high")}
    return {"centre": centre.astype(np.float32).tolist(), "scale": scale.tolist(), **limits}


def groups(width: int, spans: list[tuple[int, int]]) -> dict[str, list[float]]:
    """The statistic `group`: 0, or the number of the (first, width) span that holds a column."""
    group = np.zeros(width)
    for number, (first, columns) in enumerate(spans, 1):
        group[first : first + columns] = number
    return {"group": group.tolist()} if spans else {}


def _shared(scale: np.ndarray, statistics: dict[str, list[float]]) -> np.ndarray:
    """Each group's columns that vary get the root mean square of their scales."""
    group, density = np.array(statistics.get("group", ())), np.array(statistics["density"])
    for number in np.unique(group[group > 0]):
        if (own := (group == number) & (scale > 0)).any():
            scale[own] = np.sqrt(np.average(scale[own] ** 2, weights=density[own]))
    return scale


def origin_shift(before: dict[str, list[float]], after: dict[str, list[float]]) -> np.ndarray:
    """What to add to one graph's stored features to measure them as an earlier graph's were."""
    zeros = np.zeros(len(before["mean"]))
    return np.subtract(after.get("origin", zeros), before.get("origin", zeros))


def carry_scaler(
    scaler: dict[str, list[float]], before: dict[str, list[float]], after: dict[str, list[float]]
) -> dict[str, list[float]]:
    """A model's scaler, for a later graph. `before` and `after` are the two graphs' statistics.

    The later graph's own outliers are clipped too, but never to less than the model has seen.
    """
    shift = origin_shift(before, after)
    if "low" in after:
        seen = np.array(before["largest"])
        low = np.maximum(scaler.get("low", -UNLIMITED), np.minimum(after["low"] + shift, -seen))
        high = np.minimum(scaler.get("high", UNLIMITED), np.maximum(after["high"] + shift, seen))
        if "low" in scaler:  # where the model has limits, they stand
            limited = np.less(scaler["high"], UNLIMITED)
            low, high = np.where(limited, [scaler["low"], scaler["high"]], [low, high])
        scaler = scaler | {"low": low.tolist(), "high": high.tolist()}
    return scaler | {"shift": shift.tolist()} if shift.any() else scaler


def apply_scaler(values: np.ndarray, scaler: dict[str, list[float]]) -> np.ndarray:
    """Scale float32 rows in place."""
    if "shift" in scaler:
        values += np.array(scaler["shift"])  # in float64, so it is rounded once
    if "low" in scaler:
        low, high = np.array([scaler["low"], scaler["high"]], np.float32)
        np.clip(values, low, high, out=values)
    values -= np.array(scaler["centre"], np.float32)
    values /= np.array(scaler["scale"], np.float32)
    return values
