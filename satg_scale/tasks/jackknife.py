"""95% intervals for any metrics of a split, by leaving out one group of rows at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from satg_scale.tasks.metrics import Outcomes

_GROUPS, _T_QUANTILE = 20, 2.093
_SAMPLE_VALUES, _FEWEST_ROWS = 2**21, 2000
_RANGES = {"mae": (0, np.inf), "rmse": (0, np.inf), "r2": (-np.inf, 1)}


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
