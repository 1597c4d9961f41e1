"""The search, on tables whose few telling numbers lie among many other columns.

python -m bench.accuracy.mixed DATA

The graphs are real. The added column is synthetic: a random category of 100 values.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from bench.results import DOCS, record, rewrite_table
from bench.runs import run
from satg_scale.datasets.choose import GraphArguments

SEEDS = range(3)


def tables(file, seed):
    graph = np.load(file)
    nodes = pd.DataFrame(graph["node_features"].astype(float) * 1.5).add_prefix("x")
    towns = np.random.default_rng(0).integers(100, size=len(nodes))
    masks = [graph[f"{name}_masks"][seed] for name in ("train", "val")]
    nodes = nodes.assign(
        id=range(len(nodes)),
        town=[f"town {each}" for each in towns],
        label=graph["node_labels"],
        split=np.select(masks, ["train", "valid"], "test"),
    )
    return GraphArguments(
        edges=pd.DataFrame(graph["edges"], columns=["source", "target"]), nodes=nodes
    )


def trial(file, seed, **chosen):
    with tempfile.TemporaryDirectory() as out:
        start, given = time.process_time(), tables(file, seed)
        metrics = run(given, out, seed=seed, metric="roc_auc", split_column="split", **chosen)
    return metrics["valid"]["roc_auc"], metrics["test"]["roc_auc"], time.process_time() - start


def main(data):
    figures, rows = {}, []
    for name in ("minesweeper", "tolokers"):
        file = data / f"heterophilous/{name}.npz"
        for way, chosen in {"searched": {}, "not searched": {"search": False}}.items():
            means = np.mean([trial(file, seed, **chosen) for seed in SEEDS], axis=0)
            figures[f"{name}, {way}"] = dict(zip(("valid", "test", "seconds"), means, strict=True))
            scores = (f"{100 * each:.1f}" for each in means[:2])
            rows.append([f"{name}, {way}", *scores, f"{means[2]:.0f}"])
    record("mixed", figures)
    rewrite_table(DOCS / "accuracy.md", ["ROC-AUC", "Validation", "Test", "CPU seconds"], *rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
