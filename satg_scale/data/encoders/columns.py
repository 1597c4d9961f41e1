"""Reading and encoding a table's columns, so that a bad cell can be named."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import pyarrow as pa

from satg_scale.data.database import ID, Batches, DataColumn, DataTable
from satg_scale.data.encoders.cells import CellError, CellParser
from satg_scale.data.encoders.encode import Encoder, encode, width
from satg_scale.data.streams import compact
from satg_scale.data.wording import shown
from satg_scale.engine import in_order
from satg_scale.engine.choose import SMALL_NODES
from satg_scale.engine.spread import spread
from satg_scale.errors import InputError

MEND_SAVED = "Mend it, or list it with --missing-value: the model was trained on that type."
MEND_UNFITTED = (
    "Otherwise mend it, list it with --missing-value, set the column's type with --column-type, "
    "or leave the column out with --exclude."
)


class ColumnReader:
    def __init__(self, table: DataTable) -> None:
        self.parser = CellParser(table.options)
        self.missing: Counter[DataColumn] = Counter()
        self._table = table
        self._start = 0  # the row at which the batch being read starts

    def batches(self, keys: Sequence[str], most_rows: int = 2**31) -> Batches:
        self._start = 0
        for whole in self._table.read(*keys):
            for first in range(0, len(whole), most_rows):
                batch = whole.slice(first, most_rows)
                yield batch
                self._start += len(batch)

    def chunks(self, column: DataColumn) -> Iterator[pa.Array]:
        return (batch[column.key] for batch in self.batches([column.key]))

    def encoded(
        self,
        keys: Sequence[str],
        most_rows: int,
        encoders: Mapping[DataColumn, Encoder],
        fix: str,
        threads: int,
    ) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
        """Yield each batch with its features, and count each column's `missing` values.

        Arrow and NumPy encode most columns, on threads. Words are hashed by Python, in tasks.
        """
        batches = deque[tuple[int, pa.RecordBatch]]()

        def cells() -> Iterator[list[pa.Array]]:
            for batch in self.batches(keys, most_rows):
                batches.append((self._start, batch))
                yield [batch[column.key] for column in encoders] or [pa.nulls(len(batch))]

        call = partial(_encode_cells, list(encoders.values()), self.parser)
        if any("weights" in encoder for encoder in encoders.values()):
            results = spread(
                call, (list(map(compact, each)) for each in cells()), self._table.rows > SMALL_NODES
            )
        else:
            results = in_order(call, cells(), threads)
        for values, missing, fault in results:
            start, batch = batches.popleft()
            if fault:  # It lies in the first column that was not counted.
                with self.naming_bad_cell(list(encoders)[len(missing)], fix, start=start):
                    raise CellError(*fault)
            self.missing.update(dict(zip(encoders, missing, strict=True)))
            yield batch, values

    @contextmanager
    def naming_bad_cell(
        self, column: DataColumn, fix: str, noun: str = "column", start: int | None = None
    ) -> Iterator[None]:
        """Name a bad cell of the batch that begins at the row `start`, or of the current one."""
        try:
            yield
        except CellError as error:
            row = self._row((self._start if start is None else start) + error.index, column)
            place = f", at id {shown(row[ID])}," if ID in row else ""
            raise InputError(
                f"{self._table.where}: {shown(row[column.key])} in {noun} {shown(column.name)}"
                f"{place} {error.fault}. {fix}"
            ) from error

    def _row(self, index: int, column: DataColumn) -> dict[str, object]:
        for batch in self._table.read(ID, column.key):
            if index < len(batch):
                return batch.slice(index, 1).to_pylist()[0]
            index -= len(batch)
        raise IndexError(index)


def _encode_cells(
    encoders: list[Encoder], parser: CellParser, columns: list[pa.Array]
) -> tuple[np.ndarray, list[int], tuple[int, str] | None]:
    """Return the features, each column's number of missing values, and any bad cell's fault."""
    widths, missing = list(map(width, encoders)), []
    values = np.zeros((len(columns[0]), sum(widths)), np.float32, order="F")
    blocks = np.split(values, np.cumsum(widths)[:-1], axis=1)
    try:
        for encoder, cells, out in zip(encoders, columns, blocks, strict=False):
            missing.append(encode(encoder, parser, cells, out))
    except CellError as error:
        return values, missing, (error.index, error.fault)
    return values, missing, None
