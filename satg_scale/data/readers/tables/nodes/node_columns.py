"""A node table's feature columns: which they are, and a copy that reads one column at a time."""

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
    file = pq.ParquetFile(path, pre_buffer=False, buffer_size=2**16)
    schema = file.schema_arrow
    columns = [
        DataColumn(f"c{i}", view.names[i], schema.field(f"c{i}").type, "feature", stated.get(i))
        for i in places
    ]
    stream = partial(_row_groups, file, rows.fetchnumpy()["row"])
    return replace(table, columns=columns, streams=[stream])


def _row_groups(file: pq.ParquetFile, rows: np.ndarray, keys: Sequence[str]) -> Batches:
    """Read a row group at a time: their bytes are bounded."""
    start = 0
    for group in range(file.num_row_groups):
        cells = file.read_row_group(group, [key for key in keys if key != ROW], use_threads=False)
        for batch in cells.to_batches():
            yield batch.append_column(ROW, pa.array(rows[start : start + len(batch)]))
            start += len(batch)
