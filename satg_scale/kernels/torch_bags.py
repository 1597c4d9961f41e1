"""Pooling bags with PyTorch, for CUDA, and with torch-sparse."""

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from satg_scale.kernels.bags import Bags


class TorchBlock:
    """A block of a table on the GPU, or on the CPU where there is none."""

    def __init__(self, table: np.ndarray) -> None:
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        exact = torch.float64 if table.dtype == np.uint32 else torch.float32
        self._table = self._tensor(table).to(exact)
        if table.dtype != np.float16:
            self._table.neg_()  # a minimum is the maximum of the negatives

    def pool(self, bags: Bags, results: np.ndarray) -> None:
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
