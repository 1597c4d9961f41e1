"""Checking the first lines of a text table for its separator and its header.

Left to itself, DuckDB's sniffer loses rows: it takes any first row of text for a header, skips
rows until the rest have one width, and does not split at spaces. So a header with the expected
names shows the separator, and the sniffer is asked only where several would split another file.
"""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from satg_scale.data.duck import open_duckdb
from satg_scale.data.readers.tables.names import Expected, by_position, places
from satg_scale.data.wording import folded, listed, shown
from satg_scale.errors import InputError

ATTRIBUTES = r"([ \t,;|])\{(?:'.*)?\}$"  # NetworkX ends each edge with a dictionary.

_MARKS = "\t;|,"
_SPACE_LIKE = (" ", "::")  # Ids often hold these, so they separate only where no mark does.
_MOST_TITLE_ROWS = 20
_ADJACENCY_WIDTHS = 3  # A mistake makes rows of two lengths, and lists of neighbours make more.


@dataclass(frozen=True)
class Header:
    """How the rows of a text file are split, what its columns are called, and where they start."""

    separator: str
    names: tuple[str, ...]
    line: str | None = None  # The names as they were written, if the file has them.
    start: int = 0  # This many lines come before the data.
    titles: int = 0  # Of those, this many are neither the header nor plainly comments.
    has_attributes: bool = False


class _Row(NamedTuple):
    cells: list[str]
    line: int  # The number of its last line, from 1.

    @property
    def length(self) -> int:
        """The number of cells, less any empty ones at the end."""
        return max((i + 1 for i, cell in enumerate(self.cells) if cell), default=0)


def no_data(separator: str, keep_hashes: bool) -> str:
    """Return a pattern for blank and comment lines. `#tag,b` is data: ids may start with a hash."""
    mark = re.escape(separator[0])
    spaces = rf"[ \t\x1a{mark}]*"
    blank = rf'{spaces}(?:" *"{spaces})*'  # A lone quote closes a cell of several lines.
    comment = r"#(?:[ #].*)?|%(?:[ %].*)?"
    if keep_hashes:
        return f"{blank}|{comment}"
    return rf"{blank}|{comment}|#.*" if separator == " " else rf"{blank}|{comment}|#[^\n{mark}]*"


def hashed_row(width: int) -> str:
    """Return a pattern for a line such as `#tag b`, which is a comment or a space-separated row."""
    return rf"#[^\s#]\S*(?:[ \t]+\S+){{{width - 1}}}"


