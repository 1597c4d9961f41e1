"""A text file's lines, copied as plain UTF-8 for DuckDB to split.

The copy lets DuckDB read any encoding, compression and mix of line ends without an extension. It
has the same lines as the original, so errors give the user's line numbers. Comments are emptied
there, since DuckDB's own option would cut a cell such as `#DIV/0!` or `order#5` short.
"""

import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from satg_scale.data.duck import MAX_ROW_BYTES, DuckDB, literal, read_csv
from satg_scale.data.inputs import bytes_in, reading, unpacked
from satg_scale.data.readers.tables.files import quotes
from satg_scale.data.wording import shown
from satg_scale.errors import InputError, StoreError
from satg_scale.settings import TableOptions

ATTRIBUTES = r"([ \t,;|])\{(?:'.*)?\}$"  # NetworkX ends each edge with a dictionary.
FENCE = r"```\w* *"  # A table that was copied from Markdown may come with these.

_FIRST_LINES = 500
_FIRST_CHARACTERS = 2**18
_BLOCK = 2**16  # Blocks of 1 MiB are slower to copy.


@dataclass(frozen=True)
class Header:
    """How the rows of a text file are split, what its columns are called, and where they start."""

    separator: str
    names: tuple[str, ...]
    line: str | None = None  # The names as they were written, if the file has them.
    start: int = 0  # This many lines come before the data.
    titles: tuple[str, ...] = ()  # Of those, these are neither the header nor plainly comments.
    has_attributes: bool = False
    question: str | None = None


class Row(NamedTuple):
    cells: list[str]
    line: int  # The number of its last line, from 1.
    text: str  # That line as it was written.

    @property
    def length(self) -> int:
        """The number of cells, less any empty ones at the end."""
        return max((i + 1 for i, cell in enumerate(self.cells) if cell), default=0)


class FirstLines:
    def __init__(self, db: DuckDB, url: str, options: TableOptions) -> None:
        self.url, self.separator = url, _chosen_separator(options)
        self._db, self._quote = db, literal('"' if options.quotes else "")
        with decoded(url, options.text_encoding) as text:
            start = next(_blocks(url, text, _FIRST_CHARACTERS), "")
            if "\0" in start:  # Much UTF-16 is also valid UTF-8.
                raise InputError(
                    f"{url} holds NUL characters, as UTF-16 and binary files do. Save it as CSV "
                    "without them, or name its encoding, as in --text-encoding utf-16-le."
                )
        self.lines = start.split("\n", _FIRST_LINES)[:-1]

    def rows(self, separator: str) -> list[Row]:
        """Return the rows as DuckDB splits them, each as wide as it was written.

        DuckDB needs a width, and memory for each column. So it is given one cell a line, and after
        each line's cells a NUL with the line's number.
        """
        skip = re.compile(_no_data(separator, keep_hashes=self.separator == " "))
        kept = ((n, line) for n, line in enumerate(self.lines, 1) if not skip.fullmatch(line))
        text = _unaligned("".join(f"\n{line}\n\0{n}" for n, line in kept), separator)
        path = self._db.folder / "first-lines.csv"
        path.write_bytes(text[1:].replace(separator, "\n").encode())
        lenient = f"quote = {self._quote}, escape = {self._quote}, strict_mode = false"
        scan = read_csv([path], 1, "\x1f", f"{lenient}, parallel = false")
        rows: list[Row] = []
        cells: list[str] = []
        for (cell,) in self._db.run(f"SELECT coalesce(c0, '') FROM {scan}"):
            if cell.startswith("\0"):
                rows.append(Row(cells, int(cell[1:]), self.lines[int(cell[1:]) - 1]))
                cells = []
            elif "\n" in cell:  # It is quoted, and holds separators or line breaks.
                lines = re.split(r"\n\0\d+\n?", cell)
                cells.append("\n".join(line.replace("\n", separator) for line in lines).strip())
            else:
                cells.append(cell.strip())
        if cells:  # A quote is still open.
            rows.append(Row(cells, len(self.lines), self.lines[-1]))
        return rows


@dataclass
class Copy:
    """A file's rows, and what was seen while they were copied."""

    path: Path
    comments: int = 0
    bytes_read: int = 0  # They are counted as they are stored, before decompression.
    quoting: quotes.Quoting = field(default_factory=quotes.Quoting)


