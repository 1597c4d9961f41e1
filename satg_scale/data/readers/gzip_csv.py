"""Streaming a gzipped CSV file of numbers without a header, as OGB writes them."""

from collections.abc import Iterator
from contextlib import contextmanager
from csv import reader as split_cells
from typing import Any

import numpy as np
import pyarrow as pa
from isal import igzip, isal_zlib  # It is twice as fast as zlib.
from pyarrow import csv

from satg_scale.data.base import BATCH_BYTES
from satg_scale.data.inputs import reading
from satg_scale.engine import in_order, prefetched
from satg_scale.errors import InputError

TEXT_BYTES = BATCH_BYTES // 2  # a parsed number takes up to about twice the room of its text
PARSE_BYTES = 2**21  # longer than any row within the limit on features


def read_batches(url: str, dtype: type[np.number], columns: int) -> Iterator[np.ndarray]:
    """Yield the rows, in (rows, columns) batches. An empty cell is NaN, or an error among integers.

    One thread inflates the text, and as many as Arrow has parse it.
    Arrow's own streaming reader queues dozens of blocks ahead on another thread. Handing it one
    run of whole lines for each of its threads keeps memory to those runs.
    """
    kind = pa.from_numpy_dtype(dtype)
    floats = pa.types.is_floating(kind)  # allowing NaN would pass integers through floats
    missing = csv.ConvertOptions().null_values if floats else []
    names = [str(column) for column in range(columns)]
    layout = csv.ReadOptions(column_names=names, use_threads=False, block_size=PARSE_BYTES)
    types = csv.ConvertOptions(column_types=dict.fromkeys(names, kind), null_values=missing)

    def parse(lines: pa.Buffer) -> np.ndarray:
        try:
            table = csv.read_csv(pa.BufferReader(lines), layout, convert_options=types)
        except pa.ArrowInvalid as error:
            raise InputError(
                f"{url} has a row that is not {columns} {kind} value(s): {str(error)[:200]}. "
                "OGB files hold only numbers between commas, with no header; export it so."
            ) from error
        parts = (part.to_tensor(null_to_nan=floats).to_numpy() for part in table.to_batches())
        return np.concatenate([np.empty((0, columns), dtype), *parts])

    yield from in_order(parse, prefetched(_whole_lines(url)), pa.cpu_count())


def read_all(url: str, dtype: type[np.number], columns: int) -> np.ndarray:
    return np.concatenate([np.empty((0, columns), dtype), *read_batches(url, dtype, columns)])


def read_column(url: str, dtype: type[np.number]) -> np.ndarray:
    """Read a whole file of one number a line."""
    return read_all(url, dtype, 1)[:, 0]


def read_words(url: str) -> list[list[str]]:
    """Return the cells of a small file of text, such as a list of types."""
    with _unzipped(url) as text:
        lines = text.read().decode("utf-8-sig").splitlines()
    return [row for row in split_cells(lines, skipinitialspace=True) if row]


def count_columns(url: str) -> int:
    with _unzipped(url) as text:
        return text.readline(PARSE_BYTES).count(b",") + 1


def _whole_lines(url: str) -> Iterator[pa.Buffer]:
    with _unzipped(url) as stream:
        rest = b""
        while block := stream.read(TEXT_BYTES):
            if end := block.rfind(b"\n") + 1:
                yield _joined(rest, memoryview(block)[:end])
                rest = block[end:]
            elif len(rest := rest + block) > PARSE_BYTES:
                raise ValueError("it has no line breaks")
        if rest:
            yield _joined(rest)


def _joined(*parts: bytes | memoryview) -> pa.Buffer:
    """Join text in a buffer of Arrow's own. Even a serial reader reads ahead on another thread.

    Were the buffer Python's, that thread could release it as Python exits, and abort the process.
    """
    buffer = pa.allocate_buffer(sum(map(len, parts)))
    writer = pa.FixedSizeBufferWriter(buffer)
    for part in parts:
        writer.write(part)
    return buffer


@contextmanager
def _unzipped(url: str) -> Iterator[Any]:
    with reading(url) as file, igzip.open(file) as stream:
        try:
            yield stream
        except isal_zlib.error as error:  # type: ignore[misc]  # its stub has an instance
            raise ValueError(error) from error
        if not file.tell():
            raise EOFError("it is empty")
