"""Tables given as edges that are not a list of edges between nodes of one type."""

import re
from itertools import pairwise
from typing import Any

from satg_scale.data.readers.tables.formats import TWO_TYPES
from satg_scale.data.readers.tables.names import node_type
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.wording import listed
from satg_scale.errors import InputError

ONE_A_ROW = "Write one edge a row, as with edge_index.T or numpy.argwhere(adjacency)"
_LONG = 6  # From this many columns, two rows are likelier two lists of ends than two edges.
_WIDE = 10  # From this size, a table's shape is no accident.
_LEAST_NEIGHBOURS = 4  # With fewer, a row could well be an edge with a weight and a time.
_SAMPLE = 100

# Words that say which end a column is, or that it holds ids, and not what they are the ids of.
_ROLE = re.compile(
    "ids?|key|no|number|name|idx|index|source|target|src|dst|dest|destination|from|to|start|end|"
    "origin|orig|head|tail|left|right|in|out|first|second|parent|child|sender|receiver|recipient|"
    "paye[re]|buyer|seller|calle[re]|follow.*|citing|cited|friend|neighbou?r|trust(or|ee)|rate[re]|"
    "creditor|debtor|beneficiary"
)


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


def refuse_two_types(view: SqlTable, ends: list[int]) -> None:
    names = [view.names[i] for i in ends]
    if len(set(filter(None, map(node_type, names)))) > 1:
        raise InputError(f"{view.name} joins two node types: {listed(names)}. {TWO_TYPES}.")


def two_kinds(source: str, target: str) -> bool:
    """Return whether two column names, such as user_id and item_id, are of different things."""

    def thing(name: str) -> str:
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
        return "".join(word for word in map(str.lower, words) if not _ROLE.fullmatch(word))

    one, other = thing(source), thing(target)
    return len(one) > 2 and len(other) > 2 and one[:3] not in other and other[:3] not in one
