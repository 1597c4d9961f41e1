"""A DuckDB connection that stays within a memory budget and fetches nothing by itself."""

import os
import re
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from satg_scale.data.wording import shown
from satg_scale.engine import prefetched
from satg_scale.engine.machine import usable_cpus
from satg_scale.errors import InputError, StoreError

MAX_ROW_BYTES = 4 * 2**20
_LEAST_MEMORY = 128 * 2**20
_MEMORY_A_THREAD = 256 * 2**20


@dataclass(frozen=True)
class DuckDB:
    connection: duckdb.DuckDBPyConnection
    folder: Path  # deleted when the database closes
    block_bytes: int  # how much to hold at a time outside DuckDB
    threads: int
    memory: int  # DuckDB's own limit
    origins: dict[str, str] = field(default_factory=dict)  # the user's file behind each copy
    _in_use: threading.Lock = field(default_factory=threading.Lock)

    def run(self, query: str, in_order: bool = False) -> list[tuple[Any, ...]]:
        """Return a statement's rows. Under a LIMIT they are the first, on any number of threads."""
        if not (in_order or " LIMIT " in query):
            return self.connection.execute(query).fetchall()
        self.connection.execute("SET preserve_insertion_order = true")
        try:
            return self.connection.execute(query).fetchall()
        finally:
            self.connection.execute("SET preserve_insertion_order = false")

    def count(self, rows: str) -> int:
        return self.run(f"SELECT count(*) FROM {rows}")[0][0]

    def count_and_examples(self, query: str) -> tuple[int, str]:
        """Return the number of values that a query gives, and the first few for a message."""
        rows = self.run(f"SELECT count(*), min(v, 3) FROM ({query}) AS t(v)")
        return rows[0][0], ", ".join(map(shown, rows[0][1] or []))

    def sniff(self, path: Path, field: str, known: str) -> str | None:
        """Return one field of what sniff_csv makes of a file, given some `known` arguments."""
        arguments = f"{pattern(str(path))}, header = false, all_varchar = true, {known}"
        try:
            return self.run(f"SELECT {field} FROM sniff_csv({arguments})")[0][0]
        except duckdb.InvalidInputException:  # Reading the file will name the line at fault.
            return None

    @contextmanager
    def spilled(
        self, columns: dict[str, pa.DataType], batches: Iterable[list[Any]]
    ) -> Iterator[str]:
        """Yield the SQL name of more rows than fit in memory, which one query may read.

        Threads may spill beside each other. Each has the connection to itself during its block.
        """
        schema, path = pa.schema(columns), self.folder / f"spilled-{threading.get_ident()}.arrow"
        with pa.ipc.new_stream(str(path), schema) as file:
            for batch in batches:
                file.write(pa.record_batch(batch, schema))
        with self._in_use, pa.OSFile(str(path)) as file:
            self.connection.register("spilled", pa.ipc.open_stream(file))
            yield "spilled"

    def save(self, query: str, path: Path, rows: int = 2**16) -> None:
        """Write a query's result as Parquet, taking `rows` at a time.

        Arrow does the writing: DuckDB's writer runs out of memory on wide rows.
        """
        reader = self.connection.sql(query).to_arrow_reader(rows)
        with pq.ParquetWriter(
            path, reader.schema, use_dictionary=False, write_statistics=False
        ) as file:
            for group in prefetched(self._row_groups(reader)):
                file.write(group)

    def _row_groups(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
        group, size = [], 0
        for batch in batches:
            group.append(batch)
            size += batch.nbytes
            if size >= self.block_bytes:
                yield pa.Table.from_batches(group)
                group, size = [], 0
        if group:
            yield pa.Table.from_batches(group)


@contextmanager
def open_duckdb(scratch: Path | None, memory: int, subject: str) -> Iterator[DuckDB]:
    """Open DuckDB. Its complaints about the tables, named by `subject`, become InputErrors."""
    share = max(memory // 2, _LEAST_MEMORY)  # the rest is for Arrow and what DuckDB does not count
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        config: dict[str, Any] = {
            "memory_limit": f"{share}B",
            "threads": reading_threads(memory),
            "temp_directory": os.path.join(folder, "spill"),
            "preserve_insertion_order": False,
            # DuckDB misjudges a text file's length, and would hash the edges, not the nodes.
            "disabled_optimizers": "build_side_probe_side",
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
        }
        with duckdb.connect(config=config) as connection:
            connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            connection.execute("SET disable_parquet_prefetching = true")  # it loads whole groups
            block_bytes = min(share // 16, 32 * 2**20)
            db = DuckDB(connection, Path(folder), block_bytes, config["threads"], share)
            try:
                yield db
            except (duckdb.Error, OSError) as error:  # Arrow streams pass on errors as OSError
                if "No space left" in str(error) or "max_temp_directory_size" in str(error):
                    raise StoreError(
                        f"{Path(folder).parent} filled up while reading {subject}. Free some space."
                    ) from error
                if "Out of Memory" in str(error):
                    raise InputError(
                        f"Reading {subject} takes more than {memory / 2**20:,.0f} MiB. Raise "
                        "--memory, or store many number columns as one list column in Parquet."
                    ) from error
                raise InputError(_explain(str(error), db.origins, subject)) from error


def reading_threads(memory: int) -> int:
    """Return how many threads may parse or encode a table within this much memory."""
    return max(1, min(usable_cpus(), memory // 2 // _MEMORY_A_THREAD))


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def parquet(path: Path) -> str:
    """Return the SQL that reads a file of our own, whatever its folders are called."""
    return f"read_parquet({pattern(str(path))}, hive_partitioning = false)"


def read_csv(paths: list[Path], width: int, separator: str, arguments: str) -> str:
    """Return the SQL that splits text files into the columns c0, c1 and so on."""
    files = ", ".join(pattern(str(path)) for path in paths)
    columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(width))
    return (
        f"read_csv([{files}], columns = {{{columns}}}, delim = {literal(separator)}, {arguments}, "
        "new_line = '\\n', header = false, auto_detect = false, hive_partitioning = false, "
        f"max_line_size = {MAX_ROW_BYTES}, buffer_size = {2 * MAX_ROW_BYTES})"
    )


def pattern(path: str) -> str:
    """Return a path as a literal for DuckDB's readers, which would expand wildcards."""
    return literal(re.sub(r"[*?\[]", r"[\g<0>]", path))


def _explain(message: str, origins: dict[str, str], subject: str) -> str:
    name = next((url for copy, url in origins.items() if copy in message), subject)
    line = re.search(r"CSV Error on Line: (\d+)", message)
    if not line:
        return f"{name} cannot be read ({message.splitlines()[0]}). Export it again."
    if cells := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
        amount = "few" if int(cells[2]) < int(cells[1]) else "many"
        cause = (
            f"has too {amount} cells for a table of {cells[1]} columns. Mend or remove the line, "
            "and quote any cell that holds the separator."
        )
    elif "unterminated quote" in message:
        cause = (
            'has a quote that is not closed. Inside a quoted cell, write a quote as "". If quotes '
            "are ordinary text, pass --no-quotes."
        )
    else:
        cause = (
            f"starts a row of over {MAX_ROW_BYTES // 2**20} MiB. Shorten it, or close its quote. "
            "If quotes are ordinary text, pass --no-quotes."
        )
    return f"{name}: line {line[1]} {cause}"
