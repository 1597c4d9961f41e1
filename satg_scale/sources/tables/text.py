"""Text tables: each is copied as plain UTF-8 data lines, which DuckDB then parses strictly.

DuckDB's own sniffer and comment option are left off. The first guesses without a word, and the
second cuts a cell such as `#DIV/0!` or `order#5` short.
"""

import gzip
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO

from satg_scale.errors import InputError, StoreError
from satg_scale.sources.inputs import reading
from satg_scale.sources.tables.database import MAX_ROW_BYTES, literal, pattern
from satg_scale.sources.tables.layout import TextLayout, no_data

_HEAD_LINES = 500
_BLOCK = 2**20


def head(url: str, encoding: str | None) -> list[str]:
    """A file's first lines."""
    with _decoded(url, encoding) as text:
        start = next(_blocks(url, text), "")
        if "\0" in start:
            raise UnicodeError
    return [line.rstrip("\n") for line in islice(io.StringIO(start), _HEAD_LINES)]


def copy_data(url: str, encoding: str | None, layout: TextLayout, copy: Path) -> int:
    """Copy a file with all but its data lines emptied, and count the comments among them."""
    header = f"|\ufeff?{re.escape(layout.header)}" if layout.header else ""  # files joined by cat
    skip = re.compile(rf"\n(?:{no_data(layout.separator)}{header})(?=\n)")
    comments = 0
    with _decoded(url, encoding) as text, copy.open("wb") as out:
        above = layout.start
        for block in _blocks(url, text):
            if above:
                *lines, block = block.split("\n", above)
                block, above = "\n" * len(lines) + block, above - len(lines)
            block = "\n" + block
            if layout.separator == " ":
                block = _single_spaced(block)
            marked = block.count("\n#") if "#" in block else 0
            block = skip.sub("\n", block)
            comments += marked and marked - block.count("\n#")
            _write(out, block[1:].encode(), copy)
    return comments


def scan(copies: list[Path], separator: str, width: int) -> str:
    """The SQL that reads copies as text columns c0, c1 and so on."""
    files = ", ".join(pattern(str(copy)) for copy in copies)
    columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(width))
    blank_lines = " WHERE c0 IS NOT NULL" if width == 1 else ""  # there they are read as rows
    return (
        f"read_csv([{files}], columns = {{{columns}}}, delim = {literal(separator)}, "
        "quote = '\"', escape = '\"', new_line = '\\n', header = false, auto_detect = false, "
        f"hive_partitioning = false, max_line_size = {MAX_ROW_BYTES}, "
        f"buffer_size = {2 * MAX_ROW_BYTES}){blank_lines}"
    )


@contextmanager
def _decoded(url: str, encoding: str | None) -> Iterator[IO[str]]:
    with reading(url) as file:
        data = gzip.GzipFile(fileobj=file) if url.lower().endswith(".gz") else file
        try:
            yield io.TextIOWrapper(data, encoding or "utf-8")
        except UnicodeError as error:
            raise InputError(
                f"{url} is neither Parquet nor {encoding or 'UTF-8'} text. Save it as CSV in "
                "UTF-8, or name its encoding, as in --text-encoding cp1252 or utf-16."
            ) from error
        except LookupError as error:
            raise InputError(f"--text-encoding: {error}. Try utf-8, cp1252 or utf-16.") from error


def _blocks(url: str, text: IO[str]) -> Iterator[str]:
    """Runs of whole lines, each ending in a line feed."""
    while block := text.read(_BLOCK):
        rest = text.readline(MAX_ROW_BYTES)
        if len(rest) == MAX_ROW_BYTES:
            raise InputError(
                f"{url} has a line of over {MAX_ROW_BYTES // 2**20} MiB, the limit for a row. "
                "Check that it is a table, and leave out long text."
            )
        block = (block + rest).removeprefix("\ufeff")
        yield block if block.endswith("\n") else block + "\n"


def _single_spaced(block: str) -> str:
    block = block.replace("\t", " ")
    while "  " in block:
        block = block.replace("  ", " ")
    return block.replace("\n ", "\n").replace(" \n", "\n")


def _write(out: IO[bytes], data: bytes, copy: Path) -> None:
    """A full disk must not pass for damage to the file being read."""
    try:
        out.write(data)
        out.flush()
    except OSError as error:
        raise StoreError(f"{copy} cannot be written ({error}). Free some space.") from error
