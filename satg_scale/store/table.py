"""Zarr arrays, read and written a whole chunk at a time.

Zarr writes the metadata and any Zarr reader opens the result. The chunks are uncompressed, and move
through `Folder`: that checks them, where Zarr would read a missing one as zeros, and reads straight
into the array that a kernel will use.
"""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from satg_scale.store import files
from satg_scale.store.folder import Checksums, Folder

_CHUNK_BYTES = 24 * 2**20


def chunk_rows_for(nodes: int, features: int) -> int:
    """Choose the rows in a chunk from the data alone, so that any run can resume another.

    A large graph gets enough chunks for many threads, and a small one not too many files.
    """
    rows = max(nodes // 64, min(nodes // 24, 2**14), 256)
    limit = min(rows, _CHUNK_BYTES // (2 * (features + 32)), 2**18)
    return 2 ** int(math.log2(limit))


@dataclass(frozen=True)
class Table:
    """An array chunked by rows, or one `plane` (index of the middle axis) of a 3-D array."""

    folder: Folder
    name: str
    rows: int
    chunk_rows: int
    dtype: np.dtype
    row_shape: tuple[int, ...] = ()
    plane: int | None = None

    @classmethod
    def open(cls, folder: Folder, name: str) -> "Table":
        """Open a stored array, or its first plane if it has planes."""
        metadata = json.loads(folder.read(f"{name}/zarr.json"))
        rows, *rest = metadata["shape"]
        chunk_rows = metadata["chunk_grid"]["configuration"]["chunk_shape"][0]
        dtype = np.dtype(metadata["data_type"])
        plane = 0 if len(rest) == 2 else None
        return cls(folder, name, rows, chunk_rows, dtype, tuple(rest[-1:]), plane)

    def declare(self, planes: int | None = None) -> Checksums:
        """Write the array's Zarr metadata."""
        import zarr

        middle = () if planes is None else (planes,)
        written: dict[str, Any] = {}
        zarr.create_array(
            written,
            shape=(self.rows, *middle, *self.row_shape),
            chunks=(self.chunk_rows, *(1 for _ in middle), *self.row_shape),
            dtype=self.dtype,
            compressors=None,
            zarr_format=3,
        )
        return self.folder.write(f"{self.name}/zarr.json", written["zarr.json"].to_bytes())

    def at(self, plane: int) -> "Table":
        return replace(self, plane=plane)

    @property
    def chunks(self) -> range:
        return range(-(-self.rows // self.chunk_rows))

    @property
    def width(self) -> int:
        return math.prod(self.row_shape)

    @property
    def digest(self) -> str:
        """A hash that changes exactly when the stored values do."""
        return files.fingerprint([self.folder.checksums[self.key(c)] for c in self.chunks])

    def key(self, chunk: int) -> str:
        """Return the name of a chunk's file."""
        middle = () if self.plane is None else (self.plane,)
        return "/".join(map(str, (self.name, "c", chunk, *middle, *(0 for _ in self.row_shape))))

    def names(self, chunk: int) -> list[str]:
        return [self.key(chunk)]

    def span(self, chunk: int) -> slice:
        """Return the rows that a chunk holds."""
        return slice(chunk * self.chunk_rows, min((chunk + 1) * self.chunk_rows, self.rows))

    def size(self, chunk: int) -> int:
        return self.span(chunk).stop - self.span(chunk).start

    def write(self, chunk: int, values: np.ndarray) -> Checksums:
        assert values.shape == (self.size(chunk), *self.row_shape), (self.name, values.shape)
        if len(values) < self.chunk_rows:  # Zarr stores the last chunk at full size.
            padding = [(0, self.chunk_rows - len(values))] + [(0, 0)] * len(self.row_shape)
            values = np.pad(values, padding)
        flat = np.ascontiguousarray(values, self.dtype).reshape(-1)
        return self.folder.write(self.key(chunk), flat.view(np.uint8).data)

    def read(self, chunk: int) -> np.ndarray:
        return self.read_many([chunk])

    def read_many(self, chunks: Sequence[int]) -> np.ndarray:
        """Read chunks, given in ascending order, into one array."""
        buffer = np.empty((len(chunks), self.chunk_rows, *self.row_shape), self.dtype)
        for chunk, target in zip(chunks, buffer, strict=True):
            self.folder.read_into(self.key(chunk), target)
        padded = buffer.reshape(len(chunks) * self.chunk_rows, *self.row_shape)
        return padded[: sum(map(self.size, chunks))]

    def load(self) -> np.ndarray:
        return self.read_many(self.chunks)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Return some rows, reading only the chunks that hold them."""
        if len(rows) and rows.min() // self.chunk_rows == rows.max() // self.chunk_rows:
            chunk = int(rows[0] // self.chunk_rows)
            within = rows - chunk * self.chunk_rows
            values = self.read(chunk)
            return values if np.array_equal(within, np.arange(len(values))) else values[within]
        result = np.empty((len(rows), *self.row_shape), self.dtype)
        order = np.argsort(rows, kind="stable")
        start = 0
        for chunk, within in self.by_chunk(rows[order]):
            result[order[start : start + len(within)]] = self.read(chunk)[within]
            start += len(within)
        return result

    def by_chunk(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each chunk that holds some of these ascending rows, and their positions in it."""
        chunks, within = np.divmod(rows, self.chunk_rows)
        starts = np.flatnonzero(np.diff(chunks, prepend=-1))
        return zip(chunks[starts].tolist(), np.split(within, starts[1:]), strict=False)

    def rechunk(self, batches: Iterable[Any], chunk: int = 0) -> Iterator[list[Any]]:
        """Regroup batches of any length that start at a chunk, and yield each chunk's pieces."""
        pieces = []
        filled = 0
        for batch in batches:
            while len(batch):
                assert chunk in self.chunks, "a reader gave more rows than it declared"
                wanted = self.size(chunk) - filled
                pieces.append(batch[:wanted])
                filled += len(pieces[-1])
                batch = batch[wanted:]
                if filled == self.size(chunk):
                    yield pieces
                    pieces = []
                    chunk += 1
                    filled = 0
