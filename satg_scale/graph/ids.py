"""The user's ids, which name the stored rows."""

import io
from bisect import bisect
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from satg_scale.data.base import Metadata
from satg_scale.errors import InputError
from satg_scale.kernels.hashing import keys_of
from satg_scale.store import Checksums, Table


@dataclass(frozen=True)
class Ids:
    """The user's ids as Parquet, a file a chunk. Row numbers are not stored."""

    keys: Table
    numbered: bool
    types: dict[str, int] | None = None  # each type's nodes. Then a node's name is type:id
    usual: str | None = None  # the type of an id that is given without one
    _firsts: dict[int, tuple[int, bytes]] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of(cls, keys: Table, metadata: Metadata) -> "Ids":
        return cls(keys, metadata.numbered, metadata.node_types, metadata.labelled_type)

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
            rows = np.r_[self.keys.span(chunk)]
            return pa.array(rows - self._starts[self._type_codes(rows)] if self.types else rows)
        data = pa.BufferReader(self.keys.folder.read(self.key(chunk)))
        return pq.ParquetFile(data).read()["id"].combine_chunks()

    def take(self, rows: Any) -> list[Any]:
        """The names of a few rows."""
        chunks, within = np.divmod(np.asarray(rows, np.int64), self.keys.chunk_rows)
        ids = {chunk: self.named(chunk, self.read(chunk)) for chunk in set(chunks.tolist())}
        return [ids[chunk][at].as_py() for chunk, at in zip(chunks, within, strict=True)]

    def ascending(self, rows: np.ndarray) -> pa.Array:
        return pa.concat_arrays(
            [self.read(c).take(within) for c, within in self.keys.by_chunk(rows)]
        )

    def types_of(self, rows: np.ndarray) -> pa.Array:
        return pa.array(list(self.types or ()), pa.string()).take(self._type_codes(rows))

    def named(self, chunk: int, ids: pa.Array) -> pa.Array:
        """A chunk's ids, after their types if they have any."""
        if not self.types:
            return ids
        types = self.types_of(np.r_[self.keys.span(chunk)])
        return pc.binary_join_element_wise(types, ids.cast(pa.string()), ":")

    def find(self, ids: Any, where: str) -> np.ndarray:
        """The row of each id, matched by its text. `where` says who asked, for the error."""
        text = ids if isinstance(ids, pa.Array) else pa.array(list(map(str, ids)), pa.string())
        if len(unknown := np.flatnonzero((rows := self.search(text)) < 0)):
            examples = ", ".join(map(repr, text.take(unknown[:3]).to_pylist()))
            hint = " Write an id after its type, as in type:id." * bool(
                self.types and not self.usual
            )
            raise InputError(f"{where}: {len(unknown):,} id(s) not in the graph: {examples}.{hint}")
        return rows

    def search(self, ids: pa.Array) -> np.ndarray:
        """The row of each id, or -1."""
        text = ids.cast(pa.string())
        if not (self.types and self.usual):
            return self._search(text)
        rows = self._search(pc.binary_join_element_wise(self.usual, text, ":"))
        return np.where(rows < 0, self._search(text), rows) if (rows < 0).any() else rows

    @property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *(self.types or {}).values()])

    def _type_codes(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._starts, rows, "right") - 1

    def _search(self, text: pa.Array) -> np.ndarray:
        keys, places = np.unique(id_keys(text), return_inverse=True)
        found = np.full(len(keys), -1)
        for chunk in self._holding(text):
            held = self.keys.read(chunk)
            at = np.minimum(np.searchsorted(keys, held), len(keys) - 1)
            hits = np.flatnonzero(keys[at] == held)
            found[at[hits]] = self.keys.span(chunk).start + hits
        return found[places]

    def _holding(self, ids: pa.Array) -> Iterable[int]:
        """The chunks that may hold these ids. Rows are in id order, so a few take a bisection."""
        if len(ids) > len(self.chunks) or (self.types and len(ids)):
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
