"""95% intervals for any figures of a split, by leaving out one group of rows at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from satg_scale.tasks.metrics import Outcomes

_GROUPS, _STUDENT = 20, 2.093
_SAMPLE_VALUES, _FEWEST_ROWS = 2**21, 2000
_RANGES = {"mae": (0, np.inf), "rmse": (0, np.inf), "r2": (-np.inf, 1)}


def with_intervals(
    figures_of: Callable[[Outcomes], dict[str, float]], outcomes: Outcomes
) -> dict[str, Any]:
    """One split's entry in metrics.json. A large split's spread is scaled from a sample's."""
    if not (rows := len(outcomes.loss)):
        return {"nodes": 0}
    most = max(_SAMPLE_VALUES * rows // outcomes.label.size, _FEWEST_ROWS)
    sample = np.random.default_rng(0).permutation(rows)[:most]
    groups, figures = min(_GROUPS, len(sample)), figures_of(outcomes)
    without = [
        figures_of(outcomes.where(np.delete(sample, slice(group, None, groups))))
        for group in range(groups * (groups > 1))
    ]
    intervals = {}
    for name, value in figures.items():
        spread = np.std([each.get(name, value) for each in without] or [value])
        half = _STUDENT * spread * np.sqrt((groups - 1) * len(sample) / rows)
        intervals[name] = np.clip([value - half, value + half], *_RANGES.get(name, (0, 1))).tolist()
    loss = float(outcomes.loss.mean(dtype=np.float64))
    return {**figures, "loss": loss, "nodes": rows, "intervals": intervals}
