"""Scattering a source's edges to the chunks of both their ends, with a task for each stream."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import SCRATCH, Budget, Shard, Shuffle, Stage, ahead
from satg_scale.store import Checksums, Table

SPILL_BYTES = 2**28
_SPILLS, _TALLIES = f"{SCRATCH}spills", f"{SCRATCH}tallies/"

Stream = Callable[[], Iterator[Any]]
Spread = Callable[[Any, Table], tuple[np.ndarray, np.ndarray, int]]
"""From a batch: its records by chunk, where each chunk's start, and the edges that it had."""


def scatter(
    stage: Stage, streams: Sequence[Stream], pinned: bool, keys: Table, spread: Spread
) -> list[Shard]:
    stage.steps, task = 2, partial(_scatter, spread, spills(stage), keys, stage.engine.budget)
    return [
        stage.shard(partial(task, stream, part), 1 / len(streams), pinned=pinned)
        for part, stream in enumerate(streams)
        if not stage.has(f"{_TALLIES}{part}")
    ]


def spills(stage: Stage) -> Shuffle:
    return Shuffle(stage.folder, _SPILLS)


def tallies(stage: Stage) -> tuple[list[int], int]:
    """The records of each chunk, and the self-loops that were dropped."""
    names = [name for name in stage.manifest.checksums if name.startswith(_TALLIES)]
    *records, loops = np.sum([np.frombuffer(stage.folder.read(n), "i8") for n in names], 0).tolist()
    return records, loops


def _scatter(
    spread: Spread, shuffle: Shuffle, keys: Table, budget: Budget, stream: Stream, part: int
) -> Checksums:
    """The stream is decoded on a thread of its own, a batch ahead."""
    tally = np.zeros(len(keys.chunks) + 1, np.int64)

    def pieces() -> Iterator[tuple[int, np.ndarray]]:
        for batch in ahead(stream()):
            records, starts, edges = spread(batch, keys)
            tally[:] += [*np.diff(starts), edges - len(records) // 2]
            yield from enumerate(np.split(records, starts[1:-1]))

    written = shuffle.scatter(part, pieces(), min(budget.memory // 4, SPILL_BYTES))
    return written | shuffle.folder.write(f"{_TALLIES}{part}", tally.tobytes())
