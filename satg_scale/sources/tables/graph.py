"""Numbering the nodes in id order, and joining the edges to those numbers."""

from dataclasses import dataclass
from pathlib import Path

from satg_scale.errors import InputError
from satg_scale.settings import TableOptions
from satg_scale.sources.base import MAX_NODES
from satg_scale.sources.tables.database import Database, literal, parquet, shown
from satg_scale.sources.tables.ids import likely_cause, refuse_rounded
from satg_scale.sources.tables.layout import Expected
from satg_scale.sources.tables.names import listed, position
from satg_scale.sources.tables.shapes import refuse_matrix, refuse_two_types
from satg_scale.sources.tables.summary import Summary
from satg_scale.sources.tables.view import View

MAX_ID_BYTES = 4096
ID_ORDER = "strlen(id), id"

_ENDPOINT_FLAGS = "--source-column and --target-column"
_ENDPOINTS = [
    (source + suffix, target + suffix)
    for source, target in [("source", "target"), ("src", "dst"), ("from", "to")]
    for suffix in ("", "_id")
]


@dataclass(frozen=True)
class IdColumn:
    """A column of ids."""

    view: View
    column: int

    @property
    def key(self) -> str:
        return self.view.key(self.column)

    @property
    def query(self) -> str:
        return f"SELECT {self.key} AS id FROM {self.view.sql}"


def expected_ids(options: TableOptions) -> Expected:
    name = options.id_column or "id"
    if position(name) is None:
        return Expected([[name]], "--id-column")
    return Expected([[name], ["id"]], "--id-column", headless=True)


def id_column(view: View, options: TableOptions) -> IdColumn:
    name = options.id_column or "id"
    if position(name) is not None and view.find(name) is None:  # other tables have no header
        name = "id"
    return IdColumn(view, view.require(name, "--id-column"))


def expected_edges(options: TableOptions, nodes: IdColumn | None) -> Expected:
    def is_node(text: str) -> bool:
        assert nodes
        return nodes.view.db.count(f"({nodes.query}) WHERE id = {literal(text)}") > 0

    named = options.source_column, options.target_column
    if any(position(name) is not None for name in named):
        pair = named[0] or "column 1", named[1] or "column 2"
        return Expected([pair], _ENDPOINT_FLAGS, options.edge_header, True, headless=True)
    if any(named) and options.edge_header != "no":
        pairs = [(named[0] or source, named[1] or target) for source, target in _ENDPOINTS]
        return Expected(pairs, _ENDPOINT_FLAGS)
    return Expected(
        _ENDPOINTS, _ENDPOINT_FLAGS, options.edge_header, True, is_node if nodes else None
    )


def endpoints(view: View, expected: Expected, summary: Summary) -> tuple[IdColumn, IdColumn]:
    named = [i for i, name in enumerate(view.names) if name]
    pairs = ([view.find(name) for name in pair] for pair in expected.names)
    ends = next(([a, b] for a, b in pairs if a is not None and b is not None), None)
    if ends is None and expected.headless:
        wanted = [position(name) for name in expected.names[0]]
        ends = [named[i] for i in wanted if i is not None and i < len(named)]
        if len(ends) < 2:
            raise expected.missed(view.name, view.names)
    if ends is None:
        if not expected.by_position or len(named) < 2:
            raise expected.missed(view.name, view.names)
        ends = named[:2]
        if named[2:]:
            refuse_matrix(view, named)
        if view.headed and named[2:]:
            summary.warn(
                f"{view.name}: the first two columns were taken for the ends of each edge. "
                f"Confirm or change that with {_ENDPOINT_FLAGS}."
            )
    if ends[0] == ends[1]:
        raise InputError(f"{_ENDPOINT_FLAGS} name the same column. An edge needs two.")
    refuse_two_types(view, ends)
    source, target = (shown(view.names[i]) for i in ends)
    summary.note(f"Edges join {source} and {target}" + ("" if view.headed else " (no header)"))
    if unused := [view.names[i] for i in named if i not in ends]:
        summary.warn(f"Edge columns not used: {listed(unused, 30)}")
    return IdColumn(view, ends[0]), IdColumn(view, ends[1])


def refuse_blank(ids: IdColumn) -> None:
    if blank := ids.view.db.count(f"({ids.query}) WHERE id IS NULL"):
        raise InputError(
            f"{ids.view.name}: rows with a blank {shown(ids.view.names[ids.column])}: {blank:,}. "
            "Give each an id, or remove it."
        )


def warn_of_totals(nodes: IdColumn, summary: Summary) -> None:
    """A spreadsheet's last row would pass for a node."""
    count, examples = nodes.view.db.sample(
        "SELECT id FROM node WHERE lower(id) IN ('total', 'totals', 'grand total', 'sum')"
    )
    if count:
        summary.warn(f"{nodes.view.name} has a node {examples}. If it is a row of sums, remove it.")


