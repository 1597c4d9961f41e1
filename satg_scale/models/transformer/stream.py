"""Batches of packed rows, streamed a few chunks at a time unless the device has room for all.

Each worker reads some of a buffer's chunks, and takes the rows of every batch that lie in them. So
neither the number of workers nor their memory changes what a step sees.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from satg_scale.engine import prefetched
from satg_scale.engine.session import Session
from satg_scale.models.transformer.order import BUFFER_CHUNKS, Buffer, epoch_order, worker_share
from satg_scale.store import Table

_GPU_SHARE = 0.25  # Training's rows may take this much of a GPU, and so may validation's.


class Stream:
    """The source's rows were shuffled once, when they were packed."""

    def __init__(self, source: Table, batch: int, session: Session) -> None:
        self.rows = source.rows
        self._source = source
        self._batch = batch
        self._session = session
        self.steps = sum(len(buffer.batches) for buffer in self._order(None))
        # The two ways divide a batch differently, so workers with unlike GPUs must agree on one.
        self._stays = all(session.gather(stays_on(session.device, source)))
        self._resident: Tensor | None = None

    def batches(self, shuffle: tuple[int, int] | None = None) -> Iterator[tuple[Tensor, int]]:
        """Yield this worker's slice of each batch, which may be empty, and the batch's size."""
        if self._resident is None and self._stays:
            self._resident = self._load_all()
        for buffer, rows, slices in prefetched(map(self._load, self._order(shuffle))):
            for index, batch in zip(slices, buffer.batches, strict=True):
                yield rows.index_select(0, index), len(batch)

    def _order(self, shuffle: tuple[int, int] | None) -> Iterator[Buffer]:
        return epoch_order(self.rows, self._source.chunk_rows, self._batch, shuffle)

    def _load(self, buffer: Buffer) -> tuple[Buffer, Tensor, tuple[Tensor, ...]]:
        """Return a buffer, some rows, and where this worker's slice of each batch lies in those."""
        rank, workers = self._session.rank, self._session.workers
        chunk_rows, rows = self._source.chunk_rows, self._resident
        if rows is None:
            chunks, mine = worker_share(buffer, chunk_rows, rank, workers)
            rows = self._upload(self._source.read_many(chunks))
        else:
            firsts = chunk_rows * np.array(buffer.chunks)
            slices = (batch[rank::workers] for batch in buffer.batches)
            mine = [firsts[each // chunk_rows] + each % chunk_rows for each in slices]
        return buffer, rows, self._upload(np.concatenate(mine)).split([len(each) for each in mine])

    def _load_all(self) -> Tensor:
        source = self._source
        rows = torch.empty(self.rows, source.width, dtype=torch.uint8, device=self._session.device)
        for chunk in source.chunks:
            rows[source.span(chunk)] = torch.from_numpy(source.read(chunk))
        return rows

    def _upload(self, values: np.ndarray) -> Tensor:
        """From pinned memory, a copy to a GPU holds up no thread."""
        tensor, device = torch.from_numpy(values), self._session.device
        return (tensor.pin_memory() if device.type == "cuda" else tensor).to(
            device, non_blocking=True
        )


def stays_on(device: torch.device, source: Table) -> bool:
    """Return whether all rows are kept on the device. On a CPU, that is one buffer's worth."""
    if device.type != "cuda":
        return len(source.chunks) <= BUFFER_CHUNKS
    memory = torch.cuda.get_device_properties(device).total_memory
    return source.rows * source.width <= _GPU_SHARE * memory
