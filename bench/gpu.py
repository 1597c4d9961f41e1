"""Folds and the training step on a GPU, beside one CPU core. Needs neither Ray nor Zarr.

python -m bench.gpu
"""

import time

import numpy as np
import torch

from bench.results import record
from bench.step import step_rates
from satg_scale.kernels.bags import Bags, NumbaBlock
from satg_scale.kernels.torch_bags import TorchBlock

NODES, DEGREE, CHUNK = 2_449_029, 50, 65_536


def hop_seconds(kind, table, bags, results):
    """A whole hop's folds, with the table's upload and every chunk's transfers."""
    kind(table[:100]).fold(bags.within(0, 100), results.copy())
    start = time.perf_counter()
    block = kind(table)
    for _ in range(-(-NODES // CHUNK)):
        block.fold(bags, results)
    return time.perf_counter() - start


def main():
    torch.set_num_threads(1)
    random = np.random.default_rng(0)
    members = np.sort(random.integers(NODES, size=(CHUNK, DEGREE), dtype=np.int32)).ravel()
    bags = Bags.of(np.full(CHUNK, DEGREE), members)
    sums = random.random((NODES, 100), np.float32).astype(np.float16)
    sketches = random.integers(2**16, size=(NODES, 64), dtype=np.uint16)
    figures = {"gpu": torch.cuda.get_device_name(), "torch": torch.__version__}
    for name, table, dtype in (("sum", sums, np.float32), ("minimum", sketches, np.uint16)):
        for backend, kind in (("numba", NumbaBlock), ("cuda", TorchBlock)):
            results = table[:CHUNK].astype(dtype)
            figures[f"{name}_hop_{backend}_seconds"] = hop_seconds(kind, table, bags, results)
    for batch in (2048, 65_536):
        figures[f"rows_per_second_batch_{batch}"] = step_rates("cuda", batch)
    record("gpu", figures)


if __name__ == "__main__":
    main()
