"""Reading one label column as classes: which values are unlabelled, and which are one class."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.base import MAX_CLASSES, UNLABELLED, Labels
from satg_scale.data.database import DataColumn, DataTable
from satg_scale.data.encoders.cells import BOOLEANS, MAYBE_MISSING, MISSING
from satg_scale.data.labels.placement import ExampleIndex, count_values
from satg_scale.data.labels.sentinels import (
    WHOLE,
    ask_about_sentinels,
    doubtful_numbers,
    doubtful_words,
    plain,
)
from satg_scale.data.labels.task_hints import are_measurements, task_question
from satg_scale.data.summary import Summary
from satg_scale.data.variants import SYMBOL_LETTERS, canonical, variants
from satg_scale.data.wording import argument, folded, listed, shown
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions


def describe(table: DataTable, column: DataColumn) -> str:
    if not column.text_key:
        return table.where
    return f"{table.where}: the label column {shown(column.name)}"


def read_classes(
    placement: ExampleIndex, task: str, stated: bool, summary: Summary
) -> Labels | None:
    """Return None if the labels are numbers to predict, unless they are `stated` to be classes."""
    table = placement.table
    column = table.columns[0]
    key, where = column.text_key or column.key, describe(table, column)
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        raise InputError(f"{where} is of type {column.type}. Give one class for each node.")
    counts = count_values(table, key, 2 * MAX_CLASSES)
    if column.text_key:
        meanings = _classes_of_texts(list(counts), column, table.options)
        if not stated and are_measurements(_rows_by_class(meanings, counts)):
            return None
        _note_unlabelled(where, {v: n for v, n in counts.items() if v not in meanings}, summary)
    elif fractions := _some_fractions(table, column):
        if task in ("classify", "multilabel"):
            raise InputError(
                f"{where} holds values such as {listed(fractions)}, which are not classes. Give "
                "whole numbers or text, or pass --task regress."
            )
        return None
    else:
        meanings = _classes_of_array(list(counts), table.options)

    merged = _merge_spellings(where, _rows_by_class(meanings, counts), table.options, summary)
    meanings = {value: merged.get(name, name) for value, name in meanings.items()}
    rows = _rows_by_class(meanings, counts)
    if len(rows) > MAX_CLASSES:
        raise InputError(
            f"{where} has more than the limit of {MAX_CLASSES:,} classes, such as "
            f"{listed(list(rows)[:3])}. Check which column it is, merge rare classes, or pass "
            "--task regress or multilabel."
        )
    for name in ask_about_sentinels(where, _doubtful_classes(rows), table.options, summary):
        del rows[name]  # Until the question is answered, it is taken for unlabelled.
    if rows and not stated and (question := task_question(where, rows, bool(column.text_key))):
        summary.ask_before_training(question, unless="task")

    classes = list(rows)
    places = {name: code for code, name in enumerate(classes)}
    coded = {value: places.get(name, UNLABELLED) for value, name in meanings.items()}
    codes = np.full(placement.examples, UNLABELLED, np.int32)
    hint = "" if table.timed else " or --label-time-column"
    fix = f"Keep one row for each, or pass --task multilabel{hint}."
    pieces = placement.coded(key, coded, UNLABELLED)
    placement.fill(codes, UNLABELLED, pieces, "with two labels", fix)
    return Labels(codes, classes)


def _rows_by_class(meanings: Mapping[Any, Any], counts: Mapping[Any, int]) -> dict[Any, int]:
    rows: Counter[Any] = Counter()
    for value, name in meanings.items():
        rows[name] += counts[value]
    return dict(sorted(rows.items()))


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
    missing = (MISSING - kept) | set(map(plain, options.missing_value))
    texts = [text for text in texts if plain(text) not in missing]
    sure = [text for text in texts if folded(text) not in MAYBE_MISSING - kept]
    if pa.types.is_boolean(column.type):
        return {text: text == "true" for text in texts}
    if all(map(WHOLE.fullmatch, sure)):
        return {text: int(plain(text)) for text in sure}
    are_booleans = set(map(folded, sure)) <= BOOLEANS.keys()
    return {text: text for text in (sure if are_booleans else texts)}


def _classes_of_array(values: list[Any], options: TableOptions) -> dict[Any, Any]:
    """Here -1 means unlabelled, except as one of two signs or as a step of a scale below zero."""
    missing = set(map(plain, options.missing_value))
    values = [value for value in values if plain(value) not in missing]
    keeps_minus_one = values == [-1, 1] or -2 in values or "-1" in map(plain, options.keep_class)
    return {
        value: int(value) if isinstance(value, float) else value
        for value in values
        if keeps_minus_one or value != UNLABELLED
    }


def _note_unlabelled(where: str, rows: Mapping[str, int], summary: Summary) -> None:
    for word, count in rows.items():
        line = f"{where} has {shown(word)} on {count:,} rows, which count as unlabelled"
        if folded(word) in MISSING | MAYBE_MISSING:
            line += f" (--keep-class={argument(word)} makes it a class)"
        summary.note(line)


def _merge_spellings(
    where: str, rows: Mapping[Any, int], options: TableOptions, summary: Summary
) -> dict[str, str]:
    """Return the commonest spelling of each class that has several, by each of its spellings."""
    kept = set(map(canonical, options.keep_class))
    names = [name for name in rows if isinstance(name, str)]
    merged: dict[str, str] = {}
    for group in _flag_spellings(names) or variants(names):
        if not kept.isdisjoint(map(canonical, group)):
            continue
        usual = max(group, key=rows.__getitem__)
        merged |= dict.fromkeys(group, usual)
        apart = f"--keep-class={argument(usual)}"
        if _case_may_matter(group):
            summary.ask(
                f"{where} has {listed(group)}, which differ only in case. Pass {apart} if they are "
                "different classes, or else write them alike."
            )
        else:
            summary.note(f"{where}: {listed(group)} are one class ({apart} keeps them apart)")
    return merged


def _flag_spellings(names: list[str]) -> list[list[str]]:
    """Group words such as "yes", "Y" and "true" by their meaning, if there are no others."""
    words = {name: canonical(name) for name in names}
    if not set(words.values()) <= BOOLEANS.keys() or all(len(word) == 1 for word in words.values()):
        return []
    groups = ([name for name in names if BOOLEANS[words[name]] == flag] for flag in (0, 1))
    return [group for group in groups if len(group) > 1]


def _case_may_matter(group: list[str]) -> bool:
    word = canonical(group[0])
    if len(word) > SYMBOL_LETTERS or word in BOOLEANS or word == "ok":
        return False
    return len({name for name in group if name.casefold() == word}) > 1


def _doubtful_classes(rows: Mapping[Any, int]) -> dict[Any, int]:
    """Return the classes that may mean "unlabelled", with their rows."""
    if all(isinstance(name, str) for name in rows):
        return {name: rows[name] for name in doubtful_words(rows)}
    numbers = doubtful_numbers(np.array(list(rows), float), np.array(list(rows.values())))
    return {name: count for name, count in rows.items() if name in numbers}
