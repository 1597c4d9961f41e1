"""From edges to sorted neighbour lists.

A *pair* is the 64-bit number row << 32 | neighbour, so pairs in order are in CSR order.
"""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def pairs_by_chunk(
    one: np.ndarray, other: np.ndarray, chunk_rows: int, chunks: int
) -> tuple[np.ndarray, np.ndarray]:
    """Both directions of every edge but self-loops, grouped by chunk; and where each starts."""
    starts, rows = np.zeros(chunks + 2, np.int64), np.uint32(chunk_rows)
    for edge in range(len(one)):
        if one[edge] != other[edge]:
            starts[np.uint32(one[edge]) // rows + 2] += 1
            starts[np.uint32(other[edge]) // rows + 2] += 1
    starts = starts.cumsum()
    pairs = np.empty(starts[-1], np.int64)
    for edge in range(len(one)):
        if one[edge] != other[edge]:
            for row, neighbour in ((one[edge], other[edge]), (other[edge], one[edge])):
                cursor = np.uint32(row) // rows + 1
                pairs[starts[cursor]] = row << 32 | neighbour
                starts[cursor] += 1
    return pairs, starts[:-1]


def neighbour_lists(pairs: np.ndarray, rows: slice) -> tuple[np.ndarray, np.ndarray]:
    """The degrees and the merged lists of one chunk's rows. `pairs` is overwritten."""
    pairs.sort()
    return _merge(pairs, rows.start, rows.stop - rows.start)


@njit(cache=True, nogil=True)
def _merge(pairs: np.ndarray, first: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    degree, neighbours = np.zeros(rows, np.int32), np.empty(len(pairs), np.int32)
    count, last = 0, -1
    for pair in pairs:
        if pair != last:
            degree[(pair >> 32) - first] += 1
            neighbours[count], last = pair & 0xFFFFFFFF, pair
            count += 1
    return degree, neighbours[:count]
