"""Finding the columns of ids, and numbering the nodes in id order."""

from dataclasses import dataclass

from satg_scale.data.base import MAX_NODES
from satg_scale.data.duck import DuckDB
from satg_scale.data.readers.tables.files.input_table import InputTable
from satg_scale.data.readers.tables.names import HeaderHints, position
from satg_scale.data.readers.tables.nodes.id_faults import refuse_rounded
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.summary import Summary
from satg_scale.data.wording import shown
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

MAX_ID_BYTES = 4096
ID_ORDER = "strlen(id), id"


@dataclass(frozen=True)
class IdColumn:
    """A column of ids."""

    view: SqlTable
    column: int

    @property
    def name(self) -> str:
        return self.view.names[self.column]

    @property
    def key(self) -> str:
        return self.view.key(self.column)

    @property
    def query(self) -> str:
        return f"SELECT {self.key} AS id FROM {self.view.sql}"


def expected_ids(options: TableOptions) -> HeaderHints:
    name = options.id_column or "id"
    if position(name) is None:
        return HeaderHints([[name]], "--id-column")
    return HeaderHints([[name], ["id"]], "--id-column", headless=True)


def id_column(view: SqlTable, options: TableOptions) -> IdColumn:
    name = options.id_column or "id"
    if position(name) is not None and view.find(name) is None:  # other tables have no header
        name = "id"
    return IdColumn(view, view.require(name, "--id-column"))


def attach_ids(db: DuckDB, table: InputTable, options: TableOptions, summary: Summary) -> IdColumn:
    view = table.attach(db, expected_ids(options), options)
    summary.take(view)
    return id_column(view, options)


def refuse_blank(ids: IdColumn) -> None:
    if blank := ids.view.db.count(f"({ids.query}) WHERE id IS NULL"):
        raise InputError(
            f"{ids.view.name}: rows with a blank {shown(ids.view.names[ids.column])}: {blank:,}. "
            "Give each an id, or remove it."
        )


def refuse_repeats(view: SqlTable, ids: str) -> None:
    """`ids` is the SQL for the table's column of ids."""
    count, examples = view.db.count_and_examples(
        f"SELECT id FROM {ids} WHERE id IS NOT NULL GROUP BY id HAVING count(*) > 1"
    )
    if count:
        refuse_rounded(view.db, view.name, ids)
        raise InputError(
            f"{view.name}: ids on more than one row: {count:,}, such as {examples}. "
            "Keep one row for each."
        )


def number_nodes(db: DuckDB, nodes: IdColumn | None, others: list[IdColumn]) -> str:
    """Make the tables `node` (id, row) and `added` (id), and return the SQL type of the ids.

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
    too_long, examples = db.count_and_examples(f"FROM {every} WHERE strlen(id) > {MAX_ID_BYTES}")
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
    return _id_type(columns)


def _id_type(columns: list[IdColumn]) -> str:
    if not all(ids.view.is_integer(ids.column) for ids in columns):
        return "VARCHAR"
    types = {ids.view.types[ids.column] for ids in columns}
    if "UBIGINT" not in types:
        return "BIGINT"
    return "UBIGINT" if all(kind.startswith("U") for kind in types) else "VARCHAR"
