"""What a family of tokens reads, stores, and says of itself."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from satg_scale.engine import Cost, Stage
from satg_scale.graph import Dataset, Examples, ProblemSize, View, VisibleLabels
from satg_scale.settings import Settings
from satg_scale.store import Folder, Table
from satg_scale.tokens.layout import TokenGroup
from satg_scale.tokens.words import Meaning, Words, by_distance


@dataclass(frozen=True)
class TokenPart:
    """A family's tokens of some examples: one stage."""

    examples: Examples
    mean: Table  # plane 0 of (examples, tokens, width), in float16
    count: Table | None  # (examples, tokens), in float32
    tokens: int

    @classmethod
    def open(cls, folder: Folder, nodes: Table) -> "TokenPart":
        count = Table.open(folder, "count") if "count/zarr.json" in folder.checksums else None
        tokens = json.loads(folder.read("mean/zarr.json"))["shape"][1]
        return cls(Examples.open(folder, nodes), Table.open(folder, "mean"), count, tokens)

    @property
    def planes(self) -> list[Table]:
        return [self.mean.at(token) for token in range(self.tokens)]

    @property
    def tables(self) -> list[Table]:
        return self.planes + ([self.count] if self.count else [])

    @property
    def digest(self) -> list[str]:
        return [table.digest for table in self.tables] + self.examples.digest


@dataclass(frozen=True)
class TokenArrays:
    """A family's stored tokens. Each time that more nodes were asked for, it gained a part."""

    name: str
    parts: tuple[TokenPart, ...]

    @property
    def digest(self) -> list[str]:
        return [each for part in self.parts for each in part.digest]

    def holds(self, rows: np.ndarray) -> np.ndarray:
        return np.any([part.examples.find(rows) >= 0 for part in self.parts], axis=0)

    def take(self, rows: np.ndarray, tables: Iterable[int]) -> Iterator[np.ndarray]:
        """These nodes' rows of each table in turn: a token's means, or at -1 the counts."""
        found = [(part, part.examples.find(rows)) for part in self.parts]
        for index in tables:
            if not found[1:]:
                yield self.parts[0].tables[index].take(found[0][1])
                continue
            like = self.parts[0].tables[index]
            values = np.empty((len(rows), like.width), like.dtype)
            for part, places in found:
                values[places >= 0] = part.tables[index].take(places[places >= 0])
            yield values


@dataclass(frozen=True, kw_only=True)
class Inputs:
    dataset: Dataset
    problem: ProblemSize
    wanted: np.ndarray  # a mask of the nodes that need tokens
    settings: Settings
    scaler: dict[str, list[float]]
    encodings: Table | None
    view: View  # whose union is the dataset's graph
    known: VisibleLabels | None = None  # the labels that tokens may see, once there is a split
    vectors: Callable[[np.ndarray], np.ndarray] | None = None  # of labels that are not classes
    learnt: Folder | None = None  # where a saved model keeps what its families learnt
    arrays: tuple[TokenArrays, ...] = ()  # the families made so far

    @property
    def profile(self) -> Table | None:
        return self.view.profile

    @property
    def tag(self) -> str:
        return self.view.tag

    @property
    def labels(self) -> Table | None:
        return self.known.codes if self.known else None

    @property
    def extras(self) -> list[Table]:
        """The float16 columns of H that follow the features."""
        return [table for table in (self.encodings, self.profile) if table]

    @property
    def own_digest(self) -> list[str | None]:
        tables = [self.dataset.features, self.encodings, *([self.profile] if self.profile else [])]
        return [table.digest if table else None for table in tables]

    @property
    def digest(self) -> list[Any]:
        return self.dataset.digest + [each.parts[0].digest for each in self.arrays]


class TokenFamily(ABC):
    name: str  # of its stage
    title: str
    counted = False  # each token has a count
    of_labels = False  # then it is made for each split

    @property
    def of_run(self) -> bool:
        """Whether it lies with a run, and not in the store."""
        return self.of_labels

    @abstractmethod
    def names(self, problem: ProblemSize) -> list[str]:
        """Of the tokens that the model reads. With none, the family is not made."""

    @abstractmethod
    def recipe(self, inputs: Inputs) -> dict[str, Any]:
        """All that the tokens depend on, but for which nodes get them."""

    @abstractmethod
    def fill(self, stage: Stage, inputs: Inputs, part: TokenPart) -> None:
        """Compute what the part lacks."""

    @abstractmethod
    def cost(self, problem: ProblemSize) -> Cost:
        """Of `fill`, less the tokens' own room on disk."""

    def whom(self, section: TokenGroup, words: Words) -> list[str]:
        """The nodes that each token covers, for reasons."""
        return list(map(by_distance, section.tokens))

    def meanings(self, section: TokenGroup, words: Words) -> list[Meaning]:
        """Of every column of every token, and then of the counts."""
        covered = self.whom(section, words)
        columns = words.of_labels if self.of_labels else words.of_own
        counts = [words.of_count(whom, self.of_labels) for whom in covered] * self.counted
        return [meaning for whom in covered for meaning in columns(whom)] + counts

    def learnt(self, part: TokenPart) -> dict[str, Table]:
        """What `fill` fitted to the labels, which a model keeps. The tables have the same rows."""
        return {}

    def stored(self, problem: ProblemSize) -> int:
        return len(self.names(problem))

    def width(self, problem: ProblemSize) -> int:
        return problem.classes if self.of_labels else problem.width


def numbered(stem: str, count: int) -> list[str]:
    return [f"{stem} {number}" for number in range(1, count + 1)]
