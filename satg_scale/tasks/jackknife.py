"""95% intervals for any metrics of a split, by leaving out one group of rows at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import stdtrit

from satg_scale.tasks.metrics import Outcomes

_GROUPS, _T_QUANTILE = 20, 2.093
_SAMPLE_VALUES, _FEWEST_ROWS = 2**21, 2000
_RANGES = {"mae": (0, np.inf), "rmse": (0, np.inf), "r2": (-np.inf, 1)}


def paired_difference(
    metric_of: Callable[[Outcomes], float], first: Outcomes, second: Outcomes, units: np.ndarray
) -> tuple[float, float]:
    """Return the second's metric less the first's on the same rows, and half of its interval.

    Rows of one unit, such as a node at several times, are not independent, so they are left out
    together. The units are hashes.
    """
    distinct, ranks = np.unique(units, return_inverse=True)
    groups = min(_GROUPS, len(distinct))

    def difference(rows: np.ndarray | slice) -> float:
        return metric_of(Outcomes(*(c[rows] for c in second))) - metric_of(
            Outcomes(*(c[rows] for c in first))
        )

    without = [difference(ranks % groups != group) for group in range(groups)]
    half = stdtrit(groups - 1, 0.975) * np.std(without) * np.sqrt(groups - 1)
    return difference(slice(None)), float(half)


def with_intervals(
    metrics_of: Callable[[Outcomes], dict[str, float]], outcomes: Outcomes
) -> dict[str, Any]:
    """Return one split's entry in metrics.json. A large one's spread comes from a sample."""
    if not (rows := len(outcomes.loss)):
        return {"nodes": 0}
    most = max(_SAMPLE_VALUES * rows // outcomes.label.size, _FEWEST_ROWS)
    sample = np.random.default_rng(0).permutation(rows)[:most]
    groups, metrics = min(_GROUPS, len(sample)), metrics_of(outcomes)
    without = [
        metrics_of(outcomes.where(np.delete(sample, slice(group, None, groups))))
        for group in range(groups if groups > 1 else 0)
    ]
    intervals = {}
    for name, value in metrics.items():
        spread = np.std([each.get(name, value) for each in without] or [value])
        half = _T_QUANTILE * spread * np.sqrt((groups - 1) * len(sample) / rows)
        intervals[name] = np.clip([value - half, value + half], *_RANGES.get(name, (0, 1))).tolist()
    loss = float(outcomes.loss.mean(dtype=np.float64))
    return {**metrics, "loss": loss, "nodes": rows, "intervals": intervals}
