"""Reading a table of labels as the task asks: classes, numbers to predict, or several labels.

A column of the user's own table is read as text, in which words such as "n/a" mean unlabelled. An
array's values are taken exactly as they are, except that the class -1 means unlabelled.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data import classes
from satg_scale.data.base import MAX_LABELS, Labels
from satg_scale.data.database import DataColumn, DataTable
from satg_scale.data.encoders.columns import ColumnReader
from satg_scale.data.encoders.spellings import read_scalars
from satg_scale.data.placement import Placement
from satg_scale.data.summary import Summary
from satg_scale.data.tags import holds_lists, read_tags, without_missing
from satg_scale.data.wording import listed
from satg_scale.errors import InputError

_READ_AS = {"classify": "classes", "regress": "numbers", "multilabel": "sets of labels"}
_MEND = "Mend it, list it with --missing-value, or choose another --task."


def read_labels(placement: Placement, task: str, summary: Summary) -> Labels:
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


def _as_task(placement: Placement, task: str, summary: Summary) -> Labels:
    table = placement.table
    column = table.columns[0]
    where = classes.describe(table, column)
    if column.role == "matrix" or len(table.columns) > 1:
        _check_several(table, task)
        if column.role == "matrix":
            return _read_matrix(placement, column, summary)
        names = [each.name for each in table.columns]
        return Labels.of_values("multilabel", _read_scalars(placement, "boolean"), names)

    stated = task == "classify" or column.stated == "category"
    if column.text_key and task != "regress":
        listing = not stated and holds_lists(table.cells(column.text_key))
        if listing or task == "multilabel":
            read = partial(without_missing, placement, column.text_key)
            return read_tags(read, placement.examples, where)
    array_of_text = not column.text_key and pa.types.is_string(column.type)
    if task != "regress" or array_of_text:
        found = classes.read_classes(placement, task, stated, summary)
        if found:
            return found
    values = _read_scalars(placement, "number")
    if _has_lone_minus_one(values):
        summary.warn(
            f"{where} has no negative value but -1, which is read as a number. If it means "
            "unlabelled, write NaN in its place."
        )
    return Labels.of_values("regress", values, [column.name])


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


def _read_matrix(placement: Placement, column: DataColumn, summary: Summary) -> Labels:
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
    if np.count_nonzero(values == 1, axis=1).max(initial=0) == 1:
        summary.warn(
            f"The rows of {where} are one-hot, and each column was taken for a label of its own. "
            "If a node has just one class, give their argmax."
        )
    return Labels.of_values("multilabel", values, list(range(width)))


def _read_scalars(placement: Placement, kind: str) -> np.ndarray:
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
        with reader.blaming(column, _MEND, "the label column"):
            return read_scalars(reader.parser, partial(reader.chunks, column), kind)[0]
    chunks = (pc.cast(cells, pa.float64(), safe=False) for cells in table.cells(column.key))
    values = np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in chunks])
    if np.isinf(values).any():
        raise InputError(f"{table.where} holds infinite values. Write NaN for an unknown label.")
    return values


def _has_lone_minus_one(values: np.ndarray) -> bool:
    negative = values[values < 0]
    if not len(negative) or (negative != -1).any():
        return False
    return len(np.unique(values[values >= 0])) > 2
