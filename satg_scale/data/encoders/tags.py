"""Cells that hold several values: lists, or texts such as a|b and ['a', 'b']."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.encoders.cells import CellParser

SEPARATORS = "|;,"  # The first that a column holds is its separator.
_SET_OR_TUPLE = r"""^(?:\{(.*)\}|\((['"\d].*?),?\)|(?:set)?\(\))$"""
_ALL_QUOTED = r"""^(?:(?:'[^']*'|"[^"]*")[\s,]*)+$"""
_BETWEEN_QUOTES = r"""['"][\s,]+['"]"""  # NumPy prints an array without commas.
_CUT = "\x1f"
_LONGEST_TAG = 4  # words, on average. Longer pieces are the clauses of a text.


def split_tags(cells: pa.Array, separators: str) -> tuple[np.ndarray, pa.Array]:
    """Return how many tags each cell has, and all of them, without quotes or a trailing ".0"."""
    if pa.types.is_string(cells.type):
        cells = _cut(cells, separators)
    tags = pc.utf8_trim(cells.flatten().cast(pa.string()), " '\"")
    counts = pc.list_value_length(cells).fill_null(0).to_numpy()
    return counts, pc.replace_substring_regex(tags, r"^(-?\d+)\.0+$", r"\1")


def _cut(texts: pa.Array, separators: str) -> pa.Array:
    """Cut texts into lists. Where each value is quoted, a separator within one is kept."""
    inside = pc.utf8_trim(pc.replace_substring_regex(texts, _SET_OR_TUPLE, r"\1\2"), "[]")
    marked = pc.if_else(
        pc.match_substring_regex(inside, _ALL_QUOTED),
        pc.replace_substring_regex(inside, _BETWEEN_QUOTES, _CUT),
        pc.replace_substring_regex(inside, f"[{separators}]", _CUT),
    )
    return pc.split_pattern(marked, _CUT)


def tags_in(
    parser: CellParser, chunk: pa.Array, separators: str
) -> tuple[np.ndarray, pa.Array, np.ndarray]:
    """Return each tag's row, the tags, and a mask of the cells that are missing."""
    if not (pa.types.is_list(chunk.type) and not pa.types.is_nested(chunk.type.value_type)):
        chunk = parser.text(chunk)
    counts, tags = split_tags(chunk, separators)
    missing = chunk.is_null().to_numpy(zero_copy_only=False)
    return np.arange(len(chunk)).repeat(counts), parser.text(tags), missing


def separators_in(texts: list[str]) -> str:
    """Return the separator that these texts use, or all of them if they use none."""
    used = (mark for mark in SEPARATORS if any(mark in text for text in texts))
    return next(used, SEPARATORS)


def are_tags(texts: list[str]) -> bool:
    """Return whether a column's commonest texts can only be sets of short values.

    They are written as lists; or they are not all pairs, and a value may stand first or later. So
    "Paris, France" and "JFK|LAX", whose places have meanings, stay whole.
    """
    if texts and all(text.startswith(("['", '["', "[]")) and text.endswith("]") for text in texts):
        return True
    separator = separators_in(texts)
    cells = [[piece.strip() for piece in text.split(separator)] for text in texts]
    pieces = [piece for cell in cells for piece in cell]
    if set(map(len, cells)) <= {2}:
        return False
    if sum(len(piece.split()) for piece in pieces) > _LONGEST_TAG * len(pieces):
        return False
    # "France" may stand alone among addresses, but a bar is seldom anything but a separator.
    firsts = {cell[0] for cell in cells if len(cell) > 1 or separator == "|"}
    movable = firsts & {piece for cell in cells for piece in cell[1:]}
    return len(movable) > 1 and 3 * sum(piece in movable for piece in pieces) >= len(pieces)
