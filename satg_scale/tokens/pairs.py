"""A pair's sequence: what its ends share, each end's features, and their product.

Pairs are too many to store, so their rows are made when needed from their ends' stored tokens.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from satg_scale.graph import ProblemSize, View
from satg_scale.graph.candidates import SOURCE_BYTES, CandidateWalker
from satg_scale.graph.links import Links
from satg_scale.graph.other_edges import joining_values
from satg_scale.kernels import overlap
from satg_scale.kernels.contrastive import normalise_rows
from satg_scale.kernels.half import to_float16, to_float32
from satg_scale.kernels.overlap import WeightedLists, common_neighbour_sums
from satg_scale.store import Table
from satg_scale.tokens.arrays import TokenArrays
from satg_scale.tokens.latest_links import Lately, LatestLinks
from satg_scale.tokens.layout import Layout, TokenGroup, numbered
from satg_scale.tokens.propagation import repeated_steps
from satg_scale.tokens.signals.components import MOST_COMPONENTS

_BATCH_PAIRS = 2048  # So many pairs' tokens are compared at once, and stay in cache.


def plan_end_tokens(problem: ProblemSize) -> tuple[TokenGroup, ...]:
    """Return the groups that every node gets, for the pairs that it is an end of."""
    settings = problem.settings.tokens
    walks = TokenGroup(
        name="link-walks",
        operator="walk",
        signal="components",
        tokens=numbered("walk", settings.walk_hops),
        width=min(problem.features, MOST_COMPONENTS),
        paths=repeated_steps(1, settings.walk_hops),
        normalisation="symmetric",
    )
    signatures = TokenGroup(
        name="link-balls",
        operator="minhash",
        signal="ids",
        tokens=numbered("ball", settings.hops),
        width=settings.sketch_size,
        paths=repeated_steps(1, settings.hops),
    )
    return tuple(group for group in (walks, signatures) if group.total_width)


def pair_layout(shared_width: int, components: int) -> Layout:
    shapes = {
        "shared": (("shared",), shared_width),
        "ends": (("one end", "other end"), components),
        "product": (("product",), components),
    }
    groups = (
        TokenGroup(name=name, operator="pair", signal="ends", tokens=tokens, width=width)
        for name, (tokens, width) in shapes.items()
    )
    return Layout(tuple(group for group in groups if group.width))


class _Ends(NamedTuple):
    """All that is stored of some nodes."""

    nodes: np.ndarray
    degree: np.ndarray
    profile: np.ndarray  # (nodes, columns)
    features: np.ndarray  # (nodes, 1 + walks, columns)
    signatures: np.ndarray  # (nodes, hops, slots)
    history: np.ndarray  # (nodes, columns)

    def take(self, places: np.ndarray) -> "_Ends":
        return _Ends(*(values[places] for values in self))


@dataclass(frozen=True)
class PairSequences:
    """Makes the rows of any pairs, as one view shows them."""

    links: Links
    view: View
    components: Table | None
    arrays: tuple[TokenArrays, ...]

    @property
    def digest(self) -> list[Any]:
        return [self.view.digest, [table.digest for table in self._features + self._signatures]]

    @property
    def baselines(self) -> list[str]:
        """Name the simple rules that apply. The last breaks the ties of every ranking."""
        names = ["common_neighbours", "adamic_adar"]
        names += [] if self.links.symmetric else ["item_to_item"]
        names += ["recent_popularity"] if self.view.history else []
        return [*names, "popularity"]

    @cached_property
    def topics(self) -> list[str]:
        """Say what each value of a row is about."""
        nobody = np.empty(0, np.int32)
        ends, sums = self._ends(nobody, nobody), np.empty((0, 7), np.float32)
        joining = joining_values(np.empty((0, 2), np.int32), self.view)
        lately = Lately(sums, sums, sums, ends.history)
        parts = self._values(ends, ends, sums, sums, joining, lately)
        return [topic for topic, values in parts for _ in range(values.shape[1])]

    @cached_property
    def layout(self) -> Layout:
        width = self.components.width if self.components else 0
        return pair_layout(len(self.topics) - 3 * width, width)

    @property
    def pair_bytes(self) -> int:
        """The memory that `rows` takes for a pair whose source has the mean degree."""
        graph = self.view.graph
        stored = sum(table.width for table in self._features + self._signatures)
        lists = 16 * sum(graph.entries) // graph.nodes + (
            SOURCE_BYTES if self.view.history or not self.links.symmetric else 0
        )
        return 2 * self.layout.row_bytes + 4 * stored + lists

    def rows(self, pairs: np.ndarray, walker: CandidateWalker) -> tuple[np.ndarray, np.ndarray]:
        """Return the pairs' rows of bytes, and their scores by the `baselines`.

        What is stored of the sources stays in memory, while the targets' chunks stream past.
        """
        rows = np.zeros((len(pairs), self.layout.row_bytes), np.uint8)
        baselines = np.empty((len(pairs), len(self.baselines)), np.float32)
        if not len(pairs):
            return rows, baselines
        means = rows[:, self.layout.means[0].start : self.layout.means[-1].stop].view(np.float16)
        graph, degree = self.view.graph, walker.degree
        sources, source_places = np.unique(pairs[:, 0], return_inverse=True)
        source_ends, one_step = self._ends(sources, degree), walker.neighbours(sources)
        two_steps = None if self.links.symmetric else walker.second_step(sources, one_step)
        joining = joining_values(pairs, self.view)
        latest = LatestLinks.of(self.view.history, walker, sources) if self.view.history else None
        by_target, done = np.argsort(pairs[:, 1], kind="stable"), 0
        for chunk, within in graph.keys.by_chunk(pairs[by_target, 1]):
            target_lists = WeightedLists(graph.read(chunk), graph.weights(chunk))
            latest_lists = latest and latest.lists(chunk)
            targets, target_places = np.unique(within, return_inverse=True)
            target_ends = self._ends(targets + graph.keys.span(chunk).start, degree)
            for start in range(0, len(within), _BATCH_PAIRS):
                batch = slice(start, min(start + _BATCH_PAIRS, len(within)))
                here = by_target[done + batch.start : done + batch.stop]
                compared = source_places[here], target_lists, within[batch], degree
                near = common_neighbour_sums(one_step, *compared)
                far = common_neighbour_sums(two_steps, *compared) if two_steps else near
                one = source_ends.take(source_places[here])
                other = target_ends.take(target_places[batch])
                baselines[here] = self._baselines(one, other, near, far, walker)
                lately = (
                    latest.compare(latest_lists, *compared) if latest and latest_lists else None
                )
                if self.links.symmetric:
                    _order_by_degree(one, other)
                topics = self._values(one, other, near, far, joining[here], lately)
                means[here] = to_float16(np.hstack([v for _, v in topics], dtype=np.float32))
            done += len(within)
        return rows, baselines

    @property
    def _features(self) -> list[Table]:
        return [self.components, *self._tables("link-walks")] if self.components else []

    @property
    def _signatures(self) -> list[Table]:
        return self._tables("link-balls")

    def _tables(self, name: str) -> list[Table]:
        return [table for each in self.arrays if each.name == name for table in each.parts[0].means]

    def _ends(self, nodes: np.ndarray, degree: np.ndarray) -> _Ends:
        def stacked(tables: list[Table]) -> np.ndarray:
            parts = [table.take(nodes) for table in tables]
            return np.stack(parts, axis=1) if parts else np.empty((len(nodes), 0, 0), np.float16)

        view, nothing = self.view, np.empty((len(nodes), 0))
        profile = view.profile.take(nodes) if view.profile else nothing
        history = view.history.values.take(nodes) if view.history else nothing
        features, signatures = stacked(self._features), stacked(self._signatures)
        return _Ends(nodes, degree[nodes], profile, features, signatures, history)

    def _baselines(
        self, one: _Ends, other: _Ends, near: np.ndarray, far: np.ndarray, walker: CandidateWalker
    ) -> np.ndarray:
        """Item-to-item adds up P(target | item), over the root of the target's degree."""

        def popularity(counts: np.ndarray) -> np.ndarray:
            of_source = counts[one.nodes] + 1.0 if self.links.symmetric else 1.0
            return of_source * (counts[other.nodes] + 1.0)

        scores = {
            "common_neighbours": near[:, overlap.COUNT],
            "adamic_adar": near[:, overlap.ADAMIC_ADAR],
            "item_to_item": far[:, overlap.A] * one.degree / np.sqrt(np.maximum(other.degree, 1)),
            "popularity": popularity(walker.degree),
        }
        if self.view.history:
            scores["recent_popularity"] = popularity(walker.recent)
        return np.column_stack([scores[name] for name in self.baselines])

    def _values(
        self,
        one: _Ends,
        other: _Ends,
        near: np.ndarray,
        far: np.ndarray,
        joining: np.ndarray,
        lately: Lately | None,
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each topic's columns, scaled to be about 1.

        `near` holds sums over the common neighbours, and `far` over the paths of three steps.
        """
        degrees, count = np.c_[one.degree, other.degree], near[:, overlap.COUNT]
        sums = near[:, [overlap.COUNT, overlap.ADAMIC_ADAR, overlap.RESOURCE_ALLOCATION]]
        shares = count[:, None] / np.maximum(np.c_[degrees, degrees.sum(axis=1) - count], 1)
        yield "common neighbours", np.c_[count > 0, np.log1p(sums * (1, 4, 32)), 2 * shares**0.5]
        if self.links.relations.directed:
            directions = near[:, [overlap.A, overlap.B, overlap.A_TIMES_B]]
            yield "directions of the common neighbours", np.arcsinh(directions)
        if not self.links.symmetric:
            paths = far[:, [overlap.COUNT, overlap.A, overlap.A_OVER_DEGREE]]
            yield "paths of three steps", np.log1p(paths * (1, 1e3, 1e5)) / 2
        yield "edges of other types between the two", 2 * joining
        yield "numbers of neighbours", np.c_[np.log1p(degrees) - 1, degrees == 0]
        yield "kinds, times and columns of the ends' edges", np.c_[one.profile, other.profile]
        if self.view.history and lately:
            yield "histories of the ends' links", np.c_[one.history, other.history]
            yield from lately.topics(other.history, self.links.symmetric)
        if self._signatures:
            agreeing = one.signatures[:, :, None] == other.signatures[:, None]
            overlaps = _flattened(agreeing.mean(axis=3, dtype=np.float32))
            yield "overlap of the neighbourhoods", 3 * np.sqrt(overlaps)
        if self.components:
            yield from _compare_features(to_float32(one.features), to_float32(other.features))


def _compare_features(one: np.ndarray, other: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    gaps = np.linalg.norm(one[:, 0] - other[:, 0], axis=1) / np.sqrt(one.shape[2])
    product = normalise_rows(one.sum(axis=1)) * normalise_rows(other.sum(axis=1))
    lengths = [np.sqrt(np.einsum("ntc,ntc->nt", end, end)) + 1e-6 for end in (one, other)]
    cosines = one @ other.swapaxes(1, 2) / lengths[0][:, :, None] / lengths[1][:, None]
    similarities = np.c_[4 * _flattened(cosines), 4 * product.sum(axis=1), np.log(gaps + 0.01)]
    yield "similarity of the features", similarities
    yield "features of the ends", np.c_[one[:, 0], other[:, 0]] / 4
    yield "similarity of the features", product * np.float32(np.sqrt(one.shape[2]))


def _flattened(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), values.shape[1] * values.shape[2])


def _order_by_degree(one: _Ends, other: _Ends) -> None:
    """Swap ends in place, so that a pair and its reverse get the same row."""
    tied = one.degree == other.degree
    swap = np.where(tied, one.nodes > other.nodes, one.degree > other.degree)
    for left, right in zip(one, other, strict=True):
        left[swap], right[swap] = right[swap], left[swap]
