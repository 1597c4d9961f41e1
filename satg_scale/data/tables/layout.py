"""Finding the separator and the header in the first lines of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from satg_scale.data.tables.duck import shown
from satg_scale.data.tables.names import Expected, by_position, folded, listed, places
from satg_scale.errors import InputError

SEPARATORS = "\t;|, "  # the likelier a mark is to stand inside a cell, the later it is tried
_MOST_TITLE_ROWS = 20
_NUMBERED_PAIR = re.compile(r"(\D\D+)(0\n\1[1]|1\n\1[2])")  # such as user1 and user2
ATTRIBUTES = r"([ \t,;|])\{(?:'.*)?\}$"  # the dictionary that ends each of NetworkX's edges


@dataclass(frozen=True)
class TextLayout:
    separator: str
    names: tuple[str, ...]
    start: int  # the number of lines before the data
    header: str | None  # the line of names, as written
    titles: int = 0  # rows above the header
    hashes: bool = False  # a line such as `#tag b` is data
    attributes: bool = False  # each line ends in ATTRIBUTES


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    end: int  # the number of lines up to and including this row


def separator_of(option: str | None) -> str | None:
    if option is None:
        return None
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(option.lower(), option)
    if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\n\r\0':
        raise InputError(
            f"--separator {shown(option)}: give one ASCII mark other than a quote, such as ';', "
            "or the word tab or space."
        )
    return mark


def no_data(separator: str, hashes: bool) -> str:
    """A pattern for blank and comment lines. `#tag,b` is data: ids may start with a hash."""
    mark = re.escape(separator)
    spaces = rf"[ \t\x1a{mark}]*"
    blank = rf'{spaces}(?:" *"{spaces})*'  # a lone quote closes a cell of several lines
    if hashes:
        return rf"{blank}|#(?:[ #].*)?|%(?:[ %].*)?"
    if separator == " ":
        return rf"{blank}|#.*|%(?:[ %].*)?"
    return rf"{blank}|#(?:[ #].*|[^\n{mark}]*)|%(?:[ %].*)?"


def find_layouts(
    heads: dict[str, list[str]], expected: Expected, given: str | None
) -> dict[str, TextLayout]:
    """Of a table's parts, by their first lines. One that is just a header heads the others."""
    layouts = {}
    for url, lines in heads.items():
        if len(heads) > 1 and len([line for line in lines if line.strip()]) == 1:
            layouts[url] = _named(lines, _readings(lines, given), expected)
    lent = next(filter(None, layouts.values()), None)
    found: dict[str, TextLayout] = {}
    for url in sorted(heads, key=lambda url: -len(heads[url])):
        longest = next(iter(found.values()), None)
        if longest and longest.start == 1 and heads[url] == [longest.header]:
            found[url] = longest
        else:
            found[url] = _find_layout(url, heads[url], expected, given, lent)
    return {url: replace(found[url], hashes=given == " ") for url in heads}


def _find_layout(
    url: str, lines: list[str], expected: Expected, given: str | None, lent: TextLayout | None
) -> TextLayout:
    readings = _readings(lines, given)
    if layout := _named(lines, readings, expected):
        return layout
    if lent:
        return replace(lent, start=0, titles=0)
    if expected.by_position and (layout := _networkx(url, lines, given)):
        return layout

    order = [given or "", " " if _has_comma_weights(lines) else "", *SEPARATORS]
    separator = next((s for s in order if s and _splits_most(readings[s])), ",")
    rows = readings[separator]
    if not rows:
        if expected.by_position and any(map(str.strip, lines)):
            _refuse_hashes(url, lines)
            return _bare(separator, 2)
        raise InputError(f"{url} is empty. Export it again.")
    width = _width(rows)
    if expected.headless and not expected.by_position:
        return _bare(separator, width)
    if expected.by_position and expected.header != "no" and _has_row_names(lines, rows):
        return _headed(separator, lines, rows, 0)
    full = (i for i, row in enumerate(rows) if len(row.cells) == width and _filled(row) > 1)
    first = next(full, 0)
    if not expected.by_position:
        raise _unnamed(url, rows[first:], expected)
    if width < 2:
        _refuse_hashes(url, lines)
        raise InputError(
            f"{url} has one column, starting {shown(rows[0].cells[0])}. An "
            "edge needs two. Name the character between them with --separator."
        )
    if expected.header == "yes" or (
        expected.header == "auto" and _is_header(url, rows[first:], expected)
    ):
        return _headed(separator, lines, rows, first)
    return _bare(separator, width)


