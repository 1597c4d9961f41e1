"""A file that lists nodes: one id a line, a table with the id column, or an .npy."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from satg_scale.errors import InputError
from satg_scale.settings import TableOptions
from satg_scale.sources.inputs import absolute, reading
from satg_scale.sources.tables import graph
from satg_scale.sources.tables.database import database
from satg_scale.sources.tables.input_table import InputTable

_MEMORY = 2**30


def read_ids(url: str, options: TableOptions) -> pa.Array:
    """As text."""
    if url.lower().endswith(".npy"):
        with reading(absolute(url)) as file:
            ids = np.load(file)
        if ids.dtype.kind not in "iuUS":
            raise InputError(f"{url} holds {ids.dtype}. Save ids as integers or text.")
        return pa.array(ids.ravel()).cast(pa.string())
    table = InputTable.of("ids", url)
    with database(None, _MEMORY, table.name) as db:
        view = table.attach(db, replace(graph.expected_ids(options), headless=True), options)
        ids = graph.IdColumn(view, 0) if len(view.names) == 1 else graph.id_column(view, options)
        graph.refuse_blank(ids)
        return (
            db.connection.sql(f"SELECT {ids.key} FROM {view.sql}")
            .to_arrow_table()[0]
            .combine_chunks()
        )
