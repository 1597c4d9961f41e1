"""Find, from a sample of rows, the feature columns whose scale is owed to a few outliers."""

from collections.abc import Iterator

import numpy as np

_MIN_INFLATION = 4  # A column is refitted if outliers widen its scale by more than this factor.
_TRIMMED_SHARE = 0.02  # At most this share of a dense column, at each end, can be outliers.
_DENSE_FENCE = 10  # An outlier lies more than this many trimmed ranges outside the trimmed range.
_SPARSE_FENCE = 500  # An outlier is over this many upper quartiles. Word counts stay far below.
_MIN_VALUES = 5  # A column with fewer sampled values is left as it is.
_UNCLIPPED_SCALES = 8  # Nothing within this many scales of the centre is clipped.


def stratified_sample(
    values: np.ndarray, share: float, sparse: np.ndarray, seed: int
) -> np.ndarray:
    """Return a stratified sample, with one row from each run of about 1 / `share` rows.

    A `sparse` column contributes its first non-zero value in each run.
    """
    step = min(max(int(1 / share), 1), len(values))
    strata = values[: len(values) // step * step].reshape(-1, step, values.shape[1])
    positions = np.random.default_rng(seed).integers(step, size=len(strata))
    sample = strata[np.arange(len(strata)), positions]
    if sparse.any():
        for row, stratum in zip(sample, strata, strict=True):
            first_non_zero = stratum[(stratum != 0).argmax(axis=0), np.arange(len(row))]
            row[sparse] = first_non_zero[sparse]
    return sample


def robust_statistics(
    sample: np.ndarray, sparse: np.ndarray, density: np.ndarray, scale: np.ndarray
) -> Iterator[tuple[int, dict[str, float]]]:
    """Yield each column that outliers inflate, with its inliers' statistics and clipping limits."""
    for column in range(sample.shape[1]):
        values = sample[:, column].astype(np.float64)
        values = values[values != 0] if sparse[column] else values[~np.isnan(values)]
        if len(values) < _MIN_VALUES:
            continue
        inliers = _sparse_inliers(values) if sparse[column] else _dense_inliers(values)
        centre = 0 if sparse[column] else inliers.mean()
        spread = np.sqrt(np.mean((inliers - centre) ** 2))
        if 0 < spread * _MIN_INFLATION < scale[column]:
            share = density[column] if sparse[column] else 1
            mean = share * inliers.mean()
            variance = share * spread**2 - mean**2 if sparse[column] else spread**2
            low = min(inliers.min(), centre - _UNCLIPPED_SCALES * spread)
            high = max(inliers.max(), centre + _UNCLIPPED_SCALES * spread)
            statistics = {"mean": mean, "deviation": np.sqrt(variance), "low": low, "high": high}
            yield column, statistics | {"largest": max(-low, high)}


def _dense_inliers(values: np.ndarray) -> np.ndarray:
    values = np.sort(values)
    trimmed = max(int(_TRIMMED_SHARE * len(values)), min(len(values) // 10, 3))
    low, high = values[trimmed], values[-1 - trimmed]
    margin = _DENSE_FENCE * (high - low) or _SPARSE_FENCE * abs(high)
    return values[(values >= low - margin) & (values <= high + margin)]


def _sparse_inliers(values: np.ndarray) -> np.ndarray:
    magnitudes = np.abs(values)
    upper_quartile = np.sort(magnitudes)[(len(magnitudes) - 1) * 3 // 4]
    return values[magnitudes <= _SPARSE_FENCE * upper_quartile]
