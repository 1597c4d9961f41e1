"""How many hops each node lies from a training label."""

from functools import partial

import numpy as np

from satg_scale.engine import Cost, Workspace, in_threads
from satg_scale.graph.problem_size import ProblemSize
from satg_scale.graph.relation import Relation
from satg_scale.kernels.search import extend_frontier
from satg_scale.store import Checksums, Table, files

FARTHEST = 16  # The search stops after so many hops.
UNREACHED = FARTHEST + 1
_USUAL_HOPS, _EDGE_NS = 4, 3


def store_distances(workspace: Workspace, graph: Relation, sources: np.ndarray) -> Table:
    """Store each node's distance from the nearest of the `sources`, which is a mask."""
    packed = np.packbits(sources)
    recipe = [graph.digest, files.checksum(packed.data)]
    with workspace.stage("scratch/distances", "label distances", recipe=recipe) as stage:
        hops = stage.table("hops", graph.keys, np.uint8)
        if missing := stage.missing_chunks(hops):
            threads = _threads(graph.entries, stage.engine.threads, stage.engine.memory)
            search = partial(_search, graph, packed, hops, missing, threads)
            stage.engine.run([stage.shard(search, 1, threads=threads)])
    return hops


def distances_cost(problem: ProblemSize) -> Cost:
    threads = _threads(problem.entries, problem.engine.threads, problem.engine.memory)
    followed = _USUAL_HOPS * sum(problem.entries)
    return Cost(
        stage="label distances",
        seconds=followed * _EDGE_NS / 1e9 / threads,
        min_memory=4 * (problem.nodes + max(problem.entries)),
        memory=4 * (problem.nodes + threads * max(problem.entries)),
        scratch=problem.rows,
        read=4 * followed,
        edges=4 * followed,
    )


def _threads(entries: list[int], available: int, memory: int) -> int:
    """Each thread holds one chunk's edges, and together they may take half of the memory."""
    return min(max(memory // (8 * max(entries) + 1), 1), available)


def _search(
    graph: Relation, packed: np.ndarray, output: Table, missing: list[int], threads: int
) -> Checksums:
    """Search breadth first, with a byte for each node and one pass over the edges for each hop."""
    hops = np.unpackbits(packed, count=graph.nodes)
    hops ^= 1
    hops *= UNREACHED

    def extend(hop: int, chunk: int) -> None:
        span = graph.keys.span(chunk)
        if hops[span].max() == UNREACHED:
            extend_frontier(*graph.read(chunk), span.start, hops, hop)

    for hop in range(1, FARTHEST + 1):
        in_threads(partial(extend, hop), graph.keys.chunks, threads)
        if hop not in hops:
            break
    written: Checksums = {}
    for chunk in missing:
        written |= output.write(chunk, hops[output.span(chunk)])
    return written
