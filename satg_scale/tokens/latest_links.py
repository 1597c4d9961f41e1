"""What a pair's ends share lately: paths through their latest links, and those links' histories."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from satg_scale.graph.candidates import CandidateWalker
from satg_scale.graph.link_history import LinkHistory
from satg_scale.kernels import overlap
from satg_scale.kernels.half import to_float32
from satg_scale.kernels.overlap import WeightedLists, common_neighbour_sums


class Lately(NamedTuple):
    """Each has a row for each pair. The first three are sums over common nodes."""

    near: np.ndarray  # These are of the two ends' latest neighbours.
    far: np.ndarray  # These are of two latest steps from the source, and the target's latest.
    far_to_any: np.ndarray  # These are of those two steps, and all of the target's neighbours.
    taste: np.ndarray  # This is the mean history of the source's latest neighbours.

    def topics(self, of_target: np.ndarray, symmetric: bool) -> Iterator[tuple[str, np.ndarray]]:
        sums = self.near[:, [overlap.COUNT, overlap.ADAMIC_ADAR]]
        yield "common neighbours among the latest links", np.log1p(sums * (1, 4))
        if symmetric:
            return
        for each in (self.far, self.far_to_any):
            paths = each[:, [overlap.COUNT, overlap.A, overlap.A_OVER_DEGREE]]
            yield "paths through the latest links", np.log1p(paths * (1, 1e3, 1e5)) / 2
        yield (
            "likeness to the source's latest targets",
            np.c_[self.taste, abs(self.taste - of_target)],
        )


class LatestLinks(NamedTuple):
    """What some sources' latest links lead to."""

    history: LinkHistory
    one_step: WeightedLists
    two_steps: WeightedLists
    taste: np.ndarray

    @classmethod
    def of(
        cls, history: LinkHistory, walker: CandidateWalker, sources: np.ndarray
    ) -> "LatestLinks":
        one_step = walker.latest.neighbours(sources)
        lists = one_step.nodes
        nodes, places = np.unique(lists.indices, return_inverse=True)
        shares = 1 / np.repeat(lists.sizes, lists.sizes).astype(np.float32)
        means = csr_array((shares, places, lists.offsets), (len(sources), len(nodes)))
        taste = means @ to_float32(history.values.take(nodes))
        return cls(history, one_step, walker.latest.second_step(sources, one_step), taste)

    def lists(self, chunk: int) -> WeightedLists:
        return WeightedLists(self.history.latest.read(chunk), np.empty(0, np.float32))

    def compare(
        self,
        latest: WeightedLists,
        sources: np.ndarray,
        neighbours: WeightedLists,
        targets: np.ndarray,
        degree: np.ndarray,
    ) -> Lately:
        """`targets` are rows of one chunk's `latest` links, and of all its `neighbours`."""
        return Lately(
            common_neighbour_sums(self.one_step, sources, latest, targets, degree),
            common_neighbour_sums(self.two_steps, sources, latest, targets, degree),
            common_neighbour_sums(self.two_steps, sources, neighbours, targets, degree),
            self.taste[sources],
        )
