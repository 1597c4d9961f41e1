"""Sharding the edges: scatter them by chunk in both directions, then merge each chunk's."""

import heapq
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from satg_scale.data.base import GraphStreams
from satg_scale.engine import Budget, Shard, Shuffle, Stage
from satg_scale.graph.ids import Ids
from satg_scale.graph.relation import adjacency_outputs
from satg_scale.graph.scatter import scatter, spills, tallies
from satg_scale.kernels.pairs import neighbour_lists, pairs_by_chunk
from satg_scale.store import Table

_HUBS = 3


def scatter_edges(stage: Stage, streams: GraphStreams, keys: Table) -> list[Shard]:
    return scatter(stage, streams, [*streams.checks, *streams.edge_streams], keys, _spread)


def merge_edges(stage: Stage, ids: Ids) -> None:
    degree = stage.table("degree", ids.keys, np.int32)
    pairs, self_loops = tallies(stage)
    task = partial(_merge, spills(stage), degree)
    stage.fill(adjacency_outputs(degree), task, work=pairs)

    entries, isolated, hubs = [], 0, list[tuple[int, int]]()
    for chunk in degree.chunks:
        degrees, first = degree.read(chunk), degree.span(chunk).start
        entries.append(int(degrees.sum()))
        isolated += int((degrees == 0).sum())
        top = np.flatnonzero(degrees >= np.sort(degrees)[-_HUBS:][0])
        top = top[np.argsort(-degrees[top], kind="stable")[:_HUBS]]
        hubs = heapq.nsmallest(_HUBS, [*hubs, *((-int(degrees[i]), first + int(i)) for i in top)])
    names = ids.take([row for _, row in hubs])
    stage.facts.update(
        entries=entries,
        edges=sum(entries) // 2,
        merged=(sum(pairs) - sum(entries)) // 2,
        self_loops=self_loops,
        isolated=isolated,
        hubs=[[name, -count] for name, (count, _) in zip(names, hubs, strict=True) if count],
    )


def _spread(ends: tuple[np.ndarray, np.ndarray], keys: Table) -> tuple[np.ndarray, np.ndarray, int]:
    one, other = (np.array(end, np.int64) for end in ends)
    return *pairs_by_chunk(one, other, keys.chunk_rows, len(keys.chunks)), len(one)


def _merge(
    shuffle: Shuffle, degree: Table, chunks: Sequence[int], _: Budget
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for chunk, pairs in zip(chunks, shuffle.gather(chunks), strict=True):
        yield neighbour_lists(pairs.view(np.int64), degree.span(chunk))
