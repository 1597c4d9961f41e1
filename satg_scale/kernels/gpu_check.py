"""Do a sample of each kind of a GPU's work on tokens, and compare the result with the CPU's."""

import numpy as np

from satg_scale.kernels.backend import Backend, backend_named
from satg_scale.kernels.contrastive import contrastive_loss, normalise_rows
from satg_scale.kernels.csr import CSR

_ROWS, _WIDTH = 96, 44
_LIST_SIZES = (0, 1, 7, 8, 9, 70)


def compare_with_cpu() -> None:
    """Raise an error that says what differs, if anything does."""
    backends = backend_named("numba"), backend_named("cuda")
    for dtype in (np.float16, np.uint16, np.uint32):
        expected, found = (_hop(backend, np.dtype(dtype)) for backend in backends)
        if expected.tobytes() != found.tobytes():
            raise ArithmeticError(f"a hop in {np.dtype(dtype)} differs from the CPU's")
    expected, found = map(_gradient, backends)
    if not np.allclose(expected, found, atol=1e-2):
        raise ArithmeticError("a step of the encodings differs from the CPU's")


def _hop(backend: Backend, dtype: np.dtype) -> np.ndarray:
    random, shape = np.random.default_rng(0), (_ROWS, _WIDTH)
    if dtype == np.float16:
        table = (random.normal(size=shape) ** 5).clip(-1e4, 1e4).astype(dtype)
    else:
        table = random.integers(np.iinfo(dtype).max, size=shape).astype(dtype)
    indices = random.integers(_ROWS, size=sum(_LIST_SIZES), dtype=np.int32)
    lists = CSR.of(np.array(_LIST_SIZES), indices)
    block = backend.block(*shape, dtype)
    block.put(slice(None), table)
    pooled = block.take(np.arange(len(_LIST_SIZES)))
    if dtype != np.float16:
        block.pool(lists, pooled)
        return backend.download(pooled)
    sums = backend.to_float32(pooled)
    block.pool(lists, sums)
    factors = random.random(len(_LIST_SIZES), np.float32)
    return backend.download(backend.scaled_rows(backend.to_float16(sums), factors))


def _gradient(backend: Backend) -> np.ndarray:
    vectors = normalise_rows(np.random.default_rng(0).normal(size=(_ROWS, 6, 32)).astype("f4"))
    arrays = vectors[:, 0], vectors[:, 2:], vectors[:, 2:, 0] > 0, vectors[:, 1]
    anchors, positives, valid, negatives = map(backend.upload, arrays)
    _, gradient = contrastive_loss(anchors, positives, valid, negatives, 0.2, backend.library)
    return backend.download(gradient)
