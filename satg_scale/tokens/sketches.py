"""The sketches of every node's balls, hop by hop, as a stage's scratch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from satg_scale.engine import SCRATCH, Budget, Stage
from satg_scale.graph import Relation
from satg_scale.kernels.hashing import draws
from satg_scale.kernels.sketch import Deal, deal, first_sketches, place_dtype
from satg_scale.settings import TokenSettings
from satg_scale.store import Checksums, Table
from satg_scale.tokens.hop import hop


@dataclass(frozen=True)
class Sketches:
    starts: Table
    rows: Table
    ranks: Table
    by_hop: list[Table]  # from hop 0

    def deal(self) -> Deal:
        return Deal(self.starts.load(), self.rows.load(), self.ranks.load())


def sketch_balls(
    stage: Stage, graph: Relation, settings: TokenSettings, labels: Table | None = None
) -> Sketches:
    """With `labels`, only labelled nodes enter the sketches, though every node relays them."""
    nodes, slots = graph.nodes, settings.sketch_size
    dtype = place_dtype(nodes, slots)
    sketches = Sketches(
        stage.array(f"{SCRATCH}starts", slots + 1, slots + 1, np.int64),
        stage.array(f"{SCRATCH}rows", nodes, nodes, np.int32),
        stage.array(f"{SCRATCH}ranks", nodes, nodes, np.float32),
        [
            stage.table(f"{SCRATCH}sketch-{k}", graph.keys, dtype, slots)
            for k in range(settings.hops + 1)
        ],
    )
    if stage.lacks(sketches.starts) or stage.lacks(sketches.by_hop[0]):
        call = partial(_deal, sketches, graph.keys, settings.token_seed, labels)
        stage.engine.run([stage.shard(call, 1)])
    for before, after in zip(sketches.by_hop, sketches.by_hop[1:], strict=False):
        stage.fill([after], partial(_minimum_hop, graph, before), work=graph.work)
    return sketches


def _deal(sketches: Sketches, keys: Table, seed: int, labels: Table | None) -> Checksums:
    first = sketches.by_hop[0]
    enters = None if labels is None else labels.load() >= 0
    dealt = deal(draws(keys.load(), "sketch", seed), first.width, enters)
    positions = np.empty_like(dealt.rows)
    positions[dealt.rows] = np.arange(keys.rows, dtype=np.int32)
    written = sketches.starts.write(0, dealt.starts)
    written |= sketches.rows.write(0, dealt.rows) | sketches.ranks.write(0, dealt.ranks)
    for chunk in first.chunks:
        own = first_sketches(positions[first.span(chunk)], dealt.starts, first.dtype)
        written |= first.write(chunk, own)
    return written


def _minimum_hop(
    graph: Relation, before: Table, chunks: Sequence[int], budget: Budget
) -> Iterator[list[np.ndarray]]:
    return ([minima] for minima in hop(graph, before, chunks, budget))
