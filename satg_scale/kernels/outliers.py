"""Finding the feature columns whose spread is owed to a few wild values, from a sample of rows."""

from collections.abc import Iterator

import numpy as np

_FLATTENING = 4  # times by which wild values must widen a column's scale for it to be refitted
_TRIMMED = 0.02  # of a dense column's values at each end: the most that can be wild
_WIDTHS = 10  # of the range of the rest, beyond which a value is wild
_TIMES = 500  # a sparse column's upper quartile, likewise; counts of words stay far below it
_FEWEST = 5  # values to judge a column by
_KEPT = 8  # scales from the centre, within which nothing is clipped


def sample_rows(values: np.ndarray, share: float, sparse: np.ndarray, seed: int) -> np.ndarray:
    """A row from each stretch of a chunk. A `sparse` column gives its first non-zero there."""
    step = min(max(int(1 / share), 1), len(values))
    stretches = values[: len(values) // step * step].reshape(-1, step, values.shape[1])
    places = np.random.default_rng(seed).integers(step, size=len(stretches))
    sample = stretches[np.arange(len(stretches)), places]
    if sparse.any():
        for row, stretch in zip(sample, stretches, strict=True):
            firsts = stretch[(stretch != 0).argmax(axis=0), np.arange(len(row))]
            row[sparse] = firsts[sparse]
    return sample


def refit(
    sample: np.ndarray, sparse: np.ndarray, density: np.ndarray, scale: np.ndarray
) -> Iterator[tuple[int, dict[str, float]]]:
    """Each column that wild values flatten, with its statistics without them and its limits."""
    for column in range(sample.shape[1]):
        values = sample[:, column].astype(np.float64)
        values = values[values != 0] if sparse[column] else values[~np.isnan(values)]
        if len(values) < _FEWEST:
            continue
        rest = _tame_sparse(values) if sparse[column] else _tame_dense(values)
        centre = 0 if sparse[column] else rest.mean()
        spread = np.sqrt(np.mean((rest - centre) ** 2))
        if 0 < spread * _FLATTENING < scale[column]:
            share = density[column] if sparse[column] else 1
            mean = share * rest.mean()
            variance = share * spread**2 - mean**2 if sparse[column] else spread**2
            low = min(rest.min(), centre - _KEPT * spread)
            high = max(rest.max(), centre + _KEPT * spread)
            found = {"mean": mean, "deviation": np.sqrt(variance), "low": low, "high": high}
            yield column, found | {"largest": max(-low, high)}


def _tame_dense(values: np.ndarray) -> np.ndarray:
    values = np.sort(values)
    trimmed = max(int(_TRIMMED * len(values)), min(len(values) // 10, 3))
    low, high = values[trimmed], values[-1 - trimmed]
    reach = _WIDTHS * (high - low) or _TIMES * abs(high)
    return values[(values >= low - reach) & (values <= high + reach)]


def _tame_sparse(values: np.ndarray) -> np.ndarray:
    sizes = np.abs(values)
    return values[sizes <= _TIMES * np.sort(sizes)[(len(sizes) - 1) * 3 // 4]]
