"""The file of predictions, as Parquet or CSV."""

from contextlib import suppress
from functools import partial
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from satg_scale.engine import Workspace
from satg_scale.errors import InputError, StoreError
from satg_scale.pipeline.examples import Batches
from satg_scale.store import files
from satg_scale.store.ownership import INDEX, PREDICTIONS
from satg_scale.store.predicted import holds_predictions


def write_predictions(workspace: Workspace, url: str, batches: Batches) -> str:
    """Write the file in a task, and return its checksum."""
    return workspace.engine.map([partial(_write, url, batches)])[0]


def check_replaceable(url: str) -> None:
    """Only earlier predictions may be replaced, so that a slip cannot cost the user an input."""
    if not url.lower().endswith((".parquet", ".csv")):
        raise InputError(f"--out {url} must end in .parquet or .csv.")
    folder, _, name = url.rpartition("/")
    if name.lower() == PREDICTIONS and files.exists(f"{folder}/{INDEX}"):
        raise InputError(
            f"{url} is where the run in {folder} keeps its own predictions. Choose another --out."
        )
    if not files.exists(url):
        return
    with suppress(ValueError, pa.ArrowException, StoreError), files.reading(url) as file:
        if holds_predictions(file, as_csv=url.lower().endswith(".csv")):
            return
    raise InputError(
        f"{url} exists and does not hold predictions as satg wrote them, with nothing added. "
        "Choose another --out."
    )


def _write(url: str, batches: Batches) -> str:
    """Write Parquet with a row group for each batch, or CSV if the name ends so."""
    as_csv = url.lower().endswith(".csv")
    tables = map(_for_spreadsheets, batches()) if as_csv else batches()
    first = next(tables)
    files.remove_partial(url)
    with files.writing(url) as file:
        if as_csv:
            writer = pyarrow.csv.CSVWriter(file, first.schema)
        else:
            writer = pq.ParquetWriter(file, first.schema, use_dictionary=["prediction", "split"])
        with writer:
            for table in chain([first], tables):
                writer.write_table(table)
    return str(files.checksum_of(url))


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    """Turn an embedding into columns and a list into text, and keep text from running."""
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_fixed_size_list(column.type):
            size = column.type.list_size
            columns.update({f"{name}_{i}": pc.list_element(column, i) for i in range(size)})
            continue
        if pa.types.is_list(column.type):
            separator = "; " if name == "reasons" else "|"
            column = pc.binary_join(column.cast(pa.list_(pa.string())), separator)
        is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
        columns[name] = _without_formulas(column) if is_text else column
    return pa.table(columns)


def _without_formulas(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put an apostrophe before text that a spreadsheet would run, but not before a number."""
    is_number = pc.match_substring_regex(text, r"^-\d+(\.\d+)?$")
    return pc.if_else(is_number, text, pc.replace_substring_regex(text, r"^([=+\-@\t\r])", r"'\1"))
