"""Print the statistics of a graph with features and labels, in an OGB folder of CSV files.

It holds the whole graph in memory. Clustering and the MLP's accuracy come from seeded samples.
"""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from sklearn.neural_network import MLPClassifier

CLUSTERING_NODES = 200_000
TEST_NODES = 100_000
EPOCHS = 5


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path)


def run(options: Namespace) -> None:
    print(json.dumps(statistics(options.folder), indent=2, default=lambda value: value.tolist()))


def read(path: Path, dtype: type) -> np.ndarray:
    return pd.read_csv(path, header=None, dtype=dtype).to_numpy()


def statistics(folder: Path) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    sources, targets = read(folder / "raw/edge.csv.gz", np.int32).T
    features = read(folder / "raw/node-feat.csv.gz", np.float32)
    labels = read(folder / "raw/node-label.csv.gz", np.int32)[:, 0]
    split = {
        name: read(next(folder.glob(f"split/*/{name}.csv.gz")), np.int32)[:, 0]
        for name in ("train", "valid", "test")
    }
    nodes = len(labels)
    adjacency = sparse.csr_array((np.ones(len(sources), bool), (sources, targets)), (nodes, nodes))
    adjacency = adjacency + adjacency.T
    degrees = np.diff(adjacency.indptr)
    components = np.bincount(connected_components(adjacency, connection="strong")[1])
    hops = dijkstra(adjacency, indices=split["train"], min_only=True, unweighted=True)
    hops = np.minimum(hops, 5).astype(int)  # The last share is of five hops or more.
    return {
        "nodes": nodes,
        "edge_rows": len(sources),
        "distinct_edges": (adjacency.nnz - np.count_nonzero(adjacency.diagonal())) // 2,
        "features": features.shape[1],
        "classes": len(np.unique(labels)),
        "largest_class_share": np.bincount(labels).max() / nodes,
        "smallest_class": np.bincount(labels).min(),
        "split": {name: len(ids) for name, ids in split.items()},
        "median_degree": np.median(degrees),
        "largest_degree": degrees.max(),
        "degrees_above_10000": np.count_nonzero(degrees > 10_000),
        "clustering": clustering(adjacency, rng),
        "edges_within_class": np.mean(labels[sources] == labels[targets]),
        "components": len(components),
        "outside_giant": nodes - components.max(),
        "test_by_hops_from_training": np.bincount(hops[split["test"]]) / len(split["test"]),
        "next_id_same_class": np.mean(labels[1:] == labels[:-1]),
        "random_pair_same_class": np.sum((np.bincount(labels) / nodes) ** 2),
        "mlp_test_accuracy": mlp_accuracy(features, labels, split, rng),
    }


def clustering(adjacency: sparse.csr_array, rng: np.random.Generator) -> float:
    """Estimate the mean local coefficient: how often two neighbours of a node are linked."""
    nodes = rng.integers(adjacency.shape[0], size=CLUSTERING_NODES)
    degrees = np.diff(adjacency.indptr)[nodes]
    starts = adjacency.indptr[nodes][degrees > 1]
    degrees = degrees[degrees > 1]
    first = rng.integers(degrees)
    second = (first + rng.integers(1, degrees)) % degrees
    linked = adjacency[adjacency.indices[starts + first], adjacency.indices[starts + second]]
    return linked.sum() / CLUSTERING_NODES


def mlp_accuracy(
    features: np.ndarray, labels: np.ndarray, split: dict[str, np.ndarray], rng: np.random.Generator
) -> float:
    train = split["train"]
    tested = rng.permutation(split["test"])[:TEST_NODES]
    model = MLPClassifier((256,), batch_size=512, random_state=0)
    for _ in range(EPOCHS):
        model.partial_fit(features[train], labels[train], classes=np.unique(labels))
    return model.score(features[tested], labels[tested])
