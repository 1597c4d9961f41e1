"""What every outside format is turned into: batches of edges and of node rows.

Nodes are numbered in *id order*: by the length of the id's UTF-8 text, then by its bytes. For
row numbers that is numeric order, so one graph gets the same rows from every reader.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa

Part = Literal["edges", "features", "labels"]
EdgeStream = Callable[[], Iterator[tuple[np.ndarray, np.ndarray]]]

BATCH_BYTES = 16 * 2**20  # about the most that one batch may hold
MAX_NODES = 2**31 - 1
MAX_FEATURES = 65_536
MAX_CLASSES = 10_000

UNLABELLED = -1
SPLITS = ("none", "train", "valid", "test")  # a node's split is stored as its index here
NONE, TRAIN, VALID, TEST = range(4)


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What is known of a graph before its edges are read. Every field is plain JSON."""

    name: str
    nodes: int
    edge_rows: int  # as the source lists them, repeats included
    features: list[str]  # one name a feature column
    numbered: bool = True  # the ids are mere row numbers
    synthetic: bool = False
    binary: bool = False  # its numbers are not text, and so are quick to read
    ogb_name: str | None = None  # the data set whose Evaluator scores this graph
    encoders: list[dict[str, Any]] | None = None  # how a table's columns became features
    notes: list[str] = field(default_factory=list)  # what was understood, a line each
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Labels:
    """Each node's class, and the splits that came with the data."""

    codes: np.ndarray  # int32, (nodes,): an index into `classes`, or UNLABELLED
    classes: list[Any]  # as the user wrote them, sorted; plain JSON values of one type
    splits: np.ndarray | None = None  # int8, (nodes, number of splits): indices into SPLITS


class Reader(ABC):
    """An opened source. It is pickled to tasks on the machine that opened it."""

    facts: Facts
    pinned = True  # or any machine can read it
    origin: list[float] | None = None  # what `features` has subtracted from each column

    def ids(self) -> Iterator[pa.Array]:
        """The user's ids in id order, as strings or integers. Numbered nodes have none."""
        return iter(())

    @abstractmethod
    def edges(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of endpoints, as rows in [0, nodes). Direction, repeats and loops may stay."""

    def edge_streams(self) -> list[EdgeStream]:
        """The edges again, as streams that tasks can read beside each other."""
        return [self.edges]

    @abstractmethod
    def features(self) -> Iterator[np.ndarray]:
        """Dense float32 batches of every node's features in id order; none without features."""

    @abstractmethod
    def labels(self) -> Labels:
        """All UNLABELLED, with no classes, where the source has no labels."""


class Source(ABC):
    """Names a graph without reading it."""

    @abstractmethod
    def fingerprint(self, part: Part) -> str:
        """Changes whenever that part, or the set of nodes, may have changed."""

    @abstractmethod
    def open(self, scratch: Path, memory: int) -> Reader:
        """Check the input, using the local folder `scratch` and about `memory` bytes."""
