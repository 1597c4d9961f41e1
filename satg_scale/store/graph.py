"""The stored graph: CSR row shards, and the ids that name its rows."""

import io
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from satg_scale.errors import InputError
from satg_scale.kernels.bags import Bags
from satg_scale.kernels.hashing import keys_of
from satg_scale.store.folder import Checksums, Folder
from satg_scale.store.table import Table

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Neighbours:
    """Each chunk's neighbour lists, end to end. Their lengths vary, so each is an array."""

    folder: Folder
    chunks: range

    def key(self, chunk: int) -> str:
        return f"neighbours-{chunk}/c/0"

    def names(self, chunk: int) -> list[str]:
        return [self.key(chunk), f"neighbours-{chunk}/zarr.json"]

    def write(self, chunk: int, members: np.ndarray) -> Checksums:
        entries = len(members)
        array = Table(self.folder, f"neighbours-{chunk}", entries, entries or 1, members.dtype)
        return array.declare() | array.write(0, members)


@dataclass(frozen=True)
class Graph:
    """Symmetric, with no repeats or self-loops, and each node's neighbours in ascending order."""

    keys: Table
    degree: Table
    entries: list[int]  # in each chunk's neighbour lists: twice the edges, in all

    @property
    def nodes(self) -> int:
        return self.keys.rows

    @property
    def work(self) -> list[int]:
        """What a hop costs on each chunk; writing a row costs about as much as a few edges."""
        return [count + 8 * self.keys.size(c) for c, count in enumerate(self.entries)]

    @property
    def digest(self) -> list[Any]:
        checksums = self.degree.folder.checksums
        lists = [checksums[self._neighbours.key(chunk)] for chunk in self.keys.chunks]
        return [self.keys.digest, self.degree.digest, lists]

    def read(self, chunk: int) -> Bags:
        members = np.empty(self.entries[chunk], np.int32)
        self._read_into(chunk, members)
        return Bags.of(self.degree.read(chunk), members)

    def load(self) -> Bags:
        members, ends = np.empty(sum(self.entries), np.int32), np.cumsum(self.entries)
        for chunk, part in enumerate(np.split(members, ends[:-1])):
            self._read_into(chunk, part)
        return Bags.of(self.degree.load(), members)

    @property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self.degree.folder, self.keys.chunks)

    def _read_into(self, chunk: int, target: np.ndarray) -> None:
        if len(target):
            self.degree.folder.read_into(self._neighbours.key(chunk), target)


@dataclass(frozen=True)
class Ids:
    """The user's ids as Parquet, a file a chunk. Row numbers are not stored."""

    keys: Table
    numbered: bool

    @property
    def chunks(self) -> range:
        return self.keys.chunks

    def key(self, chunk: int) -> str:
        return f"ids/{chunk}.parquet"

    def names(self, chunk: int) -> list[str]:
        return [self.key(chunk)]

    def write(self, chunk: int, ids: "pa.Array") -> Checksums:
        import pyarrow as pa
        import pyarrow.parquet as pq

        buffer = io.BytesIO()
        pq.write_table(pa.table({"id": ids}), buffer, use_dictionary=False)
        return self.keys.folder.write(self.key(chunk), buffer.getvalue())

    def read(self, chunk: int) -> "pa.Array":
        import pyarrow as pa
        import pyarrow.parquet as pq

        if self.numbered:
            return pa.array(np.r_[self.keys.span(chunk)])
        data = pa.BufferReader(self.keys.folder.read(self.key(chunk)))
        return pq.ParquetFile(data).read()["id"].combine_chunks()

    def take(self, rows: Any) -> list[Any]:
        """The ids of a few rows."""
        chunks, within = np.divmod(np.asarray(rows, np.int64), self.keys.chunk_rows)
        ids = {chunk: self.read(chunk) for chunk in set(chunks.tolist())}
        return [ids[chunk][at].as_py() for chunk, at in zip(chunks, within, strict=True)]

    def find(self, ids: Any, where: str) -> np.ndarray:
        """The row of each id, matched by its text. `where` says who asked, for the error."""
        import pyarrow as pa

        text = ids if isinstance(ids, pa.Array) else pa.array(list(map(str, ids)), pa.string())
        rows = match(id_keys(text), self.keys.load())
        if len(unknown := np.flatnonzero(rows < 0)):
            examples = ", ".join(map(repr, text.take(unknown[:3]).to_pylist()))
            raise InputError(f"{where}: {len(unknown):,} id(s) not in the graph: {examples}.")
        return rows


def id_keys(ids: "pa.Array") -> np.ndarray:
    """The keys of ids, which depend on their text alone."""
    import pyarrow as pa

    text = ids.cast(pa.large_string())
    _, offsets, data = text.buffers()
    offsets = np.frombuffer(offsets, np.int64)[text.offset :][: len(text) + 1]
    return keys_of(offsets.copy(), np.frombuffer(bytes(data or b""), np.uint8))


def match(wanted: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Where each wanted key is among `keys`, or -1."""
    order = np.argsort(keys)
    found = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
    return np.where(keys[found] == wanted, found, -1)
