"""Time one hop over a random graph, by each backend that this machine has.

It needs neither Ray nor Zarr. A CPU backend gets one thread.
"""

import time
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec

import numpy as np
import torch

from satg_scale.kernels.backend import Backend, backend_named
from satg_scale.kernels.csr import CSR

DEGREE = 50
CHUNK_ROWS = 65_536
CHUNKS = 4


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--nodes", type=int, default=2_449_029, help="default: ogbn-products'")


def run(options: Namespace) -> None:
    torch.set_num_threads(1)
    print(f"With torch {torch.__version__}")
    backends = {"numba": Backend()}
    if torch.cuda.is_available():
        backends[f"cuda ({torch.cuda.get_device_name()})"] = backend_named("cuda")
    if find_spec("torch_sparse"):
        backends["torch-sparse"] = backend_named("torch-sparse")

    random = np.random.default_rng(0)
    rows = min(CHUNK_ROWS, options.nodes)
    members = np.sort(random.integers(options.nodes, size=(rows, DEGREE), dtype=np.int32)).ravel()
    neighbours = CSR.of(np.full(rows, DEGREE), members)
    features = random.random((options.nodes, 100), np.float32).astype(np.float16)
    sketches = random.integers(2**16, size=(options.nodes, 64), dtype=np.uint16)
    for title, table, dtype in (
        ("Sum of 100 columns", features, np.float32),
        ("Minimum of 64 slots", sketches, np.uint16),
    ):
        for name, backend in backends.items():
            seconds = chunk_seconds(backend, table, neighbours, table[:rows].astype(dtype))
            print(f"{title}, {name}: {1e9 * seconds / len(members):.0f} ns an edge")


def chunk_seconds(
    backend: Backend, table: np.ndarray, neighbours: CSR, results: np.ndarray
) -> float:
    """Return the time to pool one chunk, with its transfers but without loading the table."""
    block = backend.block(*table.shape, table.dtype)
    block.put(slice(None), table)
    block.pool(neighbours, results.copy())
    start = time.perf_counter()
    for _ in range(CHUNKS):
        block.pool(neighbours, results)
    return (time.perf_counter() - start) / CHUNKS
