"""A table that lists pairs of nodes. It is read as a table of edges is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from satg_scale.data.duck import open_duckdb
from satg_scale.data.readers.tables.edges import end_names
from satg_scale.data.readers.tables.edges.end_choice import Ends
from satg_scale.data.readers.tables.edges.ends import (
    SavedEnds,
    expected_edges,
    find_ends,
    named_ends,
    typed_ends,
)
from satg_scale.data.readers.tables.files.input_table import InputTable
from satg_scale.data.readers.tables.nodes.id_columns import IdColumn, refuse_blank
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.summary import Summary
from satg_scale.data.wording import listed
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_MEMORY, _BATCH_ROWS = 2**29, 2**20


def read_pairs(
    given: Any,
    options: TableOptions,
    types: tuple[str | None, str | None],
    saved: SavedEnds,
    is_node: Callable[[str], bool],
    warn: Callable[[str], None],
) -> Iterator[tuple[pa.Array, pa.Array]]:
    """Yield batches of the sources' and the targets' ids, as text, in the table's order.

    The columns may be named as the edges' ends are, or for their `types` where those differ.
    """
    table, summary = InputTable.of("pairs", given), Summary()
    usual = expected_edges(replace(options, source_column=None, target_column=None), None, saved)
    stated = expected_edges(options)
    names = [*stated.names, *usual.names]
    if types[0] != types[1]:
        names += [[f"{kind}{suffix}" for kind in types] for suffix in ("", "_id")]
    with open_duckdb(None, _MEMORY, table.name) as db:
        view = table.attach(db, replace(usual, names=names, is_node=is_node), options)
        summary.take(view)
        found = named_ends(view, names) or _other_ends(view, options, types, saved, summary)
        summary.refuse_if_in_doubt()
        for line in summary.warnings:
            warn(line)
        ends = [IdColumn(view, column) for column in found]
        for end in ends:
            refuse_blank(end)
        if not db.count(view.sql):
            raise InputError(f"{table.name} lists no pair. List a source and a target a row.")
        query = f"SELECT {ends[0].key}, {ends[1].key} FROM {view.sql}"
        db.run("SET preserve_insertion_order = true")
        for batch in db.connection.sql(query).to_arrow_reader(_BATCH_ROWS):
            yield batch[0], batch[1]


def _other_ends(
    view: SqlTable,
    options: TableOptions,
    types: Sequence[str | None],
    saved: SavedEnds,
    summary: Summary,
) -> Ends:
    """Find ends that have other names, or none. The options that name ends are the edges' own."""
    unnamed = replace(options, source_column=None, target_column=None)
    if saved.names is None:
        by_position = expected_edges(options).headless
        return find_ends(view, options if by_position else unnamed, types, saved, summary)
    if ends := typed_ends(view, types):
        return ends
    doubts = Summary()
    ends = find_ends(view, unnamed, types, None, doubts)
    has_names = not end_names.are_placeholders([view.names[column] for column in ends])
    if doubts.questions or (saved.ordered and has_names):
        summary.ask(
            f"{view.name} has the columns {listed(view.names)}, which do not say which is each "
            f"pair's source and which its target. Head those two {listed(end_names.PLAIN_ENDS[0])}."
        )
    return ends
