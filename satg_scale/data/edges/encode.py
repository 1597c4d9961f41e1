"""The edges of a database as streams of endpoints and of packed records."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data import streams
from satg_scale.data.base import BATCH_BYTES, ArrayStream, EdgeStream
from satg_scale.data.database import SOURCE, TARGET, TIME, Database, DataColumn, DataTable
from satg_scale.data.edges.records import Edges, EdgeSchema, Packing, spare_type
from satg_scale.data.edges.schema import BLANK_TYPE, is_bare
from satg_scale.data.encoders.cells import CellParser
from satg_scale.data.encoders.columns import ColumnReader
from satg_scale.data.wording import shown
from satg_scale.engine import in_order
from satg_scale.errors import InputError

_LARGEST = 1e4  # of a scaled value
_MEND = "Mend it, or list it with --missing-value."


def edge_streams(
    database: Database, edge_schema: EdgeSchema | None, scratch: Path, threads: int
) -> tuple[list[EdgeStream], list[ArrayStream]]:
    """Bare edges go straight from the reader. Others are encoded now, which finds bad cells."""
    packing = Packing.of(edge_schema)
    edges: list[EdgeStream] = []
    records: list[ArrayStream] = []
    for table in database.edge_tables:
        names = table.references[SOURCE], table.references[TARGET]
        source, target = (streams.EdgeEnd(name, database.rows_of(name)) for name in names)
        for stream in table.streams:
            if edge_schema and not is_bare(table):
                path = scratch / f"records{len(records)}.bin"
                with path.open("wb") as file:
                    part = replace(table, streams=[stream])
                    for words in _packed(part, edge_schema, source, target, threads):
                        file.write(words.data)
                records.append(partial(streams.stored_records, path, packing.words))
                edges.append(partial(streams.stored_endpoints, records[-1]))
            else:
                edges.append(partial(streams.endpoints, stream, source, target, table.where))
                kind = _type_of(table, edge_schema) if edge_schema else 0
                records.append(partial(streams.bare_records, edges[-1], packing, kind))
    empty = partial(streams.chained, [])
    return edges or [empty], records or [empty]


def _type_of(table: DataTable, edge_schema: EdgeSchema) -> int:
    """Return the type of a table that has no type column."""
    fit = edge_schema["tables"].get(str(table.name))
    return fit["types"][""] if fit else spare_type(edge_schema)


def _packed(
    table: DataTable,
    edge_schema: EdgeSchema,
    source: streams.EdgeEnd,
    target: streams.EdgeEnd,
    threads: int,
) -> Iterator[np.ndarray]:
    fit, packing = edge_schema["tables"][str(table.name)], Packing.of(edge_schema)
    encoders = dict(zip(table.having("feature", "weight"), fit["encoders"], strict=True))
    scales = np.array(fit["scales"], np.float32)
    reader = ColumnReader(table)

    def pack(rows: tuple[pa.RecordBatch, np.ndarray]) -> np.ndarray:
        batch, scaled = rows[0], rows[1] / scales
        values = np.zeros((len(batch), len(edge_schema["columns"])), np.float32)
        values[:, fit["first"] : fit["first"] + len(scales)] = scaled.clip(-_LARGEST, _LARGEST)
        times = batch[TIME].to_numpy() if table.timed else np.full(len(batch), -np.inf)
        weights = np.ones(len(batch))
        for column in table.having("weight"):
            parser = reader.parser.spelled(encoders[column])
            weights = _weights(table, column, parser, batch[column.key])
        edges = Edges(
            source.among_all(batch[SOURCE], table.where),
            target.among_all(batch[TARGET], table.where),
            _types(table, edge_schema, batch),
            times + 0,  # which turns -0.0 into 0.0, so that equal records have equal bytes
            weights + 0,
            values + 0,
        )
        return packing.pack(edges)

    keys = [SOURCE, TARGET, TIME, *(column.key for column in table.columns)]
    most_rows = BATCH_BYTES // (4 * packing.words)
    return in_order(pack, reader.encoded(keys, most_rows, encoders, _MEND, threads), threads)


def _types(table: DataTable, edge_schema: EdgeSchema, batch: pa.RecordBatch) -> np.ndarray:
    if not table.having("edge type"):
        return np.full(len(batch), _type_of(table, edge_schema))
    [column] = table.having("edge type")
    known = edge_schema["tables"][str(table.name)]["types"]
    places = pc.index_in(batch[column.key].fill_null(BLANK_TYPE), pa.array(list(known)))
    types = np.array([*known.values(), spare_type(edge_schema)])
    return types[places.fill_null(len(known)).to_numpy()]


def _weights(
    table: DataTable, column: DataColumn, parser: CellParser, cells: pa.Array
) -> np.ndarray:
    weights = parser.scalars(cells, "number")
    if len(bad := np.flatnonzero(~(weights >= 0))):
        cell = cells[bad[0]].as_py()
        raise InputError(
            f"{table.where}: the weight column {shown(column.name)} holds "
            f"{'a blank' if cell is None else shown(cell)}, and a weight is a finite number "
            "that is not negative. Use --edge-column for it, in place of --weight-column."
        )
    return weights
