"""A table in a SQLite or DuckDB file, or a query on it. The file is only ever read."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from satg_scale.data.duck import identifier, literal
from satg_scale.data.fingerprints import fingerprint_files
from satg_scale.data.inputs import exists, reading
from satg_scale.data.wording import folded, listed, shown
from satg_scale.errors import InputError

SQLITE, DUCKDB = "SQLite", "DuckDB"
_BATCH_ROWS = 2**16
_ARROW_TYPES = {"INTEGER": pa.int64(), "REAL": pa.float64(), "TEXT": pa.string()}


def database_kind(url: str) -> str | None:
    """Return which kind of database a file is, if it is one."""
    if not (exists(url) if "://" in url else os.path.isfile(url)) or url.endswith("/"):
        return None
    if "://" in url and not url.lower().endswith((".db", ".sqlite", ".sqlite3", ".duckdb")):
        return None
    with reading(url) as file:
        start = file.read(16)
    kind = SQLITE if start == b"SQLite format 3\0" else DUCKDB if start[8:12] == b"DUCK" else None
    if kind and "://" in url:
        raise InputError(f"{url} is a {kind} database, which is read only from a local disk.")
    return kind


@contextmanager
def connect(path: str, kind: str, subject: str, **limits: Any) -> Iterator[Any]:
    """Open a database so that no query can change it, or reach another file."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    try:
        if kind == SQLITE:
            connection: Any = sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True)
            connection.execute("BEGIN")  # Every query then sees the same rows.
        else:
            connection = duckdb.connect(config=offline | limits)
            connection.execute(f"ATTACH {literal(path)} AS given (READ_ONLY); USE given")
            connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            connection.execute("SET enable_external_access = false; SET lock_configuration = true")
        with closing(connection):
            yield connection
    except (sqlite3.Error, duckdb.Error) as error:
        raise InputError(f"{subject} cannot be read: {str(error).splitlines()[0]}") from None


def table_names(connection: Any, kind: str) -> list[str]:
    if kind == SQLITE:
        query = (
            "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') "
            "AND name NOT LIKE 'sqlite!_%' ESCAPE '!'"
        )
    else:
        query = (
            "SELECT table_name FROM information_schema.tables "
            "WHERE table_catalog = 'given' AND table_schema = 'main'"
        )
    return sorted(name for (name,) in connection.execute(query).fetchall())


@dataclass(frozen=True)
class DatabaseQuery:
    path: str
    kind: str
    table: str
    query: str | None  # Without one, the whole table is read.

    @classmethod
    def of(cls, urls: Sequence[str], table: str, query: str | None) -> "DatabaseQuery | None":
        kind = database_kind(urls[0]) if len(urls) == 1 else None
        return cls(urls[0], kind, table, query) if kind else None

    @property
    def name(self) -> str:
        return f"{self.path}, {'the query for' if self.query else 'table'} {shown(self.table)}"

    def fingerprint(self) -> str:
        """The latest rows may still be in the write-ahead log."""
        logs = [self.path + end for end in ("-wal", ".wal") if os.path.isfile(self.path + end)]
        files = [self.path, *filter(os.path.getsize, logs)]
        return " ".join([fingerprint_files(files), self.query or self.table])

    def names(self) -> list[str]:
        with connect(self.path, self.kind, self.name) as connection:
            return _column_names(connection, self._rows(connection))

    def export(self, path: Path, memory: int) -> None:
        """Copy the rows to a Parquet file, in the order in which the database gives them."""
        limits = {"memory_limit": f"{memory}B", "temp_directory": str(path.with_suffix(".spill"))}
        with connect(self.path, self.kind, self.name, **limits) as connection:
            rows = self._rows(connection)
            if self.kind == SQLITE:
                reader = _sqlite_batches(connection, rows)
            else:
                reader = connection.sql(f"FROM {rows}").to_arrow_reader(_BATCH_ROWS)
            with pq.ParquetWriter(path, reader.schema) as file:
                for batch in reader:
                    file.write(batch)

    def _rows(self, connection: Any) -> str:
        if not self.query:
            names = table_names(connection, self.kind)
            if folded(self.table) not in map(folded, names):
                raise InputError(
                    f"{self.path} has no table {shown(self.table)}; it has {listed(names, 20)}. "
                    "Name one with table, or give a query."
                )
            return identifier(self.table)
        rows = f"(\n{self.query.strip().rstrip(';')}\n)"
        if self.kind == DUCKDB and len(connection.extract_statements(f"FROM {rows}")) > 1:
            raise InputError(f"{self.name} has several statements. Give one SELECT.")
        return rows


def _column_names(connection: Any, rows: str) -> list[str]:
    return [each[0] for each in connection.execute(f"SELECT * FROM {rows} LIMIT 0").description]


def _sqlite_batches(connection: sqlite3.Connection, rows: str) -> pa.RecordBatchReader:
    """SQLite gives each cell a type of its own, so a column takes the widest of them."""
    names = _column_names(connection, rows)
    ranks = ", ".join(
        f"max(CASE typeof({identifier(name)}) WHEN 'null' THEN NULL WHEN 'integer' THEN 0 "
        "WHEN 'real' THEN 1 WHEN 'text' THEN 2 ELSE 3 END)"
        for name in names
    )
    widest = connection.execute(f"SELECT {ranks} FROM {rows}").fetchone()
    types = [("INTEGER", "REAL", "TEXT", "TEXT")[2 if rank is None else rank] for rank in widest]
    cells = [
        f"nullif(hex({identifier(name)}), '')"
        if rank == 3
        else f"CAST({identifier(name)} AS {kind})"
        for name, kind, rank in zip(names, types, widest, strict=True)
    ]
    schema = pa.schema(zip(names, map(_ARROW_TYPES.get, types), strict=True))
    cursor = connection.execute(f"SELECT {', '.join(cells)} FROM {rows}")

    def batches() -> Iterator[pa.RecordBatch]:
        while found := cursor.fetchmany(_BATCH_ROWS):
            yield pa.record_batch(list(zip(*found, strict=True)), schema)

    return pa.RecordBatchReader.from_batches(schema, batches())
