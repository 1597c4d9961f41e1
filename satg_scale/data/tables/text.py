"""Text tables: each is copied as plain UTF-8 data lines, which DuckDB then parses strictly.

DuckDB's comment option is left off, since it cuts a cell such as `#DIV/0!` or `order#5` short.
Its sniffer is asked only how quotes are escaped: separator and header follow from the columns that
a graph needs.
"""

import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

import duckdb

from satg_scale.data.inputs import reading
from satg_scale.data.tables.duck import MAX_ROW_BYTES, DuckDB, literal, pattern
from satg_scale.data.tables.formats import unpacked
from satg_scale.data.tables.layout import ATTRIBUTES, TextLayout, no_data
from satg_scale.errors import InputError, StoreError

_HEAD_LINES = 500
_BLOCK = 2**20


@dataclass
class Seen:
    """What a file held besides plain rows."""

    comments: int = 0
    hashed: int = 0  # comments that could be rows, such as `#tag b`
    backslashes: bool = False  # before a quote
    stored_bytes: int = 0  # that were read, as they lie on disk


def head(url: str, encoding: str | None) -> list[str]:
    """A file's first lines."""
    with decoded(url, encoding) as text:
        start = next(_blocks(url, text), "")
        if "\0" in start:
            raise UnicodeError
    return [line.rstrip("\n") for line in islice(io.StringIO(start), _HEAD_LINES)]


def copy_data(url: str, encoding: str | None, layout: TextLayout, copy: Path, most: float) -> Seen:
    """Copy a file, or about its first `most` bytes, with all but its data lines emptied."""
    header = f"|\ufeff?{re.escape(layout.header)}" if layout.header else ""  # files joined by cat
    starts = re.escape(f'\n \t\x1a"#%\ufeff{layout.separator}{(layout.header or "")[:1]}')
    lines_to_skip = no_data(layout.separator, layout.hashes) + header
    skip = re.compile(rf"\n(?=[{starts}])(?:{lines_to_skip})(?=\n)")  # most lines fail at once
    cells = len(layout.names)
    doubtful = not layout.hashes and (layout.separator == " " or cells == 1)
    seen = Seen()
    with reading(url) as stored, decoded(url, encoding, stored) as text, copy.open("wb") as out:
        above, quotes = layout.start, 0
        for block in _blocks(url, text):
            if above:
                *lines, block = block.split("\n", above)
                block, above = "\n" * len(lines) + block, above - len(lines)
            block = "\n" + block
            if layout.attributes:
                block = re.sub(ATTRIBUTES, "", block, flags=re.MULTILINE)
            if layout.separator == " ":
                block = _single_spaced(block)
            marked = block.count("\n#") if "#" in block else 0
            if marked and doubtful:
                seen.hashed += len(re.findall(rf"\n#[^\s#]\S*(?: \S+){{{cells - 1}}}(?=\n)", block))
            block = skip.sub("\n", block)
            seen.comments += marked and marked - block.count("\n#")
            seen.backslashes |= "\\" in block and '\\"' in block
            _write(out, block[1:].encode(), copy)
            quotes += block.count('"') if most < math.inf else 0
            if out.tell() >= most * (1 + quotes % 2):  # not within a cell of several lines
                break
        seen.stored_bytes = stored.tell()
    return seen


def sniff_escape(db: DuckDB, copy: Path, separator: str) -> str:
    """Spark and R write a quote inside quotes as \\", where others double it."""
    try:
        [(escape,)] = db.run(
            f"SELECT Escape FROM sniff_csv({pattern(str(copy))}, delim = {literal(separator)}, "
            "quote = '\"', header = false, all_varchar = true, sample_size = -1)"
        )
    except duckdb.InvalidInputException:  # the scan will name the line at fault
        return '"'
    return "\\" if escape == "\\" else '"'


def scan(copies: list[Path], separator: str, escape: str, width: int) -> str:
    """The SQL that reads copies as text columns c0, c1 and so on."""
    files = ", ".join(pattern(str(copy)) for copy in copies)
    columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(width))
    blank_lines = " WHERE c0 IS NOT NULL" if width == 1 else ""  # there they are read as rows
    return (
        f"read_csv([{files}], columns = {{{columns}}}, delim = {literal(separator)}, "
        f"quote = '\"', escape = {literal(escape)}, new_line = '\\n', header = false, "
        f"auto_detect = false, hive_partitioning = false, max_line_size = {MAX_ROW_BYTES}, "
        f"buffer_size = {2 * MAX_ROW_BYTES}){blank_lines}"
    )


@contextmanager
def decoded(url: str, encoding: str | None, stored: IO[bytes] | None = None) -> Iterator[IO[str]]:
    with unpacked(url, stored) as data:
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
                "Check that it is a table with one edge or node a row, and leave out long text."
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