def refuse_repeats(view: View, rows: str, fault: str = "on more than one row") -> None:
    count, examples = view.db.sample(f"SELECT id FROM {rows} GROUP BY id HAVING count(*) > 1")
    if count:
        refuse_rounded(view.db, view.name, rows)
        raise InputError(
            f"{view.name}: ids {fault}: {count:,}, such as {examples}. Keep one row for each."
        )


def number_nodes(db: Database, nodes: IdColumn | None, others: list[IdColumn], path: Path) -> int:
    """Make the tables `node` (id, row) and `added` (id), save the ids, and count them.

    The nodes are those of the node table, and any further ids in `others`.
    """
    columns = [nodes, *others] if nodes else others
    listed_ids = nodes.query if nodes else "SELECT NULL::VARCHAR AS id WHERE false"
    db.run(f"CREATE TABLE listed AS {listed_ids}")
    if nodes:
        refuse_blank(nodes)
        refuse_repeats(nodes.view, "listed")
    mentioned = " UNION ALL ".join(ids.query for ids in others) or "FROM listed LIMIT 0"
    db.run(
        f"CREATE TABLE added AS SELECT DISTINCT id FROM ({mentioned}) "
        "ANTI JOIN listed USING (id) WHERE id IS NOT NULL"
    )
    refuse_rounded(db, (others or columns)[0].view.name, "added")
    every = "(FROM listed UNION ALL FROM added)"
    name, count = columns[0].view.name, db.count(every)
    if not 0 < count <= MAX_NODES:
        raise InputError(f"{name} has {count:,} nodes. Give a graph of 1 to {MAX_NODES:,}.")
    too_long, examples = db.sample(f"FROM {every} WHERE strlen(id) > {MAX_ID_BYTES}")
    if too_long:
        raise InputError(
            f"{name} has ids of over {MAX_ID_BYTES:,} bytes, such as {examples}. "
            "Check the choice of id columns, or shorten the ids."
        )
    db.run(
        f"CREATE TABLE node AS SELECT id, (row_number() OVER (ORDER BY {ID_ORDER}) - 1)::INTEGER "
        f"AS row FROM {every}; DROP TABLE listed"
    )
    if nodes and not db.count("added"):
        columns = [nodes]
    db.save(f"SELECT id::{_id_type(columns)} AS id FROM node ORDER BY row", path)
    return count


def join_edges(
    ends: tuple[IdColumn, IdColumn],
    nodes: IdColumn | None,
    options: TableOptions,
    path: Path,
    summary: Summary,
) -> int:
    """Save each edge's two rows, null where an end is unknown, and count the whole edges."""
    view = ends[0].view
    given = f"(SELECT {ends[0].key} AS a, {ends[1].key} AS b FROM {view.sql})"
    rows = view.db.save(
        f"SELECT s.row AS source, t.row AS target FROM {given} "
        "LEFT JOIN node s ON a = s.id LEFT JOIN node t ON b = t.id",
        path,
    )
    broken = view.db.count(f"{parquet(path)} WHERE source IS NULL OR target IS NULL")
    if not broken:
        return rows
    view.db.run(
        f"CREATE TABLE stray AS SELECT DISTINCT id FROM {mentioned(ends)} "
        "ANTI JOIN node USING (id) WHERE id IS NOT NULL"
    )
    refuse_rounded(view.db, view.name, "stray")
    strays, unknown = view.db.sample("FROM stray")
    cause = ""
    if nodes and strays:
        cause = likely_cause(nodes.view, nodes.column, mentioned(ends), "stray")
    blank, partners = view.db.sample(
        f"SELECT coalesce(a, b, '') FROM {given} WHERE a IS NULL OR b IS NULL"
    )
    faults = []
    if broken > blank:
        faults.append(f"{broken - blank:,} with an id that is not a node, such as {unknown}")
    if blank:
        faults.append(f"{blank:,} with a blank end, such as at {partners}")
    report = f"of {rows:,} edges, {' and '.join(faults)}"
    if options.unknown_ids == "refuse":
        add = ", or --unknown-ids add to make those ids nodes" if broken > blank else ""
        raise InputError(
            f"{view.name} has, {report}.{cause} {'Or pass' if cause else 'Pass'} "
            f"--unknown-ids drop to drop them{add}."
        )
    summary.warn(f"{view.name}: dropped, {report}.{cause}")
    return rows - broken


def mentioned(ends: tuple[IdColumn, IdColumn]) -> str:
    return f"({ends[0].query} UNION ALL {ends[1].query})"


def _id_type(columns: list[IdColumn]) -> str:
    if not all(ids.view.is_integer(ids.column) for ids in columns):
        return "VARCHAR"
    types = {ids.view.types[ids.column] for ids in columns}
    if "UBIGINT" not in types:
        return "BIGINT"
    return "UBIGINT" if all(kind.startswith("U") for kind in types) else "VARCHAR"
