"""A table of labels or a split by itself, as `predict --labels` and `--split` take them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from satg_scale.data.base import Labels
from satg_scale.data.database import Database, DataTable
from satg_scale.data.duck import DuckDB, open_duckdb
from satg_scale.data.labels import read_labels
from satg_scale.data.placement import Placement
from satg_scale.data.readers.tables import id_columns
from satg_scale.data.readers.tables.input_table import InputTable
from satg_scale.data.readers.tables.label_columns import LabelColumns
from satg_scale.data.readers.tables.names import by_position
from satg_scale.data.records import EdgeSchema
from satg_scale.data.splits import read_split
from satg_scale.data.summary import Summary
from satg_scale.data.times import CLOCKS
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_MEMORY = 2**30


def read_new_labels(
    given: Any, options: TableOptions, task: str, edge_schema: EdgeSchema | None
) -> tuple[pa.Array, Labels, str, list[str]]:
    """Return the table's ids as text, their labels, its name, and any warnings."""
    table, summary = InputTable.of("labels", given), Summary()
    if not edge_schema or edge_schema["delay"] is None:
        options = replace(options, label_time_column=None, label_delay=None)
    with open_duckdb(None, _MEMORY, table.name) as db, summary.settling():
        ids = id_columns.attach_ids(db, table, options, summary)
        id_columns.refuse_blank(ids)
        columns = LabelColumns(None, options, None, ids)
        if edge_schema and columns.time and columns.time.clock != edge_schema["clock"]:
            raise InputError(
                f"The times in {table.name} are {CLOCKS[columns.time.clock]}, and the model was "
                f"trained on {CLOCKS[str(edge_schema['clock'])]}. Write them as they were then."
            )
        if not db.count(ids.view.sql):
            raise InputError(f"{table.name} has no rows. List some labels, or leave out --labels.")
        id_columns.number_nodes(db, None, [ids])
        found = columns.labels(db.folder, summary)
        assert found is not None
        labels = read_labels(
            _placement(db, found, columns.time.clock if columns.time else None), task, summary
        )
        return _ids(db), labels, table.name, summary.warnings


def read_split_table(url: Any, options: TableOptions) -> tuple[pa.Array, np.ndarray]:
    """Return the table's ids as text, in id order, and their int8 indices into SPLITS."""
    table, summary = InputTable.of("splits", url), Summary()
    with open_duckdb(None, _MEMORY, table.name) as db, summary.settling():
        ids = id_columns.attach_ids(db, table, options, summary)
        id_columns.number_nodes(db, ids, [])
        view, columns = ids.view, LabelColumns(None, options, None, ids)
        name = options.split_column or "split"
        if view.find(name) is None and view.find("train_mask") is not None:
            split = columns.masks(ids, db.folder)
        elif view.find(name) is None and list(view.names) == [*by_position(2)]:
            split = columns.split_column(ids, 1 - ids.column, db.folder)
        else:
            split = columns.split_column(ids, view.require(name, "--split-column"), db.folder)
        return _ids(db), read_split(_placement(db, split))


def _placement(db: DuckDB, table: DataTable, clock: str | None = None) -> Placement:
    """Place a table's rows among the nodes that it names."""
    nodes = DataTable(name=None, where=table.where, rows=db.count("node"))
    return Placement.of(table, Database(name=table.where, tables=[nodes], clock=clock))


def _ids(db: DuckDB) -> pa.Array:
    return (
        db.connection.sql("SELECT id FROM node ORDER BY row").to_arrow_table()[0].combine_chunks()
    )
