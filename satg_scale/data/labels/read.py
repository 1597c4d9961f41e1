"""Reading a table of labels as the task asks: classes, numbers to predict, or several labels.

A column of the user's own table is read as text, in which words such as "n/a" mean unlabelled. An
array's values are taken as they are, except that the class -1 means unlabelled.
"""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.base import MAX_LABELS, Labels
from satg_scale.data.database import Database, DataColumn, DataTable
from satg_scale.data.encoders.columns import ColumnReader
from satg_scale.data.encoders.spellings import read_scalars
from satg_scale.data.labels import classes
from satg_scale.data.labels.multilabel import holds_lists, read_tags, without_missing
from satg_scale.data.labels.placement import ExampleIndex
from satg_scale.data.labels.sentinels import ask_about_sentinels, doubtful_numbers, doubtful_words
from satg_scale.data.summary import Summary
from satg_scale.data.wording import listed
from satg_scale.errors import InputError
from satg_scale.settings import Settings

_READ_AS = {"classify": "classes", "regress": "numbers", "multilabel": "sets of labels"}
_OTHER_MARK = re.compile(r"\w[ /+&]+\w")  # These may lie between labels, or within one.
_MEND = "Mend it, list it with --missing-value, or choose another --task."


def settle_labels(database: Database, settings: Settings, summary: Summary) -> Labels:
    """Read a database's labels, and ask what they leave in doubt."""
    table, task = database.labels, settings.train.task
    assert table is not None
    if not table.columns[0].text_key:  # An array has no options of its own.
        table = replace(table, options=settings.tables)
    found = Summary()
    labels = read_labels(ExampleIndex.of(table, database), task, found)
    if database.synthetic or database.ogb_name:  # Their labels are not in doubt.
        found = Summary(notes=found.notes)
    elif task == "link":  # It reads no label, but another task may use the stored graph.
        for question in found.questions:
            found.ask_before_training(question)
        found.questions.clear()
    summary.take(found)
    return labels


def read_labels(placement: ExampleIndex, task: str, summary: Summary) -> Labels:
    table = placement.table
    labels = _as_task(placement, task, summary)
    if named := [column.name for column in table.columns if column.text_key]:
        origin = f"{listed(named)} in {table.where}"
    else:
        origin = table.where
    if named or labels.task != "classify":
        summary.note(
            f"Labels come from {origin}, as {_READ_AS[labels.task]} (--task {labels.task})"
        )
    nodes, times = placement.nodes_and_times()
    return replace(labels, nodes=nodes, times=times)


def _as_task(placement: ExampleIndex, task: str, summary: Summary) -> Labels:
    table = placement.table
    column = table.columns[0]
    if column.role == "matrix" or len(table.columns) > 1:
        return _read_several(placement, task, summary)

    stated = task == "classify" or column.stated == "category"
    if column.text_key and task != "regress":
        listing = not stated and holds_lists(table.cells(column.text_key))
        if listing or task == "multilabel":
            return _read_tag_column(placement, column.text_key, summary)
    array_of_text = not column.text_key and pa.types.is_string(column.type)
    if task != "regress" or array_of_text:
        found = classes.read_classes(placement, task, stated, summary)
        if found:
            return found
    return _read_numbers(placement, summary)


def _read_numbers(placement: ExampleIndex, summary: Summary) -> Labels:
    table = placement.table
    column = table.columns[0]
    values = _read_scalars(placement, "number")
    known = values[~np.isnan(values)]
    distinct, counts = np.unique(known, return_counts=True)
    codes = np.isin(distinct, doubtful_numbers(distinct, counts))
    rows = dict(zip(distinct[codes].tolist(), counts[codes].tolist(), strict=True))
    unlabelled = ask_about_sentinels(classes.describe(table, column), rows, table.options, summary)
    values[np.isin(values, unlabelled)] = np.nan
    return Labels.of_values("regress", values, [column.name])


