"""Several labels in one column: lists, cells such as a|b, or a row for each label."""

import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.base import MAX_LABELS, Labels
from satg_scale.data.encoders.cells import MISSING
from satg_scale.data.placement import Placement
from satg_scale.data.wording import folded
from satg_scale.errors import InputError

TagBatches = Iterator[tuple[np.ndarray, pa.Array]]  # examples, and a text or list for each

_BRACKETED = r"^\[.*\]$"
_FLAGS = {"0": 0.0, "false": 0.0, "1": 1.0, "true": 1.0, "nan": np.nan}


def holds_lists(chunks: Iterable[pa.Array]) -> bool:
    """Return whether a column holds lists, or only text such as ['a', 'b']."""
    filled = False
    for cells in chunks:
        if pa.types.is_list(cells.type):
            return True
        if pc.match_substring_regex(cells, _BRACKETED).false_count:
            return False
        filled = filled or cells.null_count < len(cells)
    return filled


def without_missing(placement: Placement, key: str) -> TagBatches:
    words = pa.array([*MISSING, *map(folded, placement.table.options.missing_value)])
    for examples, cells in placement.read(key):
        given = cells.is_valid()
        if pa.types.is_string(cells.type):
            given = pc.and_not(given, pc.is_in(pc.utf8_lower(cells), words))
        yield examples[given.to_numpy(zero_copy_only=False)], cells.filter(given)


def read_tags(read: Callable[[], TagBatches], examples: int, where: str) -> Labels:
    """Give an example the labels that it lists, and none of the others.

    Lists of three or more zeros and ones are rows of a label matrix instead.
    """
    separator = _separator(read)
    names, lengths = set[str](), set[int]()
    for _, cells in read():
        counts, tags = _split(cells, separator)
        lengths.update(np.unique(counts).tolist())
        names.update(name for name in tags.unique().to_pylist() if name)
        if len(names) > MAX_LABELS:
            break
    are_flags = set(map(str.lower, names)) <= _FLAGS.keys() and min(lengths, default=0) > 2
    if (max(lengths) if are_flags else len(names)) > MAX_LABELS:
        raise InputError(f"{where} has over {MAX_LABELS:,} labels, the limit. Leave out rare ones.")
    if are_flags:
        if len(lengths) > 1:
            raise InputError(
                f"{where} has lists of 0 and 1, from {min(lengths)} to {max(lengths)} long. "
                "Make them equal."
            )
        return _of_flags(read(), separator, examples, max(lengths))
    if not names:
        raise InputError(f"{where} lists no label. Check --label-column.")

    whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in names)
    ordered = sorted(names, key=int) if whole else sorted(names)
    values = np.full((examples, len(names)), np.nan, np.float16)
    for rows, cells in read():
        values[rows] = np.nan_to_num(values[rows])
        counts, tags = _split(cells, separator)
        codes = pc.index_in(tags, pa.array(ordered)).fill_null(-1).to_numpy()
        values[rows.repeat(counts)[codes >= 0], codes[codes >= 0]] = 1
    return Labels.of_values("multilabel", values, [int(n) if whole else n for n in ordered])


def _of_flags(batches: TagBatches, separator: str, examples: int, width: int) -> Labels:
    values = np.full((examples, width), np.nan, np.float16)
    for rows, cells in batches:
        places = pc.index_in(pc.utf8_lower(_split(cells, separator)[1]), pa.array(list(_FLAGS)))
        flags = pa.array(list(_FLAGS.values())).take(places).to_numpy(zero_copy_only=False)
        values[rows] = flags.reshape(-1, width)
    return Labels.of_values("multilabel", values, list(range(width)))


def _separator(read: Callable[[], TagBatches]) -> str:
    for mark in "|;,":
        texts = (cells for _, cells in read() if pa.types.is_string(cells.type))
        if any(pc.match_substring(cells, mark).true_count for cells in texts):
            return mark
    return " " if holds_lists(cells for _, cells in read()) else "|"


def _split(cells: pa.Array, separator: str) -> tuple[np.ndarray, pa.Array]:
    """Return how many tags each cell has, and all of them, without quotes or a trailing ".0"."""
    if pa.types.is_string(cells.type):
        cells = pc.split_pattern(pc.utf8_trim(cells, "[]"), separator)
    tags = pc.utf8_trim(cells.flatten(), " '\"")
    counts = pc.list_value_length(cells).to_numpy()
    return counts, pc.replace_substring_regex(tags, r"^(-?\d+)\.0+$", r"\1")
