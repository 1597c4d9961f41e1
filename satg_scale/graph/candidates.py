"""The few targets worth scoring for a source: where its short walks end, and popular nodes.

A walk is followed from a bounded number of nodes along a bounded number of edges of each, so a
source costs the same whatever the size of the graph.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from satg_scale.graph.link_history import LinkHistory
from satg_scale.graph.links import as_pairs, pair_codes
from satg_scale.graph.relation import Relation
from satg_scale.graph.view import View
from satg_scale.kernels.csr import CSR
from satg_scale.kernels.overlap import WeightedLists, subsample_rows, walk_step

BEAM = 64  # Each step goes on from at most this many nodes.
FAN = 128  # It follows at most this many edges from each.
SOURCE_BYTES = 128 * BEAM  # One source's walks take this much, besides the lists that they follow.
_FEWEST_WALKED = 54  # At least this many candidates come from walks.
_WALKED_PER_RECOMMENDATION = 4


def candidate_count(top: int) -> int:
    """Return how many candidates a source gets when `top` targets are recommended."""
    return max(_FEWEST_WALKED, _WALKED_PER_RECOMMENDATION * top) + top


@dataclass(frozen=True)
class CandidateWalker:
    """Finds each source's candidate targets by short walks.

    It holds every node's degree, and reads lists as needed. Sources are in ascending order.
    """

    graph: Relation
    memory: int  # The lists that one step follows may take this many bytes.
    history: LinkHistory | None = None

    @classmethod
    def of(cls, view: View, memory: int) -> "CandidateWalker":
        return cls(view.graph, memory, view.history)

    @cached_property
    def latest(self) -> "CandidateWalker":
        """It walks along each node's latest links alone."""
        assert self.history
        return CandidateWalker(self.history.latest, self.memory)

    @cached_property
    def recent(self) -> np.ndarray:
        assert self.history
        return self.history.recent.load()

    @cached_property
    def degree(self) -> np.ndarray:
        return self.graph.degree.load()

    def neighbours(self, sources: np.ndarray) -> WeightedLists:
        return WeightedLists(*self.graph.take(sources))

    def second_step(self, sources: np.ndarray, neighbours: WeightedLists) -> WeightedLists:
        """Return the likeliest ends of two steps from each source, with their probabilities."""
        no_nodes = np.empty(0, np.int32)
        return self._step(
            _first_step(neighbours),
            sources,
            excluded=CSR.of(np.zeros(len(sources), int), no_nodes),
            allowed=range(self.graph.nodes),
            popular=no_nodes,
            walked=BEAM,
            total=BEAM,
        )

    def candidates(self, sources: np.ndarray, targets: range, top: int) -> np.ndarray:
        """Return sorted pairs of each source and some targets that no edge joins it to.

        The targets are the likeliest ends of two or three steps, and at least `top` popular nodes.
        With a history, as many again come from the latest links, and as many are popular lately.
        """
        neighbours, count = self.neighbours(sources), candidate_count(top)
        linked = neighbours.nodes
        pairs = self._walk(sources, neighbours, linked, targets, self.degree, count - top, count)
        if not self.history:
            return pairs
        latest = self.latest.neighbours(sources)
        recent = self.latest._walk(sources, latest, linked, targets, self.recent, count, 2 * count)
        pairs = np.vstack([pairs, recent])
        return pairs[np.unique(pair_codes(pairs), return_index=True)[1]]

    def _walk(
        self,
        sources: np.ndarray,
        neighbours: WeightedLists,
        linked: CSR,
        targets: range,
        popularity: np.ndarray,
        walked: int,
        total: int,
    ) -> np.ndarray:
        frontier = _concatenate_rows(_first_step(neighbours), self.second_step(sources, neighbours))
        popular = _popular(popularity, targets, total + int(linked.sizes.max()) + 1)
        ends = self._step(frontier, sources, linked, targets, popular, walked, total)
        return as_pairs(sources, ends.nodes)

    def _step(
        self,
        frontier: WeightedLists,
        sources: np.ndarray,
        excluded: CSR,
        allowed: range,
        popular: np.ndarray,
        walked: int,
        total: int,
    ) -> WeightedLists:
        """Keep each source's `walked` likeliest next nodes, and fill up to `total` with popular."""
        batch_size = self._batch_size(frontier)
        results = []
        for start in range(0, len(sources), batch_size):
            stop = min(start + batch_size, len(sources))
            batch = frontier.between(start, stop)
            nodes, positions = np.unique(batch.nodes.indices, return_inverse=True)
            result = walk_step(
                batch,
                positions,
                self._thinned_lists(nodes),
                self.degree,
                excluded.between(start, stop),
                sources[start:stop].astype(np.int32),
                (allowed.start, allowed.stop),
                popular,
                walked,
                total,
            )
            results.append(result)
        sizes, ends, probabilities = map(np.concatenate, zip(*results, strict=True))
        return WeightedLists(CSR.of(sizes, ends), probabilities)

    def _batch_size(self, frontier: WeightedLists) -> int:
        """Return how many sources at a time leave room for the lists of their frontiers."""
        sources = len(frontier.nodes.sizes)
        nodes = frontier.nodes.indices
        if 8 * np.minimum(self.degree[np.unique(nodes)], FAN).sum() <= self.memory:
            return sources
        unshared_bytes = 8 * np.minimum(self.degree[nodes], FAN).sum()
        return max(sources * self.memory // unshared_bytes, 1)

    def _thinned_lists(self, nodes: np.ndarray) -> CSR:
        chunks = self.graph.keys.by_chunk(nodes)
        lists = [subsample_rows(self.graph.read(chunk), within, FAN) for chunk, within in chunks]
        return CSR.join([CSR.of(nodes[:0], nodes[:0]), *lists])


def _popular(popularity: np.ndarray, targets: range, count: int) -> np.ndarray:
    """Return the `count` most popular targets and any that tie, the most popular first."""
    values = popularity[targets.start : targets.stop]
    rank = max(len(values) - count, 0)
    rows = np.flatnonzero(values >= np.partition(values, rank)[rank])
    return (targets.start + rows[np.argsort(-values[rows], kind="stable")]).astype(np.int32)


def _first_step(neighbours: WeightedLists) -> WeightedLists:
    """Return up to BEAM neighbours of each source, with equal probabilities."""
    kept = subsample_rows(neighbours.nodes, np.arange(len(neighbours.nodes.sizes)), BEAM)
    return WeightedLists(kept, 1 / np.repeat(kept.sizes, kept.sizes).astype(np.float32))


def _concatenate_rows(*parts: WeightedLists) -> WeightedLists:
    """Return, for each source, its entries in all the parts."""
    rows = [np.repeat(np.arange(len(part.nodes.sizes)), part.nodes.sizes) for part in parts]
    order = np.argsort(np.concatenate(rows), kind="stable")
    nodes = np.concatenate([part.nodes.indices for part in parts])[order]
    weights = np.concatenate([part.weights for part in parts])[order]
    sizes = np.sum([part.nodes.sizes for part in parts], axis=0)
    return WeightedLists(CSR.of(sizes, nodes), weights)
