"""Breadth-first searches from a sample of nodes, which decide the hops that are sketched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from satg_scale.engine import Budget, Workspace
from satg_scale.graph.relation import Relation
from satg_scale.kernels.search import expand_frontiers, frontier_sizes
from satg_scale.kernels.sketch import expected_error
from satg_scale.settings import TokenSettings

SEARCHES = 128
EXACT_OPERATIONS = 300_000_000  # Edges followed plus rows added. This is seconds of one core.
EXACT_ENTRIES = 2**25  # Exact shells need every edge in each task's memory. This is 128 MiB.
NODE_BYTES = 30  # A search holds this much for each node of the graph.
_BITS = 64  # This many searches run together, as the bits of one word.


@dataclass(frozen=True)
class Hop:
    """The plan for one hop. Sizes and operations are estimated from the sample."""

    hop: int
    method: str  # "exact" or "sketch"
    shell: float  # The mean number of nodes in the shell.
    operations: float  # The work of computing every shell up to this one exactly.
    count_error: float  # The relative root-mean-square error of the shell's size.
    no_sample: float  # The chance that a shell with members gives no sample.


def plan_hops(
    workspace: Workspace, graph: Relation, settings: TokenSettings, exact: int | None = None
) -> list[Hop]:
    """Make `exact` hops exact, or else as many as the budget allows, and sketch the others."""
    if not settings.hops:
        return []
    with workspace.stage("survey", "survey", graph=graph.digest, hops=settings.hops) as stage:
        sample = stage.array("searches", SEARCHES, _BITS, np.int64, 2 * settings.hops)
        threads_in_memory = workspace.engine.memory // (NODE_BYTES * graph.nodes)
        threads = min(max(threads_in_memory, 1), workspace.engine.threads)
        stage.fill([sample], partial(_search, graph, settings.hops), per_worker=1, threads=threads)
    shells, followed = np.hsplit(sample.load()[: graph.nodes].astype(float), 2)
    return choose_hops(shells, followed, graph.nodes, sum(graph.entries), settings, exact)


def choose_hops(
    shells: np.ndarray,
    followed: np.ndarray,
    nodes: int,
    entries: int,
    settings: TokenSettings,
    exact: int | None = None,
) -> list[Hop]:
    """Plan the hops from the nodes found and the edges followed, by search and hop."""
    balls = 1 + shells.cumsum(axis=1)
    operations = (shells + followed).mean(axis=0).cumsum() * nodes

    sketching = settings.hops * (entries + nodes * settings.sketch_size)
    affordable = (operations <= max(EXACT_OPERATIONS, sketching)) & (entries <= EXACT_ENTRIES)
    choices = {"auto": max(affordable.sum(), 1), "exact": settings.hops, "sketch": 1}
    exact = exact or choices[settings.shells]

    hops = []
    for k in range(settings.hops):
        method = "exact" if k < exact else "sketch"
        errors = (0.0, 0.0)
        if method == "sketch":
            errors = expected_error(shells[:, k], balls[:, k], settings.sketch_size)
        hops.append(Hop(k + 1, method, float(shells[:, k].mean()), float(operations[k]), *errors))
    return hops


def count_exact_hops(hops: list[Hop]) -> int:
    return sum(hop.method == "exact" for hop in hops)


def _search(
    graph: Relation, hops: int, chunks: Sequence[int], _: Budget
) -> Iterator[list[np.ndarray]]:
    """Search from the nodes with the lowest keys. Count nodes found and edges followed, by hop."""
    keys = graph.keys.load()
    lowest = np.argpartition(keys, min(SEARCHES, graph.nodes) - 1)[:SEARCHES]
    sample = lowest[np.argsort(keys[lowest])]
    del keys, lowest
    degree = graph.degree.load()
    for chunk in chunks:
        sources = sample[chunk * _BITS :][:_BITS]
        frontier = np.zeros(graph.nodes, np.uint64)
        frontier[sources] = np.uint64(1) << np.arange(len(sources), dtype=np.uint64)
        unseen = ~frontier
        totals = [frontier_sizes(frontier, degree)]
        for _hop in range(hops):
            reached = np.zeros_like(frontier)
            for part in graph.keys.chunks:
                active = frontier[graph.keys.span(part)]
                if active.any():
                    expand_frontiers(*graph.read(part), active, reached)
            frontier = np.bitwise_and(reached, unseen, out=reached)
            unseen ^= frontier
            totals.append(frontier_sizes(frontier, degree))
        nodes, edges = np.stack(totals, axis=-1)
        yield [np.hstack([nodes[:, 1:], edges[:, :-1]])]