@dataclass(frozen=True)
class FirstLines:
    url: str
    lines: list[str]
    expected: Expected
    separator: str | None  # The user's choice.

    def named_header(self) -> Header | None:
        """Return the first row that holds the expected names, if there is one."""
        if self.expected.header == "no":
            return None
        for separator in filter(None, (self.separator, *_MARKS, *_SPACE_LIKE)):
            rows = self._rows(separator)
            for top, row in enumerate(rows[:_MOST_TITLE_ROWS]):
                names = places(row.cells).keys()
                if not any(names >= set(map(folded, group)) for group in self.expected.names):
                    continue
                if len(row.cells) > 1:
                    return self._header_at(separator, rows, top)
                if not set(row.cells[0]) & set(_MARKS):
                    return self._header_at(",", rows, top)
        return None

    def other_header(self) -> Header:
        """Return the header of a file without the expected names, which may have no header."""
        expected = self.expected
        written = [line for line in self.lines if line.strip() and line[0] != "#"]
        ends = [re.search(ATTRIBUTES, line) for line in written]
        if expected.by_position and ends and ends[0] and all(ends):
            return Header(ends[0][1], by_position(2), has_attributes=True)

        separator = self._choose_separator()
        rows = self._rows(separator)
        if not rows and expected.by_position and any(map(str.strip, self.lines)):
            # It has only comments, unless they are rows, which is checked at their width.
            widths = [len(line.split()) for line in self.lines if re.match(r"#[^\s#]", line)]
            return Header(" ", by_position(max([2, *widths])))
        if not rows:
            raise InputError(f"{self.url} is empty. Export it again.")
        if expected.headless and not expected.by_position:
            return self._no_header(separator, rows)

        top = self._first_full_row(rows)
        if not expected.by_position:
            raise self._unnamed(rows[top:])
        if _width(rows) < 2:
            raise InputError(
                f"{self.url} has one column, starting {shown(rows[0].cells[0])}. An edge needs "
                "two. Name the character between them with --separator."
            )
        if expected.header == "no":
            return self._no_header(separator, rows)
        if expected.header == "yes" or self._has_row_names(rows) or self._is_header(rows[top:]):
            return self._header_at(separator, rows, top)
        self._refuse_lower_header(rows)
        return self._no_header(separator, rows)

    def _rows(self, separator: str) -> list[_Row]:
        skip = re.compile(no_data(separator, keep_hashes=self.separator == " "))
        lines = (" ".join(line.split()) if separator == " " else line for line in self.lines)
        lines = ("" if skip.fullmatch(line) else line + "\n" for line in lines)
        if separator == "::":  # The csv module splits at one character.
            lines, separator = (line.replace("::", "\x1f") for line in lines), "\x1f"
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = []
        try:
            for cells in filter(None, reader):
                rows.append(_Row([cell.strip() for cell in cells], reader.line_num))
        except csv.Error:  # A cell is too long for the csv module, so the header is above it.
            pass
        return rows

    def _splits(self, separator: str) -> bool:
        rows = self._rows(separator)
        return 2 * sum(len(row.cells) > 1 for row in rows) > len(rows)

    def _choose_separator(self) -> str:
        if self.separator and self._splits(self.separator):
            return self.separator
        lines = [line for line in self.lines if line.strip() and line[0] not in "#%"]
        if all(re.fullmatch(r" *\d+ +\d+ +-?\d+(,\d+)? *", line) for line in lines):
            return " "  # The commas in `1 2 0,5` are decimal.
        marks = list(filter(self._splits, _MARKS))
        if not marks:
            return next(filter(self._splits, _SPACE_LIKE), ",")
        if len(marks) == 1 or marks[0] == "\t":
            return marks[0]
        for mark in (_sniff_separator(self.url, lines), *marks):
            if mark in marks and not self._leaves_marks_in_ids(mark, marks):
                return mark
        raise InputError(
            f"{self.url} starts with {shown(lines[0])}, and could be split at any of "
            f"{listed(marks)}. Say which with --separator."
        )

    def _leaves_marks_in_ids(self, separator: str, marks: list[str]) -> bool:
        """Return whether every row's ids hold another of the marks, outside quotes."""
        rows = self._rows(separator)
        for row in rows[self._first_full_row(rows) :]:
            unquoted = re.sub(r'"[^"]*"', "", self.lines[row.line - 1])
            ids = unquoted.split(separator)[: len(self.expected.names[0])]
            if len(row.cells) > 1 and set(marks).isdisjoint("".join(ids)):
                return False
        return True

    def _first_full_row(self, rows: list[_Row]) -> int:
        """Return the place of the first row that is not a title."""
        if self._has_row_names(rows):
            return 0
        width = _width(rows)
        for top, row in enumerate(rows):
            if sum(map(bool, row.cells)) < 2:
                continue
            # A row of another length is the header if the data starts right below it.
            below = rows[top + 1 :]
            if width in (row.length, len(row.cells)) or (below and _resembles_data(below)):
                return top
        return 0

    def _has_row_names(self, rows: list[_Row]) -> bool:
        """R's write.table starts each row with a quoted name, for which the header has no cell."""
        return (
            len(rows) > 1
            and all(self.lines[row.line - 1].startswith('"') for row in rows[:2])
            and all(len(row.cells) == len(rows[0].cells) + 1 for row in rows[1:])
            and any(row.cells[-1] for row in rows[1:])
        )

    def _is_header(self, rows: list[_Row]) -> bool:
        """Return whether the first row of an edge list names its columns, or refuse to guess."""
        ends, below = rows[0].cells[:2], _ids_below(rows)
        if not ends[0]:  # pandas writes its index without a name.
            return True
        if all("id" in places([end]) for end in ends):
            return True
        if _resembles_data(rows):
            return False
        are_numbers = set(map(_shape, below)) == {"0"}
        if below and all(map(_has_digit, below)) and (are_numbers or not _has_digit("".join(ends))):
            return True
        if self.expected.is_node:
            return not any(map(self.expected.is_node, ends))
        raise InputError(
            f"{self.url} starts with {listed(ends)}, which may be column names or an edge. "
            "Say which with --edge-header yes or --edge-header no."
        )

    def _refuse_lower_header(self, rows: list[_Row]) -> None:
        """A title that holds a number resembles an edge, and would hide the header below it."""
        numbered = [all(map(str.isdigit, row.cells[:2])) for row in rows]
        first = numbered.index(True) if any(numbered) else 0
        ends = rows[first - 1].cells[:2]
        if first > 1 and all(numbered[first:]) and not _has_digit("".join(ends)):
            raise InputError(
                f"{self.url} has {listed(ends)} on line {rows[first - 1].line}, above rows of "
                f"numbers. If they are column names, give them with {self.expected.flags}. If "
                "every line is an edge, pass --edge-header no."
            )

    def _header_at(self, separator: str, rows: list[_Row], top: int) -> Header:
        row, below = rows[top], rows[top + 1 :]
        names = row.cells[: row.length]
        if self._has_row_names(rows[top:]):
            names.insert(0, "")
        if len(below) > 1 and (least := min(each.length for each in below)) > len(names):
            raise InputError(
                f"{self.url}: the header on line {row.line} has {len(names):,} names, and the rows "
                f"have {least:,} cells. Name every column, and quote any cell that holds "
                f"{shown(separator)}."
            )
        if self.expected.by_position and names[1:] and folded(names[0]) == folded(names[1]):
            names[1] = f"{names[0]} 2"  # Some edge lists call both ends node_id.
        return Header(separator, tuple(names), self.lines[row.line - 1], row.line, titles=top)

    def _no_header(self, separator: str, rows: list[_Row]) -> Header:
        widths = {len(row.cells) for row in rows}
        are_numbers = all(cell.isdigit() for row in rows for cell in row.cells[:2])
        if self.expected.by_position and are_numbers and len(widths) >= _ADJACENCY_WIDTHS:
            raise InputError(
                f"{self.url} has rows of {min(widths):,} to {max(widths):,} cells, like adjacency "
                "lists. Write one edge a row: the first id of a list, and each of the others."
            )
        header = Header(separator, by_position(_width(rows)))
        # Above rows of numbers, a line such as `#FromNode ToNode` is a title.
        above = self.lines[: rows[0].line - 1]
        titles = sum(bool(re.fullmatch(hashed_row(_width(rows)), line.strip())) for line in above)
        if are_numbers and 0 < titles <= _MOST_TITLE_ROWS and self.separator != " ":
            return replace(header, start=len(above), titles=titles)
        return header

    def _unnamed(self, rows: list[_Row]) -> InputError:
        """Return advice that loses no row, as naming a cell of data as a column would."""
        first, expected = rows[0].cells, self.expected
        is_edge_list = len(expected.names[0]) == 2
        option = f"{expected.flags}, as in 'column 1'" if is_edge_list else "--id-column 'column 1'"
        advice = f"name its {len(first):,} columns by position: pass {option}."
        if _has_digit(first[0]) and _shape(first[0]) in {_shape(row.cells[0]) for row in rows[1:]}:
            return InputError(
                f"{self.url} seems to have no header: it starts {listed(first)}. So {advice}"
            )
        return InputError(f"{expected.missed(self.url, first)} If the file has no header, {advice}")


