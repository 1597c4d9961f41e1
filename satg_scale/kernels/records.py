"""Sort edges that carry values by node, summarise them, and take weighted means along them.

A *record* is a row of 32-bit words: a node, its neighbour, a kind, and then whatever it carries.
"""

import numpy as np
from numba import njit

from satg_scale.kernels.simd import prefetch, widen

_KIND_BITS = 5
_NODE_BITS = 31
_PREFETCH_DISTANCE = 8


@njit(cache=True, nogil=True)
def records_by_chunk(
    edges: np.ndarray, chunk_rows: int, chunks: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a record for each end of every edge, grouped by chunk, and where each chunk starts.

    This is a counting sort. It drops self-loops. A kind's lowest bit tells the edge's direction.
    """
    starts = np.zeros(chunks + 2, np.int64)
    for edge in range(len(edges)):
        if edges[edge, 0] != edges[edge, 1]:
            starts[edges[edge, 0] // chunk_rows + 2] += 1
            starts[edges[edge, 1] // chunk_rows + 2] += 1
    starts = starts.cumsum()
    records = np.empty((starts[-1], edges.shape[1]), np.int32)
    for edge in range(len(edges)):
        if edges[edge, 0] != edges[edge, 1]:
            for end in range(2):
                cursor = edges[edge, end] // chunk_rows + 1
                at = starts[cursor]
                starts[cursor] += 1
                records[at, 0], records[at, 1] = edges[edge, end], edges[edge, 1 - end]
                records[at, 2] = 2 * edges[edge, 2] + end
                for word in range(3, edges.shape[1]):
                    records[at, word] = edges[edge, word]
    return records, starts[:-1]


def order_by_node(records: np.ndarray, first: int) -> np.ndarray:
    """Sort by node, neighbour, kind and payload, so that the input's order leaves no trace."""
    keys = (records[:, 0] - first).astype(np.int64) << _NODE_BITS | records[:, 1]
    keys = keys << _KIND_BITS | records[:, 2]
    order = np.argsort(keys)
    if records.shape[1] == 3:  # Records without a payload tie only if they are identical.
        return records.take(order, axis=0)
    same = np.diff(keys[order]) == 0
    if same.any():
        tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
        repeats = order[tied]
        order[tied] = repeats[np.lexsort([*records[repeats, 3:].T, keys[repeats]])]
    return records.take(order, axis=0)


@njit(cache=True, nogil=True)
def select_neighbours(
    rows: np.ndarray, neighbours: np.ndarray, mask: np.ndarray, first: int, count: int, merge: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the degrees and neighbours of the records in `mask`. `merge` drops duplicates."""
    degree = np.zeros(count, np.int32)
    indices = np.empty(len(rows) + 1, np.int32)
    used = 0
    last = -1
    for at in range(len(rows)):
        pair = np.int64(rows[at]) << 32 | neighbours[at]
        kept = mask[at] & ((pair != last) | (not merge))
        last = pair if kept else last
        indices[used] = neighbours[at]
        degree[rows[at] - first] += kept
        used += kept
    return degree, indices[:used]


@njit(cache=True, nogil=True)
def edge_statistics(
    rows: np.ndarray,
    neighbours: np.ndarray,
    values: np.ndarray,
    mask: np.ndarray,
    first: int,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Summarise the records in `mask` for each of `count` nodes, from node `first` on.

    Return the numbers of edges and of distinct neighbours, and for each column of `values` its
    sum, standard deviation (by Welford's method), minimum and maximum.
    """
    columns = values.shape[1]
    counts = np.zeros((count, 2))
    stats = np.zeros((count, columns, 4))
    last = -1
    for at in np.flatnonzero(mask):
        row = rows[at] - first
        pair = np.int64(rows[at]) << 32 | neighbours[at]
        before = counts[row, 0]
        counts[row, 0] += 1
        counts[row, 1] += pair != last
        last = pair
        for column in range(columns):
            value = np.float64(values[at, column])
            if before:
                gap = value - stats[row, column, 0] / before
                stats[row, column, 1] += gap * gap * before / (before + 1)
            stats[row, column, 0] += value
            stats[row, column, 2] = min(stats[row, column, 2], value) if before else value
            stats[row, column, 3] = max(stats[row, column, 3], value) if before else value
    for row in range(count):
        for column in range(columns):
            stats[row, column, 1] = np.sqrt(stats[row, column, 1] / max(counts[row, 0], 1))
    return counts, stats


@njit(cache=True, nogil=True)
def time_ranges(
    rows: np.ndarray, times: np.ndarray, mask: np.ndarray, first: int, count: int
) -> np.ndarray:
    """Return each node's latest and earliest time among the records in `mask`, or else -inf."""
    extrema = np.full((count, 2), -np.inf)
    last = -1
    for at in np.flatnonzero(mask):
        row = rows[at] - first
        extrema[row, 0] = max(extrema[row, 0], times[at])
        extrema[row, 1] = min(extrema[row, 1], times[at]) if row == last else times[at]
        last = row
    return extrema


@njit(cache=True, nogil=True)
def weighted_means(
    offsets: np.ndarray, indices: np.ndarray, weights: np.ndarray, table: np.ndarray
) -> np.ndarray:
    """Return, for each row of a CSR, the weighted mean of the table rows that it lists.

    The table is float16, viewed as uint16. If `weights` is empty, every weight is 1.
    """
    width = table.shape[1]
    means = np.zeros((len(offsets) - 1, width), np.float32)
    for i in range(len(means)):
        start, stop = offsets[i], offsets[i + 1]
        mean = means[i]
        total = weights[start:stop].astype(np.float64).sum() if len(weights) else stop - start
        for at in range(start, stop if total else start):
            coming = indices[min(at + _PREFETCH_DISTANCE, len(indices) - 1)]
            for column in range(0, width, 32):
                prefetch(table, coming, column)
            share = np.float32((weights[at] if len(weights) else 1) / total)
            row = table[indices[at]]
            for column in range(width):
                mean[column] += share * widen(row[column])
    return means
