"""The type of a column's cells: as the user states it, and as DuckDB hands them over."""

import re

from satg_scale.data.encoders.cells import TYPES
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.wording import shown
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions


def stated_types(view: SqlTable, options: TableOptions) -> dict[int, str]:
    """Return the types that an option states, or that a categorical column stands for."""
    types = {i: "category" for i, name in enumerate(view.names) if name in view.categories}
    for choice in options.column_type:
        name, _, kind = choice.rpartition("=")
        if not name or kind not in TYPES:
            raise InputError(
                f"--column-type {shown(choice)}: write NAME=TYPE, where TYPE is one of "
                f"{', '.join(TYPES)}."
            )
        if (column := view.find(name)) is not None:
            types[column] = kind
    return types


def plain_cell(view: SqlTable, column: int) -> str:
    """Return the SQL for a column, with rarer types turned into numbers or text."""
    kind, cell = view.types[column], f"c{column}"
    if kind in ("INTERVAL", "TIME", "TIME_NS"):
        return f"epoch({cell}) AS {cell}"
    if kind == "UUID" or kind.startswith("ENUM"):
        return f"{cell}::VARCHAR AS {cell}"
    if re.search(r"\d\]$", kind):  # a list of fixed size
        return f"{cell}[:] AS {cell}"
    return cell
