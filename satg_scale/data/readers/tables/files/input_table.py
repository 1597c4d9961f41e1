"""One of the user's tables, wherever it lies, as a view in DuckDB."""

import io
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from string import digits
from typing import Any
from urllib.parse import unquote

import fsspec
import pyarrow as pa
import xxhash

from satg_scale.data.duck import DuckDB, literal, open_duckdb, pattern
from satg_scale.data.fingerprints import fingerprint_files
from satg_scale.data.inputs import absolute, reading, size_of, unpacked
from satg_scale.data.readers.tables.edges.matrices import ONE_A_ROW
from satg_scale.data.readers.tables.files import formats, text
from satg_scale.data.readers.tables.files.databases import DatabaseQuery
from satg_scale.data.readers.tables.files.paths import expand, partitions
from satg_scale.data.readers.tables.frames import as_table, without_half_floats
from satg_scale.data.readers.tables.names import HeaderHints
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.wording import folded, listed, shown
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions
from satg_scale.store.parquet import RowGroups

MAX_COLUMNS = 10_000
HEAD_BYTES = 2**25  # about, in the first rows of a large table
_LARGE = 4  # times that, on disk


@dataclass(frozen=True)
class InputTable:
    role: str  # edges, nodes, labels, splits or ids, perhaps numbered; it names the view
    urls: list[str] = field(default_factory=list)
    arrow: pa.Table | None = None
    title: str = ""  # of a table in memory, among several
    directed: bool = False  # then a symmetric matrix gives each edge both ways
    head_only: bool = False
    query: DatabaseQuery | None = None  # where the file is a database

    @classmethod
    def of(cls, role: str, given: Any) -> "InputTable":
        """Take a path or URL, a list of them, or a pandas or Arrow table."""
        places = given if isinstance(given, list | tuple) else [given]
        if places and all(isinstance(place, str | os.PathLike) for place in places):
            return cls(role, [absolute(place) for place in places])
        try:
            return cls(role, arrow=as_table(given))
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"The {role.rstrip(digits)} cannot be read as a table ({error}). Give a path, a "
                "list of paths, or a pandas or Arrow table with one type in each column."
            ) from error

    @property
    def name(self) -> str:
        if self.query:
            return self.query.name
        if not self.urls:
            return f"the table of {self.title or self.role}"
        return self.urls[0] + (f" (and {len(self.urls) - 1} more)" if self.urls[1:] else "")

    @property
    def _sql(self) -> str:
        return f"{self.role}_given"

    @property
    def _content(self) -> str:
        """The role without its number."""
        return self.role.rstrip(digits)

    def fingerprint(self) -> str:
        if self.query:
            return self.query.fingerprint()
        if self.arrow is None:
            files = self._files()
            steps = [f"{key}={value}" for url in files for key, value in partitions(url)]
            steps += sorted(self._keys_above())
            if self.directed and any(map(formats.is_symmetric, files)):
                steps.append("both ways")
            return " ".join([fingerprint_files(files), *steps])
        digest = _Digest()
        with pa.ipc.new_stream(digest, self.arrow.schema) as stream:
            stream.write_table(self.arrow, max_chunksize=2**16)
        return digest.state.hexdigest()

    def names(self, expected: HeaderHints, options: TableOptions) -> Sequence[str]:
        """Return the column names, read without touching the data where the format allows."""
        if self.arrow is not None:
            return self.arrow.column_names
        if self.query:
            return self.query.names()
        kind, files = self._parts()
        if kind == formats.PARQUET:
            return _schema(files[0]).names
        if kind == formats.TEXT:
            with open_duckdb(None, 0, self.name) as db:
                return text.read_headers(db, files, expected, options)[files[0]].names
        return formats.load(files[0], kind, self._content).column_names

    def is_large(self) -> bool:
        return not self.query and self._size() > _LARGE * HEAD_BYTES

    def is_bipartite(self) -> bool:
        """Return whether the file says so: by KONECT's first line, or by a matrix's shape."""
        if self.arrow is not None or self.query:
            return False
        kind, files = self._parts()
        if kind == formats.MATRIX_MARKET:
            return not formats.is_square(files[0])
        with unpacked(files[0]) as file:
            start = file.read(64)
        return kind == formats.TEXT and bool(re.match(rb"(\xef\xbb\xbf)?% *bip\b", start))

    def attach(self, db: DuckDB, expected: HeaderHints, options: TableOptions) -> SqlTable:
        if self.arrow is not None:
            return self._arrow(db, {self.name: self.arrow})
        if self.query:
            copy = db.folder / f"{self._sql}.parquet"
            self.query.export(copy, db.memory)
            return replace(self, urls=[str(copy)])._parquet(db, [str(copy)])
        kind, files = self._parts()
        if kind == formats.PARQUET:
            return self._parquet(db, files)
        if kind == formats.TEXT:
            return self._text(db, files, expected, options)
        parts = {url: formats.load(url, kind, self._content, self.directed) for url in files}
        view = self._arrow(db, parts)
        if kind == formats.MATRIX_MARKET:
            view.notes.append(f"{self.name}: ids count from 1, and the values are not used")
        return view

    def _size(self) -> int:
        return self.arrow.nbytes if self.arrow is not None else sum(map(size_of, self._files()))

    def _files(self) -> list[str]:
        return list(dict.fromkeys(file for url in self.urls for file in expand(url)))

    def _parts(self) -> tuple[str, list[str]]:
        """Return the format, and the files that hold anything: Spark leaves empty ones."""
        kinds = defaultdict(list)
        for url in self._files():
            kinds[formats.format_of(url)].append(url)
        kinds.pop(formats.EMPTY, None)
        if not kinds:
            raise InputError(f"{self.name} is empty. Export it again.")
        (kind, files), *others = kinds.items()
        if others:
            raise InputError(
                f"{files[0]} is {kind} and {others[0][1][0]} is not. Give the {self.role} in one "
                "format, or pick files with a pattern such as '*.parquet'."
            )
        return kind, files

    def _arrow(self, db: DuckDB, parts: dict[str, pa.Table]) -> SqlTable:
        _check_names(self.role, {url: part.column_names for url, part in parts.items()})
        try:
            table = pa.concat_tables(parts.values(), promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(
                f"The parts of {self.name} disagree ({error}). Give each column one type."
            ) from error
        db.connection.register(f"{self.role}_arrow", without_half_floats(table))
        return self._typed(db, f"{self.role}_arrow", table.schema, set())

    def _keys_above(self) -> set[str]:
        """Return the keys of the key=value folders in the path given, which are not columns."""
        given = set.intersection(*(set(partitions(url + "/")) for url in self.urls))
        return {key for key, value in given if "*" not in key + value}

    def _parquet(self, db: DuckDB, files: list[str]) -> SqlTable:
        schemas = {url: _schema(url) for url in files}
        _check_names(self.role, {url: schema.names for url, schema in schemas.items()})
        for protocol in {url.partition("://")[0] for url in files if "://" in url} - {"file"}:
            db.run("SET disable_parquet_prefetching = false")  # few large requests, not many small
            if not db.connection.filesystem_is_registered(protocol):
                db.connection.register_filesystem(fsspec.filesystem(protocol))
        keys = {key for url in files for key, _ in partitions(url)}
        above = self._keys_above()
        scan = (
            f"read_parquet([{', '.join(map(pattern, files))}], union_by_name = true, "
            f"hive_partitioning = {keys != above}, hive_types_autocast = false)"
        )
        schema = schemas[files[0]]
        return self._typed(db, scan, schema, above - set(schema.names))

    def _typed(self, db: DuckDB, scan: str, schema: pa.Schema, hidden: set[str]) -> SqlTable:
        names, stored, *_ = zip(*db.run(f"DESCRIBE FROM {scan}"), strict=True)
        # DuckDB has few functions for zoned times in nanoseconds.
        types = ["TIMESTAMPTZ" if kind == "TIMESTAMPTZ_NS" else kind for kind in stored]
        columns = ", ".join(
            f"#{i + 1} AS c{i}" if kind == stored[i] else f"#{i + 1}::{kind} AS c{i}"
            for i, kind in enumerate(types)
        )
        query, share = f"SELECT {columns} FROM {scan}", 1.0
        if self.head_only and (rows := db.count(scan)):
            most = max(min(rows * HEAD_BYTES // self._size(), HEAD_BYTES // 16), 1)
            share = min(most / rows, 1)
            # A table, unlike a view, gives every query the same rows.
            db.run(f"CREATE TABLE {self._sql} AS {query} LIMIT {most}")
        else:
            db.run(f"CREATE VIEW {self._sql} AS {query}")
        named = ["" if n in hidden or n.startswith("__index_level_") else n for n in names]
        categories = {column.name for column in schema if pa.types.is_dictionary(column.type)}
        return SqlTable(db, self.name, self._sql, named, types, categories=categories, share=share)

    def _text(
        self, db: DuckDB, files: list[str], expected: HeaderHints, options: TableOptions
    ) -> SqlTable:
        headers = text.read_headers(db, files, expected, options)
        above = self._keys_above()
        constants = {}
        for url, header in headers.items():
            written = set(map(folded, header.names))
            constants[url] = {
                key: _partition_value(value)
                for key, value in partitions(url)
                if key not in above and folded(key) not in written
            }
        _check_names(self.role, {url: [*headers[url].names, *constants[url]] for url in files})
        most_bytes = HEAD_BYTES if self.head_only else math.inf
        return text.attach(db, self.name, self._sql, headers, constants, options, most_bytes)


class _Digest(io.RawIOBase):
    """A file that keeps only a hash of what is written to it."""

    def __init__(self) -> None:
        self.state = xxhash.xxh3_128()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.state.update(data)
        return len(data)


def _partition_value(text: str) -> str:
    return "NULL::VARCHAR" if text == "__HIVE_DEFAULT_PARTITION__" else literal(unquote(text))


def _schema(url: str) -> pa.Schema:
    with reading(url) as file:
        return RowGroups(file).schema


def _check_names(role: str, parts: Mapping[str, Sequence[str]]) -> None:
    """Check that each part names its columns once, and that all parts name the same ones."""
    first = next(iter(parts))
    wanted = {folded(name) for name in parts[first] if name}
    for url, names in parts.items():
        if not 0 < len(names) <= MAX_COLUMNS:
            fix = ONE_A_ROW if role == "edges" else "Store long vectors as one list column"
            raise InputError(
                f"{url} has {len(names):,} columns, and a table may have 1 to {MAX_COLUMNS:,}. "
                f"{fix}."
            )
        counts = Counter(folded(name) for name in names if name)
        if twice := [name for name, count in counts.items() if count > 1]:
            raise InputError(f"{url} has two columns named {shown(twice[0])}. Rename one.")
        if odd := sorted(wanted ^ counts.keys()):
            raise InputError(
                f"{first} and {url} are parts of one table, but only one of them has "
                f"{listed(odd)}. Give every part the same header."
            )
