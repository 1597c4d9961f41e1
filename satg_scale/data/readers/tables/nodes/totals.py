"""Finding a spreadsheet's row of sums, which would pass for a node."""

import re
from collections.abc import Sequence

from satg_scale.data.duck import literal
from satg_scale.data.readers.tables.nodes.id_columns import IdColumn
from satg_scale.data.summary import Summary
from satg_scale.data.wording import shown

_MOST_CELLS = 2**23  # A larger table is no spreadsheet, and is not read once more for its sums.
_MOST_COLUMNS = 16
_FIRST_ROWS = 50  # These show which columns hold numbers.
_LEAST_TERMS = 5  # With fewer, one value is often the sum of the others by chance.
_TOLERANCE = 0.005  # The cells may have been rounded, or a row of means may lie among them.
_NAMES = "'total', 'totals', 'grand total'"

_NUMBER = re.compile(r"[-+]?[$€£]?\d[\d,.' ]*([eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r",(\d{1,2}|\d{4,})$")


def ask_about_totals(table: IdColumn, ends: Sequence[IdColumn], summary: Summary) -> None:
    """Ask about a node of this table that is none of the edges' `ends`, and holds the sums."""
    db = table.view.db
    named = db.run(f"SELECT id FROM node WHERE lower(id) IN ({_NAMES})")
    suspects = {name: "is named like" for (name,) in named}
    most_rows = _MOST_CELLS // len(table.view.names)
    if db.count("node") <= most_rows and db.count(table.view.sql) <= most_rows:
        suspects |= dict.fromkeys(_rows_of_sums(table), "has the values of")
    for name, sign in suspects.items():
        has_it = f"WHERE id = {literal(name)}"
        if not db.count(f"({table.query}) {has_it}"):
            continue
        if not any(db.count(f"({end.query}) {has_it}") for end in ends):
            summary.ask(
                f"{table.view.name}: the node {shown(name)} has no edge, and {sign} a row of sums. "
                "Remove that row. If it is a real node, list an edge from it to itself."
            )


def _rows_of_sums(table: IdColumn) -> list[str]:
    """Return the ids that hold a column's greatest value, and mostly the sums of the other rows."""
    view = table.view
    if not (numbers := _number_columns(table)):
        return []
    figures = ", ".join(
        f"[sum({each}), count_if({each} != 0)], arg_max({table.key}, abs({each}))"
        for each in numbers
    )
    [found] = view.db.run(f"SELECT {figures} FROM {view.sql}")
    totals, greatest = found[::2], found[1::2]
    suspects = ", ".join(map(literal, set(filter(None, greatest)))) or "NULL"
    rows = view.db.run(
        f"SELECT {table.key}, {', '.join(numbers)} FROM {view.sql} "
        f"WHERE {table.key} IN ({suspects})"
    )
    names = []
    for name, *values in rows:
        filled = [place for place, value in enumerate(values) if value]
        sums = [place for place in filled if _is_sum(values[place], *totals[place])]
        if 2 * len(sums) >= len(filled) and any(greatest[place] == name for place in sums):
            names.append(name)
    return names


def _is_sum(value: float, total: float, terms: float) -> bool:
    """Return whether a value is the sum of the others, given a `total` that includes it."""
    return terms > _LEAST_TERMS and abs(total - 2 * value) <= _TOLERANCE * abs(value)


def _number_columns(table: IdColumn) -> list[str]:
    """Return the SQL for some columns' numbers. The last are taken, as the label is often there."""
    view = table.view
    plain = [i for i, kind in enumerate(view.types) if not kind.endswith("]") and view.names[i]]
    columns = [i for i in plain if i != table.column][-4 * _MOST_COLUMNS :]
    if not columns:
        return []
    texts = ", ".join(map(view.text, columns))
    rows = view.db.run(f"SELECT {texts} FROM {view.sql} LIMIT {_FIRST_ROWS}")
    found = []
    for column, cells in zip(columns, zip(*rows, strict=True), strict=False):
        filled = list(filter(None, cells))
        if 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in filled) < len(filled):
            continue
        cell = f"c{column}::VARCHAR"
        if any(map(_DECIMAL_COMMA.search, filled)):
            found.append(f"try_cast(translate({cell}, ',.'' $€£', '.') AS DOUBLE)")
        elif view.types[column] == "VARCHAR":
            bare = f"translate({cell}, ','' $€£', '')"
            found.append(f"coalesce(try_cast({cell} AS DOUBLE), try_cast({bare} AS DOUBLE))")
        else:
            found.append(f"try_cast(c{column} AS DOUBLE)")
    return [f"if(isfinite({each}), {each}, NULL)" for each in found[-_MOST_COLUMNS:]]
