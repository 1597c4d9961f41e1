"""Breadth-first search, which lists exact shells, or measures the shells of a few nodes."""

import numpy as np
from numba import njit

from satg_scale.kernels.csr import CSR
from satg_scale.kernels.simd import trailing_zeros

_BATCH_NODES = 2**20  # A batch of searches ends once it has found this many nodes.


class Searcher:
    """This finds the nodes at distance exactly 1..hops (the sets of Eq. 6), given all the edges."""

    def __init__(self, graph: CSR, hops: int) -> None:
        nodes = len(graph.offsets) - 1
        self._graph = graph
        self._hops = hops
        self._seen_by = np.full(nodes, -1, np.int32)
        self._bitmap = np.zeros(-(-nodes // 64), np.uint64)
        self._found = np.empty(_BATCH_NODES + nodes + 1, np.int32)

    def shells(self, sources: np.ndarray) -> CSR:
        """Return a row for each source and hop. A full batch ends before the last source.

        A node may be a source only once, because the visited flags are never cleared.
        """
        scratch = self._seen_by, self._bitmap, self._found
        offsets = _search(*self._graph, sources.astype(np.int64), self._hops, *scratch)
        return CSR(offsets, self._found[: offsets[-1]].copy())


@njit(cache=True, nogil=True)
def _search(
    offsets: np.ndarray,
    neighbours: np.ndarray,
    sources: np.ndarray,
    hops: int,
    seen_by: np.ndarray,
    bitmap: np.ndarray,
    found: np.ndarray,
) -> np.ndarray:
    ends = np.zeros(len(sources) * hops + 1, np.int64)
    shell = 0
    end = np.uint64(0)
    for source in sources:
        seen_by[source] = source
        frontier = np.full(1, source, np.int32)
        for _ in range(hops):
            begin = end
            for node in frontier:
                for at in range(np.uint64(offsets[node]), np.uint64(offsets[node + 1])):
                    neighbour = np.uint32(neighbours[at])
                    found[end] = neighbour
                    end += np.uint64(seen_by[neighbour] != source)
                    seen_by[neighbour] = source
            frontier = found[begin:end]
            _sort(frontier, bitmap)
            shell += 1
            ends[shell] = end
        if end >= _BATCH_NODES:
            break
    return ends[: shell + 1]


@njit(cache=True, nogil=True)
def _sort(nodes: np.ndarray, bitmap: np.ndarray) -> None:
    """Sort distinct nodes. A large set goes through a bitmap, which is left clear."""
    if len(nodes) * 32 < len(bitmap):
        nodes.sort()
        return
    for node in nodes:
        bitmap[np.uint32(node >> 6)] |= np.uint64(1) << np.uint64(node & 63)
    at = np.uint64(0)
    for word in range(len(bitmap)):
        bits = bitmap[word]
        bitmap[word] = 0
        while bits:
            nodes[at] = word * 64 + np.int64(trailing_zeros(bits))
            at += np.uint64(1)
            bits &= bits - np.uint64(1)


@njit(cache=True, nogil=True)
def expand_frontiers(
    offsets: np.ndarray, neighbours: np.ndarray, frontier: np.ndarray, reached: np.ndarray
) -> None:
    """Advance 64 searches, one for each bit, by passing each row's bits to its neighbours."""
    for row in range(len(frontier)):
        if frontier[row]:
            for at in range(offsets[row], offsets[row + 1]):
                reached[neighbours[at]] |= frontier[row]


@njit(cache=True, nogil=True)
def frontier_sizes(frontier: np.ndarray, degree: np.ndarray) -> np.ndarray:
    """Count the nodes in the frontier of each of 64 searches, and the edges that leave them."""
    totals = np.zeros((2, 64), np.int64)
    for row in range(len(frontier)):
        bits = frontier[row]
        while bits:
            search = trailing_zeros(bits)
            totals[0, search] += 1
            totals[1, search] += degree[row]
            bits &= bits - np.uint64(1)
    return totals


@njit(cache=True, nogil=True)
def extend_frontier(
    offsets: np.ndarray, neighbours: np.ndarray, first: int, hops: np.ndarray, hop: int
) -> None:
    """Give this `hop` to each farther node, from `first` on, that adjoins the last frontier."""
    for row in range(len(offsets) - 1):
        if hops[first + row] > hop:
            for at in range(offsets[row], offsets[row + 1]):
                if hops[neighbours[at]] == hop - 1:
                    hops[first + row] = hop
                    break
