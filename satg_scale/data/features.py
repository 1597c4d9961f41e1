"""Turning a node table's columns into features, by fitted or saved encoders."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from satg_scale.data import streams
from satg_scale.data.base import ArrayStream, CellStream, RowReader, Schema
from satg_scale.data.database import ROW, Database, DataColumn, DataTable
from satg_scale.data.duck import open_duckdb
from satg_scale.data.encoders import centring
from satg_scale.data.encoders.columns import MEND_SAVED, MEND_UNFITTED, ColumnReader
from satg_scale.data.encoders.encode import Encoder, describe, value_places, width
from satg_scale.data.encoders.fit import fit_encoders
from satg_scale.data.encoders.row_sorter import RowSorter
from satg_scale.data.encoders.tags import tags_in
from satg_scale.data.encoders.text import set_text_aside, with_model_found
from satg_scale.data.summary import Summary
from satg_scale.data.wording import listed, shown
from satg_scale.errors import InputError

_FIRST_CELLS = 256  # A column is counted only if half of these are blank.


@dataclass(frozen=True)
class NodeFeatures:
    table: DataTable
    encoders: list[Encoder]
    values: ArrayStream
    rows: RowReader | None = None
    texts: dict[tuple[str | None, str], CellStream] = field(default_factory=dict)

    @property
    def width(self) -> int:
        return sum(map(width, self.encoders))


def check_matrices(database: Database, saved: Schema) -> None:
    """Refuse numbered nodes whose types or widths are not those of the model's training graph."""
    edge_schema = saved.edge_schema
    has_only_times = database.clock and edge_schema and not edge_schema["columns"]
    if not database.numbered or (not database.typed and (has_only_times or not edge_schema)):
        return
    matrices = [each for each in saved.encoders or () if each["type"] == "matrix"]
    if not (matrices and database.typed):
        raise InputError(
            f"The model was trained on another kind of graph than {database.name}, with other "
            "types of node or edge. Give it the graph in the form that it was trained on."
        )
    trained = {each["node_type"]: each["length"] for each in matrices}
    given = {table.name: table.columns[0].type.list_size for table in database.node_tables}
    if given != trained:
        raise InputError(
            f"{database.name} has the node types {_widths(given)}, and the model was trained on "
            f"{_widths(trained)}. Give it the same types and features."
        )


def encode_nodes(
    table: DataTable,
    saved: Schema | None,
    parts: Callable[[DataTable], np.ndarray],
    path: Path,
    memory: int,
    summary: Summary,
) -> NodeFeatures:
    """Fit encoders, unless they are `saved`, by the nodes' `parts` in training.

    Scratch files get names that start with `path`.
    """
    encoders = None
    if saved and saved.encoders is not None:
        encoders = [each for each in saved.encoders if each.get("node_type") == table.name]
    if table.having("matrix"):
        return _of_matrix(table, encoders)
    if not table.columns:
        return NodeFeatures(table, [], partial(streams.chained, []))

    trained = encoders is not None
    with open_duckdb(path.parent, memory, table.where) as db:
        if encoders is None:
            rows = np.concatenate([np.empty(0, np.int32), *table.cells(ROW)])
            encoders = fit_encoders(db, table, table.columns, summary, parts(table)[rows])
            _note_scattered(encoders, summary)
        else:
            encoders = [with_model_found(each, table.options.text_model) for each in encoders]
        by_column = dict(zip(table.columns, encoders, strict=True))
        reader = ColumnReader(table)
        sorter = RowSorter(path, sum(map(width, encoders)), db.block_bytes)
        keys = [ROW, *(column.key for column in table.columns)]
        fix = MEND_SAVED if trained else MEND_UNFITTED
        encoded = reader.encoded(keys, sorter.batch_rows, by_column, fix, db.threads)
        sorter.write(((batch[ROW].to_numpy(), values) for batch, values in encoded), table.rows)
        _describe_columns(by_column, reader.missing, table.rows, summary)
        texts = {}
        for column, encoder in by_column.items():
            if "model" in encoder:
                cells = set_text_aside(db, table, column, encoder, path)
                texts[table.name, encoder["column"]] = cells
            if trained and "values" in encoder:
                _count_unseen(reader, column, encoder, summary)
    typed = [_of_type(each, table) for each in encoders]
    return NodeFeatures(table, typed, sorter.read, sorter.read, texts)


