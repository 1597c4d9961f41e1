"""Precompute on an OGB folder: two workers beside one, and sketched shells beside exact ones.

python -m bench.tokens FOLDER
"""

import sys
import tempfile
import time

import numpy as np

import satg_scale
from bench.results import record
from satg_scale.engine.ray_session import ray_session
from satg_scale.graph import Dataset
from satg_scale.kernels.csr import NumbaBlock
from satg_scale.kernels.search import Searcher
from satg_scale.store import Table, stored

WORKERS = 2


def ours(folder, out, workers, **settings):
    """Seconds by stage. The edges' stage spans all the reading, as the others run beside it."""
    resources = {"workers": workers, "memory": "2GiB", "engine": "ray"}
    satg_scale.precompute(folder, out, walk_hops=0, **resources, **settings)
    names = ["labels", "graph", "survey", "shells", "encodings"]
    return {name: stored(out, name)[1].cost["seconds"] for name in names}


def exact_seconds(out, sample=300):
    """Exact shells for every node, projected from the searches and sums of a sample."""
    graph, table = Dataset.open(out).graph, Table.open(stored(out, "shells")[0], "mean")
    searcher, block = Searcher(graph.load(), 3), NumbaBlock(table.rows, table.width, table.dtype)
    block.put(slice(None), table.load())
    times = []
    for node in np.random.default_rng(0).choice(graph.nodes, sample + 1, replace=False):
        start = time.perf_counter()
        block.pool(
            searcher.shells(np.arange(node, node + 1)), np.zeros((3, table.width), np.float32)
        )
        times.append(time.perf_counter() - start)
    return np.mean(times[1:]) * graph.nodes / WORKERS


def main(folder):
    figures = {}
    with ray_session():
        with tempfile.TemporaryDirectory() as out:  # so that no stage pays for the workers' start
            ours("demo", out, WORKERS, shells="sketch")
        with tempfile.TemporaryDirectory() as out:
            figures["two_workers"] = ours(folder, out, WORKERS)
            figures["exact_projected"] = exact_seconds(out)
        with tempfile.TemporaryDirectory() as out:
            figures["one_worker"] = ours(folder, out, 1)
    record("tokens", figures)


if __name__ == "__main__":
    main(sys.argv[1])
