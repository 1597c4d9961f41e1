"""The file of predictions: one row a node, under the user's own ids and class names."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from satg_scale.data.base import SPLITS
from satg_scale.engine import Workspace
from satg_scale.graph import Dataset
from satg_scale.models.base import Rows, Scores
from satg_scale.pipeline.reasons import StoredReasons
from satg_scale.store import Table, files
from satg_scale.tasks import Task


def write_predictions(
    workspace: Workspace,
    url: str,
    rows: Rows,
    task: Task,
    scores: Scores,
    split: Table,
    new: Table | None = None,
    reasons: StoredReasons | None = None,
) -> str:
    """In a task, since the driver should not hold scores. Returns the file's checksum."""
    batches = partial(_batches, rows, task, scores, split, new, reasons)
    return workspace.engine.map([partial(write_table, url, batches)])[0]


def case_columns(dataset: Dataset, cases: np.ndarray) -> dict[str, pa.Array]:
    """What names some ascending cases: `id`, and `type` and `time` where there are any."""
    nodes, edge_schema = dataset.nodes_of(cases), dataset.metadata.edge_schema
    columns = {"id": dataset.ids.ascending(nodes)}
    if dataset.ids.types:
        columns["type"] = dataset.ids.types_of(nodes)
    if dataset.timeline and edge_schema:
        times, zone = (
            dataset.timeline.times.take(cases),
            "UTC" if edge_schema["clock"] == "zoned" else None,
        )
        dated = edge_schema["clock"] != "number"
        columns["time"] = (
            pa.array(times.astype(np.int64), pa.timestamp("us", zone)) if dated else pa.array(times)
        )
    return columns


def _batches(
    rows: Rows,
    task: Task,
    scores: Scores,
    split: Table,
    new: Table | None,
    reasons: StoredReasons | None,
) -> Iterator[pa.Table]:
    undated = rows.dataset.metadata.timed and not rows.dataset.timeline  # such a row is in no split
    for chunk in rows.examples.like.chunks:
        told = task.columns(scores.read(chunk, slice(None)))
        columns = {
            **case_columns(rows.dataset, rows.examples.rows(chunk)),
            **{name: told.pop(name) for name in list(told) if not name.startswith("p_")},
            "split": pa.array(SPLITS).take(rows.examples.take(split, chunk) * (not undated)),
            **({"new": rows.examples.take(new, chunk)} if new else {}),
            **told,
            **({"reasons": reasons.read(chunk)} if reasons else {}),
        }
        if scores.embeddings is not None:
            values, width = scores.embeddings.read(chunk), scores.embeddings.width
            columns["embedding"] = pa.FixedSizeListArray.from_arrays(values.ravel(), width)
        yield pa.table(columns)


def write_table(url: str, batches: Callable[[], Iterator[pa.Table]]) -> str:
    """Parquet with a row group a batch, or CSV if the name ends so."""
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
    """An apostrophe goes before text that would run as a formula. An embedding becomes columns."""
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_fixed_size_list(column.type):
            size = column.type.list_size
            columns.update({f"{name}_{i}": pc.list_element(column, i) for i in range(size)})
            continue
        if pa.types.is_list(column.type):
            column = pc.binary_join(
                column.cast(pa.list_(pa.string())), "; " if name == "reasons" else "|"
            )
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            number = pc.match_substring_regex(column, r"^-\d+(\.\d+)?$")
            guarded = pc.replace_substring_regex(column, r"^([=+\-@\t\r])", r"'\1")
            columns[name] = pc.if_else(number, column, guarded)
        else:
            columns[name] = column
    return pa.table(columns)
