"""A node table's feature columns: which they are, and a copy that reads one column at a time."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from satg_scale.data.database import ID, ROW, Batches, DataColumn, DataTable
from satg_scale.data.duck import parquet
from satg_scale.data.readers.tables.cell_sql import plain_cell, stated_types
from satg_scale.data.readers.tables.excluded import excluded_columns
from satg_scale.data.readers.tables.nodes.id_columns import IdColumn
from satg_scale.data.summary import Summary
from satg_scale.data.wording import listed
from satg_scale.engine import in_order
from satg_scale.errors import InputError

_WIDE = 500  # columns. Each of DuckDB's threads holds about 100 KB for one


def copy_features(
    table: DataTable,
    ids: IdColumn,
    reserved: set[int],
    trained: list[str] | None,
    path: Path,
    sampling: bool,
    summary: Summary,
) -> DataTable:
    """Give the table all but the id and `reserved` columns, or those that a model was `trained` on.

    Nodes that were added get blank cells, unless these tables are only a sample.
    """
    view, db = ids.view, ids.view.db
    taken = {ids.column, *reserved}
    free = [i for i, name in enumerate(view.names) if name and i not in taken]
    if trained is None:
        excluded = excluded_columns(view, table.options)
        places = [i for i in free if i not in excluded]
    elif absent := [name for name in trained if view.find(name) is None]:
        raise InputError(
            f"{view.name} lacks columns that the model was trained on: {listed(absent)}. "
            "Add them; their cells may be blank."
        )
    else:
        places = [view.require(name, "") for name in trained]
    stated = stated_types(view, table.options) if trained is None else {}
    if unused := sorted(set(free) - set(places)):
        summary.note(f"Node columns not used: {listed([view.names[i] for i in unused], 30)}")
    if not places:
        return table

    cells = ", ".join(plain_cell(view, column) for column in places)
    query = f"SELECT {ids.key} AS {ID}, {cells} FROM {view.sql}"
    if db.count("added") and not (sampling and db.count(view.sql)):
        query += f" UNION ALL SELECT id{', NULL' * len(places)} FROM added"
    if len(places) > _WIDE:
        db.run("SET threads = 1")
    db.save(query, path, rows=2048)
    # DuckDB runs out of memory when it joins wide rows, so only their ids are joined.
    copied = f"SELECT {ID}, file_row_number AS place FROM {parquet(path)}"
    rows = db.connection.sql(f"SELECT row FROM ({copied}) JOIN node USING (id) ORDER BY place")
    copy = _Copy(path, rows.fetchnumpy()["row"], db.threads)
    schema = pq.read_schema(path)
    columns = [
        DataColumn(f"c{i}", view.names[i], schema.field(f"c{i}").type, "feature", stated.get(i))
        for i in places
    ]
    return replace(table, columns=columns, streams=[copy.batches])


class _Copy:
    """The copy is read a row group at a time, whose bytes are bounded, by any number of threads."""

    def __init__(self, path: Path, rows: np.ndarray, threads: int) -> None:
        self._path, self._rows, self._threads = path, rows, threads
        self._metadata = pq.read_metadata(path)
        self._of_thread = threading.local()  # Opening a wide file is slow, so each does it once.

    def batches(self, keys: Sequence[str]) -> Batches:
        """A lone column is being fitted, on a thread of its own. Several are read ahead."""
        wanted, start = [key for key in keys if key != ROW], 0
        read, groups = partial(self._read, wanted), range(self._metadata.num_row_groups)
        for cells in in_order(read, groups, self._threads) if wanted[1:] else map(read, groups):
            for batch in cells.to_batches():
                yield batch.append_column(ROW, pa.array(self._rows[start : start + len(batch)]))
                start += len(batch)

    def _read(self, keys: list[str], group: int) -> pa.Table:
        if not hasattr(self._of_thread, "file"):
            self._of_thread.file = pq.ParquetFile(
                self._path, metadata=self._metadata, pre_buffer=False, buffer_size=2**16
            )
        return self._of_thread.file.read_row_group(group, keys, use_threads=False)
