"""Three hops of an OGB folder's features beside PyG's SIGN(3), and one beside `embedding_bag`.

python -m bench.hops FOLDER
"""

import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch

import satg_scale
from bench.results import record
from satg_scale.engine import in_threads
from satg_scale.graph import Dataset
from satg_scale.kernels.csr import NumbaBlock

THREADS = 2


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def sign(folder):
    """ogb's parsing, without the cache that its loader would write, and then the transform."""
    from bench.pyg_pipelines import SIGN, read

    torch.set_num_threads(THREADS)
    return timed(lambda: SIGN(3)(read(folder)[0]))


def one_hop(dataset):
    """Sums over the same sorted lists in memory: the best of three turns, taken alternately."""
    lists, features = dataset.graph.load(), dataset.features.load()
    block = NumbaBlock(*features.shape, np.dtype(np.float16))
    block.put(slice(None), features.astype(np.float16))
    spans = [(start, min(start + 4096, len(features))) for start in range(0, len(features), 4096)]

    def ours():
        sums = np.zeros(features.shape, np.float32)
        in_threads(lambda s: block.pool(lists.between(*s), sums[slice(*s)]), spans, THREADS)

    def bag(table):
        given = torch.from_numpy(lists.members), table, torch.from_numpy(lists.offsets).int()
        return lambda: torch.nn.functional.embedding_bag(
            *given, mode="sum", include_last_offset=True
        )

    table = torch.from_numpy(features)
    calls = {"ours": ours, "bag_float16": bag(table.half()), "bag_float32": bag(table)}
    torch.set_num_threads(THREADS)
    turns = np.min([[timed(call) for call in calls.values()] for _ in range(3)], axis=0)
    return dict(zip(calls, turns.tolist(), strict=True))


def main(folder):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        figures = {"sign": pool.submit(sign, folder).result()}
    walks = {"hops": 0, "pe_dim": 0, "walk_hops": 3, "workers": THREADS, "memory": "2GiB"}
    with tempfile.TemporaryDirectory() as out:
        figures["ours"] = timed(lambda: satg_scale.precompute(folder, out, **walks))
        record("hops", figures | {"one_hop": one_hop(Dataset.open(out))})


if __name__ == "__main__":
    main(sys.argv[1])
