"""Sketch error and accuracy against sketch size on ogbn-arxiv, without features, in ten epochs.

python -m bench.sketch_size DATA
"""

import sys
import tempfile

import numpy as np

from bench.results import record
from bench.runs import NO_WALKS, run
from satg_scale import open_tokens
from satg_scale.datasets.choose import GraphArguments
from satg_scale.graph import Dataset
from satg_scale.kernels.search import Searcher

MODEL = {"classifier_layers": 2, "input_dropout": 0.4, "weight_averaging": False}
SETTINGS = {"epochs": 10, **MODEL, **NO_WALKS}


def errors(out):
    """Hops 2 and 3 of 1,000 nodes against searches: counts relative, means in H's own spread."""
    graph, tokens = Dataset.open(out).graph, open_tokens(out)
    mean, count = tokens.shells(range(graph.nodes))
    searcher, own, rows = Searcher(graph.load(), 3), mean[:, 0], []
    for node in np.random.default_rng(0).choice(graph.nodes, 1000, replace=False):
        shells = searcher.shells(np.arange(node, node + 1))
        for hop in (2, 3):
            if len(members := shells.between(hop - 1, hop).members):
                off = mean[node, hop] - own[members].mean(axis=0)
                rows.append([count[node, hop] / len(members) - 1, np.sqrt((off**2).mean())])
    counts, means = np.sqrt(np.square(rows).mean(axis=0))
    return {"count_error": counts, "mean_error": float(means / own.std())}


if __name__ == "__main__":
    arxiv, figures = GraphArguments(f"{sys.argv[1]}/ogbn_arxiv"), {}
    with tempfile.TemporaryDirectory() as out:
        for slots in (16, 32, 64, 128, 256):
            metrics = run(arxiv, out, shells="sketch", sketch_size=slots, **SETTINGS)
            figures[slots] = errors(out) | {
                "valid_accuracy": metrics["valid"]["accuracy"],
                "test_accuracy": metrics["test"]["accuracy"],
            }
    record("sketch-size", {"slots": figures})
