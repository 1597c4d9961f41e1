"""Every backend that this machine has is held to NumPy's results. Needs neither Ray nor Zarr."""

import os

import numpy as np
import pytest
import torch

from satg_scale.kernels.backend import backend_named
from satg_scale.kernels.csr import CSR, NumbaBlock
from satg_scale.kernels.half import to_float16, to_float32


@pytest.fixture(params=["numba", "cuda", "torch-sparse"])
def backend(request):
    if request.param == "cuda" and not (
        torch.cuda.is_available() or "TRITON_INTERPRET" in os.environ
    ):
        pytest.skip("there is no GPU; test_gpu_path.py runs this in Triton's interpreter")
    if request.param == "torch-sparse":
        pytest.importorskip("torch_sparse")
    return backend_named(request.param)


@pytest.mark.parametrize("width", [1, 12, 32, 100])
@pytest.mark.parametrize("dtype", [np.float16, np.uint16, np.uint32])
def test_pools_equal_numpy(backend, dtype, width):
    random = np.random.default_rng(0)
    rows = [np.sort(random.choice(500, size, replace=False)) for size in (0, 1, 8, 9, 300, 0)]
    matrix = CSR.of(
        np.array([len(indices) for indices in rows]), np.concatenate(rows).astype(np.int32)
    )
    if dtype == np.float16:
        table = random.normal(size=(500, width)).astype(dtype)
        results = random.normal(size=(6, width)).astype(np.float32)
        expected = results + [table[indices].sum(axis=0, dtype=float) for indices in rows]
    else:
        top = np.iinfo(dtype).max
        table, results = (random.integers(top, size=(n, width), dtype=dtype) for n in (500, 6))
        expected = np.minimum(
            results, [table[indices].min(axis=0, initial=top) for indices in rows]
        )
    dense = backend.block(*table.shape, table.dtype)
    for first in (0, 200, 400):
        dense.put(slice(first, first + 200), table[first : first + 200])
    dense.pool(matrix, results)
    np.testing.assert_array_equal(backend.download(dense.take(np.array([7, 3]))), table[[7, 3]])
    np.testing.assert_allclose(results, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("width", [1, 8, 12, 32, 100])
def test_gathered_rows_equal_numpy(width):
    random = np.random.default_rng(0)
    table, wanted = random.normal(size=(50, width)).astype("f2"), random.integers(50, size=(9, 8))
    block = NumbaBlock(*table.shape, table.dtype)
    block.put(slice(None), table)
    np.testing.assert_array_equal(block.gather(wanted), table[wanted])


def test_half_conversions_equal_numpy():
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    every = every[np.isfinite(every)]
    np.testing.assert_array_equal(to_float32(every), every.astype(np.float32))
    values = np.random.default_rng(0).normal(size=9999).astype("f4") ** 5
    np.testing.assert_array_equal(to_float16(values), values.astype(np.float16))
    assert to_float16(np.array([1e9, -1e9])).tolist() == [65_504, -65_504]
