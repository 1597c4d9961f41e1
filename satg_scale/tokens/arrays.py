"""A group's tokens as they are stored."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from satg_scale.graph import Examples
from satg_scale.store import Folder, Manifest, Table


@dataclass(frozen=True)
class TokenPart:
    """One stage, which holds a group's tokens for some examples."""

    folder: Folder
    examples: Examples
    means: list[Table]  # There is one (examples, width) table for each token.
    counts: Table | None  # It is (examples, tokens), in float32.

    @classmethod
    def open(cls, folder: Folder, manifest: Manifest, keys: Table) -> "TokenPart":
        means = [table for name in manifest.facts["arrays"] for table in _planes(folder, name)]
        counts = Table.open(folder, "count") if "count/zarr.json" in folder.checksums else None
        return cls(folder, Examples.open(folder, keys), means, counts)

    @property
    def tables(self) -> list[Table]:
        return [*self.means, self.counts] if self.counts else self.means

    @property
    def digest(self) -> list[str]:
        return [table.digest for table in self.tables] + self.examples.digest


@dataclass(frozen=True)
class TokenArrays:
    """A group's stored tokens. It gains a part each time that more nodes are asked for."""

    name: str
    parts: tuple[TokenPart, ...]
    source: str = ""  # This fingerprints all that the tokens depend on, whichever nodes have them.
    tokens: tuple[str, ...] | None = None  # Unless they are named, they are a whole group's.

    @property
    def digest(self) -> list[str]:
        return [checksum for part in self.parts for checksum in part.digest]

    def holds(self, nodes: np.ndarray) -> np.ndarray:
        """Return a mask of the nodes that have tokens."""
        return np.any([part.examples.find(nodes) >= 0 for part in self.parts], axis=0)

    def covers(self, wanted: np.ndarray) -> bool:
        """Return whether every node in a mask has tokens."""
        missing = wanted.copy()
        for part in self.parts:
            missing &= ~part.examples.mask()
        return not missing.any()

    def take(self, nodes: np.ndarray, tables: Iterable[int]) -> Iterator[np.ndarray]:
        """Yield these nodes' rows of each table: a token's means, or at -1 the counts."""
        positions = [part.examples.find(nodes) for part in self.parts]
        for index in tables:
            first = self.parts[0].tables[index]
            if len(self.parts) == 1:
                yield first.take(positions[0])
                continue
            values = np.empty((len(nodes), first.width), first.dtype)
            for part, found in zip(self.parts, positions, strict=True):
                values[found >= 0] = part.tables[index].take(found[found >= 0])
            yield values


def part_names(name: str) -> Iterator[str]:
    """Yield the names of a group's stages without end: shells, shells-2, shells-3 and so on."""
    return (name if number == 1 else f"{name}-{number}" for number in count(1))


def _planes(folder: Folder, name: str) -> list[Table]:
    table = Table.open(folder, name)
    if table.plane is None:
        return [table]
    shape = json.loads(folder.read(f"{name}/zarr.json"))["shape"]
    return [table.at(plane) for plane in range(shape[1])]
