"""Edges with values: sorting them by node, summarising them, and weighted means along them.

A *record* is a row of 32-bit words: a node, its neighbour, a kind, and then whatever it carries.
"""

import numpy as np
from numba import njit

from satg_scale.kernels.simd import prefetch, widen

_KIND_BITS, _NODE_BITS = 5, 31
_AHEAD = 8


@njit(cache=True, nogil=True)
def at_both_ends(words: np.ndarray, chunk_rows: int, chunks: int) -> tuple[np.ndarray, np.ndarray]:
    """A record for each end of every edge but self-loops, by chunk; and where each chunk starts."""
    starts = np.zeros(chunks + 2, np.int64)
    for edge in range(len(words)):
        if words[edge, 0] != words[edge, 1]:
            starts[words[edge, 0] // chunk_rows + 2] += 1
            starts[words[edge, 1] // chunk_rows + 2] += 1
    starts = starts.cumsum()
    records = np.empty((starts[-1], words.shape[1]), np.int32)
    for edge in range(len(words)):
        if words[edge, 0] != words[edge, 1]:
            for end in range(2):
                cursor = words[edge, end] // chunk_rows + 1
                at = starts[cursor]
                starts[cursor] += 1
                records[at, 0], records[at, 1] = words[edge, end], words[edge, 1 - end]
                records[at, 2] = 2 * words[edge, 2] + end
                for word in range(3, words.shape[1]):
                    records[at, word] = words[edge, word]
    return records, starts[:-1]


def in_order(records: np.ndarray, first: int) -> np.ndarray:
    """By node, neighbour and kind, and repeats by their bits: so the input's order is lost."""
    keys = (records[:, 0] - first).astype(np.int64) << _NODE_BITS | records[:, 1]
    keys = keys << _KIND_BITS | records[:, 2]
    order = np.argsort(keys)
    if records.shape[1] > 3 and (same := np.diff(keys[order]) == 0).any():
        tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
        repeats = order[tied]
        order[tied] = repeats[np.lexsort([*records[repeats, 3:].T, keys[repeats]])]
    return records.take(order, axis=0)


@njit(cache=True, nogil=True)
def select(
    rows: np.ndarray, others: np.ndarray, chosen: np.ndarray, first: int, count: int, merge: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The degrees and neighbour lists of the `chosen` records, with repeats unless to `merge`."""
    degree, members = np.zeros(count, np.int32), np.empty(len(rows) + 1, np.int32)
    used, last = 0, -1
    for at in range(len(rows)):
        pair = np.int64(rows[at]) << 32 | others[at]
        kept = chosen[at] & ((pair != last) | (not merge))
        last = pair if kept else last
        members[used] = others[at]
        degree[rows[at] - first] += kept
        used += kept
    return degree, members[:used]


@njit(cache=True, nogil=True)
def tally(
    rows: np.ndarray,
    others: np.ndarray,
    values: np.ndarray,
    chosen: np.ndarray,
    first: int,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Of the `chosen` records, by node: edges and distinct neighbours; and each value's sum,
    spread, least and most."""
    columns = values.shape[1]
    counts, figures = np.zeros((count, 2)), np.zeros((count, columns, 4))
    last = -1
    for at in np.flatnonzero(chosen):
        row, pair = rows[at] - first, np.int64(rows[at]) << 32 | others[at]
        before = counts[row, 0]
        counts[row, 0] += 1
        counts[row, 1] += pair != last
        last = pair
        for column in range(columns):
            value = np.float64(values[at, column])
            if before:
                gap = value - figures[row, column, 0] / before
                figures[row, column, 1] += gap * gap * before / (before + 1)
            figures[row, column, 0] += value
            figures[row, column, 2] = min(figures[row, column, 2], value) if before else value
            figures[row, column, 3] = max(figures[row, column, 3], value) if before else value
    for row in range(count):
        for column in range(columns):
            figures[row, column, 1] = np.sqrt(figures[row, column, 1] / max(counts[row, 0], 1))
    return counts, figures


@njit(cache=True, nogil=True)
def extremes(
    rows: np.ndarray, times: np.ndarray, chosen: np.ndarray, first: int, count: int
) -> np.ndarray:
    """Each node's latest and earliest time among the `chosen` records; -inf if it has none."""
    found = np.full((count, 2), -np.inf)
    last = -1
    for at in np.flatnonzero(chosen):
        row = rows[at] - first
        found[row, 0] = max(found[row, 0], times[at])
        found[row, 1] = min(found[row, 1], times[at]) if row == last else times[at]
        last = row
    return found


@njit(cache=True, nogil=True)
def weighted_means(
    offsets: np.ndarray, members: np.ndarray, weights: np.ndarray, table: np.ndarray
) -> np.ndarray:
    """Each bag's mean of a float16 table, viewed as uint16. Empty `weights` are all 1."""
    width = table.shape[1]
    means = np.zeros((len(offsets) - 1, width), np.float32)
    for bag in range(len(means)):
        start, stop, mean = offsets[bag], offsets[bag + 1], means[bag]
        total = weights[start:stop].astype(np.float64).sum() if len(weights) else stop - start
        for at in range(start, stop if total else start):
            coming = members[min(at + _AHEAD, len(members) - 1)]
            for column in range(0, width, 32):
                prefetch(table, coming, column)
            share = np.float32((weights[at] if len(weights) else 1) / total)
            row = table[members[at]]
            for column in range(width):
                mean[column] += share * widen(row[column])
    return means
