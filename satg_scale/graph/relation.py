"""A relation: one stored adjacency, as CSR row shards."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from satg_scale.kernels.csr import CSR
from satg_scale.store import Checksums, Folder, Table


@dataclass(frozen=True)
class Ragged:
    """Something of each chunk's edges, end to end. Their numbers vary, so each is an array."""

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
        array = Table(
            self.folder, f"{self.stem}-{chunk}", len(values), len(values) or 1, values.dtype
        )
        return array.declare() | array.write(0, values)

    def read_into(self, chunk: int, target: np.ndarray) -> None:
        if len(target):
            self.folder.read_edges(self.key(chunk), target)


def beside(degree: Table, stem: str = "neighbours") -> Ragged:
    return Ragged(degree.folder, degree.chunks, degree.name.removesuffix("degree") + stem)


@dataclass(frozen=True)
class Relation:
    """Each node's neighbours in ascending order, without itself.

    A dataset's `graph` is symmetric and has no repeats. In the others, repeated edges count.
    """

    keys: Table
    degree: Table
    entries: list[int]  # in each chunk's neighbour lists
    weighted: bool = False

    @property
    def nodes(self) -> int:
        return self.keys.rows

    @property
    def work(self) -> list[int]:
        """What a hop costs on each chunk; writing a row costs about as much as a few edges."""
        return [count + 8 * self.keys.size(c) for c, count in enumerate(self.entries)]

    @property
    def digest(self) -> list[Any]:
        weights = [beside(self.degree, "weights").digest] if self.weighted else []
        return [self.keys.digest, self.degree.digest, beside(self.degree).digest, *weights]

    def read(self, chunk: int) -> CSR:
        members = np.empty(self.entries[chunk], np.int32)
        beside(self.degree).read_into(chunk, members)
        return CSR.of(self.degree.read(chunk), members)

    def weights(self, chunk: int) -> np.ndarray:
        """Of the entries of `read`; empty if there are none."""
        weights = np.empty(self.entries[chunk] * self.weighted, np.float32)
        beside(self.degree, "weights").read_into(chunk, weights)
        return weights

    def take(self, rows: np.ndarray) -> tuple[CSR, np.ndarray]:
        """The lists and weights of some ascending nodes."""
        lists, weights = [], []
        for chunk, within in self.keys.by_chunk(rows):
            bags, weight = self.read(chunk), self.weights(chunk)
            if len(within) < self.keys.size(chunk):
                weight = CSR(bags.offsets, weight).take(within).members if self.weighted else weight
                bags = bags.take(within)
            lists.append(bags)
            weights.append(weight)
        return CSR.join(lists), np.concatenate(weights)

    def load(self) -> CSR:
        members, ends = np.empty(sum(self.entries), np.int32), np.cumsum(self.entries)
        for chunk, part in enumerate(np.split(members, ends[:-1])):
            beside(self.degree).read_into(chunk, part)
        return CSR.of(self.degree.load(), members)
