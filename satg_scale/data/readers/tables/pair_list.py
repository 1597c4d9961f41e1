"""A table that lists pairs of nodes. It is read as a table of edges is."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import pyarrow as pa

from satg_scale.data.duck import open_duckdb
from satg_scale.data.readers.tables import id_columns
from satg_scale.data.readers.tables.input_table import InputTable
from satg_scale.data.summary import Summary
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_MEMORY, _BATCH_ROWS = 2**29, 2**20


def read_pairs(
    url: str,
    options: TableOptions,
    types: tuple[str | None, str | None],
    is_node: Callable[[str], bool],
    warn: Callable[[str], None],
) -> Iterator[tuple[pa.Array, pa.Array]]:
    """Yield batches of the sources' and the targets' ids, as text, in the table's order.

    Where their `types` differ, the columns may be named for those.
    """
    table = InputTable.of("pairs", url)
    summary = Summary()
    usual = id_columns.expected_edges(
        replace(options, source_column=None, target_column=None), None
    )
    named = id_columns.expected_edges(options, None)
    names = [*named.names, *usual.names]
    if types[0] != types[1]:
        names += [[f"{kind}{suffix}" for kind in types] for suffix in ("", "_id")]
    expected = named if named.headless else replace(usual, names=names, is_node=is_node)
    with open_duckdb(None, _MEMORY, table.name) as db:
        db.run("SET preserve_insertion_order = true")
        view = table.attach(db, expected, options)
        summary.take(view)
        ends = id_columns.endpoints(view, expected, False, summary)
        summary.refuse_if_in_doubt()
        for line in summary.warnings:
            warn(line)
        for end in ends:
            id_columns.refuse_blank(end)
        if not db.count(view.sql):
            raise InputError(f"{table.name} lists no pair. List a source and a target a row.")
        query = f"SELECT {ends[0].key}, {ends[1].key} FROM {view.sql}"
        for batch in db.connection.sql(query).to_arrow_reader(_BATCH_ROWS):
            yield batch[0], batch[1]
