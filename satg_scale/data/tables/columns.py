"""The node table's feature columns: which they are, and a copy that reads one column at a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from satg_scale.data.tables.cells import TYPES, CellError
from satg_scale.data.tables.duck import parquet, shown
from satg_scale.data.tables.graph import IdColumn
from satg_scale.data.tables.sql_table import SqlTable
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_CELLS = "cells.parquet"
_WIDE = 500  # each of DuckDB's threads holds about 100 KB a column


def chosen_types(view: SqlTable, options: TableOptions) -> dict[int, str]:
    """The types that the user has stated, by an option or by storing a column as categorical."""
    types = {i: "category" for i, name in enumerate(view.names) if name in view.categories}
    for choice in options.column_type:
        name, _, kind = choice.rpartition("=")
        if not name or kind not in TYPES:
            raise InputError(
                f"--column-type {shown(choice)}: write NAME=TYPE, where TYPE is one of "
                f"{', '.join(TYPES)}."
            )
        if (column := view.find(name)) is not None:
            types[column] = kind
    return types


@dataclass
class Columns:
    """The cells of every node, in no particular order."""

    view: SqlTable
    file: pq.ParquetFile
    _start: int = 0  # the row at which the chunk being read starts

    @classmethod
    def copy(cls, ids: IdColumn, columns: list[int]) -> "Columns":
        view = ids.view
        cells = ", ".join(plain_cell(view, column) for column in columns)
        blanks = ", NULL" * len(columns)
        added = f" UNION ALL SELECT id{blanks} FROM added" if view.db.count("added") else ""
        path = view.db.folder / _CELLS
        if len(columns) > _WIDE:
            view.db.run("SET threads = 1")
        view.db.save(f"SELECT {ids.key} AS id, {cells} FROM {view.sql}{added}", path, rows=2048)
        return cls(view, pq.ParquetFile(path, pre_buffer=False, buffer_size=2**16))

    def batches(self, size: int) -> Iterator[tuple[np.ndarray, pa.RecordBatch]]:
        """All columns, with the row of each node."""
        db = self.view.db
        places = f"SELECT id, file_row_number AS place FROM {parquet(db.folder / _CELLS)}"
        query = f"SELECT row FROM ({places}) JOIN node USING (id) ORDER BY place"
        rows = db.connection.sql(query).fetchnumpy()["row"]
        size = min(size, self.file.metadata.row_group(0).num_rows)  # cells may be long
        self._start = 0
        for batch in self.file.iter_batches(size, use_threads=False):
            yield rows[self._start : self._start + len(batch)], batch
            self._start += len(batch)

    def in_order(self, cell: str) -> str:
        """The query for one value of every node, in id order."""
        cells = f"SELECT id, {cell} AS cell FROM {parquet(self.view.db.folder / _CELLS)}"
        return f"SELECT cell FROM ({cells}) JOIN node USING (id) ORDER BY row"

    def chunks(self, column: int) -> Iterator[pa.Array]:
        """One column, a row group at a time: their bytes are bounded."""
        self._start = 0
        for group in range(self.file.num_row_groups):
            chunk = self.file.read_row_group(group, [f"c{column}"], use_threads=False).column(0)
            yield chunk.combine_chunks()
            self._start += len(chunk)

    @contextmanager
    def blaming(self, column: int, fitted: bool) -> Iterator[None]:
        """Turn a bad cell in the current chunk into a message that names it."""
        try:
            yield
        except CellError as error:
            node, value = self._cell(column, self._start + error.index)
            name = shown(self.view.names[column])
            fix = (
                "Mend it, or list it with --missing-value: the model was trained on that type."
                if fitted
                else "Otherwise mend it, list it with --missing-value, set the column's type "
                "with --column-type, or leave the column out with --exclude."
            )
            raise InputError(
                f"{self.view.name}: {shown(value)} in column {name}, at id {shown(node)}, "
                f"{error.fault}. {fix}"
            ) from error

    def _cell(self, column: int, row: int) -> tuple[str, object]:
        group = 0
        while row >= (size := self.file.metadata.row_group(group).num_rows):
            group, row = group + 1, row - size
        cells = self.file.read_row_group(group, ["id", f"c{column}"])
        return cells["id"][row].as_py(), cells[f"c{column}"][row].as_py()


def plain_cell(view: SqlTable, column: int) -> str:
    """The SQL for a column, with rarer types turned into numbers or text."""
    kind, cell = view.types[column], f"c{column}"
    if kind in ("INTERVAL", "TIME", "TIME_NS"):
        return f"epoch({cell}) AS {cell}"
    if kind == "UUID" or kind.startswith("ENUM"):
        return f"{cell}::VARCHAR AS {cell}"
    if re.search(r"\d\]$", kind):  # a list of fixed size
        return f"{cell}[:] AS {cell}"
    return cell
