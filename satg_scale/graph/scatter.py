"""Scattering a source's edges to the chunks of both their ends, with a task for each stream."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from satg_scale.data.base import GraphStreams
from satg_scale.engine import SCRATCH, Budget, Engine, Shard, Shuffle, Stage, prefetched
from satg_scale.store import Checksums, Table

SPILL_BYTES = 2**28
_PARSING_BYTES = 2**27  # Each thread that parses text needs this much of a machine's memory.
_SPILLS = f"{SCRATCH}spills"
_TALLIES = f"{SCRATCH}tallies/"

Stream = Callable[[], Iterator[Any]]
Spread = Callable[[Any, Table], tuple[np.ndarray, np.ndarray, int]]
"""Returns a batch's records grouped by chunk, where each chunk starts, and its count of edges."""


def scatter(
    stage: Stage, source: GraphStreams, streams: Sequence[Stream], keys: Table, spread: Spread
) -> list[Shard]:
    """Return a shard for each of a source's streams that has not been scattered yet.

    If the rows' order varies, an earlier run's work is kept only if it got through every stream.
    """
    ending, done = f"-of-{len(streams)}", _tally_names(stage)
    may_differ = source.order_varies and 0 < len(done) < len(streams)
    if may_differ or not all(name.endswith(ending) for name in done):
        stage.drop(_SPILLS, _TALLIES.rstrip("/"))
    pinned = is_pinned(source, stage.engine)
    stage.steps = 2  # The second step merges each chunk's records.
    budget = replace(stage.engine.budget, threads=parsing_threads(stage.engine, len(streams)))
    task = partial(_scatter, spread, spills(stage), keys, budget)
    return [
        stage.shard(partial(task, stream, part, ending), 1 / len(streams), pinned=pinned)
        for part, stream in enumerate(streams)
        if not stage.has(f"{_TALLIES}{part}{ending}")
    ]


def is_pinned(streams: GraphStreams, engine: Engine) -> bool:
    """Return whether only the machine that opened a source may read its edges and features."""
    return streams.files is None or not engine.see_same_files(streams.files)


def parsing_threads(engine: Engine, streams: int) -> int:
    """Streams that cannot be divided outlast the other shards, and take over their cores."""
    return max(min(engine.workers_per_machine // streams, engine.memory // _PARSING_BYTES), 1)


def spills(stage: Stage) -> Shuffle:
    return Shuffle(stage.folder, _SPILLS)


def tallies(stage: Stage) -> tuple[list[int], int]:
    """Return the number of records in each chunk, and of the self-loops that were dropped."""
    by_stream = [np.frombuffer(stage.folder.read(name), np.int64) for name in _tally_names(stage)]
    *records, self_loops = np.sum(by_stream, axis=0).tolist()
    return records, self_loops


def _tally_names(stage: Stage) -> list[str]:
    return [name for name in stage.manifest.checksums if name.startswith(_TALLIES)]


def _scatter(
    spread: Spread,
    shuffle: Shuffle,
    keys: Table,
    budget: Budget,
    stream: Stream,
    part: int,
    ending: str,
) -> Checksums:
    """The stream is decoded on a thread of its own, a batch ahead."""
    pa.set_cpu_count(budget.threads)
    tally = np.zeros(len(keys.chunks) + 1, np.int64)

    def pieces() -> Iterator[tuple[int, np.ndarray]]:
        for batch in prefetched(stream()):
            records, starts, edges = spread(batch, keys)
            self_loops = edges - len(records) // 2
            tally[:] += [*np.diff(starts), self_loops]
            yield from enumerate(np.split(records, starts[1:-1]))

    written = shuffle.scatter(part, pieces(), min(budget.memory // 4, SPILL_BYTES))
    return written | shuffle.folder.write(f"{_TALLIES}{part}{ending}", tally.tobytes())
