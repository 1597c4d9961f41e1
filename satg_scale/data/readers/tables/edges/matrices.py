"""Tables given as edges that are not a list of edges."""

from itertools import pairwise
from typing import Any

from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.wording import listed
from satg_scale.errors import InputError

ONE_A_ROW = "Write one edge a row, as with edge_index.T or numpy.argwhere(adjacency)"
_LONG = 6  # From this many columns, two rows are likelier two lists of ends than two edges.
_WIDE = 10  # From this size, a table's shape is no accident.
_LEAST_NEIGHBOURS = 4  # With fewer, a row could well be an edge with a weight and a time.
_SAMPLE = 100


def refuse_matrix(view: SqlTable, columns: list[int]) -> None:
    """Refuse a table whose first two `columns` would be mistaken for the ends of edges."""
    width = len(columns)
    cells = ", ".join(f"try_cast(c{i} AS DOUBLE)" for i in columns[:_LONG])
    rows = view.db.run(f"SELECT {cells} FROM {view.sql} LIMIT {max(width + 2, _SAMPLE)}")
    numbers = all(None not in row[1:] for row in rows)
    binary = all(set(row[1:]) <= {0, 1} for row in rows)
    if 0 < len(rows) <= 2 and width >= _LONG and (numbers or not view.headed):
        shape = f"has {len(rows)} rows and {width:,} columns, like an edge_index"
    elif len(rows) > 2 and 0 <= width - len(rows) <= 1 and (binary or (numbers and width >= _WIDE)):
        shape = f"has {len(rows):,} rows and {width:,} columns, like an adjacency matrix"
    elif not view.headed and _are_adjacency_lists(rows):
        shape = "has one row for each id, like adjacency lists"
    else:
        return
    raise InputError(
        f"{view.name} {shape}. {ONE_A_ROW}. "
        "If its rows are edges, name their ends with --source-column and --target-column, as in "
        f"{listed([view.names[i] for i in columns[:2]])}."
    )


def _are_adjacency_lists(rows: list[tuple[Any, ...]]) -> bool:
    """Return whether many rows count up from some id, each with several whole numbers after it."""
    if len(rows) < _WIDE or len(rows[0]) <= _LEAST_NEIGHBOURS:
        return False
    if not all(cell is not None and cell.is_integer() for row in rows for cell in row):
        return False
    return all(after[0] == before[0] + 1 for before, after in pairwise(rows))
