"""One of the user's tables, wherever it lies, as a view in DuckDB."""

import io
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import digits
from typing import Any
from urllib.parse import unquote

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from satg_scale.data.inputs import absolute, fingerprint_files, reading, size_of
from satg_scale.data.tables import formats, text
from satg_scale.data.tables.duck import DuckDB, literal, pattern, shown
from satg_scale.data.tables.layout import TextLayout, find_layouts, separator_of
from satg_scale.data.tables.names import Expected, folded, listed
from satg_scale.data.tables.parts import as_pattern, expand, partitions
from satg_scale.data.tables.shapes import ONE_A_ROW
from satg_scale.data.tables.sql_table import SqlTable
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

MAX_COLUMNS = 10_000
HEAD_BYTES = 2**25  # about, in the first rows of a large table
_LARGE = 4  # times that, on disk


@dataclass(frozen=True)
class InputTable:
    role: str  # edges, nodes, labels, splits or ids, perhaps numbered; it names the view
    urls: list[str] = field(default_factory=list)
    arrow: pa.Table | None = None
    patterns: list[str] = field(default_factory=list)  # one for each of `urls`
    title: str = ""  # of a table in memory, among several
    directed: bool = False  # then a symmetric matrix gives each edge both ways
    head_only: bool = False

    @classmethod
    def of(cls, role: str, given: Any) -> "InputTable":
        """From a path or URL, a list of them, or a pandas or Arrow table."""
        places = given if isinstance(given, list | tuple) else [given]
        if places and all(isinstance(place, str | os.PathLike) for place in places):
            return cls(role, [*map(absolute, places)], patterns=[*map(as_pattern, places)])
        try:
            if hasattr(given, "reset_index"):  # pandas: a named index is a column, another is not
                given = given.reset_index(drop=not any(given.index.names)).rename(columns=str)
            return cls(role, arrow=pa.table(given))
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"The {role.rstrip(digits)} cannot be read as a table ({error}). Give a path, a "
                "list of paths, or a pandas or Arrow table with one type in each column."
            ) from error

    @property
    def name(self) -> str:
        if not self.urls:
            return f"the table of {self.title or self.role}"
        return self.urls[0] + (f" (and {len(self.urls) - 1} more)" if self.urls[1:] else "")

    def fingerprint(self) -> str:
        if self.arrow is None:
            files = self._files()
            steps = [step for url in files for step in partitions(url)]
            steps += ["both ways"] * (self.directed and any(map(formats.is_symmetric, files)))
            return " ".join([fingerprint_files(files), *steps])
        digest = _Digest()
        with pa.ipc.new_stream(digest, self.arrow.schema) as stream:
            stream.write_table(self.arrow, max_chunksize=2**16)
        return digest.state.hexdigest()

    def names(self, expected: Expected, options: TableOptions) -> Sequence[str]:
        """The column names, read without touching the data where the format allows."""
        if self.arrow is not None:
            return self.arrow.column_names
        kind, files = self._parts()
        if kind == formats.PARQUET:
            return _schema(files[0]).names
        if kind == formats.TEXT:
            return self._layouts(files, expected, options)[files[0]].names
        return formats.load(files[0], kind, self.role.rstrip(digits)).column_names

    def is_large(self) -> bool:
        return self._size() > _LARGE * HEAD_BYTES

    def is_bipartite(self) -> bool:
        """Whether KONECT's first line says so."""
        if self.arrow is not None:
            return False
        kind, files = self._parts()
        with formats.unpacked(files[0]) as file:
            return kind == formats.TEXT and bool(
                re.match(rb"(\xef\xbb\xbf)?% *bip\b", file.read(64))
            )

    def attach(self, db: DuckDB, expected: Expected, options: TableOptions) -> SqlTable:
        if self.arrow is not None:
            return self._arrow(db, {self.name: self.arrow})
        kind, files = self._parts()
        if kind == formats.PARQUET:
            return self._parquet(db, files)
        if kind == formats.TEXT:
            return self._text(db, self._layouts(files, expected, options), options.text_encoding)
        view = self._arrow(
            db,
            {
                url: formats.load(url, kind, self.role.rstrip(digits), self.directed)
                for url in files
            },
        )
        if kind == formats.MATRIX_MARKET:
            view.notes.append(f"{self.name}: ids count from 1, and the values are not used")
        return view

    def _size(self) -> int:
        return self.arrow.nbytes if self.arrow is not None else sum(map(size_of, self._files()))

    def _files(self) -> list[str]:
        found = map(expand, self.urls, self.patterns)
        return list(dict.fromkeys(file for files in found for file in files))

    def _parts(self) -> tuple[str, list[str]]:
        """The format, and the files that hold anything: Spark leaves empty ones."""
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

    def _layouts(
        self, files: list[str], expected: Expected, options: TableOptions
    ) -> dict[str, TextLayout]:
        heads = {url: text.head(url, options.text_encoding) for url in files}
        layouts = find_layouts(heads, expected, separator_of(options.separator))
        for url, layout in layouts.items():
            first, *rest = layout.names
            if expected.by_position and rest and folded(first) == folded(rest[0]):  # node_id twice
                layouts[url] = replace(layout, names=(first, f"{first} 2", *rest[1:]))
        return layouts

    def _arrow(self, db: DuckDB, parts: dict[str, pa.Table]) -> SqlTable:
        _check_names(self.role, [(url, part.column_names) for url, part in parts.items()])
        try:
            table = pa.concat_tables(parts.values(), promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(
                f"The parts of {self.name} disagree ({error}). Give each column one type."
            ) from error
        db.connection.register(f"{self.role}_arrow", table)
        return self._typed(db, f"{self.role}_arrow", table.schema, set())

    def _keys_above(self) -> set[str]:
        """Of the key=value folders in the path given, which are not columns."""
        given = set.intersection(*(set(partitions(url + "/")) for url in self.urls))
        return {step.partition("=")[0] for step in given if "*" not in step}

    def _parquet(self, db: DuckDB, files: list[str]) -> SqlTable:
        schemas = {url: _schema(url) for url in files}
        _check_names(self.role, [(url, schema.names) for url, schema in schemas.items()])
        for protocol in {url.partition("://")[0] for url in files if "://" in url} - {"file"}:
            db.run("SET disable_parquet_prefetching = false")  # few large requests, not many small
            if not db.connection.filesystem_is_registered(protocol):
                db.connection.register_filesystem(fsspec.filesystem(protocol))
        keys = {step.partition("=")[0] for url in files for step in partitions(url)}
        above = self._keys_above()
        scan = (
            f"read_parquet([{', '.join(map(pattern, files))}], union_by_name = true, "
            f"hive_partitioning = {keys != above}, hive_types_autocast = false)"
        )
        schema = schemas[files[0]]
        return self._typed(db, scan, schema, above - set(schema.names))

    def _typed(self, db: DuckDB, scan: str, schema: pa.Schema, hidden: set[str]) -> SqlTable:
        names, types, *_ = zip(*db.run(f"DESCRIBE FROM {scan}"), strict=True)
        columns = ", ".join(f"c{i}" for i in range(len(names)))
        limit, share = "", 1.0
        if self.head_only and (rows := db.count(scan)):
            most = max(min(rows * HEAD_BYTES // self._size(), HEAD_BYTES // 16), 1)
            limit, share = f" LIMIT {most}", min(most / rows, 1)
        kind = "TABLE" if limit else "VIEW"  # so that every query sees the same rows
        db.run(f"CREATE {kind} {self.role}_given AS FROM {scan} AS t({columns}){limit}")
        named = ["" if n in hidden or n.startswith("__index_level_") else n for n in names]
        categories = {column.name for column in schema if pa.types.is_dictionary(column.type)}
        return SqlTable(
            db, self.name, f"{self.role}_given", named, types, categories=categories, share=share
        )

    def _text(self, db: DuckDB, layouts: dict[str, TextLayout], encoding: str | None) -> SqlTable:
        first, above = next(iter(layouts.values())), self._keys_above()
        alike: dict[tuple[Any, ...], list[Path]] = defaultdict(list)
        seen, columns = [], {}
        for url, layout in layouts.items():
            steps = dict(step.split("=", 1) for step in partitions(url))
            inside = set(map(folded, layout.names))
            columns[url] = {
                key: value
                for key, value in steps.items()
                if key not in above and folded(key) not in inside
            }
        every = {url: [*layouts[url].names, *columns[url]] for url in layouts}
        _check_names(self.role, list(every.items()))
        left, read = HEAD_BYTES if self.head_only else math.inf, 0.0
        for number, (url, layout) in enumerate(layouts.items()):
            if left <= 0:
                break
            copy = db.folder / f"{self.role}-{number}.csv"
            db.origins[str(copy)] = url
            seen.append(text.copy_data(url, encoding, layout, copy, left))
            left, read = left - copy.stat().st_size, read + seen[-1].stored_bytes
            escape = text.sniff_escape(db, copy, layout.separator) if seen[-1].backslashes else '"'
            own = tuple(map(folded, every[url]))
            alike[layout.separator, escape, own, tuple(columns[url].values())].append(copy)

        names = [name for name in next(iter(every.values())) if name]
        selects = []
        for (separator, escape, own, values), copies in alike.items():
            width = len(own) - len(values)
            cells = [*(f"c{i}" for i in range(width)), *map(_partition_value, values)]
            cell = dict(zip(own, cells, strict=True))
            chosen = ", ".join(f"{cell[folded(name)]} AS c{i}" for i, name in enumerate(names))
            selects.append(f"SELECT {chosen} FROM {text.scan(copies, separator, escape, width)}")
        db.run(f"CREATE VIEW {self.role}_given AS {' UNION ALL '.join(selects)}")

        types, headed = ["VARCHAR"] * len(names), first.header is not None
        share = min(read / sum(map(size_of, layouts)), 1) if left <= 0 else 1
        view = SqlTable(
            db, self.name, f"{self.role}_given", names, types, True, headed, share=share
        )
        skipped = {
            "comment lines": sum(each.comments for each in seen),
            "columns without a name": first.names.count(""),
        }
        view.notes.extend(f"{self.name}: skipped {what}: {n:,}" for what, n in skipped.items() if n)
        if titles := sum(layout.titles for layout in layouts.values()):
            view.warnings.append(f"{self.name}: skipped lines above the header: {titles:,}")
        if hashed := sum(each.hashed for each in seen):
            view.warnings.append(
                f"{self.name}: lines that start with # were skipped as comments, though they look "
                f"like rows: {hashed:,}. To read them, pass --separator space."
            )
        return view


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
        return pq.read_schema(file)


def _check_names(role: str, parts: Sequence[tuple[str, Sequence[str]]]) -> None:
    """Each part names its columns once, and all parts name the same ones."""
    wanted = {folded(name) for name in parts[0][1] if name}
    for url, names in parts:
        if not 0 < len(names) <= MAX_COLUMNS:
            raise InputError(
                f"{url} has {len(names):,} columns, and a table may have 1 to {MAX_COLUMNS:,}. "
                + (ONE_A_ROW if role == "edges" else "Store long vectors as one list column")
                + "."
            )
        counts = Counter(folded(name) for name in names if name)
        if twice := [name for name, count in counts.items() if count > 1]:
            raise InputError(f"{url} has two columns named {shown(twice[0])}. Rename one.")
        if odd := sorted(wanted ^ counts.keys()):
            raise InputError(
                f"{parts[0][0]} and {url} are parts of one table, but only one of them has "
                f"{listed(odd)}. Give every part the same header."
            )
