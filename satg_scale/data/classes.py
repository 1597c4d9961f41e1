"""Reading one label column as classes, and telling classes from numbers to predict."""

import re
import shlex
import unicodedata
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.base import MAX_CLASSES, UNLABELLED, Labels
from satg_scale.data.database import DataColumn, DataTable
from satg_scale.data.encoders.cells import BOOLEANS, MAYBE_MISSING, MISSING
from satg_scale.data.placement import Placement, distinct_values
from satg_scale.data.summary import Summary
from satg_scale.data.wording import folded, listed, shown
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_WHOLE = re.compile(r"(-?[1-9][0-9]{0,17}|0)(\.0+)?")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
_FRACTION = re.compile(r"[.,]\d*[1-9]|[eE]-")
_FEW_FRACTIONS = 20  # such as ratings by half stars
_MANY_WHOLE = 30  # classes that are whole numbers, from which they may be counts
_TAGGED = 0.2  # the share of classes with a separator in them, from which they may be lists


def describe(table: DataTable, column: DataColumn) -> str:
    if not column.text_key:
        return table.where
    return f"{table.where}: the label column {shown(column.name)}"


def read_classes(placement: Placement, task: str, stated: bool, summary: Summary) -> Labels | None:
    """Return None if the labels are numbers to predict, unless they are `stated` to be classes."""
    table = placement.table
    column = table.columns[0]
    key, where = column.text_key or column.key, describe(table, column)
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        raise InputError(f"{where} is of type {column.type}. Give one class for each node.")
    values = distinct_values(table, key, 2 * MAX_CLASSES)
    if column.text_key:
        meanings = _classes_of_texts(values, column, table.options)
        if not stated and _are_amounts(where, sorted(set(meanings.values())), column, summary):
            return None
    elif fractions := _some_fractions(table, column):
        if task in ("classify", "multilabel"):
            raise InputError(
                f"{where} holds values such as {listed(fractions)}, which are not classes. Give "
                "whole numbers or text, or pass --task regress."
            )
        return None
    else:
        meanings = {v: int(v) if isinstance(v, float) else v for v in values if v != UNLABELLED}

    classes = sorted(set(meanings.values()))
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{where} has more than the limit of {MAX_CLASSES:,} classes, such as "
            f"{listed(classes[:3])}. Check which column it is, merge rare classes, or pass "
            "--task regress or multilabel."
        )
    if column.text_key:
        _warn_of_unlabelled(table, column, [v for v in values if v not in meanings], summary)
        _warn_of_spellings(where, classes, table.options, summary)
    if not stated and task in ("auto", "cluster"):
        _warn_of_other_tasks(where, classes, column, summary)

    places = {name: code for code, name in enumerate(classes)}
    pieces = placement.coded(key, {v: places[name] for v, name in meanings.items()}, UNLABELLED)
    codes = np.full(placement.examples, UNLABELLED, np.int32)
    hint = "" if table.timed else " or --label-time-column"
    fix = f"Keep one row for each, or pass --task multilabel{hint}."
    placement.fill(codes, UNLABELLED, pieces, "with two labels", fix)
    return Labels(codes, classes)


def _some_fractions(table: DataTable, column: DataColumn) -> list[float]:
    """Return a few of an array's values that are not whole numbers, if it has any."""
    if pa.types.is_floating(column.type):
        for cells in table.cells(column.key):
            odd = cells.filter(pc.or_(pc.not_equal(cells, pc.floor(cells)), pc.is_inf(cells)))
            if len(odd):
                return odd[:5].to_pylist()
    return []


def _classes_of_texts(
    texts: list[str], column: DataColumn, options: TableOptions
) -> dict[Any, Any]:
    """Return the class that each text stands for. Texts that mean "unlabelled" are left out."""
    kept = set(map(folded, options.keep_class))
    missing = (MISSING - kept) | {_plain(text) for text in options.missing_value}
    texts = [text for text in texts if _plain(text) not in missing]
    sure = [text for text in texts if folded(text) not in MAYBE_MISSING - kept]
    if pa.types.is_boolean(column.type):
        return {text: text == "true" for text in texts}
    if all(map(_WHOLE.fullmatch, sure)):
        return {text: int(_plain(text)) for text in sure}
    are_booleans = set(map(folded, sure)) <= BOOLEANS.keys()
    return {text: text for text in (sure if are_booleans else texts)}


def _are_amounts(where: str, classes: list[Any], column: DataColumn, summary: Summary) -> bool:
    texts = [c for c in classes if isinstance(c, str) and folded(c) not in MAYBE_MISSING]
    if texts and pa.types.is_floating(column.type):
        return True
    numbers = [text for text in texts if _NUMBER.fullmatch(text)]
    if len(numbers) < 0.9 * len(texts) or not any(map(_FRACTION.search, numbers)):
        return False
    if len(numbers) <= _FEW_FRACTIONS:
        summary.warn(
            f"{where} holds fractions, among {listed(texts)}, like a number to predict. Each value "
            "was taken for a class. Say which is meant with --task regress or --task classify."
        )
    return len(numbers) > _FEW_FRACTIONS


def _warn_of_unlabelled(
    table: DataTable, column: DataColumn, texts: list[str], summary: Summary
) -> None:
    """Name the words that were taken to mean "unlabelled" without the user's saying so."""
    if not pa.types.is_string(column.type):
        return
    stated = set(map(_plain, table.options.missing_value))
    for word in texts:
        if _plain(word) not in stated:
            chunks = table.cells(column.text_key or column.key)
            count = sum(pc.equal(cells, word).true_count for cells in chunks)
            summary.warn(
                f"{describe(table, column)} has {shown(word)} on {count:,} rows, which count as "
                f"unlabelled. If it is a class, pass --keep-class={shlex.quote(word)}"
            )


def _warn_of_spellings(
    where: str, classes: list[Any], options: TableOptions, summary: Summary
) -> None:
    spellings = defaultdict(list)
    for name in classes:
        spellings[_plain(unicodedata.normalize("NFKC", str(name)).removesuffix("."))].append(name)
    for plain, names in spellings.items():
        if len(names) > 1:
            summary.warn(f"{where} has classes that differ only in spelling: {listed(names)}")
        if plain in map(folded, options.keep_class):
            continue
        if plain in MAYBE_MISSING | {"-1", "unknown", "unlabelled", "unlabeled"}:
            summary.warn(
                f"{where} has a class {shown(names[0])}. If it means unlabelled, "
                f"pass --missing-value={names[0]}"
            )


def _warn_of_other_tasks(
    where: str, classes: list[Any], column: DataColumn, summary: Summary
) -> None:
    if len(classes) >= _MANY_WHOLE and all(isinstance(name, int) for name in classes):
        has_gaps = classes[-1] - classes[0] >= len(classes)
        if column.text_key or has_gaps:  # arrays usually number their classes without gaps
            summary.warn(
                f"{where} has {len(classes):,} distinct whole numbers, and each was taken for a "
                "class. If they are counts or amounts, pass --task regress; if not, "
                "--task classify."
            )
    tagged = [name for name in map(str, classes) if re.search(r"\S ?[|;,] ?\S", name)]
    if len(tagged) > max(_TAGGED * len(classes), 1):
        summary.warn(
            f"{where} has cells such as {listed(tagged[:3])}, and each was taken for one class. If "
            "they list several labels, pass --task multilabel; if not, --task classify."
        )


def _plain(text: str) -> str:
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else folded(text)
