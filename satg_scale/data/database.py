"""What every reader yields: tables of Arrow batches that refer to each other's rows.

A reader finds the tables and columns, and turns ids into row numbers. It gives the cells as they
are: `settle` works out what they mean, in the same way for every format.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from satg_scale.data.base import CellStream, KeyColumns, Period, RowReader
from satg_scale.data.events.layout import Target
from satg_scale.data.summary import Summary
from satg_scale.settings import TableOptions

# The keys, in a batch, of the columns that are not the user's own.
SOURCE, TARGET, NODE = "source", "target", "node"  # references, as rows of another table
BLANK = -1  # a reference that is left empty
ROW = "row"  # of a node table whose batches are in no order
ID = "id"  # the node's id as text, for messages; tables of numbered nodes have none
TIME = "time"  # float64, as in `times`
SAMPLE_HASH = "draw"  # a hash of an edge's ids and cells, by which edges are sampled

Batches = Iterator[pa.RecordBatch]
BatchStream = Callable[
    [Sequence[str]], Batches
]  # gives some rows, with at least the keys asked for
# Only histories read a "history" column, and they read an "outcome" once its delay has passed.
Role = Literal[
    "feature", "matrix", "weight", "edge type", "history", "outcome", "label", "split", "mask"
]


def reference_keys(count: int) -> list[str]:
    return [SOURCE, TARGET, *(f"reference{number}" for number in range(2, count))][:count]


@dataclass(frozen=True)
class DataColumn:
    """A matrix is one column of fixed-size lists, so its rows pass through as one block."""

    key: str  # in a batch
    name: str  # as the user knows it
    type: pa.DataType
    role: Role
    stated: str | None = None  # the type that the user gave it, such as "category"
    # The key of the same labels as text. Without it, the values are taken exactly as they are.
    text_key: str | None = None


@dataclass(frozen=True, kw_only=True)
class DataTable:
    name: str | None  # None for the only node table, and empty for the only edge table
    where: str  # for messages
    rows: int
    streams: Sequence[
        BatchStream
    ] = ()  # together they give each row once, and can be read in parallel
    checks: Sequence[BatchStream] = ()  # these give no rows, and only verify the table's files
    matrix_rows: RowReader | None = None  # its matrix, if that can be entered at any row
    columns: Sequence[DataColumn] = ()
    ids: CellStream | None = None  # in row order; without them, the ids are the row numbers
    references: dict[str, str | None] = field(default_factory=dict)  # each key's table, by name
    # The user's names for those columns. A further, last reference is to the row's own node.
    reference_names: Sequence[str] = ()
    timed: bool = False  # its batches have TIME
    row_times: np.ndarray | None = None  # where nodes have times: when each came to be
    section: str | None = None  # of the TOML file, for messages
    listed: bool = True  # if not, some of its nodes are known only because an edge names them
    relation: str | None = None  # what an edge table's type is called, if not by the table's name
    options: TableOptions = field(default_factory=TableOptions)  # how its cells are written

    def read(self, *keys: str) -> Batches:
        for stream in self.streams:
            yield from stream(keys)

    def cells(self, key: str) -> Iterator[pa.Array]:
        return (batch[key] for batch in self.read(key))

    def having(self, *roles: Role) -> list[DataColumn]:
        return [column for column in self.columns if column.role in roles]


class EstimatedSizes(NamedTuple):
    """The sizes of tables of which only the first rows were read."""

    nodes: list[int]  # of each node table
    edge_rows: int
    labels_read: float  # the share of the labels' rows


@dataclass(frozen=True, kw_only=True)
class Database:
    """A plain graph is one node table and one edge table."""

    name: str
    tables: Sequence[DataTable]
    # Histories are made of these. They have any number of references, which give the edges.
    events: Sequence[DataTable] = ()
    labelled_type: str | None = None
    labels_on_rows: bool = False  # each labelled row is an event, and is predicted at its own time
    target: Target | None = None
    active: np.ndarray | None = None  # if only some rows of the labelled type are to be scored
    labels: DataTable | None = None  # it refers to a node table by NODE
    splits: Sequence[DataTable] = ()  # and so does each of these
    splits_on_request: bool = False  # only --split public selects them
    clock: str | None = None  # how times are written: a key of `times.CLOCKS`
    period: Period | None = None
    summary: Summary = field(default_factory=Summary)
    estimate: EstimatedSizes | None = None
    # Any machine that sees these files can read the edges and features. Without a list, none can.
    files: Sequence[str] | None = None
    order_varies: bool = False  # each reading may deal the rows out to the streams differently
    # These are passed on to the Metadata.
    unnamed_times: Sequence[str] = ()
    key_columns: KeyColumns = field(default_factory=lambda: KeyColumns(ids={}, ends={}))
    for_links: bool | None = None
    synthetic: bool = False
    binary: bool = False
    ogb_name: str | None = None
    link_split: str | None = None
    link_split_pairs: int = 0

    @property
    def node_tables(self) -> list[DataTable]:
        return [table for table in self.tables if not table.references]

    @property
    def edge_tables(self) -> list[DataTable]:
        return [table for table in self.tables if table.references]

    @property
    def nodes(self) -> int:
        return sum(table.rows for table in self.node_tables)

    @property
    def typed(self) -> bool:
        return self.node_tables[0].name is not None

    def node_table(self, name: str | None) -> DataTable:
        return next(table for table in self.node_tables if table.name == name)

    @property
    def numbered(self) -> bool:
        return all(table.ids is None for table in self.node_tables)

    def rows_of(self, name: str | None) -> range:
        """Return a node table's rows among all nodes. Each table's rows follow the last one's."""
        first = 0
        for table in self.node_tables:
            if table.name == name:
                return range(first, first + table.rows)
            first += table.rows
        raise KeyError(name)
