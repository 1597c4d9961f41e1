"""Telling titles, the header and the data apart in the first rows of a text table.

DuckDB splits the rows, and the separator is the one under which they make a plausible table. Its
sniffer cannot be left to choose: below a title, or with one ragged row, it finds one column.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from satg_scale.data.readers.tables.files.lines import (
    ATTRIBUTES,
    FirstLines,
    Header,
    Row,
    hashed_row,
)
from satg_scale.data.readers.tables.names import HeaderHints, by_position, places
from satg_scale.data.wording import folded, listed, shown
from satg_scale.errors import InputError

_MARKS = ("\t", ";", "|", ",")
_SEPARATORS = (*_MARKS, " ", "::")  # Ids often hold the last two, so any mark comes first.
_MOST_TITLE_ROWS = 20
_ADJACENCY_WIDTHS = 3  # A mistake makes rows of two lengths, and lists of neighbours make more.


def find_headers(parts: Sequence[FirstLines], expected: HeaderHints) -> dict[str, Header]:
    """Return the header of each part of a table. A part that is only a header heads the others."""
    headers = {part.url: _Search(part, expected).named_header() for part in parts}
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
            found[part.url] = _Search(part, expected).other_header()
    return {part.url: found[part.url] for part in parts}


@dataclass(frozen=True)
class _Search:
    file: FirstLines
    expected: HeaderHints

    def named_header(self) -> Header | None:
        """Return the first row that holds the expected names, if there is one."""
        if self.expected.header == "no":
            return None
        groups = [set(map(folded, group)) for group in self.expected.names]
        for separator in self._separators():
            rows = self.file.rows(separator)
            for top, row in enumerate(rows[:_MOST_TITLE_ROWS]):
                is_named = any(map(set(places(row.cells)).issuperset, groups))
                if is_named and (len(row.cells) > 1 or separator == ","):
                    return self._header_at(separator, rows, top)
        return None

    def other_header(self) -> Header:
        """Return the header of a file without the expected names, which may have no header."""
        expected, url, lines = self.expected, self.file.url, self.file.lines
        ends = [re.search(ATTRIBUTES, line) for line in lines if line.strip() and line[0] != "#"]
        if expected.by_position and ends and ends[0] and all(ends):
            return Header(ends[0][1], by_position(2), has_attributes=True)

        separator = self._separator_of_ids()
        rows = self.file.rows(separator)
        if not rows and expected.by_position and any(map(str.strip, lines)):
            # It has only comments, unless they are rows, which is checked at their width.
            widths = [len(line.split()) for line in lines if re.match(r"#[^\s#]", line)]
            return Header(" ", by_position(max([2, *widths])))
        if not rows:
            raise InputError(f"{url} is empty. Export it again.")
        if expected.headless and not expected.by_position:
            return self._no_header(separator, rows)

        top = _first_full_row(rows)
        if not expected.by_position:
            raise self._unnamed(rows[top:])
        if _width(rows) < 2:
            raise InputError(
                f"{url} has one column, starting {shown(rows[0].cells[0])}. An edge needs "
                "two. Name the character between them with --separator."
            )
        if expected.header == "no":
            return self._no_header(separator, rows)
        if expected.header == "yes" or _has_row_names(rows) or self._is_header(rows[top:]):
            return self._header_at(separator, rows, top)
        self._refuse_lower_header(rows)
        return self._no_header(separator, rows)

    def _separators(self) -> list[str]:
        """Return those that occur, with the user's first. One column is split at commas."""
        text = "".join(self.file.lines) + ","
        return [each for each in (self.file.separator, *_SEPARATORS) if each and each in text]

    def _separator_of_ids(self) -> str:
        """Return the separator that splits most rows, and leaves no other mark in their ids."""
        marks: dict[str, list[Row]] = {}
        for separator in self._separators():
            if marks and separator not in _MARKS:
                break
            rows = self.file.rows(separator)
            if 2 * sum(len(row.cells) > 1 for row in rows) > len(rows):
                if separator in (self.file.separator, "\t", " ", "::"):
                    return separator
                marks[separator] = [row for row in rows[_first_full_row(rows) :] if row.cells[1:]]
        if not marks:
            return ","
        rows = next(iter(marks.values()))
        if all(re.fullmatch(r" *\d+ +\d+ +-?\d+,\d+ *", row.text) for row in rows):
            return " "  # The commas in `1 2 0,5` are decimal.

        def clean_rows(mark: str) -> int:
            ids = ("".join(row.cells[: len(self.expected.names[0])]) for row in marks[mark])
            return sum(map(marks.keys().isdisjoint, ids))

        best = max(marks, key=clean_rows)
        if len(marks) > 1 and not clean_rows(best):
            raise InputError(
                f"{self.file.url} starts with {shown(rows[0].text)}, and could be split at any of "
                f"{listed(list(marks))}. Say which with --separator."
            )
        return best

    def _is_header(self, rows: list[Row]) -> bool:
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
            f"{self.file.url} starts with {listed(ends)}, which may be column names or an edge. "
            "Say which with --edge-header yes or --edge-header no."
        )

    def _refuse_lower_header(self, rows: list[Row]) -> None:
        """A title that holds a number resembles an edge, and would hide the header below it."""
        numbered = [all(map(str.isdigit, row.cells[:2])) for row in rows]
        first = numbered.index(True) if any(numbered) else 0
        ends = rows[first - 1].cells[:2]
        if first > 1 and all(numbered[first:]) and not _has_digit("".join(ends)):
            raise InputError(
                f"{self.file.url} has {listed(ends)} on line {rows[first - 1].line}, above rows of "
                f"numbers. If they are column names, give them with {self.expected.flags}. If "
                "every line is an edge, pass --edge-header no."
            )

    def _header_at(self, separator: str, rows: list[Row], top: int) -> Header:
        above, row, below = rows[:top], rows[top], rows[top + 1 :]
        names = list(row.cells) if _has_side_notes(row, below) else row.cells[: row.length]
        if _has_row_names(rows[top:]):
            names.insert(0, "")
        if len(below) > 1 and (least := min(each.length for each in below)) > len(names):
            raise InputError(
                f"{self.file.url}: the header on line {row.line} has {len(names):,} names, and the "
                f"rows have {least:,} cells. Name every column, and quote any cell that holds "
                f"{shown(separator)}."
            )
        if self.expected.by_position and names[1:] and folded(names[0]) == folded(names[1]):
            names[1] = f"{names[0]} 2"  # Some edge lists call both ends node_id.
        titles = tuple(each.text for each in above)
        header = Header(separator, tuple(names), row.text, row.line, titles)
        keys = (places(names).get(folded(group[0])) for group in self.expected.names)
        key = next(filter(None, keys), 0)
        if data := next((each for each in above if _is_like(each, below or above, key)), None):
            question = (
                f"{self.file.url}: line {data.line}, {shown(data.text)}, is like a row of data, "
                f"but the header is on line {row.line}. Move the header to the top, or remove the "
                "titles above it."
            )
            if self.expected.by_position:
                question += " If every line is an edge, pass --edge-header no."
            return replace(header, question=question)
        return header

    def _no_header(self, separator: str, rows: list[Row]) -> Header:
        widths = {len(row.cells) for row in rows}
        are_numbers = all(cell.isdigit() for row in rows for cell in row.cells[:2])
        if self.expected.by_position and are_numbers and len(widths) >= _ADJACENCY_WIDTHS:
            raise InputError(
                f"{self.file.url} has rows of {min(widths):,} to {max(widths):,} cells, like "
                "adjacency lists. Write one edge a row: the first id of a list, and each of the "
                "others."
            )
        header = Header(separator, by_position(_width(rows)))
        # Above rows of numbers, `#FromNode ToNode` and `#Nodes: 3` are titles, and `#tag 3` is not.
        above = self.file.lines[: rows[0].line - 1]
        titles = [line for line in above if re.fullmatch(hashed_row(_width(rows)), line.strip())]
        has_id = any(re.match(r"#\d|#\S*[^\s:]\s+\d", line) for line in titles)
        if are_numbers and titles and not has_id and self.file.separator != " ":
            return replace(header, start=len(above), titles=tuple(titles))
        return header

    def _unnamed(self, rows: list[Row]) -> InputError:
        """Return advice that loses no row, as naming a cell of data as a column would."""
        first, expected, url = rows[0].cells, self.expected, self.file.url
        is_edge_list = len(expected.names[0]) == 2
        option = f"{expected.flags}, as in 'column 1'" if is_edge_list else "--id-column 'column 1'"
        advice = f"name its {len(first):,} columns by position: pass {option}."
        if _has_digit(first[0]) and _shape(first[0]) in {_shape(row.cells[0]) for row in rows[1:]}:
            return InputError(
                f"{url} seems to have no header: it starts {listed(first)}. So {advice}"
            )
        return InputError(f"{expected.missed(url, first)} If the file has no header, {advice}")


