"""Rows of an edge table that say that two nodes are not linked, or that a link is held out."""

from dataclasses import replace

from satg_scale.data.readers.tables.edges.columns import EdgeColumns
from satg_scale.data.readers.tables.nodes.split_columns import split_like_columns
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.summary import Summary
from satg_scale.data.wording import argument, folded, shown

_SAMPLE = 10_000
_SAYS_IF_LINKED = {
    *("label", "y", "class", "weight", "link", "linked", "is_link", "edge", "is_edge", "exists"),
    *("connected", "click", "clicked"),
}


def ask_about_non_links(edges: EdgeColumns, summary: Summary) -> None:
    """Ask about an unused column that seems to mark negative examples."""
    view = edges.view
    for column in edges.unused:
        name = view.names[column]
        if folded(name) not in _SAYS_IF_LINKED:
            continue
        number = _number(view, column)
        [(zeros, negatives, others)] = view.db.run(
            f"SELECT count_if(n = 0), count_if(n = -1), count_if(n NOT IN (-1, 0, 1)) FROM "
            f"(SELECT {number} AS n FROM {view.sql})"
        )
        if not (zeros or negatives) or (others and not (zeros and folded(name) == "weight")):
            continue
        can_weigh = not negatives and edges.weight is None
        fix = (
            f"pass --weight-column {argument(name)}, which leaves them out"
            if can_weigh
            else "remove them"
        )
        summary.ask(
            f"{view.name}: {shown(name)} is {'0 or -1' if negatives else '0'} on "
            f"{zeros + negatives:,} rows. If those pairs are not links, {fix}. If every row is a "
            f"link, pass --exclude {argument(name)}."
        )


def ask_about_split_columns(edges: EdgeColumns, summary: Summary) -> None:
    """Ask about an unused column that says which links train and which test."""
    view = edges.view
    for column in split_like_columns(view, set(range(len(view.names))) - set(edges.unused)):
        name = view.names[column]
        summary.ask(
            f"{view.name}: {shown(name)} holds a split, and links cannot be split by a column, so "
            f"its test links would be trained on. For a new split, pass --exclude {argument(name)}"
            ". To keep yours, give only the training rows as edges, and the others to --pairs."
        )


def may_list_non_links(edges: EdgeColumns) -> bool:
    """Judge by the first rows alone. Where links are not predicted, that is all it may cost."""
    view, conditions = edges.view, []
    flags = [column for column in edges.unused if folded(view.names[column]) in _SAYS_IF_LINKED]
    for column in flags if edges.weight is None else [*flags, edges.weight]:
        number = _number(view, column)
        conditions.append(f"bool_and({number} IN (-1, 0, 1))")
        if column == edges.weight or folded(view.names[column]) == "weight":
            conditions.append(f"bool_or({number} = 0)")
    if not conditions:
        return False
    first = f"(FROM {view.sql} LIMIT {_SAMPLE})"
    return any(view.db.run(f"SELECT {', '.join(conditions)} FROM {first}")[0])


def without_zero_weights(edges: EdgeColumns, summary: Summary) -> EdgeColumns:
    """Leave out the rows of weight 0. Their ids are still nodes."""
    if edges.weight is None:
        return edges
    view = edges.view
    weight = _number(view, edges.weight)
    if not (zeros := view.db.count(f"{view.sql} WHERE {weight} = 0")):
        return edges
    summary.note(f"{view.name}: rows of weight 0, which are not links and are left out: {zeros:,}")
    rows = f"(FROM {view.sql} WHERE {weight} IS DISTINCT FROM 0)"
    return replace(edges, view=replace(view, sql=rows))


def _number(view: SqlTable, column: int) -> str:
    """Return the SQL for a column as numbers that are exact for 0 and 1, however it is written."""
    if view.types[column] != "VARCHAR":
        return f"try_cast(c{column} AS DOUBLE)"
    number = f"try_cast(replace(c{column}, ',', '.') AS DOUBLE)"
    return f"coalesce({number}, try_cast({view.text(column)} AS BOOLEAN)::DOUBLE)"
