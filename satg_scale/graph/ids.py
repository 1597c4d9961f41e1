"""The user's ids, which name the stored rows."""

from bisect import bisect
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.base import Metadata
from satg_scale.errors import InputError
from satg_scale.kernels.hashing import hash_strings
from satg_scale.store import Table
from satg_scale.store.parquet import ParquetColumn


@dataclass(frozen=True)
class Ids:
    """The ids are stored as one Parquet file for each chunk, unless they are row numbers.

    Where nodes have types, a node's *name* is type:id. Otherwise it is just the id.
    """

    keys: Table  # A hash of each node's name.
    numbered: bool
    types: dict[str, int] | None = None  # The number of nodes of each type.
    default_type: str | None = None  # An id that is given without a type has this one.
    _first_ids: dict[int, tuple[int, bytes]] = field(
        default_factory=dict, compare=False, repr=False
    )

    @classmethod
    def of(cls, keys: Table, metadata: Metadata) -> "Ids":
        return cls(keys, metadata.numbered, metadata.node_types, metadata.labelled_type)

    @property
    def stored(self) -> ParquetColumn:
        return ParquetColumn(self.keys.folder, "ids", "id", self.keys)

    def read(self, chunk: int) -> pa.Array:
        if self.numbered:
            rows = np.r_[self.keys.span(chunk)]
            if self.types:
                rows = rows - self._type_starts[self._type_codes(rows)]
            return pa.array(rows)
        return self.stored.read(chunk)

    def take(self, rows: Any) -> list[Any]:
        """Return the names of a few rows."""
        chunks, within = np.divmod(np.asarray(rows, np.int64), self.keys.chunk_rows)
        names = {chunk: self.named(chunk, self.read(chunk)) for chunk in set(chunks.tolist())}
        return [names[chunk][row].as_py() for chunk, row in zip(chunks, within, strict=True)]

    def take_sorted(self, rows: np.ndarray) -> pa.Array:
        """Return the ids of any number of rows, which must be in ascending order."""
        parts = [self.read(chunk).take(within) for chunk, within in self.keys.by_chunk(rows)]
        return pa.concat_arrays(parts)

    def take_any(self, rows: np.ndarray) -> pa.Array:
        """Return the ids of rows in any order. That of a negative row is null."""
        distinct, places = np.unique(np.maximum(rows, 0), return_inverse=True)
        return self.take_sorted(distinct).take(pa.array(places, mask=rows < 0))

    def types_of(self, rows: np.ndarray) -> pa.Array:
        return pa.array(list(self.types or ()), pa.string()).take(self._type_codes(rows))

    def named(self, chunk: int, ids: pa.Array) -> pa.Array:
        """Turn a chunk's ids into names."""
        if not self.types:
            return ids
        types = self.types_of(np.r_[self.keys.span(chunk)])
        return pc.binary_join_element_wise(types, ids.cast(pa.string()), ":")

    def find(self, ids: Any, where: str) -> np.ndarray:
        """Return the row of each id, matched by its text. An error begins with `where`."""
        text = ids if isinstance(ids, pa.Array) else pa.array(list(map(str, ids)), pa.string())
        rows = self.search(text)
        unknown = np.flatnonzero(rows < 0)
        if len(unknown):
            examples = ", ".join(map(repr, text.take(unknown[:3]).to_pylist()))
            message = f"{where}: {len(unknown):,} id(s) not in the graph: {examples}."
            if self.types and not self.default_type:
                message += " Write an id after its type, as in type:id."
            raise InputError(message)
        return rows

    def search(self, ids: pa.Array) -> np.ndarray:
        """Return the row of each id, or -1 if the graph does not have it."""
        text = ids.cast(pa.string())
        if not (self.types and self.default_type):
            return self._search_names(text)
        rows = self._search_names(pc.binary_join_element_wise(self.default_type, text, ":"))
        return np.where(rows < 0, self._search_names(text), rows) if (rows < 0).any() else rows

    @property
    def _type_starts(self) -> np.ndarray:
        return np.cumsum([0, *(self.types or {}).values()])

    def _type_codes(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._type_starts, rows, "right") - 1

    def _search_names(self, names: pa.Array) -> np.ndarray:
        wanted, inverse = np.unique(id_keys(names), return_inverse=True)
        rows = np.full(len(wanted), -1)
        for chunk in self._chunks_to_search(names):
            keys = self.keys.read(chunk)
            positions = np.minimum(np.searchsorted(wanted, keys), len(wanted) - 1)
            hits = np.flatnonzero(wanted[positions] == keys)
            rows[positions[hits]] = self.keys.span(chunk).start + hits
        return rows[inverse]

    def _chunks_to_search(self, names: pa.Array) -> Iterable[int]:
        """Untyped rows are sorted by id, so the chunks of a few ids are found by bisection."""
        chunks = self.keys.chunks
        if len(names) > len(chunks) or (self.types and len(names)):
            return chunks
        return {
            max(bisect(chunks, _sort_key(name), key=self._first_id) - 1, 0)
            for name in names.to_pylist()
        }

    def _first_id(self, chunk: int) -> tuple[int, bytes]:
        if chunk not in self._first_ids:
            self._first_ids[chunk] = _sort_key(self.read(chunk)[0].as_py())
        return self._first_ids[chunk]


def _sort_key(name: Any) -> tuple[int, bytes]:
    text = str(name).encode()
    return len(text), text


def id_keys(ids: pa.Array) -> np.ndarray:
    """Return a 64-bit hash of each id, which depends on its text alone."""
    text = ids.cast(pa.large_string())
    _, offsets, data = text.buffers()
    offsets = np.frombuffer(offsets, np.int64)[text.offset :][: len(text) + 1]
    return hash_strings(offsets.copy(), np.frombuffer(bytes(data or b""), np.uint8))
