"""The edges with their direction and values, stored at each end. Relations are cut from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from satg_scale.engine import SCRATCH, Budget, Shard, Shuffle, Stage, ahead
from satg_scale.graph.edges import SPILL_BYTES
from satg_scale.graph.relation import Ragged
from satg_scale.kernels.records import at_both_ends, in_order
from satg_scale.sources.base import Reader, RecordStream
from satg_scale.sources.records import Edges, Packing
from satg_scale.store import Checksums, Folder, Table, files

_SPILLS, _TALLIES = f"{SCRATCH}spills", f"{SCRATCH}tallies/"


@dataclass(frozen=True)
class Records:
    """Each chunk's records, by node, neighbour and kind."""

    folder: Folder
    keys: Table
    packing: Packing
    entries: list[int]

    @property
    def stored(self) -> Ragged:
        return Ragged(self.folder, self.keys.chunks, "records")

    @property
    def digest(self) -> str:
        return files.fingerprint([self.packing, self.stored.digest])

    def read(self, chunk: int) -> Edges:
        return self.packing.unpack(self._words(chunk))

    def read_some(self, chunk: int, within: np.ndarray) -> Edges:
        """The records of some of a chunk's nodes, whose rows are then their places among those."""
        words, places = self._words(chunk), np.full(self.keys.size(chunk), -1, np.int32)
        places[within] = np.arange(len(within))
        words[:, 0] = places[words[:, 0] - self.keys.span(chunk).start]
        some = len(within) < len(places)
        return self.packing.unpack(words.compress(words[:, 0] >= 0, axis=0) if some else words)

    def _words(self, chunk: int) -> np.ndarray:
        words = np.empty(self.entries[chunk] * self.packing.words, np.int32)
        self.stored.read_into(chunk, words)
        return words.reshape(-1, self.packing.words)


def scatter_records(stage: Stage, reader: Reader, keys: Table) -> list[Shard]:
    stage.steps, streams, shuffle = 2, reader.record_streams(), Shuffle(stage.folder, _SPILLS)
    return [
        stage.shard(
            partial(_scatter, stream, part, shuffle, keys, stage.engine.budget),
            1 / len(streams),
            pinned=reader.pinned,
        )
        for part, stream in enumerate(streams)
        if not stage.has(f"{_TALLIES}{part}")
    ]


def sort_records(stage: Stage, keys: Table, packing: Packing) -> None:
    names = [name for name in stage.manifest.checksums if name.startswith(_TALLIES)]
    entries = np.sum([np.frombuffer(stage.folder.read(name), "i8") for name in names], 0).tolist()
    task = partial(_sort, Shuffle(stage.folder, _SPILLS), keys, packing.words)
    stage.fill([Records(stage.folder, keys, packing, entries).stored], task, work=entries)
    stage.facts["entries"] = entries


def _scatter(
    stream: RecordStream, part: int, shuffle: Shuffle, keys: Table, budget: Budget
) -> Checksums:
    counts = np.zeros(len(keys.chunks), np.int64)

    def pieces() -> Iterator[tuple[int, np.ndarray]]:
        for words in ahead(stream()):
            records, starts = at_both_ends(words, keys.chunk_rows, len(keys.chunks))
            counts[:] += np.diff(starts)
            yield from enumerate(np.split(records, starts[1:-1]))

    written = shuffle.scatter(part, pieces(), min(budget.memory // 4, SPILL_BYTES))
    return written | shuffle.folder.write(f"{_TALLIES}{part}", counts.tobytes())


def _sort(
    shuffle: Shuffle, keys: Table, words: int, chunks: Sequence[int], _: Budget
) -> Iterator[list[np.ndarray]]:
    for chunk, records in zip(chunks, shuffle.gather(chunks), strict=True):
        yield [in_order(records.view(np.int32).reshape(-1, words), keys.span(chunk).start).ravel()]
