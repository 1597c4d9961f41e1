"""A relation: one stored adjacency, as CSR row shards."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from satg_scale.kernels.bags import Bags
from satg_scale.store import Checksums, Folder, Table


@dataclass(frozen=True)
class Neighbours:
    """Each chunk's neighbour lists, end to end. Their lengths vary, so each is an array."""

    folder: Folder
    chunks: range
    below: str = ""

    def key(self, chunk: int) -> str:
        return f"{self.below}neighbours-{chunk}/c/0"

    def names(self, chunk: int) -> list[str]:
        return [self.key(chunk), f"{self.below}neighbours-{chunk}/zarr.json"]

    def write(self, chunk: int, members: np.ndarray) -> Checksums:
        entries = len(members)
        array = Table(
            self.folder, f"{self.below}neighbours-{chunk}", entries, entries or 1, members.dtype
        )
        return array.declare() | array.write(0, members)


@dataclass(frozen=True)
class Relation:
    """Symmetric, with no repeats or self-loops, and each node's neighbours in ascending order."""

    keys: Table
    degree: Table
    entries: list[int]  # in each chunk's neighbour lists: twice the edges, in all

    @property
    def nodes(self) -> int:
        return self.keys.rows

    @property
    def work(self) -> list[int]:
        """What a hop costs on each chunk; writing a row costs about as much as a few edges."""
        return [count + 8 * self.keys.size(c) for c, count in enumerate(self.entries)]

    @property
    def digest(self) -> list[Any]:
        checksums = self.degree.folder.checksums
        lists = [checksums[self._neighbours.key(chunk)] for chunk in self.keys.chunks]
        return [self.keys.digest, self.degree.digest, lists]

    def read(self, chunk: int) -> Bags:
        members = np.empty(self.entries[chunk], np.int32)
        self._read_into(chunk, members)
        return Bags.of(self.degree.read(chunk), members)

    def load(self) -> Bags:
        members, ends = np.empty(sum(self.entries), np.int32), np.cumsum(self.entries)
        for chunk, part in enumerate(np.split(members, ends[:-1])):
            self._read_into(chunk, part)
        return Bags.of(self.degree.load(), members)

    @property
    def _neighbours(self) -> Neighbours:
        return Neighbours(
            self.degree.folder, self.keys.chunks, self.degree.name.removesuffix("degree")
        )

    def _read_into(self, chunk: int, target: np.ndarray) -> None:
        if len(target):
            self.degree.folder.read_edges(self._neighbours.key(chunk), target)