def _read_tag_column(placement: ExampleIndex, key: str, summary: Summary) -> Labels:
    table = placement.table
    where, options = classes.describe(table, table.columns[0]), table.options
    read = partial(without_missing, placement, key)
    labels = read_tags(read, placement.examples, where, options.keep_class)
    assert labels.values is not None
    names, has_label = list(map(str, labels.classes)), labels.values == 1
    rows = dict(zip(names, np.count_nonzero(has_label, axis=0).tolist(), strict=True))
    doubtful = {name: rows[name] for name in doubtful_words(rows)}
    ask_about_sentinels(where, doubtful, options, summary)

    uncut = [name for name in names if _OTHER_MARK.search(name) and name not in options.keep_class]
    one_each = np.count_nonzero(has_label, axis=1).max(initial=0) == 1
    if uncut and one_each and not holds_lists(table.cells(key)):
        summary.ask_before_training(
            f"{where} has cells such as {listed(uncut[:3])}, and no node has two labels. Put a "
            "comma, ; or | between labels. If each cell is one class, pass --task classify."
        )
    return labels


def _read_several(placement: ExampleIndex, task: str, summary: Summary) -> Labels:
    table = placement.table
    column = table.columns[0]
    _check_several(table, task)
    if column.role != "matrix":
        names = [each.name for each in table.columns]
        return Labels.of_values("multilabel", _read_scalars(placement, "boolean"), names)
    values = _read_matrix(placement, column)
    if np.count_nonzero(values == 1, axis=1).max(initial=0) == 1:
        summary.ask_before_training(
            f"The rows of {table.where} are one-hot. If a node has just one class, give their "
            "argmax. If each column is a label of its own, pass --task multilabel.",
            unless="task",
        )
    return Labels.of_values("multilabel", values, list(range(values.shape[1])))


def _check_several(table: DataTable, task: str) -> None:
    column = table.columns[0]
    count = column.type.list_size if column.role == "matrix" else len(table.columns)
    if task in ("classify", "regress"):
        raise InputError(
            f"{table.where} is a label matrix of {count:,} columns, and --task {task} takes one "
            "column. Give that, or the argmax of one-hot rows; or pass --task multilabel."
        )
    if count > MAX_LABELS:
        raise InputError(
            f"{table.where} has {count:,} label columns and the limit is {MAX_LABELS:,}. "
            "Leave out rare ones."
        )


def _read_matrix(placement: ExampleIndex, column: DataColumn) -> np.ndarray:
    where, width = placement.table.where, column.type.list_size
    values = np.full((placement.examples, width), np.nan, np.float16)
    for examples, cells in placement.read(column.key):
        flat = cells.flatten()
        odd = [value for value in flat.unique().drop_null().to_pylist() if value not in (0, 1)]
        if odd:
            raise InputError(
                f"{where} is a label matrix with values such as {listed(sorted(odd)[:5])}. "
                "Several labels are 0 or 1, or NaN where unknown. --task regress takes one column."
            )
        flags = flat.cast(pa.float32()).to_numpy(zero_copy_only=False)
        values[examples] = flags.reshape(-1, width)
    return values


def _read_scalars(placement: ExampleIndex, kind: str) -> np.ndarray:
    """Return each example's value in each column, or NaN."""
    table = placement.table
    dtype = np.float64 if kind == "number" else np.float16
    values = np.full((placement.examples, len(table.columns)), np.nan, dtype)
    hint = "" if table.timed else ", or pass --label-time-column"
    if not table.rows:
        return values
    examples = np.concatenate([rows for rows, _ in placement.read(table.columns[0].key)])
    for place, column in enumerate(table.columns):
        pieces = [(examples, _scalars(table, column, kind))]
        fix = f"Keep one row for each{hint}."
        placement.fill(values[:, place], np.nan, pieces, "with two labels", fix)
    return values


def _scalars(table: DataTable, column: DataColumn, kind: str) -> np.ndarray:
    if column.text_key:
        reader = ColumnReader(table)
        with reader.naming_bad_cell(column, _MEND, "the label column"):
            return read_scalars(reader.parser, partial(reader.chunks, column), kind)[0]
    chunks = (pc.cast(cells, pa.float64(), safe=False) for cells in table.cells(column.key))
    values = np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in chunks])
    if np.isinf(values).any():
        raise InputError(f"{table.where} holds infinite values. Write NaN for an unknown label.")
    for word in table.options.missing_value:
        with suppress(ValueError):
            values[values == float(word)] = np.nan
    return values
