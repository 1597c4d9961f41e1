"""The statistics that scaling is fitted on. They follow from the stored features alone."""

import numpy as np

from satg_scale.data.base import Metadata
from satg_scale.kernels.outliers import robust_statistics, stratified_sample
from satg_scale.kernels.scaling import (
    MOMENTS,
    UNLIMITED,
    ByColumn,
    apply_scaler,
    column_scales,
    fit_scaler,
    is_sparse,
    summarise,
)
from satg_scale.store import Table

# A first sample shows whether any column has outliers. If one has, a wider sample follows.
_FIRST_SAMPLE_VALUES = 2**25
_FEWEST_CHUNKS = 4
_MOST_CHUNKS = 128
# Of the chunks that are read, a sample keeps about this many values, within these bounds.
_KEPT_VALUES = 2**22
_FEWEST_ROWS = 256
_MOST_ROWS = 4096


def type_indicators(metadata: Metadata) -> list[int]:
    """Return, for each feature, the column that is 1 for the nodes of that feature's type.

    Those indicator columns come last, and each is its own indicator. Untyped graphs have none.
    Statistics and scalers keep this list under the key "owner".
    """
    if not metadata.node_types:
        return []
    first = len(metadata.features) - len(metadata.node_types)
    longest_first = sorted(enumerate(metadata.node_types, first), key=lambda each: -len(each[1]))
    indicators = [
        next(column for column, node_type in longest_first if name.startswith(f"{node_type}."))
        for name in metadata.features[:first]
    ]
    return [*indicators, *range(first, len(metadata.features))]


def scaler_for(statistics: ByColumn, standardise: bool) -> ByColumn:
    """Fit a scaler that leaves the type indicators at 0 or 1, however large each type is."""
    scaler = fit_scaler(statistics, standardise)
    if "owner" in statistics:
        scaler["owner"] = statistics["owner"]
        for column in set(map(int, statistics["owner"])):
            scaler["centre"][column] = 0.0
            scaler["scale"][column] = 1.0
    return scaler


def scaled(features: np.ndarray, scaler: ByColumn) -> np.ndarray:
    """Scale the features in place. The columns of other types than a node's own stay 0."""
    if "owner" not in scaler:
        return apply_scaler(features, scaler)
    applies = _applies_to_node(features, scaler["owner"])
    return np.multiply(apply_scaler(features, scaler), applies, out=features)


def column_statistics(
    features: Table, moments: Table, indicators: list[int], samples: bool = True
) -> ByColumn:
    """Return each column's moments. Where a few outliers swamp them, return those of the rest.

    Those are found only if it `samples` the features. Only then are there limits, `low` and
    `high`, to which values are clipped.
    With type `indicators`, a column's statistics are those of its own type's rows.
    """
    statistics = summarise(moments.load().reshape(moments.rows, MOMENTS, -1))
    if indicators:
        statistics |= _within_types(statistics, indicators)
    if not samples:
        return statistics

    chunks = max(_FIRST_SAMPLE_VALUES // (features.chunk_rows * features.width), _FEWEST_CHUNKS)
    refitted = _refit_without_outliers(features, statistics, chunks)
    if refitted and chunks < min(len(features.chunks), _MOST_CHUNKS):
        refitted = _refit_without_outliers(features, statistics, _MOST_CHUNKS)
    if refitted:
        statistics |= {"low": [-UNLIMITED] * features.width, "high": [UNLIMITED] * features.width}
    for column, values in refitted.items():
        for name, value in values.items():
            statistics[name][column] = float(np.clip(value, -UNLIMITED, UNLIMITED))
    return statistics


def _applies_to_node(features: np.ndarray, indicators: list[float]) -> np.ndarray:
    """Return a mask of the cells that are of their row's node type, or are type indicators."""
    columns = np.array(indicators, int)
    return (features != 0)[:, columns] | (columns == np.arange(len(columns)))


def _within_types(statistics: ByColumn, indicators: list[int]) -> ByColumn:
    """Correct the moments of all rows for the zeros that the other types' rows hold."""
    mean = np.array(statistics["mean"])
    is_indicator = np.equal(indicators, range(len(indicators)))
    share = np.where(is_indicator, 1, np.maximum(mean[indicators], 1e-12))
    type_mean = mean / share
    variance = (np.square(statistics["deviation"]) + mean**2) / share - type_mean**2
    variance[variance < 1e-12 * type_mean**2] = 0
    return {
        "mean": type_mean.tolist(),
        "deviation": np.sqrt(variance).tolist(),
        "density": (statistics["density"] / share).tolist(),
        "owner": list(indicators),
    }


def _refit_without_outliers(
    features: Table, statistics: ByColumn, most_chunks: int
) -> dict[int, dict[str, float]]:
    """Return new statistics for each column with outliers, from some evenly spaced chunks."""
    count = len(features.chunks)
    chunks = np.linspace(0, count - 1, min(most_chunks, count)).astype(int).tolist()
    rows = min(max(_KEPT_VALUES // features.width, _FEWEST_ROWS), _MOST_ROWS)
    share = rows / sum(map(features.size, chunks))
    sparse = is_sparse(statistics)
    is_indicator = np.equal(statistics.get("owner", -1), range(features.width))
    sample = np.concatenate(
        [stratified_sample(features.read(c), share, sparse & ~is_indicator, c) for c in chunks]
    )
    if "owner" in statistics:
        sample[~(sparse | _applies_to_node(sample, statistics["owner"]))] = np.nan
    return dict(
        robust_statistics(
            sample, sparse, np.array(statistics["density"]), column_scales(statistics)
        )
    )
