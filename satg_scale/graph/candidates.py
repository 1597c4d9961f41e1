"""The few targets worth scoring for a source: where its short walks end, and popular nodes.

A walk is followed from a bounded number of nodes along a bounded number of edges of each, so a
source costs the same whatever the size of the graph.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from satg_scale.graph.relation import Relation
from satg_scale.kernels.csr import CSR
from satg_scale.kernels.overlap import Lists, step_from, thinned

BEAM = 64  # nodes that each step goes on from
FAN = 128  # edges that it follows from each
SOURCE_BYTES = 128 * BEAM  # that one source's walks take, beside the lists that they follow
_WALKED, _WALKED_A_PLACE = 54, 4  # candidates from walks: at least, and for each recommendation


def candidate_count(top: int) -> int:
    return max(_WALKED, _WALKED_A_PLACE * top) + top


@dataclass(frozen=True)
class CandidateWalker:
    """Its methods take ascending nodes. It holds every node's degree, and reads their lists."""

    graph: Relation
    memory: int  # for the lists that a step follows

    @cached_property
    def degree(self) -> np.ndarray:
        return self.graph.degree.load()

    def neighbours(self, sources: np.ndarray) -> Lists:
        return Lists(*self.graph.take(sources))

    def second_step(self, sources: np.ndarray, own: Lists) -> Lists:
        """The likeliest ends of two steps, with their chances. `own` are the neighbours."""
        nobody = CSR.of(np.zeros(len(sources), int), own.bags.members[:0])
        anywhere = range(self.graph.nodes)
        return self._step(_first_step(own), nobody, sources, anywhere, nobody.members, BEAM, BEAM)

    def candidates(self, sources: np.ndarray, targets: range, top: int) -> np.ndarray:
        """Pairs, in order, of each source and targets that no edge joins it to.

        They are the likeliest ends of two or three steps, and at least `top` popular nodes.
        """
        own, most = self.neighbours(sources), candidate_count(top)
        front = _side_by_side(_first_step(own), self.second_step(sources, own))
        popular = self._popular(targets, most + int(own.bags.sizes.max()) + 1)
        found = self._step(front, own.bags, sources, targets, popular, most - top, most).bags
        return np.column_stack([np.repeat(sources, found.sizes), found.members]).astype(np.int32)

    def _popular(self, targets: range, count: int) -> np.ndarray:
        degree = self.degree[targets.start : targets.stop]
        least = np.partition(degree, place := max(len(degree) - count, 0))[place]
        rows = np.flatnonzero(degree >= least)
        return (targets.start + rows[np.argsort(-degree[rows], kind="stable")]).astype(np.int32)

    def _step(
        self,
        front: Lists,
        barred: CSR,
        sources: np.ndarray,
        allowed: range,
        popular: np.ndarray,
        best: int,
        most: int,
    ) -> Lists:
        """For as many sources at a time as leave room for the lists of their fronts."""
        needed = 8 * np.minimum(self.degree[np.unique(front.bags.members)], FAN).sum()
        whole = 8 * np.minimum(self.degree[front.bags.members], FAN).sum()
        size = max(len(sources) * self.memory // whole, 1) if needed > self.memory else len(sources)
        rule, results = ((allowed.start, allowed.stop), popular, best, most), []
        for start in range(0, len(sources), size):
            stop = min(start + size, len(sources))
            some, closed = front.between(start, stop), barred.between(start, stop)
            nodes, places = np.unique(some.bags.members, return_inverse=True)
            these = sources[start:stop].astype(np.int32)
            lists = self._thinned(nodes)
            results.append(step_from(some, places, lists, self.degree, closed, these, *rule))
        sizes, members, chances = map(np.concatenate, zip(*results, strict=True))
        return Lists(CSR.of(sizes, members), chances)

    def _thinned(self, nodes: np.ndarray) -> CSR:
        chunks = self.graph.keys.by_chunk(nodes)
        lists = [thinned(self.graph.read(chunk), within, FAN) for chunk, within in chunks]
        return CSR.join([CSR.of(nodes[:0], nodes[:0]), *lists])


def _first_step(own: Lists) -> Lists:
    bags = thinned(own.bags, np.arange(len(own.bags.sizes)), BEAM)
    return Lists(bags, 1 / np.repeat(bags.sizes, bags.sizes).astype(np.float32))


def _side_by_side(*parts: Lists) -> Lists:
    """Each source's members of all the parts."""
    owners = [np.repeat(np.arange(len(each.bags.sizes)), each.bags.sizes) for each in parts]
    order = np.argsort(np.concatenate(owners), kind="stable")
    members = np.concatenate([each.bags.members for each in parts])[order]
    sizes = np.sum([each.bags.sizes for each in parts], axis=0)
    return Lists(CSR.of(sizes, members), np.concatenate([each.weights for each in parts])[order])
