"""The backend for a GPU. Tables stay there in their stored types, and so do the edges that fit.

PyTorch does little with unsigned integers, so those travel as signed ones with the same bits.
"""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import triton
from torch import Tensor

from satg_scale.kernels import triton_pool
from satg_scale.kernels.backend import Backend
from satg_scale.kernels.csr import CSR
from satg_scale.kernels.half import LARGEST

_EDGE_SHARE = 0.2  # The edges may take this much of the GPU's memory.
_UNSIGNED = {torch.int16: np.uint16, torch.int32: np.uint32}
_launching = threading.Lock()


class CudaBackend(Backend):
    library = torch
    batch_rows = 2**15

    def __init__(self) -> None:
        """Triton's interpreter runs the same code on a CPU, very slowly."""
        self.device = torch.device("cpu" if triton.knobs.runtime.interpret else "cuda")
        memory = torch.cuda.mem_get_info()[1] if self.device.type == "cuda" else 2**30
        self._room = int(_EDGE_SHARE * memory)
        self._lists: dict[str, CSR] = {}

    def block(self, rows: int, width: int, dtype: np.dtype) -> "CudaBlock":
        return CudaBlock(self, self.upload(np.empty(0, dtype)).new_empty(rows, width))

    def upload(self, values: Any) -> Tensor:
        if isinstance(values, Tensor):
            return values
        values = np.ascontiguousarray(values)
        if values.dtype.kind == "u":
            values = values.view(f"i{values.itemsize}")
        return torch.tensor(values, device=self.device)

    def download(self, values: Tensor) -> np.ndarray:
        array = values.cpu().numpy()
        return array.view(_UNSIGNED.get(values.dtype, array.dtype))

    def lists(self, name: str, read: Callable[[], CSR]) -> CSR:
        """Keep the first lists that fit. Every hop reads them all, so replacing some gains none."""
        if kept := self._lists.get(name):
            return kept
        offsets, indices = read()
        uploaded: Any = self.upload(indices)
        with _launching:
            if indices.nbytes <= self._room:
                self._room -= indices.nbytes
                self._lists[name] = CSR(offsets, uploaded)
        return CSR(offsets, uploaded)

    def to_float16(self, values: Tensor) -> Tensor:
        return values.float().clamp(-LARGEST, LARGEST).half()

    def to_float32(self, values: Tensor) -> Tensor:
        return values.float()

    def scaled_rows(self, rows: Tensor, factors: np.ndarray) -> Tensor:
        return (rows.float() * self.upload(factors)[:, None]).half()


class CudaBlock:
    """A dense table on the GPU. Its methods take the arrays of either device."""

    def __init__(self, backend: CudaBackend, table: Tensor) -> None:
        self._backend, self._table = backend, table
        integer_bytes = 0 if table.is_floating_point() else table.element_size()
        self._constants = triton_pool.constants(table.shape[1], integer_bytes)

    def put(self, rows: slice, values: Any) -> None:
        self._table[rows] = self._backend.upload(values)

    def take(self, rows: slice | np.ndarray) -> Tensor:
        return self._table[rows].clone() if isinstance(rows, slice) else self.gather(rows)

    def gather(self, rows: np.ndarray) -> Tensor:
        return self._table[self._backend.upload(rows)]

    def pool(self, matrix: CSR, results: Any) -> None:
        """Pool the table rows that each row of `matrix` lists into that row of `results`."""
        if not len(matrix.indices):
            return
        offsets, indices, pooled = map(self._backend.upload, (*matrix, results))
        grid = len(results), triton.cdiv(self._table.shape[1], self._constants["tile"])
        with _launching:
            triton_pool.pool_rows[grid](
                offsets, indices, self._table, pooled, **self._constants, num_warps=1
            )
        if pooled is not results:
            results[:] = self._backend.download(pooled)
