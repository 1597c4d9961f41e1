"""One split's outcomes, reduced to the few numbers that the report's charts draw."""

from typing import Any

import numpy as np

from satg_scale.graph.reach import octave_of
from satg_scale.tasks.metrics import Outcomes, Ranks, confusions

_SHOWN_CLASSES = 47  # Any further ones share a row and a column of the confusion matrix.
_SCORE_BINS = 10
_CURVE_POINTS = 200


def diagnose(outcomes: Outcomes, degree: np.ndarray, positive: int | None) -> dict[str, Any]:
    right = outcomes.label == outcomes.predicted
    is_event = right if positive is None else outcomes.label == positive
    ranked = positive is not None and is_event.any()
    return {
        "confusion": _confusion(outcomes),
        "calibration": _calibration(outcomes.score, is_event),
        "by_degree": by_degree(degree, right),
        "curve": _curve(Ranks.of(is_event, outcomes.score)) if ranked else None,
    }


def by_degree(degree: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
    return _shares(octave_of(degree), values)


def _shares(bins: np.ndarray, hits: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each filled bin's number, its nodes, and the share of them that are hits."""
    nodes = np.bincount(bins)
    filled = np.flatnonzero(nodes)
    return filled, nodes[filled], np.bincount(bins, hits)[filled] / nodes[filled]


def _confusion(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes that have a row, and the matrix of labels by predictions."""
    label, predicted, counts = confusions(outcomes)
    present = np.union1d(label, predicted)
    nodes = np.bincount(label, counts, present[-1] + 1)
    shown = np.sort(present[np.argsort(-nodes[present], kind="stable")[:_SHOWN_CLASSES]])
    place = np.full(len(nodes), len(shown))
    place[shown] = np.arange(len(shown))
    matrix = np.zeros([min(len(present), _SHOWN_CLASSES + 1)] * 2, np.int64)
    np.add.at(matrix, (place[label], place[predicted]), counts)
    return shown, matrix


def _calibration(score: np.ndarray, is_event: np.ndarray) -> tuple[np.ndarray, ...]:
    """Use equal bins up to the highest score, which for a rare class may be far below 1."""
    bins = np.digitize(score, np.linspace(0, score.max(), _SCORE_BINS + 1)[1:-1])
    return _shares(bins, score)[2], *_shares(bins, is_event)[1:]


def _curve(ranks: Ranks) -> tuple[np.ndarray, np.ndarray]:
    """Return the precision at which each of some evenly spaced recalls is first reached."""
    found, called = ranks.at_thresholds()
    points = np.unique(np.searchsorted(found, np.linspace(1, found[-1], _CURVE_POINTS)))
    return found[points] / found[-1], found[points] / called[points]
