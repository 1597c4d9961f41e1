"""Quoted cells of several lines, and stray quotes that would make one cell of several rows."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from satg_scale.data.duck import MAX_ROW_BYTES

BREAK = "\r"  # It stands for a line break inside a cell. Decoded text has none of its own.

_OTHER_BYTES = bytes(set(range(256)) - set(b'"\n'))
_SAMPLE = 2**11


@dataclass
class Quoting:
    """How a file uses quotes."""

    has_backslashes: bool = False
    is_unclosed: bool = False  # A tab-separated cell starts with a quote and does not end with one.
    long_rows: int = 0  # These have several lines.
    merged_rows: int = 0  # Of those, these have lines that could each be a row.
    first_merged: str = ""
    ends_in_cell: bool = False

    @property
    def merges_rows(self) -> bool:
        """Among many cells of several lines, a few will resemble rows by chance."""
        return 2 * self.merged_rows > self.long_rows

    def add(self, later: "Quoting") -> None:
        """Take in what was seen in the next piece of the file."""
        self.has_backslashes |= later.has_backslashes
        self.is_unclosed |= later.is_unclosed
        self.long_rows += later.long_rows
        self.merged_rows += later.merged_rows
        self.first_merged = self.first_merged or later.first_merged

    def whole_rows(self, blocks: Iterable[str], separator: str, width: int) -> Iterator[str]:
        """Yield the blocks with a row a line. Each starts and ends with a line feed."""
        block = unfinished = ""
        for block in blocks:
            if unfinished:
                block, unfinished = unfinished + block[1:], ""
            if '"' not in block:
                yield block
                continue
            if _may_span_lines(block):
                block = _join_lines(block, separator)
            self.has_backslashes |= "\\" in block and '\\"' in block
            self.is_unclosed |= separator == "\t" and _has_unclosed_quote(block)
            end = block.rfind("\n")
            if block.endswith(BREAK) and len(block) - end < MAX_ROW_BYTES:
                block, unfinished = block[: end + 1], block[end:]
            if BREAK in block:
                self._count_long_rows(block, separator, width)
            yield block
        self.ends_in_cell = block.endswith(BREAK) or bool(unfinished)
        yield unfinished  # DuckDB gives the line of a quote that is never closed.

    def _count_long_rows(self, block: str, separator: str, width: int) -> None:
        for row in (row for row in block.split("\n") if BREAK in row):
            lines = [line for line in row.split(BREAK) if line]
            self.long_rows += 1
            if _are_rows(lines, separator, width):
                self.merged_rows += 1
                self.first_merged = self.first_merged or lines[0]


def _may_span_lines(text: str) -> bool:
    """Return whether any line has an odd number of quotes."""
    marks = text.encode().translate(None, _OTHER_BYTES)
    return marks.count(b'"') != 2 * marks.count(b'""')


def _join_lines(block: str, separator: str) -> str:
    """Return a block with BREAK for each line feed inside quotes. A comment opens no quote."""
    mark = re.escape(separator[0])
    inside = rf'[^"\\]++|""|\\"(?![\n{mark}])|\\'
    cell = rf'[\n{mark}](?:(?<=\n)[#%] .*| ?"(?:{inside})*+)'
    return re.sub(cell, lambda found: found[0][0] + found[0][1:].replace("\n", BREAK), block)


def _are_rows(lines: list[str], separator: str, width: int) -> bool:
    """Return whether nearly every line has a row's separators, apart from the commas of prose."""
    is_spaced = lines[0].partition('"')[0].endswith(f"{separator} ")
    bare = lines if is_spaced else [line.replace(f"{separator} ", "") for line in lines]
    rows = sum(width - 1 <= line.count(separator) <= width for line in bare)
    return 3 * rows > 2 * len(lines)


def _has_unclosed_quote(block: str) -> bool:
    sample = block[: block.rfind("\n", 0, _SAMPLE) + 1]
    rows = sample.count("\n") - 1
    if 0 < rows <= sample.count('"\t') + sample.count('"\n'):
        block = sample  # The writer quotes cells in every row, and a search of them all is slow.
    return bool(re.search(r'"(?<=[\t\n]")(?![^\t\n]*" *[\t\n])', block))
