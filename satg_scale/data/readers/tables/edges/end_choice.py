"""Choosing an edge table's ends where neither an option nor a usual name gives them."""

import re
from collections.abc import Sequence
from itertools import combinations

from satg_scale.data.readers.tables.edges import end_names
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.summary import Summary
from satg_scale.data.wording import argument, listed, shown

Ends = tuple[int, int]  # These are the columns of the source and the target.

_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?/\d\d?/\d{4})([T ].*)?")
_NO_ID = re.compile(r"-?\d*[.,]\d*[1-9]\d*([eE]-?\d+)?|(?i:true|false)|[\[{].*")
_LEAST_SHARE = 0.1  # One odd cell does not rule a column out, but this share of them does.
_FEW_ROWS, _MANY_ROWS = 100, 2**15  # These show a column's form, and which ids columns share.
_MOST_COMPARED = 6  # columns
# A column of weights or counts has some numbers in common with any column of numbered nodes.
_LEAST_SHARED_NUMBERS, _LEAST_JACCARD = 10, 0.25


def ends_options(view: SqlTable, ends: Sequence[int]) -> str:
    """Return the options that name these ends, as they are typed."""
    source, target = (argument(view.names[column]) for column in ends)
    return f"--source-column {source} --target-column {target}"


def holds_dates(view: SqlTable, column: int) -> bool:
    return _often_match(_DATE, _first_cells(view, [column], _FEW_ROWS)[0])


def choose_ends(view: SqlTable, free: list[int], summary: Summary) -> Ends:
    """Return the evident ends among the `free` columns, or ask, and return the likeliest."""
    if len(free) == 2:
        return free[0], free[1]
    possible = _possible_ends(view, free)
    if len(possible) == 2:
        return possible[0], possible[1]
    columns = possible if len(possible) > 2 else free
    if end_names.are_placeholders([view.names[column] for column in columns]):
        return _choose_by_ids(view, columns[:_MOST_COMPARED], summary)
    return _choose_by_names(view, columns, summary)


def _possible_ends(view: SqlTable, free: list[int]) -> list[int]:
    """Leave out the columns that describe an edge. Leading ones may hold ids such as 704.01."""
    columns = [column for column in free if not end_names.names_an_attribute(view.names[column])]
    possible = []
    for column, cells in zip(columns, _first_cells(view, columns, _FEW_ROWS), strict=True):
        holds_values = column not in free[:2] and _often_match(_NO_ID, cells)
        if not (holds_values or _often_match(_DATE, cells)):
            possible.append(column)
    return possible


def _choose_by_names(view: SqlTable, columns: list[int], summary: Summary) -> Ends:
    """The first two are evident if their names are a pair, and no other two names are."""
    first_two = columns[0], columns[1]
    pairs = [
        (one, other)
        for one, other in combinations(columns[:_FEW_ROWS], 2)
        if end_names.are_counterparts(view.names[one], view.names[other])
    ]
    if pairs == [first_two]:
        return first_two
    likeliest = pairs[0] if pairs else _rival_ends(view, columns[:_MOST_COMPARED]) or first_two
    summary.ask(
        f"{view.name}: any two of {listed([view.names[column] for column in columns])} could be "
        f"the ends of each edge. Name them, as in {ends_options(view, likeliest)}."
    )
    return likeliest


def _choose_by_ids(view: SqlTable, columns: list[int], summary: Summary) -> Ends:
    """A list without names starts with its ends, unless its cells say otherwise."""
    first_two = columns[0], columns[1]
    if (rival := _rival_ends(view, columns)) is None:
        return first_two
    as_triples = ""
    if rival == (columns[0], columns[2]):
        as_triples = f" (for triples, with --edge-type-column {argument(view.names[columns[1]])})"
    summary.ask(
        f"{view.name} does not name its columns, and {shown(view.names[rival[0]])} and "
        f"{shown(view.names[rival[1]])} look more like the ends of its edges than the first two "
        f"do. Pass {ends_options(view, rival)}{as_triples}, or else "
        f"{ends_options(view, first_two)}."
    )
    return rival


def _rival_ends(view: SqlTable, columns: list[int]) -> Ends | None:
    """Return two columns that are likelier ends than the first two, by the first rows."""
    cells = _first_cells(view, columns, _MANY_ROWS)
    first, second, *later = (set(each) for each in cells)
    to_beat = 2 * _jaccard(first, second)
    for column, ids in zip(columns[2:], later, strict=True):
        for end, end_ids in ((columns[0], first), (columns[1], second)):
            if _share_ids(end_ids, ids) and _jaccard(end_ids, ids) > to_beat:
                return end, column
    numbers_the_rows = len(first) == len(cells[0]) > _FEW_ROWS
    if numbers_the_rows and len(second) / 2 < len(later[0]) < len(first):
        return columns[1], columns[2]
    return None


def _share_ids(one: set[str], other: set[str]) -> bool:
    shared = one & other
    if not all(map(str.isdigit, shared)):
        return True
    return len(shared) >= _LEAST_SHARED_NUMBERS and _jaccard(one, other) >= _LEAST_JACCARD


def _jaccard(one: set[str], other: set[str]) -> float:
    return len(one & other) / max(len(one | other), 1)


def _first_cells(view: SqlTable, columns: list[int], rows: int) -> list[list[str]]:
    """Return each column's cells in the first rows, less the blank ones."""
    if not columns:
        return []
    query = f"SELECT {', '.join(map(view.text, columns))} FROM {view.sql} LIMIT {rows}"
    table = view.db.connection.sql(query).to_arrow_table()
    return [cells.drop_null().to_pylist() for cells in table.columns]


def _often_match(pattern: re.Pattern[str], cells: list[str]) -> bool:
    return sum(bool(pattern.fullmatch(cell)) for cell in cells) > _LEAST_SHARE * len(cells)
