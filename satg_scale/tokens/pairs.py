"""A pair's sequence: what its ends share, each end's features, and their product."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from satg_scale.graph.candidates import SOURCE_BYTES, CandidateWalker
from satg_scale.graph.links import Links
from satg_scale.graph.views import View
from satg_scale.kernels import overlap
from satg_scale.kernels.contrastive import unit
from satg_scale.kernels.half import to_float16, to_float32
from satg_scale.kernels.overlap import Lists, shared
from satg_scale.store import Table
from satg_scale.tokens.layout import Layout, TokenGroup

BASELINES = ("common_neighbours", "adamic_adar", "popularity")
_BATCH = 2048  # pairs whose tokens are compared at once: few enough to stay in cache


class _Ends(NamedTuple):
    """Some nodes' rows of all that is stored of them."""

    nodes: np.ndarray
    degree: np.ndarray
    profile: np.ndarray  # (nodes, columns)
    tokens: np.ndarray  # (nodes, tokens, columns)
    balls: np.ndarray  # (nodes, hops, slots)

    def take(self, places: np.ndarray) -> "_Ends":
        return _Ends(*(values[places] for values in self))


@dataclass(frozen=True)
class PairTokens:
    """Makes the rows of any pairs, as one view shows them."""

    links: Links
    view: View
    tokens: list[Table]
    balls: list[Table]

    @property
    def digest(self) -> list[Any]:
        return [self.view.digest, [table.digest for table in self.tokens + self.balls]]

    @cached_property
    def topics(self) -> list[str]:
        """What each value of a row is about."""
        nobody = np.empty(0, np.int32)
        ends, sums = self._ends(nobody, nobody), np.empty((0, 7), np.float32)
        parts = self._values(ends, ends, sums, sums)
        return [topic for topic, values in parts for _ in range(values.shape[1])]

    @cached_property
    def layout(self) -> Layout:
        width = self.tokens[0].width if self.tokens else 0
        groups = [
            TokenGroup("shared", ("shared",), len(self.topics) - 3 * width, False),
            TokenGroup("ends", ("one end", "other end"), width, False),
            TokenGroup("product", ("product",), width, False),
        ]
        return Layout(tuple(each for each in groups if each.width))

    @property
    def pair_bytes(self) -> int:
        """That `rows` takes for a pair with a source of its own, if it has the mean degree."""
        graph, stored = self.view.graph, sum(t.width for t in self.tokens + self.balls)
        lists = 16 * sum(graph.entries) // graph.nodes + SOURCE_BYTES * (not self.links.symmetric)
        return 2 * self.layout.row_bytes + 4 * stored + lists

    def rows(self, pairs: np.ndarray, walker: CandidateWalker) -> tuple[np.ndarray, np.ndarray]:
        """The rows of bytes, and each pair's score by the BASELINES.

        It holds what is stored of the sources, and streams the targets' chunks past them.
        """
        rows = np.zeros((len(pairs), self.layout.row_bytes), np.uint8)
        baselines = np.empty((len(pairs), len(BASELINES)), np.float32)
        if not len(pairs):
            return rows, baselines
        means = rows[:, self.layout.means[0].start : self.layout.means[-1].stop].view(np.float16)
        graph, degree = self.view.graph, walker.degree
        sources, of_source = np.unique(pairs[:, 0], return_inverse=True)
        own, held = walker.neighbours(sources), self._ends(sources, degree)
        beam = None if self.links.symmetric else walker.second_step(sources, own)
        order, done = np.argsort(pairs[:, 1], kind="stable"), 0
        for chunk, within in graph.keys.by_chunk(pairs[order, 1]):
            theirs = Lists(graph.read(chunk), graph.weights(chunk))
            targets, of_target = np.unique(within, return_inverse=True)
            passing = self._ends(targets + graph.keys.span(chunk).start, degree)
            here = order[done : (done := done + len(within))]
            for batch in (slice(at, at + _BATCH) for at in range(0, len(here), _BATCH)):
                ones, others = of_source[here[batch]], within[batch]
                one, other = held.take(ones), passing.take(of_target[batch])
                near = shared(own, ones, theirs, others, degree)
                far = shared(beam, ones, theirs, others, degree) if beam else near
                popularity = (other.degree + 1.0) * (one.degree * self.links.symmetric + 1)
                baselines[here[batch]] = np.c_[
                    near[:, [overlap.COUNT, overlap.ADAMIC_ADAR]], popularity
                ]
                if self.links.symmetric:
                    _order_by_degree(one, other)
                parts = [values for _, values in self._values(one, other, near, far)]
                means[here[batch]] = to_float16(np.hstack(parts, dtype=np.float32))
        return rows, baselines

    def _ends(self, nodes: np.ndarray, degree: np.ndarray) -> _Ends:
        def stacked(tables: list[Table]) -> np.ndarray:
            parts = [table.take(nodes) for table in tables]
            return np.stack(parts, axis=1) if parts else np.empty((len(nodes), 0, 0), np.float16)

        profile = self.view.profile.take(nodes) if self.view.profile else np.empty((len(nodes), 0))
        return _Ends(nodes, degree[nodes], profile, stacked(self.tokens), stacked(self.balls))

    def _values(
        self, one: _Ends, other: _Ends, near: np.ndarray, far: np.ndarray
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Each topic's columns. `near` are sums over common neighbours, `far` over three steps."""
        degrees, count = np.c_[one.degree, other.degree], near[:, overlap.COUNT]
        sums = near[:, [overlap.COUNT, overlap.ADAMIC_ADAR, overlap.RESOURCES]]
        shares = count[:, None] / np.maximum(np.c_[degrees, degrees.sum(axis=1) - count], 1)
        yield "common neighbours", np.c_[count > 0, np.log1p(sums * (1, 4, 32)), 2 * shares**0.5]
        if self.links.relations.directed:
            ways = near[:, [overlap.A, overlap.B, overlap.A_TIMES_B]]
            yield "directions of the common neighbours", np.arcsinh(ways)
        if not self.links.symmetric:
            paths = far[:, [overlap.COUNT, overlap.A, overlap.A_OVER_DEGREE]]
            yield "paths of three steps", np.log1p(paths * (1, 1e3, 1e5)) / 2
        yield "numbers of neighbours", np.c_[np.log1p(degrees) - 1, degrees == 0]
        yield "kinds, times and columns of the ends' edges", np.c_[one.profile, other.profile]
        if self.balls:
            agreeing = (one.balls[:, :, None] == other.balls[:, None]).mean(axis=3, dtype="f4")
            yield "overlap of the neighbourhoods", 3 * np.sqrt(_flat(agreeing))
        if self.tokens:
            yield from _compared(to_float32(one.tokens), to_float32(other.tokens))


def _compared(one: np.ndarray, other: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    gaps = np.linalg.norm(one[:, 0] - other[:, 0], axis=1) / np.sqrt(one.shape[2])
    mixed = [unit(each.sum(axis=1)) for each in (one, other)]
    product = mixed[0] * mixed[1]
    lengths = [np.sqrt(np.einsum("ntc,ntc->nt", each, each)) + 1e-6 for each in (one, other)]
    cosines = one @ other.swapaxes(1, 2) / lengths[0][:, :, None] / lengths[1][:, None]
    alike = np.c_[4 * _flat(cosines), 4 * product.sum(axis=1), np.log(gaps + 0.01)]
    yield "similarity of the features", alike
    yield "features of the ends", np.c_[one[:, 0], other[:, 0]] / 4
    yield "similarity of the features", product * np.float32(np.sqrt(one.shape[2]))


def _flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), values.shape[1] * values.shape[2])


def _order_by_degree(one: _Ends, other: _Ends) -> None:
    """So that a pair and its reverse have the same row."""
    tied = one.degree == other.degree
    swap = np.where(tied, one.nodes > other.nodes, one.degree > other.degree)
    for left, right in zip(one, other, strict=True):
        left[swap], right[swap] = right[swap], left[swap]
