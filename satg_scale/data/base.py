"""What every outside format is turned into: batches of edges and of node rows.

Nodes are numbered in *id order*: by the length of the id's UTF-8 text, then by its bytes. For
row numbers that is numeric order, so one graph gets the same rows from every reader. Several
types of node are numbered one type after another.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypedDict

import numpy as np
import pyarrow as pa

from satg_scale.data.records import Edges, EdgeSchema, Packing
from satg_scale.data.text_model import TextColumn

Part = Literal["edges", "features", "labels"]
EdgeStream = Callable[[], Iterator[tuple[np.ndarray, np.ndarray]]]
RecordStream = Callable[[], Iterator[np.ndarray]]

BATCH_BYTES = 16 * 2**20  # about the most that one batch may hold
MAX_NODES = 2**31 - 1
MAX_FEATURES = 65_536
MAX_CLASSES = 10_000
MAX_LABELS = 2_000  # of which a node may have several

UNLABELLED = -1
SPLITS = ("none", "train", "valid", "test")  # a node's split is stored as its index here
NONE, TRAIN, VALID, TEST = range(4)


class Period(TypedDict):
    """Times are the user's numbers, or microseconds since 1970."""

    first: float  # of the edges
    now: float  # every edge that was read is from before this
    fitted: float  # and so is every edge that the encoders were fitted on


@dataclass(frozen=True, kw_only=True)
class Metadata:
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
    node_types: dict[str, int] | None = None  # each type's nodes; its rows follow the last type's
    labelled_type: str | None = None
    edge_schema: EdgeSchema | None = None  # where an edge is more than its two ends
    period: Period | None = None  # where edges or labels have times
    texts: list[TextColumn] | None = None  # where some features are made from free text
    link_split: str | None = None  # the folder of a split of the edges that came with them

    @property
    def timed(self) -> bool:
        """Whether the labels have times."""
        return self.edge_schema is not None and self.edge_schema["delay"] is not None

    def rows_of(self, node_type: str | None) -> slice:
        """Of all nodes, if no type is named."""
        if self.node_types is None or node_type is None:
            return slice(0, self.nodes)
        before = list(self.node_types.values())[: list(self.node_types).index(node_type)]
        return slice(sum(before), sum(before) + self.node_types[node_type])


@dataclass(frozen=True)
class Saved:
    """How a model's training graph was read, so that a later one is read alike."""

    encoders: list[dict[str, Any]] | None = None
    edge_schema: EdgeSchema | None = None
    labelled_type: str | None = None


@dataclass(frozen=True)
class Labels:
    """Each case's label, and the splits that came with the data.

    The cases are the nodes; or, where labels have times, pairs of a node and a time in that order.
    """

    codes: np.ndarray  # int32, (nodes,): an index into `classes`, or UNLABELLED
    classes: list[Any]  # as the user wrote them, sorted; plain JSON values of one type
    splits: np.ndarray | None = None  # int8, (nodes, number of splits): indices into SPLITS
    task: str = "classify"
    # To regress: (cases, 1) in float64. For several labels: (cases, classes) in float16. NaN is
    # unknown, and `codes` is then 0 for every labelled case.
    values: np.ndarray | None = None
    nodes: np.ndarray | None = None  # int32: each case's node
    times: np.ndarray | None = None  # float64

    @classmethod
    def of_values(cls, task: str, values: np.ndarray, names: list[Any]) -> "Labels":
        codes = np.where(np.isnan(values).all(axis=1), UNLABELLED, 0).astype(np.int32)
        kind = np.float64 if task == "regress" else np.float16
        return cls(codes, names, task=task, values=values.astype(kind, copy=False))


class Reader(ABC):
    """An opened source. It is pickled to tasks on the machine that opened it."""

    metadata: Metadata
    labels_read: float | None = None  # if it is of a sample: their share of all labels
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

    def record_streams(self) -> list[RecordStream]:
        """The edges with all that the scheme gives them, packed. Without one, their direction."""
        return [partial(_directed, stream) for stream in self.edge_streams()]

    @abstractmethod
    def features(self) -> Iterator[np.ndarray]:
        """Dense float32 batches of every node's features in id order; none without features."""

    def texts(self, text: TextColumn) -> Iterator[pa.Array]:
        """The cells of a column that a model embeds, in id order. Its `features` are zeros."""
        return iter(())

    @abstractmethod
    def labels(self) -> Labels:
        """All UNLABELLED, with no classes, where the source has no labels."""


def _directed(stream: EdgeStream) -> Iterator[np.ndarray]:
    return (Packing().pack(Edges.of(*ends)) for ends in stream())


class Source(ABC):
    """Names a graph without reading it."""

    @abstractmethod
    def fingerprint(self, part: Part) -> str:
        """Changes whenever that part, or the set of nodes, may have changed."""

    @abstractmethod
    def open(self, scratch: Path, memory: int) -> Reader:
        """Check the input, using the local folder `scratch` and about `memory` bytes."""

    def sample(self, scratch: Path, memory: int) -> Reader:
        """As `open`, but quickly: the reader's facts may be estimates from a sample."""
        return self.open(scratch, memory)
