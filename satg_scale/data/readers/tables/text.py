"""Text tables. Each part is copied as plain UTF-8 rows, which DuckDB then parses strictly.

The copy lets DuckDB read any encoding, compression and mix of line ends without an extension. It
has the same lines as the original, so errors give the user's line numbers. Comments are emptied
there, since DuckDB's own option would cut a cell such as `#DIV/0!` or `order#5` short.
"""

import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import IO

import duckdb

from satg_scale.data.duck import MAX_ROW_BYTES, DuckDB, literal, pattern
from satg_scale.data.inputs import reading, size_of, unpacked
from satg_scale.data.readers.tables.header import (
    ATTRIBUTES,
    FirstLines,
    Header,
    hashed_row,
    no_data,
)
from satg_scale.data.readers.tables.names import Expected
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.wording import folded, shown
from satg_scale.errors import InputError, StoreError
from satg_scale.settings import TableOptions

_FIRST_LINES = 500
_FIRST_CHARACTERS = 2**20
_BLOCK = 2**16  # Blocks of 1 MiB are slower to copy.
_SAMPLE = 2**11


@dataclass
class _Copy:
    """A part's rows, and what was seen while they were copied."""

    path: Path
    comments: int = 0
    has_backslashed_quote: bool = False
    has_unclosed_quote: bool = False
    bytes_read: int = 0  # They are counted as they are stored, before decompression.


def read_headers(urls: list[str], expected: Expected, options: TableOptions) -> dict[str, Header]:
    """Return the header of each part of a table. A part that is only a header heads the others."""
    separator = _separator(options.separator)
    parts = [FirstLines(url, _first_lines(url, options), expected, separator) for url in urls]
    headers = {part.url: part.named_header() for part in parts}
    one_line = (part for part in parts if sum(bool(line.strip()) for line in part.lines) == 1)
    shared = next(filter(None, (headers[part.url] for part in one_line)), None)
    found: dict[str, Header] = {}
    for part in sorted(parts, key=lambda part: len(part.lines), reverse=True):
        longest = next(iter(found.values()), None)
        if header := headers[part.url]:
            found[part.url] = header
        elif shared:
            found[part.url] = replace(shared, start=0)
        elif longest and longest.start == 1 and part.lines == [longest.line]:
            found[part.url] = longest
        else:
            found[part.url] = part.other_header()
    return {url: found[url] for url in urls}


def attach(
    db: DuckDB,
    name: str,
    sql: str,
    headers: dict[str, Header],
    constants: dict[str, dict[str, str]],
    options: TableOptions,
    most_bytes: float = math.inf,
) -> SqlTable:
    """Create the view `sql` of a table's parts, or of about their first `most_bytes`.

    `constants` has, for each part, the SQL of further columns by their names.
    """
    first_url, first = next(iter(headers.items()))
    names = [each for each in (*first.names, *constants[first_url]) if each]
    copies: list[_Copy] = []
    alike: dict[tuple[str, str], list[Path]] = defaultdict(list)
    for url, header in headers.items():
        if most_bytes <= 0:
            break
        copy = _copy_rows(url, header, options, db.folder / f"{sql}-{len(copies)}.csv", most_bytes)
        copies.append(copy)
        db.origins[str(copy.path)] = url
        most_bytes -= copy.path.stat().st_size
        cells = {folded(column): f"c{i}" for i, column in enumerate(header.names)}
        cells |= {folded(column): value for column, value in constants[url].items()}
        select = ", ".join(f"{cells[folded(column)]} AS c{i}" for i, column in enumerate(names))
        if len(header.names) == 1:  # DuckDB reads a blank line as a row of such a table.
            select += " WHERE c0 IS NOT NULL"
        alike[_dialect(db, copy, header), select].append(copy.path)
    scans = (
        f"FROM {_read_csv(paths, dialect)} SELECT {select}"
        for (dialect, select), paths in alike.items()
    )
    db.run(f"CREATE VIEW {sql} AS {' UNION ALL '.join(scans)}")

    notes, warnings, share = [], [], 1.0
    if comments := sum(copy.comments for copy in copies):
        notes.append(f"{name}: skipped comment lines: {comments:,}")
    if unnamed := first.names.count(""):
        notes.append(f"{name}: skipped columns without a name: {unnamed:,}")
    if titles := sum(header.titles for header in headers.values()):
        warnings.append(f"{name}: skipped lines above the table: {titles:,}")
    if most_bytes <= 0:
        share = min(sum(copy.bytes_read for copy in copies) / sum(map(size_of, headers)), 1)
    return SqlTable(
        db,
        name,
        sql,
        names,
        types=["VARCHAR"] * len(names),
        from_text=True,
        headed=first.line is not None,
        share=share,
        notes=notes,
        warnings=warnings,
    )


