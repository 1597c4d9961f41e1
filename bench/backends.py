"""One hop over a random graph of ogbn-products' size, by each backend that this machine has.

python -m bench.backends

Needs neither Ray nor Zarr. A CPU backend gets one thread.
"""

import time
from importlib.util import find_spec

import numpy as np
import torch

from bench.results import record
from satg_scale.kernels.csr import CSR, NumbaBlock
from satg_scale.kernels.torch_csr import TorchBlock, TorchSparseBlock

NODES, DEGREE, CHUNK, CHUNKS = 2_449_029, 50, 65_536, 4


def edge_nanoseconds(kind, table, bags, results):
    """With each chunk's transfers, but without loading the table."""
    block = kind(*table.shape, table.dtype)
    block.put(slice(None), table)
    block.pool(bags, results.copy())
    start = time.perf_counter()
    for _ in range(CHUNKS):
        block.pool(bags, results)
    return 1e9 * (time.perf_counter() - start) / (CHUNKS * len(bags.members))


def main():
    torch.set_num_threads(1)
    backends, figures = {"numba": NumbaBlock}, {"torch": torch.__version__}
    if torch.cuda.is_available():
        backends["cuda"], figures["gpu"] = TorchBlock, torch.cuda.get_device_name()
    if find_spec("torch_sparse"):
        backends["torch-sparse"] = TorchSparseBlock

    random = np.random.default_rng(0)
    members = np.sort(random.integers(NODES, size=(CHUNK, DEGREE), dtype=np.int32)).ravel()
    bags = CSR.of(np.full(CHUNK, DEGREE), members)
    sums = random.random((NODES, 100), np.float32).astype(np.float16)
    sketches = random.integers(2**16, size=(NODES, 64), dtype=np.uint16)
    for name, table, dtype in (("sum", sums, np.float32), ("minimum", sketches, np.uint16)):
        figures[f"{name}_nanoseconds_an_edge"] = {
            backend: edge_nanoseconds(kind, table, bags, table[:CHUNK].astype(dtype))
            for backend, kind in backends.items()
        }
    record("backends" + "-cuda" * ("gpu" in figures), figures)


if __name__ == "__main__":
    main()
