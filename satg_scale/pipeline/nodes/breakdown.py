"""The metric by distance from a label and by degree, and what validation says of scored nodes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from satg_scale.graph.reach import BANDS, Reach, band_of, octave_of, resample
from satg_scale.tasks.metrics import LOWER_IS_BETTER, Outcomes

_ENOUGH_NODES = 10  # With fewer at some distance, validation says nothing of it.
_DRAWS = 2**16  # Validation is resampled to so many values or more, so that rounding is slight.


def by_distance(
    task: Any, outcomes: Outcomes, propagation: Outcomes | None, hops: np.ndarray
) -> list[dict[str, Any]]:
    bands = band_of(hops)
    entries = _by_group(task, outcomes, bands, lambda band: {"hops": BANDS[band]})
    if propagation:
        for entry, of_baseline in zip(entries, _by_group(task, propagation, bands), strict=True):
            entry["propagation"] = of_baseline
    return entries


def by_degree(task: Any, outcomes: Outcomes, degree: np.ndarray) -> list[dict[str, Any]]:
    def bounds(octave: int) -> dict[str, Any]:
        return {"least": 2**octave // 2, "most": 2**octave - 1}

    return _by_group(task, outcomes, octave_of(degree), bounds)


def reweighted_validation(task: Any, outcomes: Outcomes, reach: Reach) -> dict[str, Any]:
    """Return its entry in metrics.json, if the validation nodes are unlike the scored ones.

    Validation *flatters* if the weighted metric is worse than all of the plain one's interval.
    """
    if reach.weights is None:
        return {}
    count = max(_DRAWS // outcomes.label[:1].size, len(reach.weights))
    plain = task.metrics(outcomes, None)
    weighted = task.metrics(outcomes.where(resample(reach.weights, count)), None)
    if (metric := task.metric) not in weighted:
        return {}
    lower, upper = plain["intervals"][metric]
    flatters = weighted[metric] > upper if metric in LOWER_IS_BETTER else weighted[metric] < lower
    scored = np.bincount(band_of(np.arange(len(reach.distances))), reach.distances)
    entry = {
        metric: weighted[metric],
        "flatters": bool(flatters),
        "unvalidated": float(scored[reach.valid_by_band < _ENOUGH_NODES].sum() / scored.sum()),
        "scored_by_distance": dict(zip(BANDS, (scored / scored.sum()).tolist(), strict=True)),
    }
    return {"reweighted": entry}


def _by_group(
    task: Any,
    outcomes: Outcomes,
    groups: np.ndarray,
    describe: Callable[[int], dict[str, Any]] = lambda group: {},
) -> list[dict[str, Any]]:
    entries = []
    for group in np.flatnonzero(np.bincount(groups)).tolist():
        metrics, metric = task.metrics(outcomes.where(groups == group), None), task.metric
        entry = describe(group) | {"nodes": metrics["nodes"]}
        if metric in metrics.get("intervals", ()):
            entry |= {metric: metrics[metric], "intervals": {metric: metrics["intervals"][metric]}}
        entries.append(entry)
    return entries
