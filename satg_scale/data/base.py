"""The terms in which the rest of the package knows a graph that has been read.

Nodes are numbered in *id order*: by the length of the id's UTF-8 text, then by its bytes. For
row numbers that is numeric order, so one graph gets the same rows from every reader. Several
types of node are numbered one type after another.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

import numpy as np
import pyarrow as pa

from satg_scale.data.edges.records import EdgeSchema
from satg_scale.data.encoders.text_model import TextColumn
from satg_scale.data.events.layout import EventSchema

Part = Literal["edges", "features", "labels"]
Pairs = Iterator[tuple[np.ndarray, np.ndarray]]  # batches of sources and targets
EdgeStream = Callable[[], Pairs]
ArrayStream = Callable[[], Iterator[np.ndarray]]
RowReader = Callable[[range], Iterator[np.ndarray]]  # batches of just these rows
CellStream = Callable[[], Iterator[pa.Array]]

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
    links: NotRequired[list[float]]  # when validation and test begin, if links are split by time
    intervals: NotRequired[dict[str, str]]  # as in the edge schema


class Backtest(TypedDict):
    """What was found of the inputs, where examples are split by time."""

    static: list[str]  # the undated inputs, which were declared static
    faults: list[str]  # the ways in which the future could still be seen
    label_window: float  # without a stated delay: how far a training label seems to look ahead


class KeyColumns(TypedDict):
    """What the user's tables call their columns of ids. The only table has an empty name."""

    ids: dict[str, str]  # by node table
    ends: dict[str, list[str]]  # by edge table: its source and its target


@dataclass(frozen=True)
class Schema:
    """What a graph's tables and columns mean. A model saves it, and reads other graphs by it."""

    # How each node column becomes features. The only matrix of an untyped graph needs no encoder.
    encoders: list[dict[str, Any]] | None = None
    edge_schema: EdgeSchema | None = None  # where an edge is more than its two ends
    labelled_type: str | None = None
    key_columns: KeyColumns | None = None  # without them, ends have plain names or come first
    event_schema: EventSchema | None = None  # where examples get history tokens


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
    encoders: list[dict[str, Any]] | None = None  # as in the Schema
    notes: list[str] = field(default_factory=list)  # what was understood, a line each
    warnings: list[str] = field(default_factory=list)
    for_training: dict[str, str | None] = field(default_factory=dict)  # as in a Summary
    node_types: dict[str, int] | None = None  # each type's nodes; its rows follow the last type's
    labelled_type: str | None = None
    edge_schema: EdgeSchema | None = None
    event_schema: EventSchema | None = None
    event_rows: list[int] = field(default_factory=list)  # of each of its tables
    key_columns: KeyColumns | None = None
    period: Period | None = None  # where edges or labels have times
    backtest: Backtest | None = None
    unnamed_times: list[str] = field(default_factory=list)  # questions, should links be predicted
    for_links: bool | None = None  # whether it was read for links, if that may have mattered
    texts: list[TextColumn] | None = None  # where some features are made from free text
    link_split: str | None = None  # the folder of a split of the edges that came with them
    link_split_pairs: int = 0  # the links and negatives that it lists
    unlisted_types: list[str | None] = field(default_factory=list)  # see DataTable.listed
    # Where a saved schema was followed: "node" or "edge", and the name, of each column of blanks.
    blank_columns: dict[str, float] = field(default_factory=dict)

    @property
    def timed(self) -> bool:
        """Return whether the labels have times."""
        return self.edge_schema is not None and self.edge_schema["delay"] is not None

    @property
    def has_dated_rows(self) -> bool:
        """Return whether each example is an event, which is predicted at its own time."""
        return self.timed and bool(self.event_schema and self.event_schema["labels_on_rows"])

    @property
    def columns(self) -> int:
        """Count the nodes' columns, however they are encoded. A vector counts by its length."""
        if self.encoders is None:
            return len(self.features)
        return sum(encoder.get("length", 1) for encoder in self.encoders)

    def rows_of(self, node_type: str | None) -> slice:
        """Return the rows of one type of node, or of all nodes if no type is named."""
        if self.node_types is None or node_type is None:
            return slice(0, self.nodes)
        before = list(self.node_types.values())[: list(self.node_types).index(node_type)]
        return slice(sum(before), sum(before) + self.node_types[node_type])


