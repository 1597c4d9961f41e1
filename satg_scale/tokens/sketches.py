"""The sketches of the examples' balls, hop by hop, as a stage's scratch."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from satg_scale.engine import SCRATCH, Budget, Cost, Demand, Put, Stage, fill_by_slices
from satg_scale.engine.slices import DRIVER_NODE_BYTES
from satg_scale.graph import Examples, ProblemSize, Relation
from satg_scale.kernels.hashing import draws
from satg_scale.kernels.sketch import Deal, deal, first_sketches, place_dtype
from satg_scale.store import Checksums, Table
from satg_scale.tokens.family import Inputs
from satg_scale.tokens.hop import Hops, hops_cost, hops_demand

_DEAL_BYTES, _DEAL_NODE = 36, 200  # a node, and nanoseconds


@dataclass(frozen=True)
class Sketches:
    starts: Table
    rows: Table
    ranks: Table
    positions: Table  # of each node in the deal
    balls: list[Table]  # from the last exact hop on

    def deal(self) -> Deal:
        return Deal(self.starts.load(), self.rows.load(), self.ranks.load())


def sketch_balls(
    stage: Stage, inputs: Inputs, examples: Examples, lists: Relation, labels: Table | None = None
) -> Sketches:
    """With `labels`, only labelled nodes enter the sketches, though every node relays them."""
    graph, settings, exact = inputs.dataset.graph, inputs.settings.tokens, inputs.problem.exact
    nodes, slots = graph.nodes, settings.sketch_size
    dtype = np.dtype(place_dtype(nodes, slots))
    sketches = Sketches(
        stage.array(f"{SCRATCH}starts", slots + 1, slots + 1, np.int64),
        stage.array(f"{SCRATCH}rows", nodes, nodes, np.int32),
        stage.array(f"{SCRATCH}ranks", nodes, nodes, np.float32),
        stage.table(f"{SCRATCH}positions", graph.keys, np.int32),
        [
            stage.table(f"{SCRATCH}ball-{k}", examples.like, dtype, slots)
            for k in range(exact, settings.hops + 1)
        ],
    )
    if stage.lacks(sketches.positions):
        call = partial(_deal, sketches, graph.keys, settings.token_seed, labels)
        stage.engine.run([stage.shard(call, 1, threads=1)])
    task = partial(_minima, Hops(graph, examples, lists, settings.hops, dtype, exact - 1), sketches)
    slicing = _demand(inputs.problem).fit(stage.engine)
    fill_by_slices(stage, "slots", sketches.balls, task, slicing, settings.hops)
    return sketches


def ball_bytes(problem: ProblemSize) -> int:
    """Of an example's stored sketches."""
    demand, hops = _demand(problem), problem.settings.tokens.hops
    return demand.width * demand.itemsize * (hops - problem.exact + 1) * (problem.exact < hops)


def sketches_cost(problem: ProblemSize) -> Cost:
    hops, dealing = problem.settings.tokens.hops, (_DEAL_BYTES + DRIVER_NODE_BYTES) * problem.nodes
    if problem.exact == hops:
        return Cost(seconds=0, least=0, most=0)
    scratch = 12 * problem.rows + problem.padded * ball_bytes(problem)
    first = Cost(
        seconds=problem.nodes * _DEAL_NODE / 1e9,
        least=dealing,
        most=dealing,
        scratch=scratch,
        read=8 * problem.rows,
    )
    return first.then(
        replace(hops_cost(problem, _demand(problem), hops, hops - problem.exact + 1), scratch=0)
    )


def _demand(problem: ProblemSize) -> Demand:
    slots, hops = problem.settings.tokens.sketch_size, problem.settings.tokens.hops
    return hops_demand(
        problem, slots, np.dtype(place_dtype(problem.nodes, slots)).itemsize, hops, 32
    )


def _deal(sketches: Sketches, keys: Table, seed: int, labels: Table | None) -> Checksums:
    enters = None if labels is None else labels.load() >= 0
    dealt = deal(draws(keys.load(), "sketch", seed), sketches.starts.rows - 1, enters)
    positions = np.empty_like(dealt.rows)
    positions[dealt.rows] = np.arange(keys.rows, dtype=np.int32)
    written = sketches.starts.write(0, dealt.starts)
    written |= sketches.rows.write(0, dealt.rows) | sketches.ranks.write(0, dealt.ranks)
    for chunk in keys.chunks:
        written |= sketches.positions.write(chunk, positions[keys.span(chunk)])
    return written


def _minima(hops: Hops, sketches: Sketches, slots: slice, put: Put, budget: Budget) -> None:
    def first(chunk: int) -> np.ndarray:
        return first_sketches(sketches.positions.read(chunk), starts, hops.dtype)

    starts = sketches.starts.load()[slots.start : slots.stop + 1]
    hops.run(first, len(starts) - 1, put, budget)
