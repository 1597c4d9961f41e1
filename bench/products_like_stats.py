"""Statistics of a graph in an OGB folder, as JSON: python bench/products_like_stats.py FOLDER

It holds the whole graph in memory. Clustering and the MLP's accuracy come from seeded samples.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.neural_network import MLPClassifier

from satg_scale.data.base import TEST, TRAIN, VALID
from satg_scale.datasets.locate import locate

CLUSTERING_NODES = 200_000
TEST_NODES = 100_000
EPOCHS = 5


def clustering(adjacency, rng):
    """The mean local coefficient: how often two random neighbours of a random node are linked."""
    nodes = rng.integers(adjacency.shape[0], size=CLUSTERING_NODES)
    degrees = np.diff(adjacency.indptr)[nodes]
    starts, degrees = adjacency.indptr[nodes][degrees > 1], degrees[degrees > 1]
    first = rng.integers(degrees)
    second = (first + rng.integers(1, degrees)) % degrees
    linked = adjacency[adjacency.indices[starts + first], adjacency.indices[starts + second]]
    return linked.sum() / CLUSTERING_NODES


def mlp_accuracy(features, labels, split, rng):
    tested = rng.permutation(np.flatnonzero(split == TEST))[:TEST_NODES]
    model = MLPClassifier((256,), batch_size=512, random_state=0)
    for _ in range(EPOCHS):
        model.partial_fit(
            features[split == TRAIN], labels[split == TRAIN], classes=np.unique(labels)
        )
    return model.score(features[tested], labels[tested])


def statistics(reader):
    rng, nodes = np.random.default_rng(0), reader.metadata.nodes
    sources, targets = np.hstack([np.stack(pair).astype(np.int32) for pair in reader.edges()])
    adjacency = sparse.csr_array((np.ones(len(sources), bool), (sources, targets)), (nodes, nodes))
    adjacency = adjacency + adjacency.T
    degrees = np.diff(adjacency.indptr)
    components = np.bincount(connected_components(adjacency, connection="strong")[1])
    known = reader.labels()
    labels, split = known.codes, known.splits[:, 0]
    features = np.concatenate(list(reader.features()))
    return {
        "synthetic": reader.metadata.synthetic,
        "nodes": nodes,
        "edge_rows": len(sources),
        "distinct_edges": (adjacency.nnz - np.count_nonzero(adjacency.diagonal())) // 2,
        "features": features.shape[1],
        "classes": len(known.classes),
        "largest_class_share": np.bincount(labels).max() / nodes,
        "smallest_class": np.bincount(labels).min(),
        "split": np.bincount(split)[[TRAIN, VALID, TEST]],
        "median_degree": np.median(degrees),
        "largest_degree": degrees.max(),
        "degrees_above_10000": np.count_nonzero(degrees > 10_000),
        "clustering": clustering(adjacency, rng),
        "edges_within_class": np.mean(labels[sources] == labels[targets]),
        "components": len(components),
        "outside_giant": nodes - components.max(),
        "next_id_same_class": np.mean(labels[1:] == labels[:-1]),
        "random_pair_same_class": np.sum((np.bincount(labels) / nodes) ** 2),
        "mlp_test_accuracy": mlp_accuracy(features, labels, split, rng),
    }


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        found = statistics(locate(sys.argv[1]).open(Path(scratch), 2**30))
    print(json.dumps(found, indent=2, default=lambda value: value.tolist()))
