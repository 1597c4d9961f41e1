"""The pooling kernel on narrow slices: nanoseconds an edge, on one thread, with random neighbours.

python -m bench.slices
"""

import time

import numpy as np

from bench.results import record
from satg_scale.kernels.csr import CSR, NumbaBlock

ROWS, DEGREE = 200_000, 29


def nanoseconds(nodes, width):
    block = NumbaBlock(nodes, width, np.dtype(np.float16))
    block.put(slice(None), np.ones(width, np.float16))
    members = np.sort(np.random.default_rng(0).integers(nodes, size=(ROWS, DEGREE), dtype="i4"))
    bags, times = CSR.of(np.full(ROWS, DEGREE), members.ravel()), []
    for _ in range(3):
        results, start = np.zeros((ROWS, width), np.float32), time.perf_counter()
        block.pool(bags, results)
        times.append(time.perf_counter() - start)
    return 1e9 * min(times) / members.size


if __name__ == "__main__":
    sizes = {
        nodes: {w: nanoseconds(nodes, w) for w in (8, 16, 32, 160)}
        for nodes in (2_800_000, 28_000_000)
    }
    record("slices", {"nanoseconds": sizes})