def _sniff_separator(url: str, lines: Sequence[str]) -> str:
    with open_duckdb(None, 0, url) as db:
        sample = db.folder / "sample.csv"
        sample.write_text("\n".join(lines), encoding="utf-8")
        return db.sniff(sample, "Delimiter", "comment = ''") or ""


def _width(rows: list[_Row]) -> int:
    """Return the commonest number of cells in a row, or the greatest of equally common ones."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width))


def _ids_below(rows: list[_Row]) -> list[str]:
    others = (row for row in rows[1:] if row.cells != rows[0].cells)
    return [end for row in others for end in row.cells[:2] if end]


def _resembles_data(rows: list[_Row]) -> bool:
    """Return whether the first row's ends look like the ids below them."""
    ends, below = rows[0].cells[:2], _ids_below(rows)
    is_numbered_pair = re.fullmatch(r"(\D\D+)(0\n\1[1]|1\n\1[2])", "\n".join(ends))  # user1, user2
    if is_numbered_pair and set(ends).isdisjoint(below):
        return False
    shapes = set(map(_shape, below))
    return any(end.isdigit() or _shape(end) in shapes for end in ends)


def _shape(cell: str) -> str:
    """Return a cell with its serial numbers masked, so that acct-17 and acct-4f2 look alike."""
    return re.sub(r"[\da-fA-F-]+", lambda run: "0" if _has_digit(run[0]) else run[0], cell)


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))
