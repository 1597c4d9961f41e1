"""What two nodes' lists share, and where short walks from a node end."""

from typing import NamedTuple

import numpy as np
from numba import njit

from satg_scale.kernels.csr import CSR

# Sums over the members that two lists share. a and b are a member's weights in the two.
COUNT, ADAMIC_ADAR, RESOURCES, A, B, A_TIMES_B, A_OVER_DEGREE = range(7)


class Lists(NamedTuple):
    """Ascending lists of nodes."""

    bags: CSR
    weights: np.ndarray  # float32, one for each member; or empty

    def between(self, start: int, stop: int) -> "Lists":
        offsets = self.bags.offsets
        return Lists(self.bags.between(start, stop), self.weights[offsets[start] : offsets[stop]])


def thinned(bags: CSR, which: np.ndarray, most: int) -> CSR:
    """Some of the bags, each with at most so many of its members, evenly spaced."""
    kept = CSR.of(np.minimum(bags.sizes[which], most), bags.members)
    return CSR(kept.offsets, _thin(bags, which, kept.offsets))


@njit(cache=True, nogil=True)
def _thin(bags: CSR, which: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    members = np.empty(offsets[-1], np.int32)
    for place, bag in enumerate(which):
        whole = bags.members[bags.offsets[bag] : bags.offsets[bag + 1]]
        count = offsets[place + 1] - offsets[place]
        for at in range(count):
            members[offsets[place] + at] = whole[at * len(whole) // count]
    return members


@njit(cache=True, nogil=True)
def shared(
    one: Lists, ones: np.ndarray, other: Lists, others: np.ndarray, degree: np.ndarray
) -> np.ndarray:
    """The sums for each pair of lists. A pair costs about the length of its shorter list."""
    sums = np.zeros((len(ones), 7), np.float32)
    left, right = one.bags.members, other.bags.members
    for pair in range(len(ones)):
        i, i_stop = one.bags.offsets[ones[pair]], one.bags.offsets[ones[pair] + 1]
        j, j_stop = other.bags.offsets[others[pair]], other.bags.offsets[others[pair] + 1]
        while i < i_stop and j < j_stop:
            if left[i] < right[j]:
                i = _gallop(left, i, i_stop, right[j])
            elif right[j] < left[i]:
                j = _gallop(right, j, j_stop, left[i])
            else:
                size = degree[left[i]]
                a = one.weights[i] if len(one.weights) else 0.0
                b = other.weights[j] if len(other.weights) else 0.0
                terms = (1.0, 1 / np.log(max(size, 2)), 1 / size, a, b, a * b, a / size)
                for column in range(7):
                    sums[pair, column] += terms[column]
                i, j = i + 1, j + 1
    return sums


@njit(cache=True, nogil=True)
def _gallop(members: np.ndarray, low: int, stop: int, value: int) -> int:
    """A later place that skips only members below the value, and about half of them or more."""
    step = 1
    while low + step < stop and members[low + step] < value:
        low, step = low + step, 2 * step
    return low + 1


@njit(cache=True, nogil=True)
def step_from(
    front: Lists,
    places: np.ndarray,
    lists: CSR,
    degree: np.ndarray,
    barred: CSR,
    sources: np.ndarray,
    allowed: tuple[int, int],
    popular: np.ndarray,
    best: int,
    most: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One step of each source's walks: the sizes, members and chances of the `best` ends.

    `places` are those of the front's members in `lists`. An end lies in the `allowed` rows, and is
    neither the source nor in its `barred` list. `popular` nodes then fill each list up to `most`.
    """
    sizes = np.zeros(len(sources), np.int64)
    members = np.empty(len(sources) * most, np.int32)
    chances = np.empty(len(members), np.float32)
    totals, touched = np.zeros(len(degree), np.float32), np.empty(len(degree), np.int32)
    used = 0
    for source in range(len(sources)):
        closed = barred.members[barred.offsets[source] : barred.offsets[source + 1]]
        totals[closed] = totals[sources[source]] = -np.inf
        count = 0
        for at in range(front.bags.offsets[source], front.bags.offsets[source + 1]):
            share = front.weights[at] / degree[front.bags.members[at]]
            for node in lists.members[lists.offsets[places[at]] : lists.offsets[places[at] + 1]]:
                if allowed[0] <= node < allowed[1]:
                    if totals[node] == 0:
                        touched[count], count = node, count + 1
                    totals[node] += share
        reached = touched[:count]
        chosen = _heaviest(reached, totals[reached], best)
        weights = totals[chosen]
        totals[reached], totals[chosen], size = 0, -np.inf, len(chosen)
        ends = np.concatenate((chosen, np.empty(most - size, np.int32)))
        for node in popular:
            if size == most:
                break
            if totals[node] == 0:
                ends[size], size = node, size + 1
        for at in np.argsort(ends[:size]):
            members[used], chances[used] = ends[at], weights[at] if at < len(chosen) else 0
            used += 1
        totals[chosen] = totals[closed] = totals[sources[source]] = 0
        sizes[source] = size
    return sizes, members[:used], chances[:used]


@njit(cache=True, nogil=True)
def _heaviest(nodes: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Of equal weights, the first."""
    if len(nodes) <= count:
        return nodes.copy()
    least = np.partition(weights, len(nodes) - count)[len(nodes) - count]
    return np.concatenate((nodes[weights > least], nodes[weights == least]))[:count]
