"""Link heuristics: the common neighbours of two nodes, and where short random walks end."""

from typing import NamedTuple

import numpy as np
from numba import njit

from satg_scale.kernels.csr import CSR

# These are the columns of the sums over the nodes that two lists have in common. RESOURCES is the
# resource allocation index. A and B are a common node's weights in the first and the second list.
COUNT, ADAMIC_ADAR, RESOURCE_ALLOCATION, A, B, A_TIMES_B, A_OVER_DEGREE = range(7)


class WeightedLists(NamedTuple):
    """Lists of nodes in ascending order, with a float32 weight for each entry or for none."""

    nodes: CSR
    weights: np.ndarray

    def between(self, start: int, stop: int) -> "WeightedLists":
        offsets = self.nodes.offsets
        return WeightedLists(
            self.nodes.between(start, stop), self.weights[offsets[start] : offsets[stop]]
        )


def subsample_rows(matrix: CSR, rows: np.ndarray, max_size: int) -> CSR:
    """Return some rows of a matrix, each cut down to at most `max_size` evenly spaced indices."""
    offsets = CSR.of(np.minimum(matrix.sizes[rows], max_size), matrix.indices).offsets
    return CSR(offsets, _subsample(matrix, rows, offsets))


@njit(cache=True, nogil=True)
def _subsample(matrix: CSR, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    indices = np.empty(offsets[-1], np.int32)
    for i, row in enumerate(rows):
        whole = matrix.indices[matrix.offsets[row] : matrix.offsets[row + 1]]
        count = offsets[i + 1] - offsets[i]
        for at in range(count):
            indices[offsets[i] + at] = whole[at * len(whole) // count]
    return indices


@njit(cache=True, nogil=True)
def common_neighbour_sums(
    first: WeightedLists,
    first_rows: np.ndarray,
    second: WeightedLists,
    second_rows: np.ndarray,
    degree: np.ndarray,
) -> np.ndarray:
    """Return the sums over the nodes common to each pair of a first list and a second list.

    A pair costs about as much as the length of its shorter list.
    """
    sums = np.zeros((len(first_rows), 7), np.float32)
    left, right = first.nodes.indices, second.nodes.indices
    for pair in range(len(first_rows)):
        i, i_stop = first.nodes.offsets[first_rows[pair]], first.nodes.offsets[first_rows[pair] + 1]
        j = second.nodes.offsets[second_rows[pair]]
        j_stop = second.nodes.offsets[second_rows[pair] + 1]
        while i < i_stop and j < j_stop:
            if left[i] < right[j]:
                i = _gallop(left, i, i_stop, right[j])
            elif right[j] < left[i]:
                j = _gallop(right, j, j_stop, left[i])
            else:
                size = degree[left[i]]
                a = first.weights[i] if len(first.weights) else 0.0
                b = second.weights[j] if len(second.weights) else 0.0
                terms = (1.0, 1 / np.log(max(size, 2)), 1 / size, a, b, a * b, a / size)
                for column in range(7):
                    sums[pair, column] += terms[column]
                i += 1
                j += 1
    return sums


@njit(cache=True, nogil=True)
def _gallop(indices: np.ndarray, low: int, stop: int, value: int) -> int:
    """Return a position after `low` that skips about half or more of the indices below `value`."""
    step = 1
    while low + step < stop and indices[low + step] < value:
        low += step
        step *= 2
    return low + 1


@njit(cache=True, nogil=True)
def walk_step(
    frontier: WeightedLists,
    positions: np.ndarray,
    adjacency: CSR,
    degree: np.ndarray,
    excluded: CSR,
    sources: np.ndarray,
    allowed: tuple[int, int],
    popular: np.ndarray,
    top_k: int,
    max_size: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Advance each source's random walk by one step, and keep its `top_k` likeliest end nodes.

    `positions` gives the row of `adjacency` for each node of the `frontier`. An end node lies in
    the `allowed` range, and is neither the source nor in the source's `excluded` list. `popular`
    nodes then fill each list up to `max_size`. Return the lists' sizes, nodes and probabilities.
    """
    sizes = np.zeros(len(sources), np.int64)
    indices = np.empty(len(sources) * max_size, np.int32)
    probabilities = np.empty(len(indices), np.float32)
    totals = np.zeros(len(degree), np.float32)  # A node that may not be chosen holds -inf.
    touched = np.empty(len(degree), np.int32)
    used = 0
    for source in range(len(sources)):
        blocked = excluded.indices[excluded.offsets[source] : excluded.offsets[source + 1]]
        totals[blocked] = totals[sources[source]] = -np.inf
        count = 0
        for at in range(frontier.nodes.offsets[source], frontier.nodes.offsets[source + 1]):
            share = frontier.weights[at] / degree[frontier.nodes.indices[at]]
            row = positions[at]
            for node in adjacency.indices[adjacency.offsets[row] : adjacency.offsets[row + 1]]:
                if allowed[0] <= node < allowed[1]:
                    if totals[node] == 0:
                        touched[count] = node
                        count += 1
                    totals[node] += share
        reached = touched[:count]
        chosen = _largest(reached, totals[reached], top_k)
        weights = totals[chosen]
        totals[reached] = 0
        totals[chosen] = -np.inf
        size = len(chosen)
        ends = np.concatenate((chosen, np.empty(max_size - size, np.int32)))
        for node in popular:
            if size == max_size:
                break
            if totals[node] == 0:
                ends[size] = node
                size += 1
        for at in np.argsort(ends[:size]):
            indices[used] = ends[at]
            probabilities[used] = weights[at] if at < len(chosen) else 0
            used += 1
        totals[chosen] = totals[blocked] = totals[sources[source]] = 0
        sizes[source] = size
    return sizes, indices[:used], probabilities[:used]


@njit(cache=True, nogil=True)
def _largest(nodes: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Return the `count` nodes with the largest weights. Ties go to the earlier node."""
    if len(nodes) <= count:
        return nodes.copy()
    threshold = np.partition(weights, len(nodes) - count)[len(nodes) - count]
    return np.concatenate((nodes[weights > threshold], nodes[weights == threshold]))[:count]
