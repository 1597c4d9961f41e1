"""Sums of a table's rows over every node's shells: all members of exact ones, samples of others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np

from satg_scale.engine import Budget, Cost
from satg_scale.graph import Relation, Workload
from satg_scale.kernels.bags import Bags, add_pieces
from satg_scale.kernels.search import Searcher
from satg_scale.kernels.sketch import sample_shells, share_unreached
from satg_scale.store import Table
from satg_scale.tokens.hop import hop_cost, pass_cost
from satg_scale.tokens.sketches import Sketches
from satg_scale.tokens.sweep import BATCH_BYTES, Pool, pooling, sweep

_SAMPLE_SLOT, _SEARCH_STEP = 8, 3  # nanoseconds
_PIECE = 512  # rows added in float32 before the sum moves to float64


@dataclass(frozen=True)
class Batch:
    """Some rows of a chunk. The arrays are (hops, rows, ...), from hop 1."""

    chunk: int
    rows: slice
    summed: np.ndarray  # how many rows went into each sum
    sizes: np.ndarray  # of the shells, or their estimates
    unreached: np.ndarray | None  # with sketches: the share of the graph beyond the ball
    sums: np.ndarray = None  # type: ignore[assignment]


def shell_overhead(
    rows: int, width: int, hops: int, exact: int, slots: int, nodes: int, entries: list[int]
) -> int:
    """What a task holds beside the table: a chunk's tokens and sketches, the deal, the searches."""
    searches = 4 * sum(entries) + 24 * nodes if exact > 1 else 8 * max(entries)
    sketches = 8 * nodes + 8 * rows * slots * (hops - exact + 1) if exact < hops else 0
    return 2 * rows * width * (hops + 3) + searches + sketches + 8 * BATCH_BYTES


def sums_cost(load: Workload, stage: str, width: int, kept_width: int, planes: int) -> Cost:
    hops, slots, exact = load.settings.tokens.hops, load.settings.tokens.sketch_size, load.exact
    overhead = shell_overhead(load.chunk_rows, width, hops, exact, slots, load.nodes, load.entries)
    members = sum(h.shell if h.method == "exact" else min(h.shell, slots) for h in load.hops)
    sums = pass_cost(load, width, load.nodes * members, overhead, 4 * load.rows * width * hops)
    sketched, minima = exact < hops, hop_cost(load, slots)
    steps = load.hops[exact - 1].operations if exact > 1 else 0
    other = steps * _SEARCH_STEP + load.rows * slots * (hops - exact) * _SAMPLE_SLOT
    return Cost(
        stage=stage,
        seconds=sums.seconds + load.seconds(other) + sketched * hops * minima.seconds,
        least=max(sums.least, sketched * minima.least, 36 * load.nodes),
        most=max(sums.most, sketched * minima.most, 36 * load.nodes),
        kept=load.rows * planes * (2 * kept_width + 4),
        scratch=load.rows * (sketched * (2 * slots * (hops + 1) + 8) + 2 * (width - kept_width)),
        read=sums.read + sketched * hops * minima.read,
        files=load.chunks * (planes + 2),
        fix="use --shells sketch" * (exact > 1),
    )


@dataclass(frozen=True)
class ShellSums:
    graph: Relation
    table: Table
    hops: int
    exact: int  # hops up to this one are exact
    sketches: Sketches | None

    def by_chunk(
        self, chunks: Sequence[int], budget: Budget
    ) -> Iterator[tuple[int, Iterator[Batch]]]:
        graph, table, slots = (
            self.graph,
            self.table,
            self.sketches.by_hop[0].width if self.sketches else 0,
        )
        room = budget.memory - shell_overhead(
            table.chunk_rows, table.width, self.hops, self.exact, slots, graph.nodes, graph.entries
        )
        done = sweep(self.table, self._jobs(chunks), room, pooling(budget.backend))
        return groupby(map(self._batch, done), lambda batch: batch.chunk)

    def _jobs(self, chunks: Sequence[int]) -> Iterator[Pool]:
        searcher = Searcher(self.graph.load(), self.exact) if self.exact > 1 else None
        dealt = self.sketches.deal() if self.sketches else None
        kept = self.sketches.by_hop[self.exact :] if self.sketches else []
        most = max(BATCH_BYTES // (4 * max(self.hops, 1) * max(self.table.width, 128)), 1)
        for chunk in chunks:
            first, size = self.table.span(chunk).start, self.table.size(chunk)
            neighbours = self.graph.read(chunk) if self.exact == 1 else None
            balls, stop = [sketch.read(chunk) for sketch in kept], 0
            while (start := stop) < size:
                stop = min(start + most, size)
                if searcher:
                    listed = searcher.shells(first + start, first + stop)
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
                batch = Batch(
                    chunk, rows, np.reshape(summed, shape), np.reshape(sizes, shape), unreached
                )
                yield self._job(Bags.join(parts), batch)

    def _job(self, bags: Bags, batch: Batch) -> Pool:
        # Where the global token is a difference of sums, long sums need more than float32.
        bags, firsts = bags.cut(_PIECE) if self.sketches is None else (bags, None)
        results = np.zeros((len(bags.offsets) - 1, self.table.width), np.float32)
        return Pool(bags, results, (batch, firsts))

    def _batch(self, job: Pool) -> Batch:
        (batch, firsts), sums = job.tag, job.results
        if firsts is not None:
            sums = add_pieces(sums, firsts)
        rows, width = batch.rows.stop - batch.rows.start, self.table.width
        listed, sampled = np.split(sums, [rows * self.exact])
        by_hop = listed.reshape(rows, -1, width).swapaxes(0, 1), sampled.reshape(-1, rows, width)
        return replace(batch, sums=np.concatenate(by_hop))
