"""For a plan: how many dated examples each period has, and what their labels look like."""

from typing import Any

import numpy as np

from satg_scale.data.base import SPLITS, UNLABELLED, Labels, Metadata
from satg_scale.data.temporal.times import show_time
from satg_scale.graph.timeline import snapshot_cutoffs, snapshot_of, split_by_time

_PERIODS = 4  # Each run of one split is cut into at most so many.
_SHOWN_CLASSES = 3


def describe_periods(metadata: Metadata, labels: Labels, split: str | None) -> list[dict[str, Any]]:
    """List the periods in order of time. Labels that are known too late have the split "none"."""
    rows = np.flatnonzero(labels.codes != UNLABELLED)
    if labels.times is None or not metadata.edge_schema or not len(rows):
        return []
    rows = rows[np.argsort(labels.times[rows], kind="stable")]
    codes, clock = split_by_time(metadata, labels.times[rows], split), metadata.edge_schema["clock"]
    shown, periods = _commonest(labels, rows), []
    for run in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(codes)) + 1):
        times = labels.times[rows[run]]
        numbers = snapshot_of(times, snapshot_cutoffs(times, _PERIODS if codes[run[0]] else 1))
        for period in np.split(rows[run], np.flatnonzero(np.diff(numbers)) + 1):
            first, last = (show_time(labels.times[period[end]], str(clock)) for end in (0, -1))
            entry = {"split": SPLITS[codes[run[0]]], "start": first, "end": last}
            periods.append(
                entry | {"examples": len(period), "labels": _figures(labels, period, shown)}
            )
    return periods


def _commonest(labels: Labels, rows: np.ndarray) -> list[int]:
    if labels.values is None:
        counts = np.bincount(labels.codes[rows])
    else:
        counts = np.count_nonzero(labels.values[rows] == 1, axis=0)
    return sorted(np.argsort(-counts, kind="stable")[:_SHOWN_CLASSES].tolist())


def _figures(labels: Labels, rows: np.ndarray, shown: list[int]) -> dict[str, float]:
    """Return the shares of some classes or labels, or the range and middle of numbers."""
    if labels.values is None:
        return {
            f"share of {labels.classes[c]}": float(np.mean(labels.codes[rows] == c)) for c in shown
        }
    values = labels.values[rows]
    if labels.task != "regress":
        return {f"share of {labels.classes[c]}": float(np.mean(values[:, c] == 1)) for c in shown}
    least, median, most = np.quantile(values, [0, 0.5, 1]).tolist()
    return {"least": least, "median": median, "mean": float(values.mean()), "most": most}
