"""Turn edges into sorted neighbour lists.

A *pair* is the 64-bit number row << 32 | neighbour, so pairs in order are in CSR order.
"""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def pairs_by_chunk(
    sources: np.ndarray, targets: np.ndarray, chunk_rows: int, chunks: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return both directions of every edge, grouped by chunk, and where each chunk starts.

    This is a counting sort. It drops self-loops.
    """
    starts = np.zeros(chunks + 2, np.int64)
    rows = np.uint32(chunk_rows)
    for edge in range(len(sources)):
        if sources[edge] != targets[edge]:
            starts[np.uint32(sources[edge]) // rows + 2] += 1
            starts[np.uint32(targets[edge]) // rows + 2] += 1
    starts = starts.cumsum()
    pairs = np.empty(starts[-1], np.int64)
    for edge in range(len(sources)):
        if sources[edge] != targets[edge]:
            for row, neighbour in ((sources[edge], targets[edge]), (targets[edge], sources[edge])):
                cursor = np.uint32(row) // rows + 1
                pairs[starts[cursor]] = row << 32 | neighbour
                starts[cursor] += 1
    return pairs, starts[:-1]


def neighbour_lists(pairs: np.ndarray, rows: slice) -> tuple[np.ndarray, np.ndarray]:
    """Return the degrees and distinct neighbours of one chunk's rows. `pairs` is overwritten."""
    pairs.sort()
    return _deduplicate(pairs, rows.start, rows.stop - rows.start)


@njit(cache=True, nogil=True)
def _deduplicate(pairs: np.ndarray, first: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    degree = np.zeros(rows, np.int32)
    neighbours = np.empty(len(pairs), np.int32)
    count = 0
    last = -1
    for pair in pairs:
        if pair != last:
            degree[(pair >> 32) - first] += 1
            neighbours[count] = pair & 0xFFFFFFFF
            last = pair
            count += 1
    return degree, neighbours[:count]