def copy_rows(
    url: str,
    header: Header,
    options: TableOptions,
    path: Path,
    most: float = math.inf,
    span: range | None = None,
) -> Copy:
    """Copy a file with all but its rows of data emptied.

    That may be only about its first `most` bytes, or the whole lines that lie in a `span` of bytes.
    """
    keep_hashes = _chosen_separator(options) == " "
    skip, copy = _unwanted_lines(header, keep_hashes), Copy(path)
    with (
        io.BytesIO(bytes_in(url, span)) if span else reading(url) as stored,
        decoded(url, options.text_encoding, stored) as text,
        path.open("wb") as out,
    ):
        _write(out, "".join("\n" for _ in islice(text, 0 if span and span.start else header.start)))
        blocks: Iterator[str]
        blocks = (_tidy("\n" + block, header) for block in _blocks(url, text, _BLOCK))
        if options.quotes:
            blocks = copy.quoting.whole_rows(blocks, header.separator, len(header.names))
        for block in blocks:
            hashes = block.count("\n#") if "#" in block else 0
            if hashes and not keep_hashes:
                _refuse_hashed_rows(url, block, header)
            block = skip.sub("\n", block)
            if hashes:
                copy.comments += hashes - block.count("\n#")
            _write(out, block[1:].replace(quotes.BREAK, "\n"))
            if out.tell() >= most:
                break
        copy.bytes_read = stored.tell()
    return copy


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


def hashed_row(width: int) -> str:
    """Return a pattern for a line such as `#tag b`, which is a comment or a space-separated row."""
    return rf"#[^\s#]\S*(?:[ \t]+\S+){{{width - 1}}}"


def _no_data(separator: str, keep_hashes: bool) -> str:
    """Return a pattern for blank and comment lines. `#tag,b` is data: ids may start with a hash."""
    mark = re.escape(separator[0])
    spaces = rf"[ \t\x1a{mark}]*"
    blank = rf'{spaces}(?:" *"{spaces})*'
    comment = f"#(?:[ #].*)?|%(?:[ %].*)?|{FENCE}"
    if keep_hashes:
        return f"{blank}|{comment}"
    return rf"{blank}|{comment}|#.*" if separator == " " else rf"{blank}|{comment}|#[^\n{mark}]*"


def _unwanted_lines(header: Header, keep_hashes: bool) -> re.Pattern[str]:
    """Return a pattern for a line feed and the line after it, where that line holds no data."""
    unwanted, line = _no_data(header.separator, keep_hashes), header.line or ""
    if line:  # Files that were joined by cat repeat their header.
        unwanted += f"|\ufeff?{re.escape(line)}"
    # For speed, most rows of data are ruled out by their first character or two.
    first = re.escape(f'\n \t\x1a"#%`\ufeff{header.separator}{line[:1]}')
    quoted_cell = f'"[^ "{re.escape(line[1:2])}]'
    return re.compile(rf"\n(?=[{first}])(?!{quoted_cell})(?:{unwanted})(?=\n)")


def _tidy(block: str, header: Header) -> str:
    if header.has_attributes:
        block = re.sub(ATTRIBUTES, "", block, flags=re.MULTILINE)
    return _unaligned(block, header.separator)


def _unaligned(block: str, separator: str) -> str:
    """Return lines without the spaces that only align their columns."""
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


def _refuse_hashed_rows(url: str, block: str, header: Header) -> None:
    width = len(header.names)
    if header.separator != " " and width > 1:
        return
    if found := re.search(rf"\n({hashed_row(width)})\n", block):
        raise InputError(
            f"{url} has lines such as {shown(found[1])}, which may be rows or comments. To read "
            "them, pass --separator space. If they are comments, put a space after each #."
        )


def _chosen_separator(options: TableOptions) -> str | None:
    if (option := options.separator) is None:
        return None
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(option.lower(), option)
    is_mark = len(mark) == 1 and mark.isascii() and not mark.isalnum() and mark not in '"\n\r\0'
    if not is_mark and mark != "::":
        raise InputError(
            f"--separator {shown(option)}: give one ASCII mark other than a quote, such as ';', "
            "or '::', or the word tab or space."
        )
    return mark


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
