"""Sharding the edges: scatter them by chunk in both directions, then merge each chunk's."""

import heapq
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from satg_scale.engine import SCRATCH, Budget, Shard, Shuffle, Stage, ahead
from satg_scale.graph.ids import Ids
from satg_scale.graph.relation import beside
from satg_scale.kernels.pairs import neighbour_lists, pairs_by_chunk
from satg_scale.sources.base import EdgeStream, Reader
from satg_scale.store import Checksums, Table

SPILL_BYTES = 2**28
_PAIRS, _TALLIES = f"{SCRATCH}spills", f"{SCRATCH}tallies/"
_HUBS = 3


def scatter_edges(stage: Stage, reader: Reader, keys: Table) -> list[Shard]:
    """A task for each stream of the source's edges."""
    stage.steps, streams, shuffle = 2, reader.edge_streams(), Shuffle(stage.folder, _PAIRS)
    return [
        stage.shard(
            partial(_scatter, stream, part, shuffle, keys, stage.engine.budget),
            1 / len(streams),
            pinned=reader.pinned,
        )
        for part, stream in enumerate(streams)
        if not stage.has(f"{_TALLIES}{part}")
    ]


def merge_edges(stage: Stage, ids: Ids) -> None:
    degree = stage.table("degree", ids.keys, np.int32)
    names = [name for name in stage.manifest.checksums if name.startswith(_TALLIES)]
    *pairs, self_loops = np.sum(
        [np.frombuffer(stage.folder.read(n), "i8") for n in names], 0
    ).tolist()
    task = partial(_merge, Shuffle(stage.folder, _PAIRS), degree)
    stage.fill([degree, beside(degree)], task, work=pairs)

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


def _scatter(
    stream: EdgeStream, part: int, shuffle: Shuffle, keys: Table, budget: Budget
) -> Checksums:
    """The stream is decoded on a thread of its own, a batch ahead."""
    tally = np.zeros(len(keys.chunks) + 1, np.int64)  # each chunk's pairs, then the self-loops

    def pieces() -> Iterator[tuple[int, np.ndarray]]:
        for ends in ahead(stream()):
            one, other = (np.array(end, np.int64) for end in ends)
            pairs, starts = pairs_by_chunk(one, other, keys.chunk_rows, len(keys.chunks))
            tally[:] += [*np.diff(starts), len(one) - len(pairs) // 2]
            yield from enumerate(np.split(pairs, starts[1:-1]))

    written = shuffle.scatter(part, pieces(), min(budget.memory // 4, SPILL_BYTES))
    return written | shuffle.folder.write(f"{_TALLIES}{part}", tally.tobytes())


def _merge(
    shuffle: Shuffle, degree: Table, chunks: Sequence[int], _: Budget
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for chunk, pairs in zip(chunks, shuffle.gather(chunks), strict=True):
        yield neighbour_lists(pairs.view(np.int64), degree.span(chunk))
