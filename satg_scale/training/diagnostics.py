"""One split's outcomes, reduced to the few numbers that the report's charts draw."""

from typing import NamedTuple

import numpy as np

from satg_scale.training.metrics import Outcomes, Ranks, confusions

SHOWN_CLASSES = 47  # with more, the rest share a row and a column of the confusion matrix
_SCORE_BINS = 10
_CURVE_POINTS = 200


class Shares(NamedTuple):
    """For each bin that has nodes: its place, its nodes, and the share of them that are hits."""

    place: np.ndarray
    nodes: np.ndarray
    share: np.ndarray

    @classmethod
    def of(cls, bins: np.ndarray, hits: np.ndarray) -> "Shares":
        nodes = np.bincount(bins)
        filled = np.flatnonzero(nodes)
        return cls(filled, nodes[filled], np.bincount(bins, hits)[filled] / nodes[filled])


class Diagnostics(NamedTuple):
    split: str
    classes: np.ndarray  # those with a row of their own in the matrix
    confusion: np.ndarray  # labels by predictions
    calibration: Shares  # placed at each bin's mean probability
    by_degree: Shares  # placed as by `degree_bins`
    curve: tuple[np.ndarray, np.ndarray] | None  # recall and precision
    baseline: "Diagnostics | None" = None

    @classmethod
    def of(
        cls, split: str, outcomes: Outcomes, bins: np.ndarray, positive: int | None
    ) -> "Diagnostics":
        right = outcomes.label == outcomes.predicted
        happened = right if positive is None else outcomes.label == positive
        ranked = positive is not None and happened.any()
        return cls(
            split,
            *_confusion(outcomes),
            _calibration(outcomes.score, happened),
            Shares.of(bins, right),
            _curve(Ranks.of(happened, outcomes.score)) if ranked else None,
        )


def degree_bins(degree: np.ndarray) -> np.ndarray:
    """Bin 0 holds degree 0, and bin k the degrees from 2^(k-1) up to 2^k - 1."""
    return np.frexp(degree)[1].astype(np.int8)


def _confusion(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    label, predicted, counts = confusions(outcomes)
    present = np.union1d(label, predicted)
    nodes = np.bincount(label, counts, present[-1] + 1)
    shown = np.sort(present[np.argsort(-nodes[present], kind="stable")[:SHOWN_CLASSES]])
    place = np.full(len(nodes), len(shown))
    place[shown] = np.arange(len(shown))
    matrix = np.zeros([min(len(present), SHOWN_CLASSES + 1)] * 2, np.int64)
    np.add.at(matrix, (place[label], place[predicted]), counts)
    return shown, matrix


def _calibration(score: np.ndarray, happened: np.ndarray) -> Shares:
    """Equal bins up to the highest score, which for a rare class may be far below 1."""
    bins = np.digitize(score, np.linspace(0, score.max(), _SCORE_BINS + 1)[1:-1])
    return Shares.of(bins, happened)._replace(place=Shares.of(bins, score).share)


def _curve(ranks: Ranks) -> tuple[np.ndarray, np.ndarray]:
    """The precision at which each of some evenly spaced recalls is first reached."""
    found, called = ranks.calling()
    points = np.unique(np.searchsorted(found, np.linspace(1, found[-1], _CURVE_POINTS)))
    return found[points] / found[-1], found[points] / called[points]
