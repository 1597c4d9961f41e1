"""Sums of a table's rows over shells: all members of exact ones, and samples of the others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from satg_scale.engine import Demand, Stage, once
from satg_scale.graph import Examples, Relation, Workload
from satg_scale.kernels.bags import Bags, add_pieces
from satg_scale.kernels.search import Searcher
from satg_scale.kernels.sketch import sample_shells, share_unreached
from satg_scale.store import Table
from satg_scale.tokens.family import Inputs
from satg_scale.tokens.hop import BATCH_BYTES
from satg_scale.tokens.sketches import Sketches, ball_bytes, sketch_balls

_SAMPLE_SLOT, _SEARCH_STEP = 8, 3  # nanoseconds
_PIECE = 512  # rows added in float32 before the sum moves to float64


Pool = Callable[[Bags, np.ndarray], None]
"""Adds each bag's rows of a table to its row of the results."""


@dataclass(frozen=True)
class Batch:
    """Some rows of a chunk. The arrays are (hops, rows, ...), from hop 1."""

    chunk: int
    rows: slice
    summed: np.ndarray  # how many rows went into each sum
    sizes: np.ndarray  # of the shells, or their estimates
    unreached: np.ndarray | None  # with sketches: the share of the graph beyond the ball
    sums: np.ndarray


def sums_demand(load: Workload, width: int, resident: int) -> Demand:
    """Beside the table: the deal and the searches; a chunk's lists, sketches and tokens."""
    hops, entries, searches = load.settings.tokens.hops, load.entries, load.exact > 1
    shared = 8 * load.nodes * (load.exact < hops) + searches * (4 * sum(entries) + 12 * load.nodes)
    each = 12 * load.nodes if searches else 4 * max(entries)
    each += (
        load.example_rows * ball_bytes(load) + 2 * load.chunk_rows * load.width + 6 * BATCH_BYTES
    )
    columns = 2 * load.example_rows * (hops + 2)
    return Demand(
        width=width,
        itemsize=2,
        resident=resident,
        nodes=load.nodes,
        shared=shared,
        each=each,
        each_column=columns,
    )


def members_of(load: Workload) -> float:
    """The rows that go into all of the examples' sums."""
    slots = load.settings.tokens.sketch_size
    return load.examples * sum(
        h.shell if h.method == "exact" else min(h.shell, slots) for h in load.hops
    )


def listing_time(load: Workload) -> float:
    """Nanoseconds to search the exact shells and sample the others."""
    tokens = load.settings.tokens
    steps = load.hops[load.exact - 1].operations * load.share if load.exact > 1 else 0
    return (
        steps * _SEARCH_STEP
        + load.examples * tokens.sketch_size * (tokens.hops - load.exact) * _SAMPLE_SLOT
    )


@dataclass(frozen=True)
class ShellSums:
    graph: Relation
    examples: Examples
    lists: Relation  # of the examples
    hops: int
    exact: int  # hops up to this one are exact
    sketches: Sketches | None

    @classmethod
    def of(
        cls, stage: Stage, inputs: Inputs, examples: Examples, labels: Table | None = None
    ) -> "ShellSums":
        graph, hops, exact = inputs.dataset.graph, inputs.settings.tokens.hops, inputs.load.exact
        lists = examples.lists(stage, graph)
        sketches = sketch_balls(stage, inputs, examples, lists, labels) if exact < hops else None
        return cls(graph, examples, lists, hops, exact, sketches)

    def by_chunk(
        self, chunks: Sequence[int], width: int, pool: Pool
    ) -> Iterator[tuple[int, Iterator[Batch]]]:
        """`pool` adds up the rows of a table so wide."""
        return groupby(self._batches(chunks, width, pool), lambda batch: batch.chunk)

    def _batches(self, chunks: Sequence[int], width: int, pool: Pool) -> Iterator[Batch]:
        searcher = Searcher(once("graph", self.graph.load), self.exact) if self.exact > 1 else None
        dealt = once("deal", self.sketches.deal) if self.sketches else None
        kept = self.sketches.balls if self.sketches else []
        most = max(BATCH_BYTES // (4 * max(self.hops, 1) * max(width, 128)), 1)
        for chunk in chunks:
            sources, size = self.examples.rows(chunk), self.examples.like.size(chunk)
            neighbours = self.lists.read(chunk) if self.exact == 1 else None
            balls, stop = [sketch.read(chunk) for sketch in kept], 0
            while (start := stop) < size:
                stop = min(start + most, size)
                if searcher:
                    listed = searcher.shells(sources[start:stop])
                    stop = start + len(listed.sizes) // self.exact
                elif neighbours:
                    listed = neighbours.between(start, stop)
                else:
                    listed = Bags.of(np.zeros(0, int), np.zeros(0, np.int32))
                rows, parts, unreached = slice(start, stop), [listed], None
                summed = [*listed.sizes.reshape(stop - start, self.exact).T]
                sizes = [*summed]
                if dealt:
                    unreached = share_unreached(balls[-1][rows], dealt)
                    for before, after in pairwise(balls):
                        sample, estimate = sample_shells(before[rows], after[rows], dealt)
                        parts.append(sample)
                        summed.append(sample.sizes)
                        sizes.append(estimate)
                shape = self.hops, stop - start
                counts = np.reshape(summed, shape), np.reshape(sizes, shape)
                sums = self._sums(Bags.join(parts), stop - start, width, pool)
                yield Batch(chunk, rows, *counts, unreached, sums)

    def _sums(self, bags: Bags, rows: int, width: int, pool: Pool) -> np.ndarray:
        # Where the global token is a difference of sums, long sums need more than float32.
        bags, firsts = bags.cut(_PIECE) if self.sketches is None else (bags, None)
        pool(bags, sums := np.zeros((len(bags.offsets) - 1, width), np.float32))
        if firsts is not None:
            sums = add_pieces(sums, firsts)
        listed, sampled = np.split(sums, [rows * self.exact])
        by_hop = listed.reshape(rows, -1, width).swapaxes(0, 1), sampled.reshape(-1, rows, width)
        return np.concatenate(by_hop)
