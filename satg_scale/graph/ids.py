"""The user's ids, which name the stored rows."""

import io
from bisect import bisect
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from satg_scale.errors import InputError
from satg_scale.kernels.hashing import keys_of
from satg_scale.store import Checksums, Table


@dataclass(frozen=True)
class Ids:
    """The user's ids as Parquet, a file a chunk. Row numbers are not stored."""

    keys: Table
    numbered: bool
    _firsts: dict[int, tuple[int, bytes]] = field(default_factory=dict, compare=False, repr=False)

    @property
    def chunks(self) -> range:
        return self.keys.chunks

    def key(self, chunk: int) -> str:
        return f"ids/{chunk}.parquet"

    def names(self, chunk: int) -> list[str]:
        return [self.key(chunk)]

    def write(self, chunk: int, ids: pa.Array) -> Checksums:
        buffer = io.BytesIO()
        pq.write_table(pa.table({"id": ids}), buffer, use_dictionary=False)
        return self.keys.folder.write(self.key(chunk), buffer.getvalue())

    def read(self, chunk: int) -> pa.Array:
        if self.numbered:
            return pa.array(np.r_[self.keys.span(chunk)])
        data = pa.BufferReader(self.keys.folder.read(self.key(chunk)))
        return pq.ParquetFile(data).read()["id"].combine_chunks()

    def take(self, rows: Any) -> list[Any]:
        """The ids of a few rows."""
        chunks, within = np.divmod(np.asarray(rows, np.int64), self.keys.chunk_rows)
        ids = {chunk: self.read(chunk) for chunk in set(chunks.tolist())}
        return [ids[chunk][at].as_py() for chunk, at in zip(chunks, within, strict=True)]

    def ascending(self, rows: np.ndarray) -> pa.Array:
        return pa.concat_arrays(
            [self.read(c).take(within) for c, within in self.keys.by_chunk(rows)]
        )

    def find(self, ids: Any, where: str) -> np.ndarray:
        """The row of each id, matched by its text. `where` says who asked, for the error."""
        text = ids if isinstance(ids, pa.Array) else pa.array(list(map(str, ids)), pa.string())
        keys, places = np.unique(id_keys(text), return_inverse=True)
        found = np.full(len(keys), -1)
        for chunk in self._holding(text):
            held = self.keys.read(chunk)
            at = np.minimum(np.searchsorted(keys, held), len(keys) - 1)
            hits = np.flatnonzero(keys[at] == held)
            found[at[hits]] = self.keys.span(chunk).start + hits
        rows = found[places]
        if len(unknown := np.flatnonzero(rows < 0)):
            examples = ", ".join(map(repr, text.take(unknown[:3]).to_pylist()))
            raise InputError(f"{where}: {len(unknown):,} id(s) not in the graph: {examples}.")
        return rows

    def _holding(self, ids: pa.Array) -> Iterable[int]:
        """The chunks that may hold these ids. Rows are in id order, so a few take a bisection."""
        if len(ids) > len(self.chunks):
            return self.chunks
        places = (_order(each) for each in ids.to_pylist())
        return {max(bisect(self.chunks, at, key=self._first) - 1, 0) for at in places}

    def _first(self, chunk: int) -> tuple[int, bytes]:
        if chunk not in self._firsts:
            self._firsts[chunk] = _order(self.read(chunk)[0].as_py())
        return self._firsts[chunk]


def _order(name: Any) -> tuple[int, bytes]:
    text = str(name).encode()
    return len(text), text


def id_keys(ids: pa.Array) -> np.ndarray:
    """The keys of ids, which depend on their text alone."""
    text = ids.cast(pa.large_string())
    _, offsets, data = text.buffers()
    offsets = np.frombuffer(offsets, np.int64)[text.offset :][: len(text) + 1]
    return keys_of(offsets.copy(), np.frombuffer(bytes(data or b""), np.uint8))
