"""Telling a column that has changed its meaning from one that has drifted.

Each rule takes a sample of the column's encoded values, and says what has changed, if anything.
"""

from typing import NamedTuple

import numpy as np

from satg_scale.data.encoders.encode import Encoder, decoded
from satg_scale.data.labels.sentinels import CODES
from satg_scale.data.wording import shown

_MOST_DEVIATIONS = 6  # A season moves a mean by a few deviations at most.
_MOST_RATIO = 8  # Most changes of unit multiply by ten or more.
_FEW_ROWS = 30  # The limit on a ratio is doubled for this many values, and wider for fewer.
_FEWEST_ROWS = 5  # The limit on deviations is doubled for this many, and fewer have no spread.
_NORMAL_QUARTILES = 1.35  # They lie this many deviations apart.
_CLOCK_GROWTH = 1.5  # Timestamps, years and serial numbers grow by a small share of their size.
_CLOCK_DEVIATIONS = 5000  # Stored edge values are clipped not far beyond this.
_TOTAL_POWER = 0.75  # A sum's spread grows as the root of its mean, and a unit's as the mean does.
_NEARLY_ALL = 0.9
_COMMON = 0.2  # A category of this share does not vanish by chance.
_CHANCE = 1e-6
_MOST_NEW_BLANKS = 0.5  # The share of blank cells may rise by so much.
_USUAL_BLANKS = 0.05  # A column that had no blanks may come to have this share.


class Moments(NamedTuple):
    """One feature's statistics in the training graph."""

    mean: float
    deviation: float
    density: float | None  # This is the share that is not zero. Edges do not record it.


def is_newly_blank(encoder: Encoder, flag: Moments | None, blank: float, rows: int) -> bool:
    """Return whether the training graph's blanks cannot explain this share of so many rows."""
    share = _USUAL_BLANKS
    if encoder["missing_flag"]:
        share = max(flag.mean if flag else 0.5, share)
    if blank < 1 and blank - share < _MOST_NEW_BLANKS:
        return False
    return share < _NEARLY_ALL and share ** (blank * rows) < _CHANCE


def category_change(
    encoder: Encoder, trained: list[Moments | None], values: np.ndarray
) -> str | None:
    count = len(encoder["values"])
    filled = values[:, : count + 1].any(axis=1)
    known = values[filled, :count]
    shares = [moments.mean if moments else 0.0 for moments in trained]
    blank_share = shares[-1] if encoder["missing_flag"] else 0.0
    other_share = max(encoder["other_share"], shares[count])  # The second counts idle nodes too.
    unseen_before = other_share / max(1 - blank_share, _CHANCE)
    if len(known) < _FEW_ROWS or unseen_before > 0.5:
        return None
    unseen = 1 - known.any(axis=1).mean()
    if unseen > _NEARLY_ALL:
        return f"{unseen:.0%} of its values are ones that the model does not know"
    for value, share, now in zip(encoder["values"], shares, known.T, strict=False):
        if min(share, unseen - unseen_before) > _COMMON and not now.any():
            return f"{shown(value)} is gone, and {unseen:.0%} of its values are unknown ones"
    return None


def number_change(encoder: Encoder, trained: Moments, values: np.ndarray) -> str | None:
    if not trained.deviation:  # The model has learnt nothing from a constant.
        return None
    if len(values) >= _FEW_ROWS and not values.any() and abs(trained.mean) > trained.deviation:
        return "every value is 0"
    if code := _new_code(encoder, trained, values):
        return code
    density = trained.density or np.count_nonzero(values) / len(values)
    is_logarithmic = encoder.get("asinh_scale") and not encoder["centre"]
    if density <= 0.5 or is_logarithmic:
        return _size_change(encoder, trained, density, np.abs(values[values != 0]))
    if _has_grown(encoder, trained, values):
        return None
    shift = (np.median(values) - trained.mean) / trained.deviation
    if abs(shift) > _MOST_DEVIATIONS * (1 + _FEWEST_ROWS / len(values)):
        now, before = (decoded(encoder, value) for value in (np.median(values), trained.mean))
        return f"it has moved by {abs(shift):,.0f} deviations, from about {before:.4g} to {now:.4g}"
    if np.mean(values == np.median(values)) > 0.5:  # A part of a graph may well share one value.
        return None
    least = _quartile_spread(values) / trained.deviation
    most = values.std() / trained.deviation
    return _ratio_change("its spread is", least, most, len(values))


def _new_code(encoder: Encoder, trained: Moments, values: np.ndarray) -> str | None:
    """Find a far value such as -999, on more rows than the training graph's deviation allows."""
    far = values[np.abs(values - trained.mean) > _MOST_DEVIATIONS * trained.deviation]
    distinct, counts = np.unique(far, return_counts=True)
    if counts.max(initial=0) < _FEWEST_ROWS:
        return None
    value, share = distinct[counts.argmax()], counts.max() / len(values)
    codes = CODES[np.isclose(CODES, decoded(encoder, value), rtol=1e-5)]
    if not len(codes) or np.sqrt(share) * abs(value - trained.mean) < 2 * trained.deviation:
        return None
    return f"{share:.0%} of its values are {codes[0]:.0f}, which may stand for a blank"


def _size_change(
    encoder: Encoder, trained: Moments, density: float, sizes: np.ndarray
) -> str | None:
    """Compare the values that are not zero, in the column's own unit."""
    if not len(sizes):
        return None
    before = np.hypot(trained.mean, trained.deviation) / np.sqrt(density)
    typical = [before, np.median(sizes), np.sqrt(np.mean(sizes**2))]
    before, least, most = np.sinh(typical) if encoder.get("asinh_scale") else typical
    return _ratio_change("its values are", least / before, most / before, len(sizes))


def _ratio_change(subject: str, least: float, most: float, rows: int) -> str | None:
    """Judge a ratio by two estimates: the `least` ignores outliers, and the `most` counts them."""
    limit = _MOST_RATIO * (1 + _FEW_ROWS / rows)
    if rows >= _FEWEST_ROWS and least > limit:
        return f"{subject} about {least:,.0f} times as large"
    if rows >= _FEWEST_ROWS and most < 1 / limit:
        return f"{subject} about {1 / most:,.0f} times as small"
    return None


def _has_grown(encoder: Encoder, trained: Moments, values: np.ndarray) -> bool:
    """Return whether the values have risen as a clock, a counter or a running total does."""
    median = np.median(values)
    before, now = decoded(encoder, trained.mean), decoded(encoder, median)
    rise = (median - trained.mean) / trained.deviation
    if before < trained.deviation or not 1 < rise < _CLOCK_DEVIATIONS:
        return False
    growth, widening = now / before, _quartile_spread(values) / trained.deviation
    return bool(
        growth < _CLOCK_GROWTH or (growth < _MOST_RATIO and widening < growth**_TOTAL_POWER)
    )


def _quartile_spread(values: np.ndarray) -> float:
    return float(np.ptp(np.quantile(values, [0.25, 0.75])) / _NORMAL_QUARTILES)
