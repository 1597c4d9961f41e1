"""A table of labels or a split by itself, as `predict --labels` and `--split` take them."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from satg_scale.data.base import Labels
from satg_scale.data.database import Database, DataTable
from satg_scale.data.duck import DuckDB, open_duckdb
from satg_scale.data.encoders.cells import BOOLEANS
from satg_scale.data.labels.placement import ExampleIndex
from satg_scale.data.labels.read import read_labels
from satg_scale.data.labels.splits import read_split
from satg_scale.data.readers.tables.files.input_table import InputTable
from satg_scale.data.readers.tables.names import by_position
from satg_scale.data.readers.tables.nodes import id_columns
from satg_scale.data.readers.tables.nodes.label_columns import LabelColumns
from satg_scale.data.readers.tables.nodes.split_columns import mask_columns, split_like_columns
from satg_scale.data.summary import Summary
from satg_scale.data.temporal.times import CLOCKS
from satg_scale.data.variants import canonical
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_MEMORY = 2**30


def read_new_labels(
    given: Any, options: TableOptions, task: str, classes: list[Any] | None, clock: str | None
) -> tuple[pa.Array, Labels, str, list[str]]:
    """Return the table's ids as text, their labels among any `classes`, its name and warnings.

    Without a `clock`, the labels have no times.
    """
    if classes and task != "regress":
        options = replace(options, keep_class=(*options.keep_class, *map(_as_text, classes)))
    table, summary = InputTable.of("labels", given), Summary()
    options = replace(options, label_delay=None)
    if not clock:
        options = replace(options, label_time_column=None)
    with open_duckdb(None, _MEMORY, table.name) as db, summary.settling():
        ids = id_columns.attach_ids(db, table, options, summary)
        id_columns.refuse_blank(ids)
        columns = LabelColumns(None, options, None, ids)
        if clock and columns.time and columns.time.clock != clock:
            raise InputError(
                f"The times in {table.name} are {CLOCKS[columns.time.clock]}, and the model was "
                f"trained on {CLOCKS[clock]}. Write them as they were then."
            )
        if not db.count(ids.view.sql):
            raise InputError(f"{table.name} has no rows. List some labels, or leave out --labels.")
        id_columns.number_nodes(db, None, [ids])
        found = columns.labels(db.folder, summary)
        assert found is not None
        labels = read_labels(
            _placement(db, found, columns.time.clock if columns.time else None), task, summary
        )
        return (
            _ids(db),
            _in_trained_order(labels, classes, table.name) if classes else labels,
            table.name,
            summary.warnings,
        )


def _in_trained_order(labels: Labels, classes: list[Any], where: str) -> Labels:
    """Renumber the labels by the model's classes, which they may spell in other ways."""
    if labels.task == "regress":
        return labels
    trained = list(map(_as_text, classes))
    exact = {name: number for number, name in enumerate(trained)}
    meanings = Counter(map(_meaning, trained))
    alike = {_meaning(name): exact[name] for name in trained if meanings[_meaning(name)] == 1}
    names = list(map(_as_text, labels.classes))
    order = [exact.get(name, alike.get(_meaning(name), -1)) for name in names]
    if -1 in order:
        raise InputError(
            f"{where} has labels that the model was not trained on, such as "
            f"{names[order.index(-1)]!r}. Leave those rows out, or train again."
        )
    if labels.values is None:
        return replace(labels, codes=np.array([*order, -1], np.int32)[labels.codes])
    values = np.zeros((len(labels.codes), len(classes)), np.float16)
    for column, number in enumerate(order):
        values[:, number] = np.maximum(values[:, number], labels.values[:, column])
    return replace(labels, values=values)


def _as_text(name: Any) -> str:
    return str(name).lower() if isinstance(name, bool) else str(name)


def _meaning(name: str) -> str | float:
    return BOOLEANS.get(canonical(name), canonical(name))


def read_split_table(url: Any, options: TableOptions) -> tuple[pa.Array, np.ndarray]:
    """Return the table's ids as text, in id order, and their int8 indices into SPLITS."""
    table, summary = InputTable.of("splits", url), Summary()
    with open_duckdb(None, _MEMORY, table.name) as db, summary.settling():
        ids = id_columns.attach_ids(db, table, options, summary)
        id_columns.number_nodes(db, ids, [])
        view, columns = ids.view, LabelColumns(None, options, None, ids)
        name = options.split_column or "split"
        unnamed = [] if options.split_column else [*split_like_columns(view, {ids.column})]
        if view.find(name) is None and "train" in mask_columns(view.names):
            split = columns.masks(ids, db.folder)
        elif view.find(name) is None and len(unnamed) == 1:
            split = columns.split_column(ids, unnamed[0], db.folder)
        elif view.find(name) is None and list(view.names) == [*by_position(2)]:
            split = columns.split_column(ids, 1 - ids.column, db.folder)
        else:
            split = columns.split_column(ids, view.require(name, "--split-column"), db.folder)
        return _ids(db), read_split(_placement(db, split))


def _placement(db: DuckDB, table: DataTable, clock: str | None = None) -> ExampleIndex:
    """Place a table's rows among the nodes that it names."""
    nodes = DataTable(name=None, where=table.where, rows=db.count("node"))
    return ExampleIndex.of(table, Database(name=table.where, tables=[nodes], clock=clock))


def _ids(db: DuckDB) -> pa.Array:
    return (
        db.connection.sql("SELECT id FROM node ORDER BY row").to_arrow_table()[0].combine_chunks()
    )
