"""A relation is one stored adjacency matrix, in CSR form, with a shard for each chunk of nodes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from satg_scale.kernels.csr import CSR
from satg_scale.store import Checksums, Folder, Table

_ENTRIES_PER_ROW_WRITTEN = 8  # Writing a row costs about as much as following this many edges.


@dataclass(frozen=True)
class Ragged:
    """Values for the edges of each chunk. Their number varies, so each chunk is its own array."""

    folder: Folder
    chunks: range
    stem: str

    @property
    def digest(self) -> list[str]:
        return [self.folder.checksums[self.key(chunk)] for chunk in self.chunks]

    def key(self, chunk: int) -> str:
        return f"{self.stem}-{chunk}/c/0"

    def names(self, chunk: int) -> list[str]:
        return [self.key(chunk), f"{self.stem}-{chunk}/zarr.json"]

    def write(self, chunk: int, values: np.ndarray) -> Checksums:
        name = f"{self.stem}-{chunk}"
        array = Table(self.folder, name, len(values), len(values) or 1, values.dtype)
        return array.declare() | array.write(0, values)

    def read_into(self, chunk: int, target: np.ndarray) -> None:
        if len(target):
            self.folder.read_edges(self.key(chunk), target)


def adjacency_outputs(degree: Table, weighted: bool = False) -> list[Any]:
    """Return what a stage stores for a relation: its degrees, neighbours and any weights."""
    outputs = [degree, _per_edge(degree, "neighbours")]
    if weighted:
        outputs.append(_per_edge(degree, "weights"))
    return outputs


def count_entries(degree: Table) -> list[int]:
    return [int(degree.read(chunk).sum()) for chunk in degree.chunks]


def _per_edge(degree: Table, stem: str) -> Ragged:
    return Ragged(degree.folder, degree.chunks, degree.name.removesuffix("degree") + stem)


@dataclass(frozen=True)
class Relation:
    """The adjacency of one edge type in one direction, or of the whole graph.

    It lists each node's neighbours in ascending order, without the node itself.

    A dataset's `graph` is symmetric and has no repeats. In other relations, repeated edges count.
    """

    keys: Table
    degree: Table
    entries: list[int]  # The total length of each chunk's neighbour lists.
    weighted: bool = False

    @property
    def nodes(self) -> int:
        return self.keys.rows

    @property
    def work(self) -> list[int]:
        """The relative cost of a hop on each chunk."""
        return [
            entries + _ENTRIES_PER_ROW_WRITTEN * self.keys.size(chunk)
            for chunk, entries in enumerate(self.entries)
        ]

    @property
    def digest(self) -> list[Any]:
        stored = adjacency_outputs(self.degree, self.weighted)
        return [self.keys.digest, *(each.digest for each in stored)]

    def chunk_digest(self, chunk: int) -> str:
        """Return a text that two chunks share only if their neighbour lists are equal."""
        names = [output.key(chunk) for output in adjacency_outputs(self.degree)]
        checksums = [self.degree.folder.checksums[name] for name in names]
        return " ".join([str(self.degree.size(chunk)), *checksums])

    def read(self, chunk: int) -> CSR:
        neighbours = np.empty(self.entries[chunk], np.int32)
        _per_edge(self.degree, "neighbours").read_into(chunk, neighbours)
        return CSR.of(self.degree.read(chunk), neighbours)

    def weights(self, chunk: int) -> np.ndarray:
        """Return the weight of each entry of `read`, or an empty array if there are none."""
        weights = np.empty(self.entries[chunk] if self.weighted else 0, np.float32)
        _per_edge(self.degree, "weights").read_into(chunk, weights)
        return weights

    def take(self, rows: np.ndarray) -> tuple[CSR, np.ndarray]:
        """Return the neighbours and weights of some nodes, which must be in ascending order."""
        all_neighbours = []
        all_weights = []
        for chunk, within in self.keys.by_chunk(rows):
            neighbours = self.read(chunk)
            weights = self.weights(chunk)
            if len(within) < self.keys.size(chunk):
                if self.weighted:
                    weights = CSR(neighbours.offsets, weights).take(within).indices
                neighbours = neighbours.take(within)
            all_neighbours.append(neighbours)
            all_weights.append(weights)
        return CSR.join(all_neighbours), np.concatenate(all_weights)

    def load(self) -> CSR:
        neighbours = np.empty(sum(self.entries), np.int32)
        for chunk, part in enumerate(np.split(neighbours, np.cumsum(self.entries)[:-1])):
            _per_edge(self.degree, "neighbours").read_into(chunk, part)
        return CSR.of(self.degree.load(), neighbours)
