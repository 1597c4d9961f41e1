"""Breadth-first search: the members of exact shells, and the sizes of a sample of them."""

import numpy as np
from numba import njit

from satg_scale.kernels.csr import CSR
from satg_scale.kernels.simd import trailing_zeros

_MEMBERS = 2**20  # a batch of searches ends once it has found this many


class Searcher:
    """Finds the nodes at distance exactly 1..hops (the sets of Eq. 6), given all the edges."""

    def __init__(self, graph: CSR, hops: int) -> None:
        nodes = len(graph.offsets) - 1
        self._graph, self._hops = graph, hops
        self._seen_by = np.full(nodes, -1, np.int32)
        self._marks = np.zeros(-(-nodes // 64), np.uint64)
        self._found = np.empty(_MEMBERS + nodes + 1, np.int32)

    def shells(self, sources: np.ndarray) -> CSR:
        """One bag for each source and hop. It may end before the last source.

        Search from each node once only.
        """
        scratch = self._seen_by, self._marks, self._found
        offsets = _search(*self._graph, sources.astype(np.int64), self._hops, *scratch)
        return CSR(offsets, self._found[: offsets[-1]].copy())


@njit(cache=True, nogil=True)
def _search(
    offsets: np.ndarray,
    neighbours: np.ndarray,
    sources: np.ndarray,
    hops: int,
    seen_by: np.ndarray,
    marks: np.ndarray,
    found: np.ndarray,
) -> np.ndarray:
    ends = np.zeros(len(sources) * hops + 1, np.int64)
    bag, end = 0, np.uint64(0)
    for source in sources:
        seen_by[source] = source
        frontier = np.full(1, source, np.int32)
        for _ in range(hops):
            begin = end
            for node in frontier:
                for at in range(np.uint64(offsets[node]), np.uint64(offsets[node + 1])):
                    other = np.uint32(neighbours[at])
                    found[end] = other
                    end += np.uint64(seen_by[other] != source)
                    seen_by[other] = source
            frontier = found[begin:end]
            _sort(frontier, marks)
            bag += 1
            ends[bag] = end
        if end >= _MEMBERS:
            break
    return ends[: bag + 1]


@njit(cache=True, nogil=True)
def _sort(nodes: np.ndarray, marks: np.ndarray) -> None:
    """Sort distinct nodes. A large set goes through a bitmap, which is left clear."""
    if len(nodes) * 32 < len(marks):
        nodes.sort()
        return
    for node in nodes:
        marks[np.uint32(node >> 6)] |= np.uint64(1) << np.uint64(node & 63)
    at = np.uint64(0)
    for word in range(len(marks)):
        bits, marks[word] = marks[word], 0
        while bits:
            nodes[at] = word * 64 + np.int64(trailing_zeros(bits))
            at += np.uint64(1)
            bits &= bits - np.uint64(1)


@njit(cache=True, nogil=True)
def spread(
    offsets: np.ndarray, neighbours: np.ndarray, frontier: np.ndarray, reached: np.ndarray
) -> None:
    """One hop of 64 searches at once, a bit each: pass each row's bits to its neighbours."""
    for row in range(len(frontier)):
        if frontier[row]:
            for at in range(offsets[row], offsets[row + 1]):
                reached[neighbours[at]] |= frontier[row]


@njit(cache=True, nogil=True)
def tally(frontier: np.ndarray, degree: np.ndarray) -> np.ndarray:
    """For each of the 64 searches, the nodes of its frontier and the edges that leave them."""
    totals = np.zeros((2, 64), np.int64)
    for row in range(len(frontier)):
        bits = frontier[row]
        while bits:
            search = trailing_zeros(bits)
            totals[0, search] += 1
            totals[1, search] += degree[row]
            bits &= bits - np.uint64(1)
    return totals