@contextmanager
def decoded(url: str, encoding: str | None, stored: IO[bytes] | None = None) -> Iterator[IO[str]]:
    """Open a file as text. It may be open already, as `stored`."""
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


def _read_csv(paths: list[Path], dialect: str) -> str:
    files = ", ".join(pattern(str(path)) for path in paths)
    return (
        f"read_csv([{files}], {dialect}, new_line = '\\n', header = false, auto_detect = false, "
        f"hive_partitioning = false, max_line_size = {MAX_ROW_BYTES}, "
        f"buffer_size = {2 * MAX_ROW_BYTES})"
    )


def _dialect(db: DuckDB, copy: _Copy, header: Header) -> str:
    """Return the arguments of read_csv that split a copy into the text columns c0, c1 and so on."""
    columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(len(header.names)))
    separator = f"delim = {literal(header.separator)}"
    cells = f"columns = {{{columns}}}, {separator}"
    if copy.has_unclosed_quote:  # Many tab-separated files quote nothing, and a quote is just text.
        unquoted = f"{cells}, quote = '', escape = ''"
        with suppress(duckdb.InvalidInputException):
            db.count(_read_csv([copy.path], unquoted))
            return unquoted
    escape = '"'
    if copy.has_backslashed_quote:  # Spark and R write \" inside quotes, where others write "".
        known = f"{separator}, quote = '\"', sample_size = -1"
        escape = "\\" if db.sniff(copy.path, "Escape", known) == "\\" else '"'
    return f"{cells}, quote = '\"', escape = {literal(escape)}"


def _copy_rows(url: str, header: Header, options: TableOptions, path: Path, most: float) -> _Copy:
    """Copy a file, or about its first `most` bytes, with all but its rows of data emptied."""
    keep_hashes = _separator(options.separator) == " "
    skip = _unwanted_lines(header, keep_hashes)
    copy, quotes = _Copy(path), 0
    with (
        reading(url) as stored,
        decoded(url, options.text_encoding, stored) as text,
        path.open("wb") as out,
    ):
        _write(out, "".join("\n" for _ in islice(text, header.start)))
        for block in _blocks(url, text, _BLOCK):
            block = _tidy("\n" + block, header)
            hashes = block.count("\n#") if "#" in block else 0
            if hashes and not keep_hashes:
                _refuse_hashed_rows(url, block, header)
            block = skip.sub("\n", block)
            if hashes:
                copy.comments += hashes - block.count("\n#")
            if '"' in block:
                quotes += block.count('"') if most < math.inf else 0
                copy.has_backslashed_quote |= "\\" in block and '\\"' in block
                if header.separator == "\t" and _has_unclosed_quote(block):
                    copy.has_unclosed_quote = True
            _write(out, block[1:])
            may_be_in_a_cell = quotes % 2 and out.tell() < 2 * most
            if out.tell() >= most and not may_be_in_a_cell:
                break
        copy.bytes_read = stored.tell()
    return copy


