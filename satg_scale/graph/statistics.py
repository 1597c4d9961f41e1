"""The statistics that scaling is fitted on. They follow from the stored features alone."""

import numpy as np

from satg_scale.data.base import Metadata
from satg_scale.kernels.outliers import refit, sample_rows
from satg_scale.kernels.scaling import (
    MOMENTS,
    UNLIMITED,
    apply_scaler,
    fit_scaler,
    is_sparse,
    spread,
    summarise,
)
from satg_scale.store import Table

_GLANCE_VALUES, _FEWEST_CHUNKS = 2**25, 4  # read to see whether any column is in doubt
_MOST_CHUNKS = 128  # read if one is
_SAMPLE_VALUES, _FEWEST_ROWS, _MOST_ROWS = 2**22, 256, 4096


def owners_of(metadata: Metadata) -> list[int]:
    """With node types: for each feature, the one that says whether a node is of its type."""
    if not metadata.node_types:
        return []
    first = len(metadata.features) - len(metadata.node_types)
    marks = sorted(enumerate(metadata.node_types, first), key=lambda mark: -len(mark[1]))
    owned = (
        next(i for i, kind in marks if name.startswith(f"{kind}."))
        for name in metadata.features[:first]
    )
    return [*owned, *range(first, len(metadata.features))]


def scaler_for(statistics: dict[str, list[float]], standardise: bool) -> dict[str, list[float]]:
    """The columns that mark a type stay 0 or 1, however many nodes each type has."""
    scaler = fit_scaler(statistics, standardise)
    for column in {*map(int, statistics.get("owner", ()))}:
        scaler["centre"][column], scaler["scale"][column] = 0.0, 1.0
    return scaler | ({"owner": statistics["owner"]} if "owner" in statistics else {})


def scaled(features: np.ndarray, scaler: dict[str, list[float]]) -> np.ndarray:
    """In place. The columns of other types than a node's own stay 0."""
    if "owner" not in scaler:
        return apply_scaler(features, scaler)
    own = is_own(features, scaler)
    return np.multiply(apply_scaler(features, scaler), own, out=features)


def is_own(features: np.ndarray, fitted: dict[str, list[float]]) -> np.ndarray:
    owners = np.array(fitted["owner"], int)
    return (features != 0)[:, owners] | (owners == np.arange(len(owners)))


def column_statistics(features: Table, moments: Table, owners: list[int]) -> dict[str, list[float]]:
    """The moments of each column. Where a few outliers swamp them, those of the rest instead.

    Only then are there limits, `low` and `high`, to which values are clipped.
    With `owners`, a column's statistics are those of its own type's rows.
    """
    statistics = summarise(moments.load().reshape(moments.rows, MOMENTS, -1))
    if owners:
        mean, deviation, density = (
            np.array(statistics[n]) for n in ("mean", "deviation", "density")
        )
        share = np.where(np.equal(owners, range(len(owners))), 1, np.maximum(mean[owners], 1e-12))
        variance = (deviation**2 + mean**2) / share - (mean / share) ** 2
        variance[variance < 1e-12 * (mean / share) ** 2] = 0
        own = {"mean": mean / share, "deviation": np.sqrt(variance), "density": density / share}
        statistics |= {name: values.tolist() for name, values in own.items()} | {"owner": [*owners]}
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
    marks = np.equal(statistics.get("owner", -1), range(features.width))
    sample = np.concatenate(
        [sample_rows(features.read(c), share, sparse & ~marks, c) for c in chunks]
    )
    if "owner" in statistics:
        sample[~(sparse | is_own(sample, statistics))] = np.nan
    return dict(refit(sample, sparse, np.array(statistics["density"]), spread(statistics)))
