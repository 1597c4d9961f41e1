"""Clusters with default settings against the graphs' classes, and the table in docs/clustering.md.

python -m bench.clusters DATA
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench.results import DOCS, record, rewrite_table
from bench.runs import run
from satg_scale.datasets.choose import GraphArguments

CLASSES = {"cora": 7, "citeseer": 6, "pubmed": 3, "photo": 8, "computers": 10}
FIGURES = ("nmi", "ari", "modularity")
SEEDS = 3


def random_graph(nodes=3000, classes=6):
    random = np.random.default_rng(0)
    edges, features = random.integers(nodes, size=(2, 5 * nodes)), random.normal(size=(nodes, 100))
    return GraphArguments(
        edges, features=features, labels=random.integers(classes, size=nodes)
    ), classes


def measure(given, clusters):
    """Each figure's mean and deviation over the seeds, and the baseline's mean."""
    with tempfile.TemporaryDirectory() as out:
        repeats = run(given, out, task="cluster", clusters=clusters, repeats=SEEDS)["repeats"]
        runs = [json.loads(file.read_text()) for file in Path(out).glob("**/metrics.json")]
    baseline = {name: np.mean([each["baseline"][name] for each in runs]) for name in FIGURES}
    return {"clusters": clusters, **{name: repeats[name] for name in FIGURES}, "baseline": baseline}


def row(name, found):
    ours = [f"{found[each]['mean']:z.3f} ± {found[each]['std']:.3f}" for each in FIGURES]
    theirs = [f"{found['baseline'][each]:z.3f}" for each in ("nmi", "modularity")]
    return [name.capitalize(), str(found["clusters"]), *ours, *theirs]


if __name__ == "__main__":
    graphs = {
        name: (GraphArguments(f"{sys.argv[1]}/{name}"), count) for name, count in CLASSES.items()
    }
    graphs["random (synthetic)"] = random_graph()
    figures = {name: measure(*each) for name, each in graphs.items()}
    record("clusters", figures)
    header = ["Graph", "K", "NMI", "ARI", "Modularity", "Baseline NMI", "Baseline modularity"]
    rewrite_table(DOCS / "clustering.md", header, *(row(*each) for each in figures.items()))
