"""Finding the separator and the header in the first lines of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from satg_scale.errors import InputError
from satg_scale.sources.tables.database import shown

SEPARATORS = "\t;|, "  # the likelier a mark is to stand inside a cell, the later it is tried
_MOST_TITLE_ROWS = 20
_NUMBERED_PAIR = re.compile(r"(\D\D+)(0\n\1[1]|1\n\1[2])")  # such as user1 and user2


@dataclass(frozen=True)
class TextLayout:
    separator: str
    names: tuple[str, ...]
    start: int  # the number of lines before the data
    header: str | None  # the line of names, as written
    titles: int = 0  # rows above the header


@dataclass(frozen=True)
class Expected:
    """What tells a table's header from its data."""

    names: Sequence[Sequence[str]]  # a header holds every name of one of these groups
    flags: str  # the options that give other names
    header: str = "yes"  # "auto" and "no" are for edge lists
    by_position: bool = False  # other names will do: the first two columns are the endpoints
    is_node: Callable[[str], bool] | None = None

    def missed(self, table: str, names: Sequence[str]) -> InputError:
        return InputError(
            f"{table} has no column {' and '.join(map(shown, self.names[0]))}; it has "
            f"{listed(names)}. Name the right one with {self.flags}, or add a header line."
        )


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    end: int  # the number of lines up to and including this row


def folded(name: str) -> str:
    """The form in which column names are compared."""
    return name.strip().casefold()


def listed(names: Sequence[object], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(shown, names[:most])) + more


def no_data(separator: str) -> str:
    """A pattern for blank and comment lines. `#tag,b` is data: ids may start with a hash."""
    spaces = rf"[ \t\x1a{separator}]*"
    blank = rf'{spaces}(?:" *"{spaces})*'  # a lone quote closes a cell of several lines
    if separator == " ":
        return rf"{blank}|#.*|%(?:[ %].*)?"
    return rf"{blank}|#(?:[ #].*|[^\n{separator}]*)|%(?:[ %].*)?"


def find_layout(url: str, lines: list[str], expected: Expected) -> TextLayout:
    readings = {separator: list(_rows(lines, separator)) for separator in SEPARATORS}
    if expected.header != "no":
        for separator, rows in readings.items():
            for titles, row in enumerate(rows[:_MOST_TITLE_ROWS]):
                names = set(map(folded, row.cells))
                if any(names.issuperset(map(folded, group)) for group in expected.names):
                    alone = len(row.cells) == 1
                    return _headed("," if alone else separator, lines, row, titles)

    separator = next((s for s, rows in readings.items() if _splits_most(rows)), ",")
    rows = readings[separator]
    if not rows:
        if expected.by_position:
            return _bare(separator, 2)
        raise InputError(f"{url} is empty. Export it again, with a header line.")
    width = _width(rows)
    full = (i for i, row in enumerate(rows) if len(row.cells) == width and _filled(row) > 1)
    first = next(full, 0)
    if not expected.by_position:
        raise expected.missed(url, rows[first].cells)
    if width < 2:
        raise InputError(
            f"{url} has one column, starting {shown(rows[0].cells[0])}. An edge needs two, "
            "separated by commas, semicolons, tabs, bars or spaces."
        )
    if expected.header == "yes" or (
        expected.header == "auto" and _is_header(url, rows[first:], expected)
    ):
        return _headed(separator, lines, rows[first], first)
    return _bare(separator, width)


def _rows(lines: list[str], separator: str) -> Iterator[_Row]:
    skip = re.compile(no_data(separator))
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    kept = ("" if skip.fullmatch(line) else line + "\n" for line in lines)
    reader = csv.reader(kept, delimiter=separator, skipinitialspace=True)
    try:
        for cells in filter(None, reader):
            yield _Row([cell.strip() for cell in cells], reader.line_num)
    except csv.Error:  # a cell too long for the csv module, which no header holds
        return


def _splits_most(rows: list[_Row]) -> bool:
    return 2 * sum(len(row.cells) > 1 for row in rows) > len(rows)


def _width(rows: list[_Row]) -> int:
    """The commonest number of cells in a row; of equally common ones, the greatest."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _filled(row: _Row) -> int:
    return sum(map(bool, row.cells))


def _headed(separator: str, lines: list[str], row: _Row, titles: int) -> TextLayout:
    last = max(i for i, name in enumerate(row.cells) if name)
    return TextLayout(separator, tuple(row.cells[: last + 1]), row.end, lines[row.end - 1], titles)


def _bare(separator: str, width: int) -> TextLayout:
    return TextLayout(separator, tuple(f"column {i + 1}" for i in range(width)), 0, None)


def _is_header(url: str, rows: list[_Row], expected: Expected) -> bool:
    """Whether the first row of an edge list names its columns. Refuses to guess."""
    first = rows[0].cells
    ends = first[:2]
    if not first[0]:  # the unnamed index that pandas writes
        return True
    below = [end for row in rows[1:] if row.cells != first for end in row.cells[:2] if end]
    shapes = set(map(_shape, below))
    alike = any(_shape(end) in shapes or end.isdigit() for end in ends)
    if alike and (set(ends) & set(below) or not _NUMBERED_PAIR.fullmatch("\n".join(ends))):
        return False
    if below and all(map(_has_digit, below)) and (shapes == {"0"} or not _has_digit(ends)):
        return True
    if expected.is_node:
        return not any(map(expected.is_node, ends))
    raise InputError(
        f"{url} starts with {listed(ends)}, which may be column names or an edge. "
        "Say which with --edge-header yes or --edge-header no."
    )


def _shape(cell: str) -> str:
    """A cell with its serial numbers masked, so that acct-17 and acct-4f2 look alike."""
    return re.sub(r"[\da-fA-F-]+", lambda run: "0" if _has_digit(run[0]) else run[0], cell)


def _has_digit(text: Sequence[str]) -> bool:
    return any(character.isdigit() for character in "".join(text))
