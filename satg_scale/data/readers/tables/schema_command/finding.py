"""The tables of a folder or of a database file, with any keys that it declares."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import duckdb

from satg_scale.data.duck import DuckDB
from satg_scale.data.inputs import PACKED, exists, names_in
from satg_scale.data.readers.tables.edges.ends import expected_edges
from satg_scale.data.readers.tables.files import databases
from satg_scale.data.readers.tables.files.databases import SQLITE, DatabaseQuery
from satg_scale.data.readers.tables.files.input_table import InputTable
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.wording import folded, listed
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_SUFFIXES = ("parquet", "", "csv", "tsv", "feather", "arrow", "orc", "jsonl", "ndjson", "txt")
_DOCUMENTS = re.compile(r"[._].*|(licen[cs]e|readme|notice|changelog)\b.*", re.IGNORECASE)
_MOST_TABLES = 100


@dataclass
class FoundTable:
    name: str
    location: dict[str, Any]  # These keys of its section say where it lies.
    view: SqlTable
    rows: int
    key: str | None = None
    references: dict[str, str] = field(default_factory=dict)
    time: str | None = None
    extras: dict[str, Any] = field(default_factory=dict)
    remarks: dict[str, str] = field(default_factory=dict)  # They go beside these keys.
    left_out: str = ""  # This is the reason, if it is.


def find_tables(db: DuckDB, url: str, options: TableOptions) -> tuple[list[FoundTable], list[str]]:
    """Return the tables that can be read, and why any others cannot."""
    if not exists(url):
        raise InputError(f"{url} does not exist. Check the path.")
    kind = databases.database_kind(url)
    locations = _in_database(url, kind) if kind else _in_folder(url)
    if not 0 < len(locations) <= _MOST_TABLES:
        raise InputError(
            f"{url} holds {len(locations):,} tables. Give a folder of 1 to {_MOST_TABLES} CSV or "
            "Parquet tables, or a SQLite or DuckDB file."
        )
    tables, skipped, names = [], [], set[str]()
    for number, (given, location) in enumerate(locations.items()):
        name = re.sub(r"[^\w -]|^[ -]", "_", given)[:60]
        name += f"_{number}" if name in names else ""
        names.add(name)
        table = InputTable.of(f"nodes{number}", location["file"])
        if kind:
            table = replace(table, query=DatabaseQuery(url, kind, given, None))
        try:
            view = table.attach(db, expected_edges(TableOptions(edge_header="yes")), options)
            # Counting every column finds a row that has too few cells.
            rows = db.run(f"SELECT count(*), count(COLUMNS(*)) FROM {view.sql}")[0][0]
            tables.append(FoundTable(name, location, view, rows))
        except (InputError, duckdb.Error) as error:
            skipped.append(f"{table.name} cannot be read ({str(error).splitlines()[0][:200]}).")
    if kind:
        _take_declared_keys(url, kind, tables)
    return tables, skipped


def _in_folder(url: str) -> dict[str, dict[str, Any]]:
    """A file is a table, and so is a folder of parts. Of two with one name, Parquet is taken."""
    ranked = defaultdict(list)
    for name in sorted(names_in(url)):
        stem, dot, suffix = re.sub(PACKED, "", name).rpartition(".")
        stem, suffix = (stem, suffix.lower()) if dot else (suffix, "")
        if suffix in _SUFFIXES and not _DOCUMENTS.fullmatch(name):
            ranked[stem].append((_SUFFIXES.index(suffix), f"{url}/{name}"))
    return {stem: {"file": min(files)[1]} for stem, files in ranked.items()}


def _in_database(url: str, kind: str) -> dict[str, dict[str, Any]]:
    with databases.connect(url, kind, url) as connection:
        return {
            name: {"file": url, "table": name} for name in databases.table_names(connection, kind)
        }


def _take_declared_keys(url: str, kind: str, tables: list[FoundTable]) -> None:
    """A key of several columns, or a reference to what is no table's key, cannot be followed."""
    by_name = {folded(table.location["table"]): table for table in tables}
    with databases.connect(url, kind, url) as connection:
        declared = {
            name: _declared(connection, kind, t.location["table"]) for name, t in by_name.items()
        }
    for name, (key, _) in declared.items():
        by_name[name].key = key[0] if len(key) == 1 else None
    for name, (_, foreign_keys) in declared.items():
        table = by_name[name]
        for columns, other_name, other_columns in foreign_keys:
            other = by_name.get(folded(other_name))
            wanted = other and (other_columns[0] or other.key)
            if (
                other
                and wanted
                and len(columns) == 1
                and folded(other.key or wanted) == folded(wanted)
            ):
                other.key = other.key or wanted
                table.references[columns[0]] = other.name
            else:
                table.remarks[""] = (
                    f"{listed(columns)} cannot be followed: it is not one table's key."
                )
        table.references = dict(
            sorted(table.references.items(), key=lambda e: table.view.find(e[0]) or 0)
        )


def _declared(connection: Any, kind: str, table: str) -> tuple[list[str], list[Any]]:
    """Return a table's primary key, and each foreign key's columns, table and columns there."""
    if kind == SQLITE:
        key = connection.execute(
            "SELECT name FROM pragma_table_info(?) WHERE pk", [table]
        ).fetchall()
        listing = (
            'SELECT id, "from", "table", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq'
        )
        foreign: dict[int, Any] = {}
        for number, column, other, other_column in connection.execute(listing, [table]).fetchall():
            entry = foreign.setdefault(number, ([], other, []))
            entry[0].append(column)
            entry[2].append(other_column)
        return [name for (name,) in key], list(foreign.values())
    constraints = connection.execute(
        "SELECT constraint_type, constraint_column_names, referenced_table, "
        "referenced_column_names FROM duckdb_constraints() WHERE database_name = 'given' "
        "AND schema_name = 'main' AND table_name = ?",
        [table],
    ).fetchall()
    key = next((row[1] for row in constraints if row[0] == "PRIMARY KEY"), [])
    return key, [row[1:] for row in constraints if row[0] == "FOREIGN KEY"]
