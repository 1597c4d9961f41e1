"""What a family of tokens reads, stores, and says of itself."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from satg_scale.engine import Cost, Workspace
from satg_scale.graph import Dataset, Examples, Hop, Workload
from satg_scale.settings import Settings
from satg_scale.store import Folder, Table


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


@dataclass(frozen=True, kw_only=True)
class Inputs:
    dataset: Dataset
    examples: Examples
    settings: Settings
    hops: list[Hop]
    scaler: dict[str, list[float]]
    encodings: Table | None
    labels: Table | None = None  # of the training nodes alone, once there is a split
    classes: int = 0
    arrays: tuple[TokenArrays, ...] = ()  # the families made so far

    @property
    def digest(self) -> list[Any]:
        return self.dataset.digest + [each.digest for each in self.arrays]


class TokenFamily(ABC):
    name: str  # of its stage
    of_labels = False  # then it is made for each split, and lies with the run

    @abstractmethod
    def names(self, settings: Settings) -> list[str]:
        """Of the tokens that the model reads. With none, the family is not made."""

    @abstractmethod
    def make(self, space: Workspace, inputs: Inputs) -> TokenArrays: ...

    @abstractmethod
    def cost(self, load: Workload) -> Cost: ...

    def width(self, load: Workload) -> int:
        return load.classes if self.of_labels else load.width


def numbered(stem: str, count: int) -> list[str]:
    return [f"{stem} {number}" for number in range(1, count + 1)]
