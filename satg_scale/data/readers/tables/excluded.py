"""--exclude, which names columns of any table: of nodes, of edges or of labels."""

from collections.abc import Iterable, Sequence

from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.settings import TableOptions


def excluded_columns(view: SqlTable, options: TableOptions) -> set[int]:
    found = (view.find(name) for name in options.exclude)
    return {column for column in found if column is not None}


def check_named(names: Iterable[str], views: Sequence[SqlTable], flag: str) -> None:
    """Refuse a name that none of these tables has, since the column meant would be an input."""
    for name in names:
        if views and all(view.find(name) is None for view in views):
            views[0].require(name, flag)
