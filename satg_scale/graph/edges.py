"""Sharding the edges: scatter them by chunk in both directions, then merge each chunk's."""

import heapq
import json
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from satg_scale.engine import SCRATCH, Budget, Shard, Shuffle, Stage
from satg_scale.graph.ids import Ids
from satg_scale.graph.relation import Neighbours
from satg_scale.kernels.pairs import neighbour_lists, pairs_by_chunk
from satg_scale.sources.base import Reader
from satg_scale.store import Checksums, Table

_PAIRS, _TALLY = f"{SCRATCH}pairs", f"{SCRATCH}tally.json"
_HUBS = 3


def scatter_edges(stage: Stage, reader: Reader, keys: Table) -> list[Shard]:
    stage.steps = 2
    if stage.has(_TALLY):
        return []
    call = partial(_scatter, reader, Shuffle(stage.folder, _PAIRS), keys, stage.engine.budget)
    return [stage.shard(call, 1, pinned=True)]


def merge_edges(stage: Stage, ids: Ids) -> None:
    degree = stage.table("degree", ids.keys, np.int32)
    tally = json.loads(stage.folder.read(_TALLY))
    task = partial(_merge, Shuffle(stage.folder, _PAIRS), degree)
    stage.fill([degree, Neighbours(stage.folder, degree.chunks)], task, work=tally["pairs"])

    entries, isolated, hubs = [], 0, list[tuple[int, int]]()
    for chunk in degree.chunks:
        degrees, first = degree.read(chunk), degree.span(chunk).start
        entries.append(int(degrees.sum()))
        isolated += int((degrees == 0).sum())
        top = np.argsort(-degrees, kind="stable")[:_HUBS]
        hubs = heapq.nsmallest(_HUBS, [*hubs, *((-int(degrees[i]), first + int(i)) for i in top)])
    names = ids.take([row for _, row in hubs])
    stage.facts.update(
        entries=entries,
        edges=sum(entries) // 2,
        merged=(sum(tally["pairs"]) - sum(entries)) // 2,
        self_loops=tally["self_loops"],
        isolated=isolated,
        hubs=[[name, -count] for name, (count, _) in zip(names, hubs, strict=True) if count],
    )


def _scatter(reader: Reader, shuffle: Shuffle, keys: Table, budget: Budget) -> Checksums:
    counts, self_loops = np.zeros(len(keys.chunks), np.int64), 0

    def pieces() -> Iterator[tuple[int, np.ndarray]]:
        nonlocal self_loops
        for ends in reader.edges():
            one, other = (np.array(end, np.int64) for end in ends)
            pairs, starts = pairs_by_chunk(one, other, keys.chunk_rows, len(counts))
            self_loops += len(one) - len(pairs) // 2
            counts[:] += np.diff(starts)
            yield from enumerate(np.split(pairs, starts[1:-1]))

    written = shuffle.scatter(0, pieces(), budget.memory // 4)
    tally = {"pairs": counts.tolist(), "self_loops": self_loops}
    return written | shuffle.folder.write(_TALLY, json.dumps(tally).encode())


def _merge(
    shuffle: Shuffle, degree: Table, chunks: Sequence[int], _: Budget
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for chunk in chunks:
        yield neighbour_lists(shuffle.gather(chunk).view(np.int64), degree.span(chunk))
