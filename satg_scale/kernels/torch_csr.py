"""The product of a sparse matrix and a dense table in torch-sparse, on the CPU."""

import numpy as np
import torch
from torch_sparse import SparseTensor

from satg_scale.kernels.backend import Backend
from satg_scale.kernels.csr import CSR


class TorchSparseBlock:
    """It widens the table to a type of float that holds every value exactly."""

    def __init__(self, rows: int, width: int, dtype: np.dtype) -> None:
        self._dtype = dtype
        self._table = np.empty((rows, width), np.float64 if dtype == np.uint32 else np.float32)

    def put(self, rows: slice, values: np.ndarray) -> None:
        self._table[rows] = values

    def take(self, rows: slice | np.ndarray) -> np.ndarray:
        return self._table[rows].astype(self._dtype)

    gather = take

    def pool(self, matrix: CSR, results: np.ndarray) -> None:
        """Pool the table rows that each row of `matrix` lists into that row of `results`."""
        if not len(matrix.indices):
            return
        sparse = SparseTensor(
            rowptr=torch.tensor(matrix.offsets),
            col=torch.tensor(matrix.indices, dtype=torch.long),
            sparse_sizes=(len(results), len(self._table)),
            is_sorted=True,
            trust_data=True,
        )
        adds, filled = results.dtype == np.float32, matrix.sizes > 0
        pooled = sparse.matmul(torch.from_numpy(self._table), "sum" if adds else "min").numpy()
        if adds:
            results += pooled
        else:
            results[filled] = np.minimum(results[filled], pooled[filled])


class TorchSparseBackend(Backend):
    def block(self, rows: int, width: int, dtype: np.dtype) -> TorchSparseBlock:
        return TorchSparseBlock(rows, width, dtype)
