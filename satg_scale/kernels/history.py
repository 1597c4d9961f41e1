"""Histories: what a key's events add up to at any time, from sorted events and running sums.

Events that share a key and a time are one *run*, and count together or not at all. So no result
depends on how ties are ordered.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

COUNT, AGE = 0, 1  # These columns of a span come before its means.


class Runs(NamedTuple):
    keys: np.ndarray
    times: np.ndarray
    starts: np.ndarray  # Each run begins at this event, and a last entry ends them.
    sums: np.ndarray  # For each column, these run on from the key's first run to each one.
    counts: np.ndarray  # So do these, of the values that are not missing.
    extremes: np.ndarray  # These are each run's own least and greatest quantities.


@njit(cache=True, nogil=True)
def running_sums(
    keys: np.ndarray, times: np.ndarray, values: np.ndarray, quantities: np.ndarray
) -> Runs:
    """Take events in order of key and time. NaN is a missing value."""
    opens = np.ones(len(keys) + 1, np.bool_)
    opens[1:-1] = (keys[1:] != keys[:-1]) | (times[1:] != times[:-1])
    starts = np.flatnonzero(opens)
    runs, width = len(starts) - 1, values.shape[1]
    sums, counts = np.zeros((runs, width)), np.zeros((runs, width), np.int32)
    extremes = np.empty((runs, 2, len(quantities)), np.float32)
    extremes[:, 0], extremes[:, 1] = np.inf, -np.inf
    for run in range(runs):
        if run and keys[starts[run]] == keys[starts[run - 1]]:
            for column in range(width):
                sums[run, column] = sums[run - 1, column]
                counts[run, column] = counts[run - 1, column]
        for event in range(starts[run], starts[run + 1]):
            for column in range(width):
                if not np.isnan(values[event, column]):
                    sums[run, column] += values[event, column]
                    counts[run, column] += 1
            for place in range(len(quantities)):
                value = values[event, quantities[place]]
                if not np.isnan(value):
                    extremes[run, 0, place] = min(extremes[run, 0, place], value)
                    extremes[run, 1, place] = max(extremes[run, 1, place], value)
    firsts = starts[:runs]
    return Runs(keys[firsts], times[firsts], starts, sums, counts, extremes)


@njit(cache=True, nogil=True)
def visible(
    keys: np.ndarray, times: np.ndarray, key: int, time: float, inclusive: bool
) -> tuple[int, int]:
    """Return where a key's entries start, and where those that are not yet visible do."""
    first = np.searchsorted(keys, key)
    own = times[first : np.searchsorted(keys, key, "right")]
    count = np.searchsorted(own, time, "right") if inclusive else np.searchsorted(own, time)
    return int(first), int(first + count)


@njit(cache=True, nogil=True)
def histories(
    runs: Runs,
    keys: np.ndarray,
    times: np.ndarray,
    inclusive: bool,
    lasts: np.ndarray,
    windows: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Summarise each key's events from before each time, or up to it if that is `inclusive`.

    The *spans* are the last so many events, for each of the ascending `lasts`; each of the recent
    `windows`; and all events. Return for each span its count, the age of its earliest event and
    its means. Then return the extremes of the longest of `lasts`. What has no event is 0.
    """
    width, spans = runs.sums.shape[1], len(lasts) + len(windows) + 1
    summaries = np.zeros((len(keys), spans, 2 + width), np.float32)
    extremes = np.zeros((len(keys), 2, runs.extremes.shape[2]), np.float32)
    begins = np.empty(spans, np.int64)
    for row in range(len(keys)):
        first, stop = visible(runs.keys, runs.times, keys[row], times[row], inclusive)
        if first == stop:
            continue
        begin = stop - 1
        for span, count in enumerate(lasts):
            while begin > first and runs.starts[stop] - runs.starts[begin] < count:
                begin -= 1
            begins[span] = begin
        _fill_extremes(runs.extremes[begin:stop], extremes[row])
        for span, window in enumerate(windows):
            earlier = np.searchsorted(runs.times[first:stop], times[row] - window)
            begins[len(lasts) + span] = first + earlier
        begins[-1] = first
        for span in range(spans):
            begin = begins[span]
            if begin < stop:
                summaries[row, span, COUNT] = runs.starts[stop] - runs.starts[begin]
                summaries[row, span, AGE] = times[row] - runs.times[begin]
                _fill_means(runs, first, begin, stop, summaries[row, span, 2:])
    return summaries, extremes


@njit(cache=True, nogil=True)
def _fill_means(runs: Runs, first: int, begin: int, stop: int, means: np.ndarray) -> None:
    for column in range(len(means)):
        total, count = runs.sums[stop - 1, column], runs.counts[stop - 1, column]
        if begin > first:
            total -= runs.sums[begin - 1, column]
            count -= runs.counts[begin - 1, column]
        means[column] = total / count if count else 0


@njit(cache=True, nogil=True)
def _fill_extremes(of_runs: np.ndarray, extremes: np.ndarray) -> None:
    for place in range(of_runs.shape[2]):
        least, most = np.inf, -np.inf
        for run in range(len(of_runs)):
            least, most = min(least, of_runs[run, 0, place]), max(most, of_runs[run, 1, place])
        if least <= most:
            extremes[0, place], extremes[1, place] = least, most


@njit(cache=True, nogil=True)
def latest_references(
    event_keys: np.ndarray,
    event_times: np.ndarray,
    references: np.ndarray,
    keys: np.ndarray,
    times: np.ndarray,
    count: int,
) -> np.ndarray:
    """Return what each key's last `count` events before each time refer to, or else -1."""
    found = np.full((len(keys), count), -1, np.int32)
    for row in range(len(keys)):
        first, stop = visible(event_keys, event_times, keys[row], times[row], False)
        for place in range(min(count, stop - first)):
            found[row, place] = references[stop - 1 - place]
    return found
