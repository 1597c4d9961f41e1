"""The file of predictions: one row a node, under the user's own ids and class names."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from satg_scale.engine import Workspace
from satg_scale.heads.base import Rows, Scores
from satg_scale.sources.base import SPLITS
from satg_scale.store import Table, files
from satg_scale.tasks import Task


def write_predictions(
    space: Workspace,
    url: str,
    rows: Rows,
    task: Task,
    scores: Scores,
    split: Table,
    new: Table | None = None,
) -> str:
    """In a task, since the driver should not hold scores. Returns the file's checksum."""
    return space.engine.map([partial(_write, url, rows, task, scores, split, new)])[0]


def _write(
    url: str, rows: Rows, task: Task, scores: Scores, split: Table, new: Table | None
) -> str:
    """Parquet, or CSV if the name ends so."""

    def batches() -> Iterator[pa.Table]:
        for chunk in rows.examples.like.chunks:
            told = task.columns(scores.read(chunk, slice(None)))
            columns = {
                "id": rows.examples.ids(rows.dataset.ids, chunk),
                "prediction": told.pop("prediction"),
                "split": pa.array(SPLITS).take(rows.examples.take(split, chunk)),
                **({"new": rows.examples.take(new, chunk)} if new else {}),
                **told,
            }
            if scores.embeddings is not None:
                values, width = scores.embeddings.read(chunk), scores.embeddings.width
                columns["embedding"] = pa.FixedSizeListArray.from_arrays(values.ravel(), width)
            yield pa.table(columns)

    as_csv = url.lower().endswith(".csv")
    tables = map(_for_spreadsheets, batches()) if as_csv else batches()
    first = next(tables)
    files.remove_partial(url)
    with files.writing(url) as file:
        writer = (
            pyarrow.csv.CSVWriter(file, first.schema)
            if as_csv
            else pq.ParquetWriter(file, first.schema, use_dictionary=["prediction", "split"])
        )
        with writer:
            for table in chain([first], tables):
                writer.write_table(table)
    return str(files.checksum_of(url))


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    """An apostrophe goes before text that would run as a formula. Lists become columns."""
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_fixed_size_list(column.type):
            size = column.type.list_size
            columns.update({f"{name}_{i}": pc.list_element(column, i) for i in range(size)})
        elif pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            number = pc.match_substring_regex(column, r"^-\d+(\.\d+)?$")
            guarded = pc.replace_substring_regex(column, r"^([=+\-@\t\r])", r"'\1")
            columns[name] = pc.if_else(number, column, guarded)
        else:
            columns[name] = column
    return pa.table(columns)
