"""A record is an edge with its direction and values, stored at one of its two ends."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from satg_scale.data.base import GraphStreams
from satg_scale.data.edges.records import Edges, Packing
from satg_scale.engine import Budget, Shard, Shuffle, Stage
from satg_scale.graph.relation import Ragged
from satg_scale.graph.scatter import scatter, spills, tallies
from satg_scale.kernels.records import order_by_node, records_by_chunk
from satg_scale.store import Folder, Table, files


@dataclass(frozen=True)
class Records:
    """The records of each chunk of nodes, sorted by node, neighbour and kind."""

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
        """Return the records of some nodes of a chunk. Their rows are positions in `within`."""
        positions = np.full(self.keys.size(chunk), -1, np.int32)
        positions[within] = np.arange(len(within))
        words = self._words(chunk)
        words[:, 0] = positions[words[:, 0] - self.keys.span(chunk).start]
        if len(within) < len(positions):
            words = words.compress(words[:, 0] >= 0, axis=0)
        return self.packing.unpack(words)

    def _words(self, chunk: int) -> np.ndarray:
        words = np.empty(self.entries[chunk] * self.packing.words, np.int32)
        self.stored.read_into(chunk, words)
        return words.reshape(-1, self.packing.words)


def scatter_records(stage: Stage, reader: GraphStreams, keys: Table) -> list[Shard]:
    return scatter(stage, reader, reader.record_streams, keys, _spread)


def sort_records(stage: Stage, keys: Table, packing: Packing) -> None:
    entries, _ = tallies(stage)
    task = partial(_sort, spills(stage), keys, packing.words)
    stage.fill([Records(stage.folder, keys, packing, entries).stored], task, work=entries)
    stage.facts["entries"] = entries


def _spread(words: np.ndarray, keys: Table) -> tuple[np.ndarray, np.ndarray, int]:
    records, starts = records_by_chunk(words, keys.chunk_rows, len(keys.chunks))
    return records, starts, len(words)


def _sort(
    shuffle: Shuffle, keys: Table, words: int, chunks: Sequence[int], _: Budget
) -> Iterator[list[np.ndarray]]:
    for chunk, gathered in zip(chunks, shuffle.gather(chunks), strict=True):
        records = gathered.view(np.int32).reshape(-1, words)
        yield [order_by_node(records, keys.span(chunk).start).ravel()]
