"""Small graphs, and their tokens worked out independently with SciPy."""

import numpy as np
import pyarrow.parquet as pq
import scipy.sparse as sp
from scipy.sparse.csgraph import shortest_path

from satg_scale import open_tokens
from satg_scale.datasets.locate import locate
from satg_scale.kernels.csr import NumbaBlock
from satg_scale.settings import Settings


def adjacency(edges, nodes):
    one, other = np.asarray(edges, np.int64).reshape(-1, 2).T
    return sp.csr_array((np.ones(len(one)), (one, other)), shape=(nodes, nodes))


def undirected(matrix):
    both = sp.lil_array((matrix + matrix.T) > 0, dtype=float)
    both.setdiag(0)
    return sp.csr_array(both)


def random_graph(nodes, edges, seed=0):
    return adjacency(np.random.default_rng(seed).integers(nodes, size=(edges, 2)), nodes)


def communities(nodes, classes=3, seed=0, width=8):
    """A graph whose edges mostly stay within a class, with noisy features, and the classes."""
    random = np.random.default_rng(seed)
    labels = np.arange(nodes) % classes
    one = random.integers(nodes, size=4 * nodes)
    step = classes * random.integers(1, 12, len(one)) + (random.random(len(one)) < 0.1)
    features = random.normal(size=(nodes, width)) + np.eye(classes, width)[labels]
    return adjacency(np.c_[one, (one + step) % nodes], nodes), features.astype("f4"), labels


def searched(matrix, own, hops):
    """(mean, count) of every node's tokens, from all the shortest paths."""
    distance = np.minimum(shortest_path(matrix, directed=False, unweighted=True), hops + 1)
    members = np.stack([distance == hop for hop in range(hops + 2)], axis=1)
    count = members.sum(axis=2)
    return members @ own.astype(float) / np.maximum(count, 1)[..., None], count


def tokens_of(pipeline, out, matrix, features=None, labels=None, **settings):
    pipeline.precompute(
        locate(matrix, features=features, labels=labels), out, Settings.of(**settings)
    )
    return open_tokens(out).shells(range(matrix.shape[0]))


def run_on(pipeline, out, matrix, features, labels, **settings):
    """A short run's metrics and predictions."""
    source = locate(matrix, features=features, labels=labels)
    brief = {"epochs": 2, "width": 16, "heads": 2, "pe_rounds": 1}
    metrics = pipeline.run(source, out, Settings.of(**brief | settings))
    return metrics, pq.read_table(f"{out}/predictions.parquet").to_pandas()


def block_of(table, kind=NumbaBlock):
    block = kind(*table.shape, table.dtype)
    block.put(slice(None), table)
    return block
