"""Writing an edge table's rows as packed records, encoded as the scheme says."""

from collections import Counter
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.base import BATCH_BYTES
from satg_scale.data.records import MAX_EDGE_TYPES, OTHER, Edges, EdgeSchema, Packing
from satg_scale.data.tables.cells import CellError, Cells
from satg_scale.data.tables.columns import plain_cell
from satg_scale.data.tables.duck import shown
from satg_scale.data.tables.edge_scheme import type_sql
from satg_scale.data.tables.edges import EdgeView
from satg_scale.data.tables.encoders import encode, width
from satg_scale.data.tables.join import Join
from satg_scale.data.tables.names import listed
from satg_scale.data.tables.summary import Summary
from satg_scale.errors import InputError

_LARGEST = 1e4  # of a scaled value
_BARE: dict[str, Any] = {"types": {"": 0}, "encoders": [], "scales": [], "first": 0}


class RecordWriter:
    def __init__(self, table: EdgeView, edge_schema: EdgeSchema | None) -> None:
        self.table, self.packing = table, Packing.of(edge_schema)
        self.types = edge_schema["types"] if edge_schema else []
        self.fit = edge_schema["tables"][table.table.name] if edge_schema else _BARE
        self.cells = Cells(table.view.db, table.table.options)
        self.places = [
            table.view.require(e["column"], "--edge-column") for e in self.fit["encoders"]
        ]
        self.unseen: Counter[str] = Counter()

    def write(self, join: Join, file: IO[bytes], summary: Summary) -> tuple[int, int]:
        """Returns the number of edges, and of those left out for an unknown end."""
        table, view, rows, whole = self.table, self.table.view, 0, 0
        columns = [plain_cell(view, column) for column in self.places]
        columns += [f"{table.time.sql} AS time"] if table.time else []
        columns += [] if table.kind is None else [f"{type_sql(table)} AS kind"]
        size = BATCH_BYTES // (4 * self.packing.words)
        for batch in view.db.connection.sql(join.query(columns)).to_arrow_reader(size):
            rows += len(batch)
            if batch["source"].null_count or batch["target"].null_count:
                batch = batch.filter(
                    pc.and_(batch["source"].is_valid(), batch["target"].is_valid())
                )
            whole += len(batch)
            file.write(self.packing.pack(self._edges(batch)).tobytes())
        if self.unseen:
            where = f"count as {OTHER!r}" if self._spare < len(self.types) else "have no relation"
            summary.warn(
                f"{view.name}: edges of a type not seen in training: {self.unseen.total():,}, such "
                f"as {listed(sorted(self.unseen)[:3])}. They {where}, and are part of the shells."
            )
        return rows, rows - whole

    @property
    def _spare(self) -> int:
        """The type of edges that training did not see."""
        shared = {"name": OTHER, "source": None, "target": None}
        return len(self.types) - (len(self.types) == MAX_EDGE_TYPES and self.types[-1] == shared)

    def _edges(self, batch: pa.RecordBatch) -> Edges:
        size = len(batch)
        return Edges(
            batch["source"].to_numpy(),
            batch["target"].to_numpy(),
            self._kinds(batch),
            batch["time"].to_numpy() + 0.0 if self.table.time else np.full(size, -np.inf),
            np.ones(size) if self.table.weight is None else self._weights(batch),
            self._values(batch),
        )

    def _kinds(self, batch: pa.RecordBatch) -> np.ndarray:
        known = self.fit["types"]
        if self.table.kind is None:
            return np.full(len(batch), known.get("", self._spare))
        places = pc.index_in(batch["kind"], pa.array(list(known), pa.string()))
        values, counts = pc.value_counts(batch["kind"].filter(places.is_null())).flatten()
        self.unseen.update(dict(zip(values.to_pylist(), counts.to_pylist(), strict=True)))
        return np.array([*known.values(), self._spare])[places.fill_null(len(known)).to_numpy()]

    def _weights(self, batch: pa.RecordBatch) -> np.ndarray:
        column = self.table.weight
        assert column is not None
        cells = self.cells.spelled(self.fit["encoders"][self.places.index(column)])
        try:
            weights = cells.scalars(batch[f"c{column}"], "number")
        except CellError as error:
            raise self._blame(batch, column, error) from error
        if len(bad := np.flatnonzero(~(weights >= 0))):
            cell, view = batch[f"c{column}"][bad[0]].as_py(), self.table.view
            raise InputError(
                f"{view.name}: the weight column {shown(view.names[column])} holds "
                f"{'a blank' if cell is None else shown(cell)}, and a weight is a finite number "
                "that is not negative. Use --edge-column for it, in place of --weight-column."
            )
        return weights + np.float32(0)

    def _values(self, batch: pa.RecordBatch) -> np.ndarray:
        values, at = np.zeros((len(batch), self.packing.columns), np.float32), self.fit["first"]
        for column, encoder in zip(self.places, self.fit["encoders"], strict=True):
            try:
                encode(
                    encoder, self.cells, batch[f"c{column}"], values[:, at : at + width(encoder)]
                )
            except CellError as error:
                raise self._blame(batch, column, error) from error
            at += width(encoder)
        values[:, self.fit["first"] : at] /= np.array(self.fit["scales"], np.float32)
        return np.clip(values, -_LARGEST, _LARGEST) + np.float32(0)  # which turns -0.0 into 0.0

    def _blame(self, batch: pa.RecordBatch, column: int, error: CellError) -> InputError:
        view = self.table.view
        return InputError(
            f"{view.name}: {shown(batch[f'c{column}'][error.index].as_py())} in column "
            f"{shown(view.names[column])} {error.fault}. Mend it, or list it with --missing-value."
        )
