"""Several labels in one column: lists, cells such as a|b, or a row for each label."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.base import MAX_LABELS, Labels
from satg_scale.data.encoders.cells import MISSING, is_among
from satg_scale.data.encoders.tags import SEPARATORS, split_tags
from satg_scale.data.labels.placement import ExampleIndex
from satg_scale.data.variants import SYMBOL_LETTERS, canonical, variants
from satg_scale.data.wording import folded, listed
from satg_scale.errors import InputError

TagBatches = Iterator[tuple[np.ndarray, pa.Array]]  # examples, and a text or list for each

_MOST_CELLS = 20_000  # So many distinct cells show whether spaces lie between labels.
_BRACKETED = r"^\[.*\]$"
_FRACTION = re.compile(r"-?\d*\.\d+(e[-+]?\d+)?")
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


def without_missing(placement: ExampleIndex, key: str) -> TagBatches:
    options = placement.table.options
    usual = MISSING - set(map(folded, options.keep_class))
    words = [*usual, *options.missing_value]
    for examples, cells in placement.read(key):
        given = cells.is_valid()
        if pa.types.is_string(cells.type):
            given = pc.and_not(given, is_among(cells, words))
        yield examples[given.to_numpy(zero_copy_only=False)], cells.filter(given)


def likely_separator(cells: Collection[str]) -> str | None:
    """Return the mark that cuts these distinct cells into parts which recur, as labels would."""
    for mark in SEPARATORS:
        lists = [[part.strip() for part in cell.split(mark)] for cell in cells if mark in cell]
        parts = {part for each in lists for part in each}
        if not parts.isdisjoint(cells) or len(parts) < len(lists):
            return mark
    return " " if _are_lists_of_words(cells) else None


def _are_lists_of_words(cells: Collection[str]) -> bool:
    """The words of a name such as "strongly agree" do not all stand alone, or mix freely."""
    words = {word for cell in cells if " " in cell for word in cell.split()}
    phrases = sum(" " in cell for cell in cells)
    return bool(words) and (words <= set(cells) or phrases >= 2 * len(words))


def read_tags(
    read: Callable[[], TagBatches], examples: int, where: str, kept: Collection[str] = ()
) -> Labels:
    """Give an example the labels that it lists, and none of the others.

    Lists of zeros and ones, all pairs or all longer, are rows of a label matrix instead. The
    `kept` labels are neither cut at their spaces nor merged with other spellings.
    """
    separator = _separator(read, kept)
    names, lengths = set[str](), set[int]()
    for _, cells in read():
        counts, tags = split_tags(cells, separator)
        lengths.update(np.unique(counts).tolist())
        names.update(name for name in tags.unique().to_pylist() if name)
        if len(names) > MAX_LABELS:
            break
    are_vectors = min(lengths, default=0) > 2 or lengths == {2}
    are_flags = are_vectors and set(map(str.lower, names)) <= _FLAGS.keys()
    if are_vectors and len(lengths) == 1:
        _refuse_fractions(names, where, kept)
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
    spellings = sorted(names, key=int) if whole else sorted(names)
    usual = _usual_spellings(spellings, kept)
    ordered = list(dict.fromkeys(usual))
    columns = pc.index_in(pa.array(usual), pa.array(ordered))
    values = np.full((examples, len(ordered)), np.nan, np.float16)
    for rows, cells in read():
        values[rows] = np.nan_to_num(values[rows])
        counts, tags = split_tags(cells, separator)
        codes = columns.take(pc.index_in(tags, pa.array(spellings))).fill_null(-1).to_numpy()
        values[rows.repeat(counts)[codes >= 0], codes[codes >= 0]] = 1
    return Labels.of_values("multilabel", values, [int(n) if whole else n for n in ordered])


def _refuse_fractions(names: set[str], where: str, kept: Collection[str]) -> None:
    """Lists of one length that hold fractions are probabilities or measurements."""
    fractions = sorted(filter(_FRACTION.fullmatch, names))
    if 2 * len(fractions) >= max(len(names), 1) and names.isdisjoint(kept):
        raise InputError(
            f"{where} has lists of numbers such as {listed(fractions[:3])}. Give their argmax, "
            "lists of 0 and 1, or one number for each node. If each number names a label, pass "
            f"--keep-class={fractions[0]}."
        )


def _usual_spellings(names: list[str], kept: Collection[str]) -> list[str]:
    """Return each name as the first of its spellings."""
    apart = set(map(canonical, kept))
    first: dict[str, str] = {}
    for group in variants(names):
        word = canonical(group[0])
        if word not in apart and len(word) > SYMBOL_LETTERS:
            first |= dict.fromkeys(group, group[0])
    return [first.get(name, name) for name in names]


def _of_flags(batches: TagBatches, separator: str, examples: int, width: int) -> Labels:
    values = np.full((examples, width), np.nan, np.float16)
    for rows, cells in batches:
        places = pc.index_in(pc.utf8_lower(split_tags(cells, separator)[1]), pa.array(list(_FLAGS)))
        flags = pa.array(list(_FLAGS.values())).take(places).to_numpy(zero_copy_only=False)
        values[rows] = flags.reshape(-1, width)
    return Labels.of_values("multilabel", values, list(range(width)))


def _separator(read: Callable[[], TagBatches], kept: Collection[str]) -> str:
    for mark in SEPARATORS:
        texts = (cells for _, cells in read() if pa.types.is_string(cells.type))
        if any(pc.match_substring(cells, mark).true_count for cells in texts):
            return mark
    return " " if holds_lists(cells for _, cells in read()) or _is_spaced(read(), kept) else "|"


def _is_spaced(batches: TagBatches, kept: Collection[str]) -> bool:
    """Return whether spaces lie between labels. With a row for each label, they lie within."""
    distinct: set[str] = set()
    for examples, cells in batches:
        if len(np.unique(examples)) < len(examples) or not pa.types.is_string(cells.type):
            return False
        distinct.update(cells.unique()[:_MOST_CELLS].to_pylist())
        if len(distinct) > _MOST_CELLS:
            break
    return not any(" " in name for name in kept) and _are_lists_of_words({*distinct, *kept})