def _first_full_row(rows: list[Row]) -> int:
    """Return the place of the first row that is not a title."""
    if _has_row_names(rows):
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


def _has_row_names(rows: list[Row]) -> bool:
    """R's write.table starts each row with a quoted name, for which the header has no cell."""
    return (
        len(rows) > 1
        and all(row.text.startswith('"') for row in rows[:2])
        and all(len(row.cells) == len(rows[0].cells) + 1 for row in rows[1:])
        and any(row.cells[-1] for row in rows[1:])
    )


def _has_side_notes(header: Row, below: list[Row]) -> bool:
    """Return whether a spreadsheet has cells beside its table, beyond an empty column."""
    if any(len(row.cells) != len(header.cells) for row in below):
        return False
    longer = [row for row in below if row.length > header.length]
    return bool(longer) and not any(row.cells[header.length] for row in longer)


def _width(rows: list[Row]) -> int:
    """Return the commonest number of cells in a row, or the greatest of equally common ones."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width))


def _is_like(row: Row, data: list[Row], key: int) -> bool:
    """Return whether a row has the data's width, kind of id, and mostly its kinds of cell."""

    def kind(cell: str) -> tuple[bool, bool, bool]:
        return _has_digit(cell), any(map(str.isalpha, cell)), " " in cell

    width = _width(data)
    if len(row.cells) != width or sum(map(bool, row.cells)) < min(width, 2):
        return False
    usual = {(place, kind(cell)) for each in data for place, cell in enumerate(each.cells)}
    alike = [place for place, cell in enumerate(row.cells) if (place, kind(cell)) in usual]
    return key in alike and 2 * len(alike) > width


def _ids_below(rows: list[Row]) -> list[str]:
    others = (row for row in rows[1:] if row.cells != rows[0].cells)
    return [end for row in others for end in row.cells[:2] if end]


def _resembles_data(rows: list[Row]) -> bool:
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
