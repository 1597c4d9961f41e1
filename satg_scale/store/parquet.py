"""Read and write Parquet without leaving a Python object in the hands of Arrow's threads.

Such a thread may drop its last reference while Python is exiting, which aborts the process. So a
file is read on the calling thread, and bytes are first copied into a buffer of Arrow's own.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from satg_scale.store import files
from satg_scale.store.folder import Checksums, Folder
from satg_scale.store.table import Table

PART = re.compile(r"part-(\d{6,})\.parquet")


def owned_copy(data: files.Bytes) -> pa.BufferReader:
    buffer = pa.allocate_buffer(len(data))
    pa.FixedSizeBufferWriter(buffer).write(data)
    return pa.BufferReader(buffer)


@dataclass(frozen=True)
class ParquetColumn:
    """Values that Zarr does not suit, such as text, in a file for each chunk of a table's rows."""

    folder: Folder
    name: str  # The files lie in a folder of this name.
    column: str
    like: Table

    @property
    def chunks(self) -> range:
        return self.like.chunks

    @property
    def digest(self) -> str:
        checksums = self.folder.checksums
        return files.fingerprint([checksums[self.names(chunk)[0]] for chunk in self.chunks])

    def names(self, chunk: int) -> list[str]:
        return [f"{self.name}/{chunk}.parquet"]

    def write(self, chunk: int, values: pa.Array) -> Checksums:
        sink = pa.BufferOutputStream()
        pq.write_table(pa.table({self.column: values}), sink, use_dictionary=False)
        return self.folder.write(self.names(chunk)[0], sink.getvalue().to_pybytes())

    def read(self, chunk: int) -> pa.Array:
        data = owned_copy(self.folder.read(self.names(chunk)[0]))
        return pq.ParquetFile(data).read()[0].combine_chunks()


class RowGroups:
    """The row groups of an open file."""

    def __init__(self, file: Any) -> None:
        self._file = pq.ParquetFile(file, pre_buffer=False)
        self.schema: pa.Schema = self._file.schema_arrow
        self.count: int = self._file.num_row_groups

    def read(self, number: int, columns: list[str] | None = None) -> pa.Table:
        return self._file.read_row_group(number, columns, use_threads=False)

    def batches(self, rows: int) -> Iterator[pa.RecordBatch]:
        return self._file.iter_batches(rows, use_threads=False)


def part_name(first: int) -> str:
    """A part is named for the number that its first row group has among all."""
    return f"part-{first:06d}.parquet"


def read_row_group(url: str, number: int) -> pa.Table:
    """Read from a file, or from a folder of parts."""
    parts = _parts(url)
    first = max(first for first in parts if first <= number)
    with files.reading(parts[first]) as file:
        return RowGroups(file).read(number - first)


def each_row_group(url: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
    for part in _parts(url).values():
        with files.reading(part) as file:
            row_groups = RowGroups(file)
            yield from (row_groups.read(number, columns) for number in range(row_groups.count))


def _parts(url: str) -> dict[int, str]:
    found = filter(None, map(PART.fullmatch, files.names_in(url)))
    return {0: url} | {int(match[1]): f"{url}/{match[0]}" for match in found}