def blank_columns(database: Database) -> dict[str, float]:
    """Return the share of blank cells in columns that have many, by "node NAME" or "edge NAME"."""
    found = {}
    for table in database.tables:
        kind = "edge" if table.references else "node"
        is_qualified = len(database.edge_tables) > 1 if table.references else database.typed
        prefix = f"{table.name}." if is_qualified else ""
        for column in table.having("feature"):
            if table.rows and (blanks := _count_blanks(ColumnReader(table), column)):
                found[f"{kind} {prefix}{column.name}"] = blanks / table.rows
    return found


def _count_blanks(reader: ColumnReader, column: DataColumn) -> int:
    def blanks(cells: pa.Array) -> int:
        return (cells if pa.types.is_nested(cells.type) else reader.parser.text(cells)).null_count

    first = next(iter(reader.chunks(column)))[:_FIRST_CELLS]
    return sum(map(blanks, reader.chunks(column))) if 2 * blanks(first) > len(first) else 0


def _of_matrix(table: DataTable, saved: list[Encoder] | None) -> NodeFeatures:
    """Stream a matrix as it is. An untyped graph's is centred anew, and its scaler is shifted."""
    [column] = table.columns
    if saved and table.name is not None:
        [encoder] = saved
    else:
        encoder = {"column": column.name, "type": "matrix", "missing_flag": False}
        encoder |= {"length": column.type.list_size, "origin": centring.find_origin(table, column)}
    values = partial(centring.centred_rows, table, column, encoder["origin"])
    return NodeFeatures(table, [_of_type(encoder, table)], values, table.matrix_rows and values)


def _of_type(encoder: Encoder, table: DataTable) -> Encoder:
    return encoder if table.name is None else encoder | {"node_type": table.name}


def _widths(types: dict[str | None, int]) -> str:
    return ", ".join(f"{name!r} ({count:,} features)" for name, count in types.items())


def _note_scattered(encoders: list[Encoder], summary: Summary) -> None:
    if scattered := [each["column"] for each in encoders if each.get("other_share", 0) > 0.9]:
        summary.note(
            f"Columns whose values are nearly all distinct, so that they add little: "
            f"{listed(scattered)} (--column-type C=text reads their words)"
        )


def _describe_columns(
    encoders: dict[DataColumn, Encoder], missing: Counter[DataColumn], rows: int, summary: Summary
) -> None:
    """Give one note for all the columns that were read alike."""
    alike = defaultdict(list)
    for column, encoder in encoders.items():
        how = describe(encoder)
        if missing[column]:
            treatment = "flagged" if encoder["missing_flag"] else "filled"
            how += f"; {missing[column]:,} missing, {treatment}"
        alike[how].append(encoder["column"])
    for how, names in alike.items():
        summary.note(f"{'Columns' if len(names) > 1 else 'Column'} {listed(names, 20)}: {how}")
    if empty := [each["column"] for column, each in encoders.items() if missing[column] == rows]:
        summary.warn(f"Columns with no value at all: {listed(empty)}")


def _count_unseen(
    reader: ColumnReader, column: DataColumn, encoder: Encoder, summary: Summary
) -> None:
    """Report the values of a category that its saved encoder does not list."""
    count, examples = 0, list[str]()
    for chunk in reader.chunks(column):
        if encoder["type"] == "tags":
            text = tags_in(reader.parser, chunk, encoder["separators"])[1]
        else:
            text = reader.parser.text(chunk)
        unseen = text.filter(value_places(encoder, text) == len(encoder["values"])).drop_null()
        count += len(unseen)
        examples = sorted({*examples, *unseen.unique().sort()[:3].to_pylist()})[:3]
    if not count:
        return
    start = f"Column {shown(encoder['column'])}: nodes with"
    end = f"category, encoded as 'other': {count:,}, such as {listed(examples)}"
    if encoder["other_share"]:
        summary.note(f"{start} a rare or unseen {end}")
    else:
        summary.warn(f"{start} an unseen {end}")