def _unwanted_lines(header: Header, keep_hashes: bool) -> re.Pattern[str]:
    """Return a pattern for a line feed and the line after it, where that line holds no data."""
    unwanted, line = no_data(header.separator, keep_hashes), header.line or ""
    if line:  # Files that were joined by cat repeat their header.
        unwanted += f"|\ufeff?{re.escape(line)}"
    # For speed, most rows of data are ruled out by their first character or two.
    first = re.escape(f'\n \t\x1a"#%\ufeff{header.separator}{line[:1]}')
    quoted_cell = f'"[^ "{re.escape(line[1:2])}]'
    return re.compile(rf"\n(?=[{first}])(?!{quoted_cell})(?:{unwanted})(?=\n)")


def _tidy(block: str, header: Header) -> str:
    """Return lines without NetworkX's attributes, and without spaces that only align columns."""
    separator = header.separator
    if header.has_attributes:
        block = re.sub(ATTRIBUTES, "", block, flags=re.MULTILINE)
    if separator != " ":
        # After two spaces, DuckDB takes a quote for text. One character is the quickest to find.
        if " " in block and '"' in block and "  " in block:
            block = re.sub(rf'{re.escape(separator)} +"(?!")', lambda _: f'{separator}"', block)
        return block
    block = block.replace("\t", " ")
    if "  " not in block.replace("\n", " "):
        return block
    while "  " in block:
        block = block.replace("  ", " ")
    return block.replace("\n ", "\n").replace(" \n", "\n")


def _has_unclosed_quote(block: str) -> bool:
    """Return whether a tab-separated cell starts with a quote and does not end with one."""
    sample = block[: block.rfind("\n", 0, _SAMPLE) + 1]
    rows = sample.count("\n") - 1
    if 0 < rows <= sample.count('"\t') + sample.count('"\n'):
        block = sample  # The writer quotes cells in every row, and a search of them all is slow.
    return bool(re.search(r'"(?<=[\t\n]")(?![^\t\n]*" *[\t\n])', block))


def _refuse_hashed_rows(url: str, block: str, header: Header) -> None:
    width = len(header.names)
    if header.separator != " " and width > 1:
        return
    if found := re.search(rf"\n({hashed_row(width)})\n", block):
        raise InputError(
            f"{url} has lines such as {shown(found[1])}, which may be rows or comments. To read "
            "them, pass --separator space. If they are comments, put a space after each #."
        )


def _separator(option: str | None) -> str | None:
    if option is None:
        return None
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(option.lower(), option)
    is_mark = len(mark) == 1 and mark.isascii() and not mark.isalnum() and mark not in '"\n\r\0'
    if not is_mark and mark != "::":
        raise InputError(
            f"--separator {shown(option)}: give one ASCII mark other than a quote, such as ';', "
            "or '::', or the word tab or space."
        )
    return mark


def _first_lines(url: str, options: TableOptions) -> list[str]:
    with decoded(url, options.text_encoding) as text:
        start = next(_blocks(url, text, _FIRST_CHARACTERS), "")
        if "\0" in start:  # Much UTF-16 is also valid UTF-8.
            raise UnicodeError
    return start.split("\n", _FIRST_LINES)[:-1]


def _blocks(url: str, text: IO[str], size: int) -> Iterator[str]:
    """Yield runs of whole lines, each ending in a line feed."""
    while block := text.read(size):
        rest = text.readline(MAX_ROW_BYTES)
        if len(rest) == MAX_ROW_BYTES:
            raise InputError(
                f"{url} has a line of over {MAX_ROW_BYTES // 2**20} MiB, the limit for a row. "
                "Check that it is a table with one edge or node a row, and leave out long text."
            )
        block = (block + rest).removeprefix("\ufeff")
        yield block if block.endswith("\n") else block + "\n"


def _write(out: IO[bytes], text: str) -> None:
    """Write to the copy. A full disk must not pass for damage to the file that is being read."""
    try:
        out.write(text.encode())
        out.flush()
    except OSError as error:
        raise StoreError(f"{out.name} cannot be written ({error}). Free some space.") from error
