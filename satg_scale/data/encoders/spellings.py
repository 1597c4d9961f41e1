"""Numbers and dates written in a local way, where a whole column allows one reading only."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from satg_scale.data.encoders.cells import CellError, CellParser

Spelling = dict[str, str]  # an option's name and value, which the column's encoder keeps
Chunks = Callable[[], Iterable[pa.Array]]

_DAYS = [
    *(mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *(form.replace("%b", month) for month in ("%b", "%B") for form in ("%d %b %Y", "%d-%b-%Y")),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y", "%Y.%m.%d"),
]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
DATE_FORMATS = ["\n".join(day + time for time in _TIMES) for day in _DAYS]  # patterns, one a line


def read_scalars(parser: CellParser, chunks: Chunks, kind: str) -> tuple[np.ndarray, Spelling]:
    """Return a column as float64, and its spelling if the options do not give that."""

    def read(spelling: Spelling) -> np.ndarray:
        spelled = parser.spelled(spelling)
        return np.concatenate([spelled.scalars(chunk, kind, precise=True) for chunk in chunks()])

    try:
        return read({}), {}
    except CellError:
        readings = []
        for spelling in _candidates(parser, kind):
            try:
                readings.append((read(spelling), spelling))
            except CellError:
                continue
    if readings and all(np.array_equal(readings[0][0], v, equal_nan=True) for v, _ in readings):
        return readings[0]
    return read({}), {}  # fails again, at the cell to blame


def may_group_thousands(parser: CellParser, chunks: Chunks) -> bool:
    """Return whether a column that reads as 1.234 also reads as 1234."""
    comma, differs = parser.spelled({"decimal": "comma"}), False
    try:
        for chunk in chunks():
            one, other = parser.scalars(chunk, "number"), comma.scalars(chunk, "number")
            differs |= not np.array_equal(one, other, equal_nan=True)
    except CellError:
        return False
    return differs


def _candidates(parser: CellParser, kind: str) -> list[Spelling]:
    if kind == "number" and parser.options.decimal == "plain":
        return [{"decimal": "point"}, {"decimal": "comma"}]
    if kind == "date" and not parser.options.date_format:
        return [{"date_format": patterns} for patterns in DATE_FORMATS]
    return []
