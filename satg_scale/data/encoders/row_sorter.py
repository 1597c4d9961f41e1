"""A float32 matrix on disk whose rows are written in any order and read back in order.

DuckDB's sort runs out of memory on rows of a few thousand numbers. Here each row's place is
already known, so it goes straight to the block that holds it, and blocks are sorted when read.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from satg_scale.data.base import BATCH_BYTES, MAX_NODES


@dataclass(frozen=True)
class RowSorter:
    path: Path
    width: int
    block_bytes: int

    @property
    def batch_rows(self) -> int:
        return max(1, min(BATCH_BYTES // self._record.itemsize, 2**16))

    def write(self, batches: Iterable[tuple[np.ndarray, np.ndarray]], height: int) -> None:
        """Write batches of (row numbers, values) that between them hold every row once."""
        firsts = np.arange(0, height, self._block_rows)
        free = firsts.copy()
        with self.path.open("wb") as file:
            for rows, values in batches:
                order = np.argsort(rows)
                records = np.empty(len(rows), self._record)
                records["row"], records["values"] = rows[order], values[order]
                parts = np.split(records, np.searchsorted(rows[order], firsts[1:]))
                for block, part in enumerate(parts):
                    file.seek(free[block] * self._record.itemsize)
                    file.write(part.data)
                    free[block] += len(part)

    def read(self, rows: range = range(MAX_NODES)) -> Iterator[np.ndarray]:
        size = self._block_rows
        with self.path.open("rb") as file:
            for first in range(rows.start // size * size, rows.stop, size):
                file.seek(first * self._record.itemsize)
                if not len(records := np.fromfile(file, self._record, size)):
                    return
                order = np.argsort(records["row"])[max(rows.start - first, 0) : rows.stop - first]
                for start in range(0, len(order), self.batch_rows):
                    yield records["values"][order[start : start + self.batch_rows]]

    @property
    def _record(self) -> np.dtype:
        return np.dtype([("row", np.int32), ("values", np.float32, (self.width,))])

    @property
    def _block_rows(self) -> int:
        return max(1, self.block_bytes // self._record.itemsize)
