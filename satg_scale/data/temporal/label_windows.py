"""Estimating how far into the future dated labels look, where no delay is stated.

Labels such as "buys in the next four weeks" overlap, so a node's labels agree until they are a
whole window apart. A model that learns a node's last training label then knows some of the next.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from satg_scale.data.base import Labels

_FEWEST_PAIRS = 50
_SURE = 4  # standard errors of agreement, at which chance is ruled out
_FADED = 0.05  # Labels that agree less than this tell too little to lift a score.
_MOST_VALUES = 2**20  # The labels of the first nodes are enough.


class LabelOverlap(NamedTuple):
    window: float | None  # It is None if the labels agree however far apart they are.
    leaves_enough: bool = False  # Half of the training labels end before validation begins.


def label_overlap(labels: Labels, valid_start: float) -> LabelOverlap | None:
    """Return None if successive labels are unrelated. Only those of training are looked at."""
    assert labels.times is not None
    width = 1 if labels.values is None else labels.values.shape[1]
    rows = np.flatnonzero((labels.codes >= 0) & (labels.times < valid_start))
    rows = rows[: _MOST_VALUES // width]
    lags = _lags(labels, rows)
    first = next(lags, None)
    if first is None or first.agreement < max(_SURE / np.sqrt(first.pairs), _FADED):
        return None
    last = first
    for last in lags:
        if last.agreement < _FADED:
            break
    if last.agreement > first.agreement / 2:
        return LabelOverlap(None)
    known = labels.times[rows] + last.apart <= valid_start
    return LabelOverlap(last.apart, last.agreement < _FADED and bool(known.mean() >= 0.5))


class _Lag(NamedTuple):
    apart: float  # This is the usual time between the two labels of a pair.
    agreement: float
    pairs: int


def _lags(labels: Labels, rows: np.ndarray) -> Iterator[_Lag]:
    """Compare each label with its node's next one, and then with ever later ones."""
    assert labels.nodes is not None and labels.times is not None
    nodes, lag = labels.nodes[rows], 1  # The examples are in order of node, and then of time.
    while len(places := np.flatnonzero(nodes[:-lag] == nodes[lag:])) >= _FEWEST_PAIRS:
        earlier, later = rows[places], rows[places + lag]
        apart = float(np.median(labels.times[later] - labels.times[earlier]))
        yield _Lag(apart, _agreement(labels, earlier, later), len(places))
        lag += 1 + lag // 8


def _agreement(labels: Labels, one: np.ndarray, other: np.ndarray) -> float:
    """Return 1 if these pairs of examples have equal labels, and about 0 if they are unrelated."""
    shuffled = np.random.default_rng(0).permutation(other)
    by_chance = _difference(labels, one, shuffled)
    return 1 - _difference(labels, one, other) / by_chance if by_chance else 0.0


def _difference(labels: Labels, one: np.ndarray, other: np.ndarray) -> float:
    if labels.values is None:
        return float(np.mean(labels.codes[one] != labels.codes[other]))
    return float(np.nansum(np.abs(labels.values[one].astype(float) - labels.values[other])))
