"""Reading, encodings and tokens on an OGB folder, beside ogb's loader and PyG's SIGN(3).

python -m bench.tokens FOLDER
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import satg_scale
from bench.results import record
from satg_scale.engine.ray_session import ray_session
from satg_scale.graph import Dataset
from satg_scale.kernels.bags import NumbaBlock
from satg_scale.kernels.search import Searcher
from satg_scale.store import Table, stored

WORKERS = 2


def peers(folder):
    """ogb's own parsing, without the cache that it then writes, and SIGN on the result."""
    sys.modules["outdated"] = None  # or importing ogb asks the network for updates
    import torch
    from ogb.io.read_graph_raw import read_csv_graph_raw
    from torch_geometric.data import Data
    from torch_geometric.transforms import SIGN

    torch.set_num_threads(WORKERS)
    start = time.perf_counter()
    (graph,) = read_csv_graph_raw(f"{folder}/raw", add_inverse_edge=True)
    loaded = time.perf_counter()
    x, edges = (torch.from_numpy(graph.pop(name)) for name in ("node_feat", "edge_index"))
    data = Data(x=x.contiguous(), edge_index=edges.contiguous())
    del x, edges
    begun = time.perf_counter()
    SIGN(3)(data)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return {"ogb_loader": loaded - start, "sign": time.perf_counter() - begun, "peak_bytes": peak}


def ours(folder, out, workers, walk_hops=0, **settings):
    """Seconds by stage. The edges' stage spans all the reading, as the others run beside it."""
    resources = {"workers": workers, "memory": "2GiB", "engine": "ray"}
    satg_scale.precompute(folder, out, walk_hops=walk_hops, **resources, **settings)
    names = ["labels", "graph", "survey", "shells"]
    names += ["walks"] if walk_hops else ["encodings"]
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
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        figures = {"peers": pool.submit(peers, folder).result()}
    with ray_session():
        with tempfile.TemporaryDirectory() as out:  # so that no stage pays for the workers' start
            ours("demo", out, WORKERS, shells="sketch")
        with tempfile.TemporaryDirectory() as out:
            figures["two_workers"] = ours(folder, out, WORKERS)
            figures["exact_projected"] = exact_seconds(out)
            figures["features_only"] = ours(folder, out, WORKERS, pe_dim=0, walk_hops=3)
        with tempfile.TemporaryDirectory() as out:
            figures["one_worker"] = ours(folder, out, 1)
    record("tokens", figures)


if __name__ == "__main__":
    main(sys.argv[1])