@dataclass(frozen=True)
class Labels:
    """Each example's label, and the splits that came with the data.

    The examples are the nodes; or, where labels have times, pairs of a node and a time, in order.
    """

    codes: np.ndarray  # int32, (examples,): an index into `classes`, or UNLABELLED
    classes: list[Any]  # as the user wrote them, sorted; plain JSON values of one type
    splits: np.ndarray | None = None  # int8, (nodes, number of splits): indices into SPLITS
    task: str = "classify"
    splits_on_request: bool = False  # only --split public selects them
    # To regress: (examples, 1) in float64. For several labels: (examples, classes) in float16. NaN
    # is unknown, and `codes` is then 0 for every labelled example.
    values: np.ndarray | None = None
    nodes: np.ndarray | None = None  # int32: each example's node
    times: np.ndarray | None = None  # float64

    @classmethod
    def of_values(cls, task: str, values: np.ndarray, names: list[Any]) -> "Labels":
        codes = np.where(np.isnan(values).all(axis=1), np.int32(UNLABELLED), np.int32(0))
        kind = np.float64 if task == "regress" else np.float16
        return cls(codes, names, task=task, values=values.astype(kind, copy=False))

    @classmethod
    def none(cls, nodes: int) -> "Labels":
        return cls(np.full(nodes, UNLABELLED, np.int32), [])


class ArrayFile(NamedTuple):
    path: Path
    dtype: np.dtype
    row_shape: tuple[int, ...]

    def read(self, rows: slice) -> np.ndarray:
        return np.array(np.load(self.path, mmap_mode="r")[rows])


class EventStreams(NamedTuple):
    tables: list[list[ArrayStream]]  # For each table of the schema, these give its packed events.
    rows: list[int]
    of_nodes: dict[str, ArrayFile]  # These have a row for every node.


@dataclass(frozen=True, kw_only=True)
class GraphStreams:
    """A database read by its schema. It is pickled to the tasks that read it."""

    metadata: Metadata
    ids: CellStream  # the user's ids in id order, as strings or integers; none if numbered
    features: ArrayStream  # dense float32 batches of every node's features, in id order
    feature_rows: RowReader | None = None  # the same, where any task can read any rows
    feature_checks: Sequence[Callable[[], Iterator[Any]]] = ()  # what reading by rows leaves out
    labels: Callable[[], Labels]
    # Tasks read these beside each other. An end is a row in [0, nodes). Repeats and loops stay.
    edge_streams: Sequence[EdgeStream]
    record_streams: Sequence[ArrayStream]  # the same edges with all that they carry, packed
    checks: Sequence[Callable[[], Iterator[Any]]] = ()  # streams that only verify the edges' files
    events: EventStreams | None = None
    # By node type and name, the cells of each column that a model embeds. Its features are zeros.
    texts: dict[tuple[str | None, str], CellStream] = field(default_factory=dict)
    origin: list[float] | None = None  # what `features` has subtracted from each column
    files: Sequence[str] | None = None  # as in a Database
    order_varies: bool = False  # as in a Database
    labels_read: float | None = None  # if this is a sample: its share of all labels

    def edges(self) -> Pairs:
        for stream in self.edge_streams:
            yield from stream()


class Source(ABC):
    """Names a graph without reading it."""

    in_memory = False  # it is read where it lies, and is not copied into tasks

    @property
    def for_links(self) -> bool:
        return False

    @property
    def is_in_files(self) -> bool:
        """Return whether any machine could open it, given the files that it fingerprints."""
        return not self.in_memory

    @abstractmethod
    def fingerprint(self, part: Part) -> str:
        """Return a text that changes whenever that part, or the set of nodes, may have changed."""

    @abstractmethod
    def open(self, scratch: Path, memory: int) -> GraphStreams:
        """Check the input, using the local folder `scratch` and about `memory` bytes."""

    def sample(self, scratch: Path, memory: int) -> GraphStreams:
        """Open the input quickly. The sizes in its metadata may be estimates from a sample."""
        return self.open(scratch, memory)
