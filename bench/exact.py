"""Exact shells at K = 2, from stored graph to stored tokens, beside SciPy's sparse products.

python -m bench.exact DATA
"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy.sparse as sp

import satg_scale
from bench.results import record
from satg_scale.engine.ray_session import ray_session
from satg_scale.graph import Dataset
from satg_scale.store import Table, stored

WORKERS, BLOCK = 2, 1024


def with_scipy(matrix, own):
    """Hop 2's means, on as many threads, by row blocks so that the square fits in memory."""
    near = (matrix + sp.eye_array(len(own), dtype=np.float32)).tocsr()

    def block(start):
        rows = slice(start, start + BLOCK)
        reached = matrix[rows] @ near
        reached = reached + near[rows]
        reached.data[:] = 1
        first, ball = matrix[rows] @ own, reached @ own
        counts = np.diff(reached.indptr) - np.diff(near[rows].indptr)
        return (ball - first - own[rows]) / np.maximum(counts, 1)[:, None]

    with ThreadPoolExecutor(WORKERS) as pool:
        return np.vstack(list(pool.map(block, range(0, len(own), BLOCK))))


def compare(source):
    with tempfile.TemporaryDirectory() as out:
        satg_scale.precompute(
            source, out, hops=2, shells="exact", pe_rounds=0, workers=WORKERS, engine="ray"
        )
        (folder, manifest), lists = stored(out, "shells"), Dataset.open(out).graph.load()
        mean = Table.open(folder, "mean")
        ones = np.ones(len(lists.members), np.float32)
        matrix = sp.csr_array((ones, lists.members, lists.offsets.astype(np.int32)))
        own, start = mean.load().astype(np.float32), time.perf_counter()
        theirs = with_scipy(matrix, own)
        seconds = time.perf_counter() - start
        np.testing.assert_allclose(mean.at(2).load(), theirs, atol=5e-3)
    return {"satg": manifest.cost["seconds"], "scipy": seconds}


if __name__ == "__main__":
    with ray_session():
        compare("demo")  # so that no stage pays for the workers' start
        record("exact", {n: compare(f"{sys.argv[1]}/{n}") for n in ("computers", "ogbn_arxiv")})
