"""One of the user's tables, wherever it lies, as a view in DuckDB."""

import io
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from satg_scale.errors import InputError
from satg_scale.sources.inputs import absolute, exists, fingerprint_files, matches, reading
from satg_scale.sources.tables import text
from satg_scale.sources.tables.database import Database, pattern, shown
from satg_scale.sources.tables.layout import Expected, find_layout, folded, listed
from satg_scale.sources.tables.view import View
from satg_scale.store.files import locate

MAX_COLUMNS = 10_000


@dataclass(frozen=True)
class InputTable:
    role: str  # edges, nodes, labels or splits
    urls: list[str] = field(default_factory=list)
    arrow: pa.Table | None = None

    @classmethod
    def of(cls, role: str, given: Any) -> "InputTable":
        """From a path or URL, a list of them, or a pandas or Arrow table."""
        places = given if isinstance(given, list | tuple) else [given]
        if places and all(isinstance(place, str | os.PathLike) for place in places):
            return cls(role, urls=[absolute(place) for place in places])
        try:
            if hasattr(given, "reset_index"):  # pandas: a named index is a column, another is not
                given = given.reset_index(drop=not any(given.index.names)).rename(columns=str)
            return cls(role, arrow=pa.table(given))
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"The {role} cannot be read as a table ({error}). Give a path, a list of paths, "
                "or a pandas or Arrow table with one type in each column."
            ) from error

    @property
    def name(self) -> str:
        if not self.urls:
            return f"the table of {self.role}"
        return self.urls[0] + (f" (and {len(self.urls) - 1} more)" if self.urls[1:] else "")

    def fingerprint(self) -> str:
        if self.arrow is None:
            files = self._files()
            partitions = [step for url in files for step in _partitions(url)]
            return " ".join([fingerprint_files(files), *partitions])
        digest = _Digest()
        with pa.ipc.new_stream(digest, self.arrow.schema) as stream:
            stream.write_table(self.arrow, max_chunksize=2**16)
        return digest.state.hexdigest()

    def names(self, expected: Expected, encoding: str | None) -> Sequence[str]:
        """The column names of the first file, read without touching its data."""
        if self.arrow is not None:
            return self.arrow.column_names
        url = self._files()[0]
        if _is_parquet(url):
            return _schema(url).names
        return find_layout(url, text.head(url, encoding), expected).names

    def attach(self, db: Database, expected: Expected, encoding: str | None) -> View:
        if self.arrow is not None:
            _check_names([(self.name, self.arrow.column_names)])
            db.connection.register(f"{self.role}_arrow", self.arrow)
            return self._typed(db, f"{self.role}_arrow", self.arrow.schema, set())
        files = self._files()
        kinds = {_is_parquet(url): url for url in files}
        if len(kinds) > 1:
            raise InputError(
                f"{kinds[True]} is Parquet and {kinds[False]} is not. Give the {self.role} in one "
                "format, or pick files with a pattern such as '*.parquet'."
            )
        if True in kinds:
            return self._parquet(db, files)
        return self._text(db, files, expected, encoding)

    def _files(self) -> list[str]:
        return list(dict.fromkeys(file for url in self.urls for file in _expand(url)))

    def _parquet(self, db: Database, files: list[str]) -> View:
        schemas = {url: _schema(url) for url in files}
        _check_names([(url, schema.names) for url, schema in schemas.items()])
        for protocol in {url.partition("://")[0] for url in files if "://" in url} - {"file"}:
            db.run("SET disable_parquet_prefetching = false")  # few large requests, not many small
            if not db.connection.filesystem_is_registered(protocol):
                db.connection.register_filesystem(fsspec.filesystem(protocol))
        keys = {step.partition("=")[0] for url in files for step in _partitions(url)}
        given = set.intersection(*(set(_partitions(url + "/")) for url in self.urls))
        above = {step.partition("=")[0] for step in given if "*" not in step}
        scan = (
            f"read_parquet([{', '.join(map(pattern, files))}], union_by_name = true, "
            f"hive_partitioning = {keys != above}, hive_types_autocast = false)"
        )
        schema = schemas[files[0]]
        return self._typed(db, scan, schema, above - set(schema.names))

    def _typed(self, db: Database, scan: str, schema: pa.Schema, hidden: set[str]) -> View:
        names, types, *_ = zip(*db.run(f"DESCRIBE FROM {scan}"), strict=True)
        columns = ", ".join(f"c{i}" for i in range(len(names)))
        db.run(f"CREATE VIEW {self.role}_given AS FROM {scan} AS t({columns})")
        named = ["" if n in hidden or n.startswith("__index_level_") else n for n in names]
        categories = {column.name for column in schema if pa.types.is_dictionary(column.type)}
        return View(db, self.name, f"{self.role}_given", named, types, categories=categories)

    def _text(
        self, db: Database, files: list[str], expected: Expected, encoding: str | None
    ) -> View:
        layouts = {url: find_layout(url, text.head(url, encoding), expected) for url in files}
        _check_names([(url, layout.names) for url, layout in layouts.items()])
        alike: dict[tuple[str, tuple[str, ...]], list[Path]] = defaultdict(list)
        comments = 0
        for number, (url, layout) in enumerate(layouts.items()):
            copy = db.folder / f"{self.role}-{number}.csv"
            db.origins[str(copy)] = url
            comments += text.copy_data(url, encoding, layout, copy)
            alike[layout.separator, tuple(map(folded, layout.names))].append(copy)

        first = layouts[files[0]]
        names = [name for name in first.names if name]
        selects = []
        for (separator, own), copies in alike.items():
            place = {name: i for i, name in enumerate(own)}
            columns = ", ".join(f"c{place[folded(name)]} AS c{i}" for i, name in enumerate(names))
            selects.append(f"SELECT {columns} FROM {text.scan(copies, separator, len(own))}")
        db.run(f"CREATE VIEW {self.role}_given AS {' UNION ALL '.join(selects)}")

        titles = sum(layout.titles for layout in layouts.values())
        skipped = {
            "lines above the header": titles,
            "comment lines": comments,
            "columns without a name": len(first.names) - len(names),
        }
        notes = [f"{self.name}: skipped {what}: {n:,}" for what, n in skipped.items() if n]
        types = ["VARCHAR"] * len(names)
        headed = first.header is not None
        return View(db, self.name, f"{self.role}_given", names, types, True, headed, notes=notes)


