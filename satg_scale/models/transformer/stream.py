"""Batches of packed rows, streamed a few chunks at a time.

Each worker reads some of a buffer's chunks, and takes the rows of every batch that lie in them. So
the number of workers does not change what a step sees.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np
import torch

from satg_scale.engine.session import Session
from satg_scale.models.transformer.order import Buffer, epoch_order, worker_share


class Packed(Protocol):
    """Rows of bytes that were shuffled once, when they were packed."""

    @property
    def rows(self) -> int: ...
    @property
    def chunk_rows(self) -> int: ...
    def read_many(self, chunks: list[int]) -> np.ndarray: ...


class Stream:
    def __init__(self, source: Packed, batch: int, session: Session) -> None:
        self.rows = source.rows
        self._source = source
        self._batch = batch
        self._session = session
        self.steps = sum(len(buffer.batches) for buffer in self._order(None))
        self._held: torch.Tensor | None = None
        # All epochs share a thread, since glibc would keep a freed buffer in each new one's arena.
        self._reader = ThreadPoolExecutor(1)

    def batches(self, shuffle: tuple[int, int] | None = None) -> Iterator[tuple[torch.Tensor, int]]:
        """Yield this worker's slice of each batch, which may be empty, and the batch's size."""
        session, buffers = self._session, self._order(shuffle)
        coming = self._reader.submit(self._next, buffers)
        while loaded := coming.result():
            buffer, mine, rows = loaded
            coming = self._reader.submit(self._next, buffers)
            indices = torch.from_numpy(np.concatenate(mine)).to(session.device)
            slices = indices.split([len(each) for each in mine])
            for index, batch in zip(slices, buffer.batches, strict=True):
                yield rows.index_select(0, index), len(batch)

    def _order(self, shuffle: tuple[int, int] | None) -> Iterator[Buffer]:
        return epoch_order(self.rows, self._source.chunk_rows, self._batch, shuffle)

    def _next(
        self, buffers: Iterator[Buffer]
    ) -> tuple[Buffer, list[np.ndarray], torch.Tensor] | None:
        """Rows that fit in one buffer are read only once, and shared out evenly."""
        if (buffer := next(buffers, None)) is None:
            return None
        rank, workers = self._session.rank, self._session.workers
        chunk_rows = self._source.chunk_rows
        if len(buffer.chunks) * chunk_rows < self.rows:
            chunks, mine = worker_share(buffer, chunk_rows, rank, workers)
            return buffer, mine, self._read(chunks)
        if self._held is None:
            self._held = self._read(buffer.chunks)
        return buffer, [batch[rank::workers] for batch in buffer.batches], self._held

    def _read(self, chunks: list[int]) -> torch.Tensor:
        return torch.from_numpy(self._source.read_many(chunks)).to(self._session.device)
