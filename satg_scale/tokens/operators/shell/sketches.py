"""Sketches of each example's balls, which are the nodes within k hops, as a stage's scratch.

A hash partition puts every node into one slot. A ball's sketch holds the first of its nodes in
each slot, so it follows from its neighbours' sketches by taking minima.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from satg_scale.engine import SCRATCH, Cost, MemoryModel, Stage, fill_by_slices
from satg_scale.engine.slices import DRIVER_NODE_BYTES
from satg_scale.graph import Examples, Path, ProblemSize, Relation
from satg_scale.kernels.hashing import draws
from satg_scale.kernels.sketch import HashPartition, hash_partition, initial_sketches, place_dtype
from satg_scale.store import Checksums, Table
from satg_scale.tokens.costs import propagation_cost, propagation_memory
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.propagation import MinimumStepper, Propagation, repeated_steps

_PARTITION_NODE_BYTES, _PARTITION_NODE_NS = 36, 200


@dataclass(frozen=True)
class Sketches:
    starts: Table
    rows: Table
    ranks: Table
    positions: Table  # It gives each node's place in the partition.
    balls: list[Table]  # They run from the last exact hop to the last hop.

    def load_partition(self) -> HashPartition:
        return HashPartition(self.starts.load(), self.rows.load(), self.ranks.load())

    def write_partition(self, keys: Table, seed: int, labels: Table | None) -> Checksums:
        included = None if labels is None else labels.load() >= 0
        starts, rows, ranks = hash_partition(
            draws(keys.load(), "sketch", seed), self.starts.rows - 1, included
        )
        positions = np.empty_like(rows)
        positions[rows] = np.arange(keys.rows, dtype=np.int32)
        written = self.starts.write(0, starts) | self.rows.write(0, rows)
        written |= self.ranks.write(0, ranks)
        for chunk in keys.chunks:
            written |= self.positions.write(chunk, positions[keys.span(chunk)])
        return written

    def read_singletons(self, slots: slice, chunk: int) -> np.ndarray:
        """Return some slots of the sketches of the balls that hold only their own node."""
        starts = self.starts.load()[slots.start : slots.stop + 1]
        return initial_sketches(self.positions.read(chunk), starts, self.balls[0].dtype)


def sketch_balls(
    stage: Stage, inputs: TokenInputs, examples: Examples, lists: Relation, labels: Table | None
) -> Sketches:
    """With `labels`, only labelled nodes enter the sketches, though every node passes them on."""
    graph = inputs.view.graph
    settings = inputs.settings.tokens
    paths = _paths(inputs.problem)
    nodes, slots = graph.nodes, settings.sketch_size
    dtype = np.dtype(place_dtype(nodes, slots))
    sketches = Sketches(
        stage.array(f"{SCRATCH}starts", slots + 1, slots + 1, np.int64),
        stage.array(f"{SCRATCH}rows", nodes, nodes, np.int32),
        stage.array(f"{SCRATCH}ranks", nodes, nodes, np.float32),
        stage.table(f"{SCRATCH}positions", graph.keys, np.int32),
        [stage.table(f"{SCRATCH}ball-{len(path)}", examples.like, dtype, slots) for path in paths],
    )
    if stage.missing_chunks(sketches.positions):
        call = partial(sketches.write_partition, graph.keys, settings.token_seed, labels)
        stage.engine.run([stage.shard(call, 1, threads=1)])
    propagation = Propagation((graph,), paths, examples, lists)
    task = partial(propagation.run_dense, MinimumStepper, dtype, sketches.read_singletons)
    slicing = _memory_model(inputs.problem).fit(stage.engine)
    fill_by_slices(stage, "slots", sketches.balls, task, slicing, settings.hops)
    return sketches


def progress_steps(problem: ProblemSize) -> int:
    hops = problem.settings.tokens.hops
    return hops + 1 if problem.exact_hops < hops else 0


def ball_bytes(problem: ProblemSize) -> int:
    """Return the size of one example's stored sketches."""
    memory_model = _memory_model(problem)
    return memory_model.width * memory_model.itemsize * len(_paths(problem))


def cost(problem: ProblemSize) -> Cost:
    if not (paths := _paths(problem)):
        return Cost(seconds=0, min_memory=0, memory=0)
    memory = (_PARTITION_NODE_BYTES + DRIVER_NODE_BYTES) * problem.nodes
    partitioning = Cost(
        seconds=problem.nodes * _PARTITION_NODE_NS / 1e9,
        min_memory=memory,
        memory=memory,
        scratch=12 * problem.rows + problem.padded_examples * ball_bytes(problem),
        read=8 * problem.rows,
    )
    minima = propagation_cost(problem, _memory_model(problem), paths, sum(problem.entries))
    return partitioning.then(replace(minima, scratch=0))


def _paths(problem: ProblemSize) -> tuple[Path, ...]:
    hops = problem.settings.tokens.hops
    return repeated_steps(problem.exact_hops, hops) if problem.exact_hops < hops else ()


def _memory_model(problem: ProblemSize) -> MemoryModel:
    slots = problem.settings.tokens.sketch_size
    itemsize = np.dtype(place_dtype(problem.nodes, slots)).itemsize
    return propagation_memory(
        problem, _paths(problem), width=slots, itemsize=itemsize, source_bytes=32
    )
