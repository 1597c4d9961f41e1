"""Tables given as edges that are not a list of edges between nodes of one type."""

import re

from satg_scale.data.tables.formats import TWO_TYPES
from satg_scale.data.tables.names import listed, node_type
from satg_scale.data.tables.sql_table import SqlTable
from satg_scale.errors import InputError

ONE_A_ROW = "Write one edge a row, as with edge_index.T or numpy.argwhere(adjacency)"
_LONG = 6  # columns, from which two rows are likelier two lists of ends than two edges
_WIDE = 10  # and from which a square table is no accident

# Words that say which end a column is, or that it holds ids, and not what they are the ids of.
_ROLE = re.compile(
    "ids?|key|no|number|name|idx|index|source|target|src|dst|dest|destination|from|to|start|end|"
    "origin|orig|head|tail|left|right|in|out|first|second|parent|child|sender|receiver|recipient|"
    "paye[re]|buyer|seller|calle[re]|follow.*|citing|cited|friend|neighbou?r|trust(or|ee)|rate[re]|"
    "creditor|debtor|beneficiary"
)


def refuse_matrix(view: SqlTable, columns: list[int]) -> None:
    """For a table whose first two `columns` would be taken for the ends."""
    width = len(columns)
    cells = ", ".join(f"try_cast(c{i} AS DOUBLE) AS x{n}" for n, i in enumerate(columns[:_LONG]))
    rows = view.db.run(f"SELECT {cells} FROM {view.sql} LIMIT {width + 2}")
    numbers = all(None not in row[1:] for row in rows)
    binary = all(set(row[1:]) <= {0, 1} for row in rows)
    if 0 < len(rows) <= 2 and width >= _LONG and (numbers or not view.headed):
        shape = "an edge_index, with one edge a column"
    elif len(rows) > 2 and 0 <= width - len(rows) <= 1 and (binary or (numbers and width >= _WIDE)):
        shape = "an adjacency matrix"
    else:
        return
    raise InputError(
        f"{view.name} has {len(rows):,} rows and {width:,} columns, like {shape}. {ONE_A_ROW}. "
        "If its rows are edges, name their ends with --source-column and --target-column, as in "
        f"{listed([view.names[i] for i in columns[:2]])}."
    )


def refuse_two_types(view: SqlTable, ends: list[int]) -> None:
    names = [view.names[i] for i in ends]
    if len(set(filter(None, map(node_type, names)))) > 1:
        raise InputError(f"{view.name} joins two node types: {listed(names)}. {TWO_TYPES}.")


def two_kinds(source: str, target: str) -> bool:
    """Whether two column names, such as user_id and item_id, are of different things."""

    def thing(name: str) -> str:
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
        return "".join(word for word in map(str.lower, words) if not _ROLE.fullmatch(word))

    one, other = thing(source), thing(target)
    return len(one) > 2 and len(other) > 2 and one[:3] not in other and other[:3] not in one
