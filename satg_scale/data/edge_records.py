"""The edges of a database as streams of endpoints and of packed records."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data import streams
from satg_scale.data.base import BATCH_BYTES, ArrayStream, EdgeStream
from satg_scale.data.database import SOURCE, TARGET, TIME, Column, Database, Stream, Table
from satg_scale.data.edge_schema import BLANK_TYPE, is_bare
from satg_scale.data.encoders.cells import CellError, CellParser
from satg_scale.data.encoders.encode import Encoder, encode, width
from satg_scale.data.records import Edges, EdgeSchema, Packing, spare_type
from satg_scale.data.tables.duck import shown
from satg_scale.errors import InputError

_LARGEST = 1e4  # of a scaled value


def edge_streams(
    database: Database, edge_schema: EdgeSchema | None, scratch: Path
) -> tuple[list[EdgeStream], list[ArrayStream]]:
    """Bare edges go straight from the reader. Others are encoded now, which finds bad cells."""
    packing = Packing.of(edge_schema)
    edges: list[EdgeStream] = []
    records: list[ArrayStream] = []
    for table in database.edge_tables:
        names = table.references[SOURCE], table.references[TARGET]
        source, target = (streams.End(name, database.rows_of(name)) for name in names)
        for stream in table.streams:
            if edge_schema and not is_bare(table):
                path = scratch / f"records{len(records)}.bin"
                _RecordWriter(table, edge_schema, source, target).write(stream, path)
                records.append(partial(streams.stored_records, path, packing.words))
                edges.append(partial(streams.stored_endpoints, records[-1]))
            else:
                edges.append(partial(streams.endpoints, stream, source, target, table.where))
                kind = _type_of(table, edge_schema) if edge_schema else 0
                records.append(partial(streams.bare_records, edges[-1], packing, kind))
    empty = partial(streams.chained, [])
    return edges or [empty], records or [empty]


def _type_of(table: Table, edge_schema: EdgeSchema) -> int:
    """Return the type of a table that has no type column."""
    fit = edge_schema["tables"].get(str(table.name))
    return fit["types"][""] if fit else spare_type(edge_schema)


class _RecordWriter:
    def __init__(
        self, table: Table, edge_schema: EdgeSchema, source: streams.End, target: streams.End
    ) -> None:
        self._table = table
        self._edge_schema = edge_schema
        self._ends = {SOURCE: source, TARGET: target}
        self._fit = edge_schema["tables"][str(table.name)]
        self._packing = Packing.of(edge_schema)
        self._parser = CellParser(table.options)
        columns = table.having("feature", "weight")
        self._columns = list(zip(columns, self._fit["encoders"], strict=True))

    def write(self, stream: Stream, path: Path) -> None:
        step = BATCH_BYTES // (4 * self._packing.words)
        with path.open("wb") as file:
            for batch in stream([SOURCE, TARGET, TIME, *(c.key for c in self._table.columns)]):
                for start in range(0, len(batch), step):
                    file.write(self._packing.pack(self._edges(batch[start : start + step])).data)

    def _edges(self, batch: pa.RecordBatch) -> Edges:
        where = self._table.where
        source, target = (end.among_all(batch[key], where) for key, end in self._ends.items())
        # Adding 0 turns -0.0 into 0.0, so that equal records have equal bytes.
        time = batch[TIME].to_numpy() + 0 if self._table.timed else np.full(len(batch), -np.inf)
        weights = np.ones(len(batch))
        values = np.zeros((len(batch), self._packing.columns), np.float32)
        first = stop = self._fit["first"]
        for column, encoder in self._columns:
            cells = batch[column.key]
            start, stop = stop, stop + width(encoder)
            try:
                encode(encoder, self._parser, cells, values[:, start:stop])
                if column.role == "weight":
                    weights = self._weights(column, encoder, cells) + 0
            except CellError as error:
                raise InputError(
                    f"{where}: {shown(cells[error.index].as_py())} in column {shown(column.name)} "
                    f"{error.fault}. Mend it, or list it with --missing-value."
                ) from error
        values[:, first:stop] /= np.array(self._fit["scales"], np.float32)
        values = np.clip(values, -_LARGEST, _LARGEST) + 0
        return Edges(source, target, self._types(batch), time, weights, values)

    def _types(self, batch: pa.RecordBatch) -> np.ndarray:
        if not self._table.having("edge type"):
            return np.full(len(batch), _type_of(self._table, self._edge_schema))
        [column] = self._table.having("edge type")
        known = self._fit["types"]
        places = pc.index_in(batch[column.key].fill_null(BLANK_TYPE), pa.array(list(known)))
        types = np.array([*known.values(), spare_type(self._edge_schema)])
        return types[places.fill_null(len(known)).to_numpy()]

    def _weights(self, column: Column, encoder: Encoder, cells: pa.Array) -> np.ndarray:
        weights = self._parser.spelled(encoder).scalars(cells, "number")
        if len(bad := np.flatnonzero(~(weights >= 0))):
            cell = cells[bad[0]].as_py()
            raise InputError(
                f"{self._table.where}: the weight column {shown(column.name)} holds "
                f"{'a blank' if cell is None else shown(cell)}, and a weight is a finite number "
                "that is not negative. Use --edge-column for it, in place of --weight-column."
            )
        return weights
