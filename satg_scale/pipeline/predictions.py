"""The file of predictions, as Parquet or CSV."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from satg_scale.engine import Workspace, prefetched
from satg_scale.errors import InputError, StoreError
from satg_scale.pipeline.examples import Batches
from satg_scale.store import Checksums, files
from satg_scale.store.ownership import INDEX, PREDICTIONS
from satg_scale.store.parquet import part_name
from satg_scale.store.predicted import holds_parts, holds_predictions

_MOST_FILE_BYTES, _PART_BYTES = 2**30, 2**27  # These count the rows as they are in memory.


def write_predictions(workspace: Workspace, url: str, batches: Batches) -> Checksums:
    """Write the predictions in tasks, and return the checksums of their files by name.

    Large ones in Parquet are a folder of parts, which takes its name once it is whole.
    """
    engine, name = workspace.engine, url.rpartition("/")[2]
    files.remove_partial(url)
    (batch_bytes,) = engine.map([partial(_size, batches[0])]) if len(batches) > 1 else (0,)
    if _is_csv(url) or batch_bytes * len(batches) <= _MOST_FILE_BYTES:
        if not files.is_file(url):
            files.remove(url)
        return {name: engine.map([partial(_write, url, batches)])[0]}
    unfinished, step = f"{url}.00000000{files.PARTIAL}", max(_PART_BYTES // batch_bytes, 1)
    files.remove(unfinished)
    parts = {
        part_name(first): batches[first : first + step] for first in range(0, len(batches), step)
    }
    checksums = engine.map(
        [partial(_write, f"{unfinished}/{n}", part) for n, part in parts.items()]
    )
    files.replace(unfinished, url)
    return {f"{name}/{part}": checksum for part, checksum in zip(parts, checksums, strict=True)}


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
    if not files.is_file(url) and not _is_csv(url) and holds_parts(url):
        return
    with suppress(ValueError, pa.ArrowException, StoreError), files.reading(url) as file:
        if holds_predictions(file, as_csv=_is_csv(url)):
            return
    raise InputError(
        f"{url} exists and does not hold predictions as satg wrote them, with nothing added. "
        "Choose another --out."
    )


def _is_csv(url: str) -> bool:
    return url.lower().endswith(".csv")


def _size(batch: Callable[[], pa.Table]) -> int:
    return batch().nbytes


def _write(url: str, batches: Batches) -> str:
    """Write Parquet with a row group for each batch, or CSV if the name ends so."""
    tables = (_for_spreadsheets(make()) if _is_csv(url) else make() for make in batches)
    first = next(tables)
    with files.writing(url) as file:
        if _is_csv(url):
            writer = pyarrow.csv.CSVWriter(file, first.schema)
        else:  # Probabilities hardly compress, and there may be many columns of them.
            plain = {name for name in first.column_names if name.startswith("p_")}
            others = [name for name in first.column_names if name not in plain]
            writer = pq.ParquetWriter(
                file,
                first.schema,
                use_dictionary=["prediction", "split"],
                compression=dict.fromkeys(others, "snappy"),
                write_statistics=others,
            )
        with writer:
            for table in chain([first], prefetched(tables)):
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
