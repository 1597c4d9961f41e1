"""A family of stored tokens: shells, walks, or those of the training labels."""

from dataclasses import dataclass

from satg_scale.store.folder import Folder
from satg_scale.store.table import Table


@dataclass(frozen=True)
class TokenArrays:
    name: str
    mean: Table  # plane 0 of (nodes, tokens, width), in float16
    count: Table | None  # (nodes, tokens), in float32
    tokens: int

    @classmethod
    def open(cls, name: str, folder: Folder, tokens: int) -> "TokenArrays":
        counted = "count/zarr.json" in folder.checksums
        count = Table.open(folder, "count") if counted else None
        return cls(name, Table.open(folder, "mean"), count, tokens)

    @property
    def planes(self) -> list[Table]:
        return [self.mean.at(token) for token in range(self.tokens)]

    @property
    def digest(self) -> list[str]:
        return [table.digest for table in [*self.planes, self.count] if table is not None]
