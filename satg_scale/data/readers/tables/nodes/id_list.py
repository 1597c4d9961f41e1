"""A file that lists nodes: a .txt with one id a line, a table with the id column, or an .npy."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from satg_scale.data.duck import open_duckdb
from satg_scale.data.inputs import absolute, reading
from satg_scale.data.readers.tables.files import lines
from satg_scale.data.readers.tables.files.input_table import InputTable
from satg_scale.data.readers.tables.nodes import id_columns
from satg_scale.data.wording import folded
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_MEMORY = 2**30


def read_ids(url: str, options: TableOptions) -> pa.Array:
    """Return the ids as text."""
    read = {".npy": _read_array, ".txt": _read_lines}.get(url[-4:].lower(), _read_table)
    ids = read(absolute(url), options)
    if not len(ids):
        raise InputError(f"{url} lists no id. List some, or use --score labelled.")
    return ids


def _read_array(url: str, _: TableOptions) -> pa.Array:
    with reading(url) as file:
        try:
            ids = np.load(file)
        except (ValueError, EOFError) as error:
            raise InputError(f"{url} is not an array of integers or text: {error}") from None
    if ids.dtype.kind not in "iuUS":
        raise InputError(f"{url} holds {ids.dtype}. Save ids as integers or text.")
    return pa.array(ids.ravel()).cast(pa.string())


def _read_lines(url: str, options: TableOptions) -> pa.Array:
    """Nothing is a separator or a comment here. The first line may name the id column."""
    with lines.decoded(url, options.text_encoding) as file:
        stripped = (line.lstrip("\ufeff").strip() for line in file)
        ids = [name for name in stripped if name and not re.fullmatch(lines.FENCE, name)]
    if ids and folded(ids[0]) == folded(options.id_column or "id"):
        del ids[0]
    return pa.array(ids, pa.string())


def _read_table(url: str, options: TableOptions) -> pa.Array:
    table = InputTable.of("ids", url)
    with open_duckdb(None, _MEMORY, table.name) as db:
        view = table.attach(db, replace(id_columns.expected_ids(options), headless=True), options)
        if view.questions:
            raise InputError(view.questions[0])
        ids = (
            id_columns.IdColumn(view, 0)
            if len(view.names) == 1
            else id_columns.id_column(view, options)
        )
        id_columns.refuse_blank(ids)
        found = db.connection.sql(f"SELECT {ids.key} FROM {view.sql}").to_arrow_table()
        return found[0].combine_chunks()