class _Digest(io.RawIOBase):
    """A file that keeps only a hash of what is written to it."""

    def __init__(self) -> None:
        self.state = xxhash.xxh3_128()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.state.update(data)
        return len(data)


def _expand(url: str) -> list[str]:
    """The files that a path, folder or pattern names, less markers such as _SUCCESS."""
    is_there = exists(url)
    fs, path = locate(url)
    fs.invalidate_cache()
    if is_there and fs.isfile(path):
        return [url]
    found = []
    for match in [path] if is_there else matches(url):
        for file in fs.find(match):
            steps = file.removeprefix(os.path.dirname(path if is_there else match)).split("/")
            if not any(step.startswith((".", "_")) for step in steps[1 + is_there :]):
                found.append(fs.unstrip_protocol(file) if "://" in url else file)
    if not found:
        raise InputError(
            f"{url} {'holds no files' if is_there else 'does not exist'}. Check the path."
        )
    return sorted(found)


def _partitions(url: str) -> list[str]:
    """The key=value folders above a file. They stand for columns that the file leaves out."""
    return [step for step in url.split("/")[:-1] if "=" in step]


def _is_parquet(url: str) -> bool:
    with reading(url) as file:
        return file.read(5) == b"PAR1\x15" or url.lower().endswith(".parquet")


def _schema(url: str) -> pa.Schema:
    with reading(url) as file:
        return pq.read_schema(file)


def _check_names(parts: Sequence[tuple[str, Sequence[str]]]) -> None:
    """Each part names its columns once, and all parts name the same ones."""
    wanted = {folded(name) for name in parts[0][1] if name}
    for url, names in parts:
        if not 0 < len(names) <= MAX_COLUMNS:
            raise InputError(
                f"{url} has {len(names):,} columns, and a table may have 1 to {MAX_COLUMNS:,}. "
                "Store long vectors as one list column in Parquet."
            )
        counts = Counter(folded(name) for name in names if name)
        if twice := [name for name, count in counts.items() if count > 1]:
            raise InputError(f"{url} has two columns named {shown(twice[0])}. Rename one.")
        if odd := sorted(wanted ^ counts.keys()):
            raise InputError(
                f"{parts[0][0]} and {url} are parts of one table, but only one of them has "
                f"{listed(odd)}. Give every part the same header."
            )
