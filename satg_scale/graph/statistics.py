"""The statistics that scaling is fitted on. They follow from the stored features alone."""

import numpy as np

from satg_scale.kernels.outliers import refit, sample_rows
from satg_scale.kernels.scaling import MOMENTS, UNLIMITED, is_sparse, spread, summarise
from satg_scale.store import Table

_GLANCE_VALUES, _FEWEST_CHUNKS = 2**25, 4  # read to see whether any column is in doubt
_MOST_CHUNKS = 128  # read if one is
_SAMPLE_VALUES, _FEWEST_ROWS, _MOST_ROWS = 2**22, 256, 4096


def column_statistics(features: Table, moments: Table) -> dict[str, list[float]]:
    """The moments of each column. Where a few outliers swamp them, those of the rest instead.

    Only then are there limits, `low` and `high`, to which values are clipped.
    """
    statistics = summarise(moments.load().reshape(moments.rows, MOMENTS, -1))
    glance = max(_GLANCE_VALUES // (features.chunk_rows * features.width), _FEWEST_CHUNKS)
    found = _refitted(features, statistics, glance)
    if found and glance < min(len(features.chunks), _MOST_CHUNKS):
        found = _refitted(features, statistics, _MOST_CHUNKS)
    if found:
        statistics |= {"low": [-UNLIMITED] * features.width, "high": [UNLIMITED] * features.width}
    for column, figures in found.items():
        for name, value in figures.items():
            statistics[name][column] = float(np.clip(value, -UNLIMITED, UNLIMITED))
    return statistics


def _refitted(
    features: Table, statistics: dict[str, list[float]], most: int
) -> dict[int, dict[str, float]]:
    """By a sample of at most so many chunks, evenly spaced."""
    count = len(features.chunks)
    chunks = np.linspace(0, count - 1, min(most, count)).astype(int).tolist()
    rows = min(max(_SAMPLE_VALUES // features.width, _FEWEST_ROWS), _MOST_ROWS)
    share, sparse = rows / sum(map(features.size, chunks)), is_sparse(statistics)
    sample = np.concatenate([sample_rows(features.read(c), share, sparse, c) for c in chunks])
    return dict(refit(sample, sparse, np.array(statistics["density"]), spread(statistics)))
