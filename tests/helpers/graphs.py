"""Small graphs, and their tokens worked out independently with SciPy."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import shortest_path

import satg_scale
from satg_scale.kernels.csr import NumbaBlock

BRIEF = {"epochs": 2, "width": 16, "heads": 2, "pe_rounds": 1, "engine": "local"}
# The cheapest run that computes every token, for tests that look at the tokens alone.
TOKENS_ONLY = {"head": "trees", "epochs": 1}


def adjacency(edges, nodes):
    one, other = np.asarray(edges, np.int64).reshape(-1, 2).T
    return sp.csr_array((np.ones(len(one)), (one, other)), shape=(nodes, nodes))


def undirected(matrix):
    upper = sp.triu((matrix + matrix.T) > 0, k=1)
    return sp.csr_array(upper + upper.T, dtype=float)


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


def tokens_of(out, matrix, features=None, labels=None, **settings):
    """Precompute a graph, and return the means and counts of every node's shells."""
    stored = satg_scale.precompute(
        matrix, out, features=features, labels=labels, engine="local", **settings
    )
    return stored.shells(range(matrix.shape[0]))


def run_on(out, matrix, features, labels, **settings):
    """Return a short run's metrics and predictions."""
    result = satg_scale.run(matrix, out, features=features, labels=labels, **BRIEF | settings)
    return result.metrics, result.predictions


def block_of(table, kind=NumbaBlock):
    block = kind(*table.shape, table.dtype)
    block.put(slice(None), table)
    return block