def _readings(lines: list[str], given: str | None) -> dict[str, list[_Row]]:
    marks = dict.fromkeys((given or "").strip(" ") + SEPARATORS)
    return {mark: list(_rows(lines, mark, given == " ")) for mark in marks}


def _named(
    lines: list[str], readings: dict[str, list[_Row]], expected: Expected
) -> TextLayout | None:
    """The layout under which some row holds the expected names, or else other tools' for them."""
    if expected.header == "no":
        return None
    for names_of in (lambda cells: set(map(folded, cells)), lambda cells: set(places(cells))):
        for separator, rows in readings.items():
            for titles, row in enumerate(rows[:_MOST_TITLE_ROWS]):
                names = names_of(row.cells)
                if any(names.issuperset(map(folded, group)) for group in expected.names):
                    return _headed("," if len(row.cells) == 1 else separator, lines, rows, titles)
    return None


def _networkx(url: str, lines: list[str], given: str | None) -> TextLayout | None:
    ends = [re.search(ATTRIBUTES, line) for line in lines if line.strip() and line[0] != "#"]
    if not ends or not all(ends) or not ends[0]:
        return None
    separator = ends[0][1]
    rows = list(_rows([re.sub(ATTRIBUTES, "", line) for line in lines], separator, given == " "))
    if odd := next((row for row in rows if len(row.cells) != 2), None):
        raise InputError(
            f"{url}: line {odd.end} does not hold two ids before its attributes. If ids hold "
            "spaces, write the list again with delimiter='\\t'."
        )
    return replace(_bare(separator, 2), attributes=True)


def _has_comma_weights(lines: list[str]) -> bool:
    """As in `1 2 0,5`."""
    rows = (line for line in lines if line.strip() and line[0] not in "#%")
    return all(re.fullmatch(r" *\d+ +\d+ +-?\d+(,\d+)? *", row) for row in rows)


def _has_row_names(lines: list[str], rows: list[_Row]) -> bool:
    """R's write.table starts each row with a quoted name, for which the header has no cell."""
    return (
        len(rows) > 1
        and all(lines[row.end - 1].startswith('"') for row in rows[:2])
        and all(len(row.cells) == len(rows[0].cells) + 1 for row in rows[1:])
        and any(row.cells[-1] for row in rows[1:])
    )


def _refuse_hashes(url: str, lines: list[str]) -> None:
    if sum(bool(re.match(r"#[^\s#]+\s+\S", line)) for line in lines) > 1:
        raise InputError(
            f"{url} has only lines that start with #, as comments do. If they are edges, pass "
            "--separator space."
        )


def _unnamed(url: str, rows: list[_Row], expected: Expected) -> InputError:
    """Naming a cell of a row of data as a column would lose that row."""
    first, ends = rows[0].cells, len(expected.names[0])
    advice = "--id-column 'column 1'" if ends == 1 else f"{expected.flags}, as in 'column 1'"
    advice = f"name columns by position, from 'column 1' to 'column {len(first)}': pass {advice}."
    if _has_digit(first[0]) and _shape(first[0]) in {_shape(row.cells[0]) for row in rows[1:]}:
        return InputError(f"{url} seems to have no header: it starts {listed(first)}. So {advice}")
    missed = expected.missed(url, first)
    return InputError(f"{missed} If the file has no header, {advice}")


def _rows(lines: list[str], separator: str, hashes: bool) -> Iterator[_Row]:
    skip = re.compile(no_data(separator, hashes))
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


def _headed(separator: str, lines: list[str], rows: list[_Row], titles: int) -> TextLayout:
    row = rows[titles]
    last = max(i for i, name in enumerate(row.cells) if name)
    names = [""] * _has_row_names(lines, rows[titles:]) + row.cells[: last + 1]
    return TextLayout(separator, tuple(names), row.end, lines[row.end - 1], titles)


def _bare(separator: str, width: int) -> TextLayout:
    return TextLayout(separator, by_position(width), 0, None)


def _is_header(url: str, rows: list[_Row], expected: Expected) -> bool:
    """Whether the first row of an edge list names its columns. Refuses to guess."""
    first = rows[0].cells
    ends = first[:2]
    if not first[0]:  # the unnamed index that pandas writes
        return True
    if all("id" in places([end]) for end in ends):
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
