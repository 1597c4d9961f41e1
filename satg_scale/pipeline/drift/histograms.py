"""The histogram of a sample, and how far a later sample has moved from it."""

from typing import Any, NamedTuple, TypedDict

import numpy as np
from scipy.special import chdtrc

UNSEEN, BLANK, _REST = "(unseen)", "(blank)", "(rarer)"  # A user's own values are in quotes.
_BINS = 10


class Sample(NamedTuple):
    kind: str  # It is "node", "edge", "history", "degree" or "score".
    name: str
    values: np.ndarray | dict[str, int]  # These are numbers, with NaN for blank, or else counts.
    is_date: bool = False  # Then the numbers are days since 1970.


class Histogram(TypedDict):
    edges: list[float] | None  # Numbers have these between their bins, and a last bin for blanks.
    bins: list[str]
    counts: list[int]


def histogram_of(sample: Sample) -> Histogram:
    """Cut numbers at their deciles, or keep the commonest categories apart."""
    if isinstance(values := sample.values, dict):
        own = [name for name in values if name not in (UNSEEN, BLANK)]
        commonest = sorted(own, key=lambda name: -values[name])[:_BINS]
        bins, edges = [*commonest, _REST, UNSEEN, BLANK], None
    else:
        known = values[~np.isnan(values)]
        distinct = np.unique(known)
        tops = (
            np.quantile(known, np.arange(1, _BINS) / _BINS, method="lower") if len(known) else known
        )
        places = np.unique(np.searchsorted(distinct, tops))
        if len(distinct) == 1:  # A constant must show a move either way.
            edges = (distinct + np.array([-1e-4, 1e-4]) * max(abs(distinct[0]), 1)).tolist()
        else:  # An edge lies midway between two values, so that rounding moves neither across.
            places = np.unique(np.minimum(places, len(distinct) - 2))
            edges = ((distinct[places] + distinct[places + 1]) / 2).tolist()
        shown = [str(np.datetime64(int(e), "D")) if sample.is_date else f"{e:.4g}" for e in edges]
        bins = [*(f"to {each}" for each in shown), f"over {shown[-1]}" if shown else "any", BLANK]
    histogram = Histogram(edges=edges, bins=bins, counts=[])
    return histogram | {"counts": _count(sample, histogram)}


def movement(before: Histogram, sample: Sample) -> dict[str, Any]:
    """Return the population stability index, less what chance adds, and the chance of so much."""
    counts = np.array([before["counts"], _count(sample, before)], float)
    used = np.flatnonzero(counts.any(axis=0))
    counts, sizes = counts[:, used], np.maximum(counts.sum(axis=1, keepdims=True), 1)
    shares = counts / sizes
    pooled = counts.sum(axis=0) / sizes.sum()
    noise, freedom = float((1 / sizes).sum()), max(len(used) - 1, 1)
    was, now = (counts + 5 * pooled) / (sizes + 5)  # An empty bin borrows a little from the other.
    index = float(((now - was) * np.log(now / was)).sum())
    chi_squared = (np.diff(shares, axis=0) ** 2 / pooled).sum() / noise
    return {
        "psi": max(index - freedom * noise, 0.0),
        "p_value": float(chdtrc(freedom, chi_squared)) if counts.any(axis=1).all() else 1.0,
        "rows": int(counts[1].sum()),
        "bins": [before["bins"][place] for place in used],
        "before": shares[0].round(4).tolist(),
        "now": shares[1].round(4).tolist(),
    }


def _count(sample: Sample, histogram: Histogram) -> list[int]:
    values, bins = sample.values, histogram["bins"]
    if isinstance(values, dict):
        rest = sum(count for name, count in values.items() if name not in bins)
        return [rest if name == _REST else values.get(name, 0) for name in bins]
    places = np.where(
        np.isnan(values), len(bins) - 1, np.searchsorted(histogram["edges"] or [], values)
    )
    return np.bincount(places, minlength=len(bins)).tolist()
