"""Accuracy of links on public graphs, with default settings, beside the baselines.

python -m bench.links DATA [GRAPH ...]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from bench.results import FOLDER, record, recorded
from bench.runs import run
from satg_scale.datasets.choose import GraphArguments
from satg_scale.graph import Dataset
from satg_scale.graph.holdout import FRACTIONS, Holdout
from satg_scale.graph.link_samples import sample_sources
from satg_scale.graph.links import pairs_of

SEEDS = (0, 1, 2)
TOP = 20
FIGURES = {
    "cora": "hits_at_100",
    "citeseer": "hits_at_100",
    "pubmed": "hits_at_100",
    "photo": "recall_at_k",
    "random": "roc_auc",
}


def random_graph(nodes=5000, degree=10):
    random = np.random.default_rng(0)
    edges = random.integers(nodes, size=(2, nodes * degree // 2))
    return GraphArguments(edges, features=random.normal(size=(nodes, 16)).astype(np.float32))


def exact_adamic_adar(store, seed):
    """Its test recall where it ranks every node, and not just the candidates."""
    graph = Dataset.open(store).graph
    pairs = np.vstack([pairs_of(graph, chunk) for chunk in graph.keys.chunks])
    moments = Holdout("random", (), seed).moments(pairs, graph.keys.load())
    tested = moments >= sum(map(float, FRACTIONS.split(",")[:2]))
    shown, hidden = (
        sp.csr_array((np.ones(mask.sum()), tuple(pairs[mask].T)), (graph.nodes,) * 2)
        for mask in (~tested, tested)
    )
    degree, sources = shown.sum(axis=1), sample_sources(hidden.sum(axis=1), seed)
    scores = (shown[sources] * (1 / np.log(np.maximum(degree, 2))) @ shown).toarray()
    scores += 1e-9 * degree - 1e9 * shown[sources].toarray()
    scores[np.arange(len(sources)), sources] = -np.inf
    true, best = hidden[sources].toarray(), np.argpartition(-scores, TOP)[:, :TOP]
    return np.mean(np.take_along_axis(true, best, 1).sum(axis=1) / true.sum(axis=1))


def measure(given, figure):
    runs, exact = [], []
    with tempfile.TemporaryDirectory() as out:
        Path(few := f"{out}/one.txt").write_text("0\n")
        asked = {"top": TOP, "score": few} if figure == "recall_at_k" else {}
        for seed in SEEDS:
            runs.append(run(given, f"{out}/run", task="link", seed=seed, **asked))
            exact += [exact_adamic_adar(f"{out}/run", seed)] if asked else []
    values = {"model": [each["test"][figure] for each in runs]}
    values |= {
        name: [each["baselines"][name]["test"][figure] for each in runs]
        for name in runs[0]["baselines"]
    } | {"trees": [each["trees"]["test"][figure] for each in runs]}
    values |= {"adamic_adar_of_all_nodes": exact} if exact else {}
    values["model_on_validation"] = [each["valid"][figure] for each in runs]
    spread = {name: {"mean": np.mean(v), "std": np.std(v, ddof=1)} for name, v in values.items()}
    return {"figure": figure, **spread}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path, help="the folder of public graphs")
    parser.add_argument("graphs", nargs="*", default=list(FIGURES))
    given = parser.parse_args()
    graphs = recorded("links")["graphs"] if (FOLDER / "links.json").exists() else {}
    for name in given.graphs:
        source = random_graph() if name == "random" else GraphArguments(given.data / name)
        graphs[name] = measure(source, FIGURES[name])
    record("links", {"seeds": SEEDS, "graphs": graphs})


if __name__ == "__main__":
    main()
