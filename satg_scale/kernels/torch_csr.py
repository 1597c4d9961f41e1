"""Pooling bags with PyTorch, for CUDA, and with torch-sparse."""

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from satg_scale.kernels.csr import CSR


class TorchBlock:
    """Rows of a table that stay on the GPU, or on the CPU where there is none."""

    def __init__(self, rows: int, width: int, dtype: np.dtype) -> None:
        self._device, self._dtype = "cuda" if torch.cuda.is_available() else "cpu", dtype
        exact = torch.float64 if dtype == np.uint32 else torch.float32
        self._table = torch.empty(rows, width, dtype=exact, device=self._device)
        self._sign = 1 if dtype == np.float16 else -1  # a minimum is the maximum of the negatives

    def put(self, rows: slice, values: np.ndarray) -> None:
        self._table[rows] = self._sign * self._tensor(values).to(self._table.dtype)

    def take(self, rows: slice | np.ndarray) -> np.ndarray:
        index = rows if isinstance(rows, slice) else self._tensor(rows).long()
        return (self._sign * self._table[index]).cpu().numpy().astype(self._dtype)

    def pool(self, bags: CSR, results: np.ndarray) -> None:
        """Pool each bag's rows into its row of `results`."""
        if not len(bags.members):
            return
        offsets, members = self._tensor(bags.offsets), self._tensor(bags.members).long()
        before = self._tensor(results)
        if results.dtype == np.float32:
            after = before + self._reduce(offsets, members, "sum")
        else:
            least = -self._reduce(offsets, members, "max")
            least[offsets.diff() == 0] = torch.inf
            after = least.minimum(before.to(least.dtype)).to(before.dtype)
        torch.from_numpy(results).copy_(after)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)

    def _reduce(self, offsets: torch.Tensor, members: torch.Tensor, how: str) -> torch.Tensor:
        return embedding_bag(members, self._table, offsets, mode=how, include_last_offset=True)


class TorchSparseBlock(TorchBlock):
    """The same products through torch-sparse."""

    def _reduce(self, offsets: torch.Tensor, members: torch.Tensor, how: str) -> torch.Tensor:
        from torch_sparse import SparseTensor

        sizes = (len(offsets) - 1, len(self._table))
        matrix = SparseTensor(
            rowptr=offsets, col=members, sparse_sizes=sizes, is_sorted=True, trust_data=True
        )
        return matrix.matmul(self._table, reduce=how)
