"""Streaming what the tables were turned into, from a scratch folder."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from satg_scale.data.base import BATCH_BYTES, EdgeStream, Labels, Metadata, Reader, RecordStream
from satg_scale.data.records import Packing
from satg_scale.data.tables.free_text import read_texts, text_columns
from satg_scale.data.tables.matrix import Matrix
from satg_scale.data.text_model import TextColumn
from satg_scale.data.typed import side_by_side

IDS, RECORDS, _LABELS = "ids{}.parquet", "records.bin", "labels.npz"
STREAM_EDGES = 2**23  # about, in each of the streams that tasks read beside each other


@dataclass
class TableReader(Reader):
    metadata: Metadata
    folder: Path
    matrices: list[Matrix | None]  # one for each type of node
    classes: list[Any]
    task: str

    @classmethod
    def of(
        cls, metadata: Metadata, folder: Path, matrices: list[Matrix | None], labels: Labels
    ) -> "TableReader":
        parts = {each.name: getattr(labels, each.name) for each in fields(labels)}
        arrays: Any = {name: part for name, part in parts.items() if isinstance(part, np.ndarray)}
        np.savez(folder / _LABELS, allow_pickle=False, **arrays)
        metadata = replace(metadata, texts=text_columns(metadata.encoders or []) or None)
        return cls(metadata, folder, matrices, labels.classes, labels.task)

    def ids(self) -> Iterator[pa.Array]:
        for place in range(len(self.matrices)):
            path = self.folder / IDS.format(place)
            with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
                yield from (batch["id"] for batch in file.iter_batches(use_threads=False))

    def edges(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return self._ends(0, self.metadata.edge_rows)

    def edge_streams(self) -> list[EdgeStream]:
        return [partial(self._ends, *span) for span in self._spans()]

    def record_streams(self) -> list[RecordStream]:
        return [partial(self._records, *span) for span in self._spans()]

    def features(self) -> Iterator[np.ndarray]:
        if (types := self.metadata.node_types) is None:
            return self.matrices[0].read() if self.matrices[0] else iter(())
        each = zip(types.values(), self.matrices, strict=True)
        return side_by_side([(n, m.width, m.read()) if m else (n, 0, ()) for n, m in each])

    def texts(self, text: TextColumn) -> Iterator[pa.Array]:
        kinds: list[str | None] = (
            [*self.metadata.node_types] if self.metadata.node_types else [None]
        )
        matrix = self.matrices[kinds.index(text["node_type"])]
        assert matrix is not None
        return read_texts(matrix, text["column"])

    def labels(self) -> Labels:
        with np.load(self.folder / _LABELS) as saved:
            return Labels(classes=self.classes, task=self.task, **saved)

    def _spans(self) -> list[tuple[int, int]]:
        rows = self.metadata.edge_rows
        return [(at, min(at + STREAM_EDGES, rows)) for at in range(0, rows or 1, STREAM_EDGES)]

    def _ends(self, start: int, stop: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((words[:, 0], words[:, 1]) for words in self._records(start, stop))

    def _records(self, start: int, stop: int) -> Iterator[np.ndarray]:
        words = Packing.of(self.metadata.edge_schema).words
        step = BATCH_BYTES // (4 * words)
        for first in range(start, stop, step):
            count = min(step, stop - first) * words
            found = np.fromfile(self.folder / RECORDS, np.int32, count, offset=4 * words * first)
            yield found.reshape(-1, words)
