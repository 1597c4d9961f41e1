"""The product of a sparse matrix and a dense table in PyTorch, for CUDA, and in torch-sparse."""

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from satg_scale.kernels.csr import CSR


class TorchBlock:
    """A dense table that stays on the GPU, or on the CPU where there is none."""

    def __init__(self, rows: int, width: int, dtype: np.dtype) -> None:
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._dtype = dtype
        exact = torch.float64 if dtype == np.uint32 else torch.float32
        self._table = torch.empty(rows, width, dtype=exact, device=self._device)
        # Integers are negated, because `embedding_bag` can take a maximum but not a minimum.
        self._sign = 1 if dtype == np.float16 else -1

    def put(self, rows: slice, values: np.ndarray) -> None:
        self._table[rows] = self._sign * self._tensor(values).to(self._table.dtype)

    def take(self, rows: slice | np.ndarray) -> np.ndarray:
        index = rows if isinstance(rows, slice) else self._tensor(rows).long()
        return (self._sign * self._table[index]).cpu().numpy().astype(self._dtype)

    def pool(self, matrix: CSR, results: np.ndarray) -> None:
        """Pool the table rows that each row of `matrix` lists into that row of `results`."""
        if not len(matrix.indices):
            return
        offsets = self._tensor(matrix.offsets)
        indices = self._tensor(matrix.indices).long()
        before = self._tensor(results)
        if results.dtype == np.float32:
            after = before + self._reduce(offsets, indices, "sum")
        else:
            minimum = -self._reduce(offsets, indices, "max")
            minimum[offsets.diff() == 0] = torch.inf
            after = minimum.minimum(before.to(minimum.dtype)).to(before.dtype)
        torch.from_numpy(results).copy_(after)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)

    def _reduce(self, offsets: torch.Tensor, indices: torch.Tensor, mode: str) -> torch.Tensor:
        return embedding_bag(indices, self._table, offsets, mode=mode, include_last_offset=True)


class TorchSparseBlock(TorchBlock):
    """A dense table that is pooled by torch-sparse."""

    def _reduce(self, offsets: torch.Tensor, indices: torch.Tensor, mode: str) -> torch.Tensor:
        from torch_sparse import SparseTensor

        sizes = (len(offsets) - 1, len(self._table))
        matrix = SparseTensor(
            rowptr=offsets, col=indices, sparse_sizes=sizes, is_sorted=True, trust_data=True
        )
        return matrix.matmul(self._table, reduce=mode)
