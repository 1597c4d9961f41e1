"""A backend holds a table where it is pooled, and does the arithmetic between two hops there.

Its *arrays* are NumPy's on a CPU and PyTorch's on a GPU. Both take the usual operators.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from satg_scale.kernels import half
from satg_scale.kernels.csr import CSR, NumbaBlock


class Backend:
    """This one is Numba's, whose arrays never move."""

    library: Any = np
    batch_rows = 1024  # So many rows of dense arithmetic stay in a processor's cache.

    def block(self, rows: int, width: int, dtype: np.dtype) -> Any:
        return NumbaBlock(rows, width, dtype)

    def upload(self, values: np.ndarray) -> Any:
        return values

    def download(self, values: Any) -> np.ndarray:
        return values

    def lists(self, name: str, read: Callable[[], CSR]) -> CSR:
        """Return neighbour lists to pool by. Those with one `name` are the same."""
        return read()

    def to_float16(self, values: Any) -> Any:
        return half.to_float16(values)

    def to_float32(self, values: Any) -> Any:
        return half.to_float32(values)

    def scaled_rows(self, rows: Any, factors: np.ndarray) -> Any:
        """Multiply each float16 row by its factor, which is at most 1. The rows may be reused."""
        rows = np.ascontiguousarray(rows)
        half.scale_rows(rows, factors)
        return rows


@cache
def backend_named(name: str) -> Backend:
    if name == "cuda":
        from satg_scale.kernels.cuda import CudaBackend

        return CudaBackend()
    if name == "torch-sparse":
        from satg_scale.kernels.torch_csr import TorchSparseBackend

        return TorchSparseBackend()
    return Backend()
