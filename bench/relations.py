"""Direction, time, types and other targets on public graphs, with default settings and three seeds.

python -m bench.relations DATA [NAME ...]

The baseline is scikit-learn's gradient boosting on neighbour aggregates, on the same splits.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.extmath import randomized_svd

import satg_scale
from bench.results import FOLDER, record, recorded

SEEDS = range(3)


def runs(**given):
    with tempfile.TemporaryDirectory() as out:
        for seed in SEEDS:
            yield satg_scale.run(out=out, seed=seed, engine="local", workers=1, **given)


def adjacency(edges, nodes):
    return sp.csr_array((np.ones(len(edges)), (edges["source"], edges["target"])), (nodes, nodes))


def trees(model, matrix, labels, values, split):
    """Degrees, the neighbours' mean degrees, and their mean training `values`, out and in."""
    ways, trains = (matrix, matrix.T), (split == "train").to_numpy()
    degrees = np.log1p(np.stack([way.sum(axis=1) for way in ways], axis=1))
    columns = [degrees]
    for way in ways:
        columns.append(way @ degrees / np.maximum(way.sum(axis=1), 1)[:, None])
        columns.append(way @ (values * trains[:, None]) / np.maximum(way @ trains, 1)[:, None])
    inputs, tests = np.hstack(columns), (split == "test").to_numpy()
    return model.fit(inputs[trains], labels[trains]).score(inputs[tests], labels[tests])


def arxiv_year(data):
    raw = f"{data}/ogbn_arxiv/raw"
    edges = pd.read_csv(f"{raw}/edge.csv.gz", names=["source", "target"])
    label = np.digitize(
        pd.read_csv(f"{raw}/node_year.csv.gz", header=None)[0], [2014, 2016, 2018, 2019]
    )
    nodes, matrix = (
        pd.DataFrame({"id": range(len(label)), "label": label}),
        adjacency(edges, len(label)),
    )
    for run in runs(edges=edges, nodes=nodes, directed=True, split="0.5,0.25,0.25"):
        model, split = HistGradientBoostingClassifier(random_state=0), run.predictions["split"]
        yield {
            "accuracy": run.metrics["test"]["accuracy"],
            "trees": trees(model, matrix, label, np.eye(5)[label], split),
        }


def bitcoin_otc(data):
    tables = {name: f"{data}/bitcoin_otc/{name}.parquet" for name in ("edges", "labels")}
    times = {"time_column": "time", "label_time_column": "time", "label_delay": "90d"}
    for run in runs(
        **tables, **times, directed=True, edge_column="rating", split="time:2013-07-01,2014-01-01"
    ):
        yield {name: run.metrics["test"][name] for name in ("roc_auc", "average_precision")}


def acm(data):
    text = "".join(
        f'[nodes.{n}]\nfile = "{data}/acm/{n}.parquet"\n' for n in ("author", "subject", "paper")
    )
    text += 'split_column = "split"\n'
    for name in ("author", "subject"):
        text += f'[edges.{name}]\nfile = "{data}/acm/paper_{name}.parquet"\n'
        text += f'source = "paper"\ntarget = "{name}"\n'
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
        print(text, file=file, flush=True)
        yield from ({"accuracy": run.metrics["test"]["accuracy"]} for run in runs(source=file.name))


def chameleon_traffic(data):
    edges, nodes = (
        pd.read_parquet(f"{data}/chameleon_traffic/{n}.parquet") for n in ("edges", "nodes")
    )
    label, matrix = (
        nodes["label"].to_numpy(),
        adjacency(edges.query("source != target"), len(nodes)),
    )
    for run in runs(edges=edges, nodes=nodes, directed=True):
        model, split = HistGradientBoostingRegressor(random_state=0), run.predictions["split"]
        figures = {name: run.metrics["test"][name] for name in ("r2", "coverage")}
        yield figures | {"trees": trees(model, matrix, label, label[:, None], split)}


def told_how_many(truth, scores):
    """Micro-F1 where each node gets its likeliest labels, as many as it truly has."""
    ranks = (-scores).argsort(axis=1).argsort(axis=1)
    return metrics.f1_score(truth, ranks < truth.sum(axis=1, keepdims=True), average="micro")


def deepwalk(matrix, window=10, size=128):
    """By factorising the matrix that its skip-gram approximates (Qiu et al., WSDM 2018)."""
    degree = matrix.sum(axis=1)
    step, power = (
        sp.csr_array(matrix / degree[:, None], dtype="f4"),
        np.diag(1 / degree).astype("f4"),
    )
    total = sum(power := step @ power for _ in range(window))
    left, values, _ = randomized_svd(
        np.log(np.maximum(total * np.float32(degree.sum() / window), 1)), size, random_state=0
    )
    return left * np.sqrt(values)


def blogcatalog(data):
    """Of the 90% that the references train on, a tenth validates here."""
    edges, nodes = (pd.read_parquet(f"{data}/blogcatalog/{n}.parquet") for n in ("edges", "nodes"))
    truth = np.array([np.isin(range(39), labels) for labels in nodes["labels"]])
    vectors = deepwalk((matrix := adjacency(edges, len(nodes))) + matrix.T)
    for run in runs(edges=edges, nodes=nodes, label_column="labels", split="0.81,0.09,0.1"):
        tests = (run.predictions["split"] == "test").to_numpy()
        peer = OneVsRestClassifier(LogisticRegression()).fit(vectors[~tests], truth[~tests])
        yield {
            "micro_f1_told_how_many": told_how_many(
                truth[tests], run.predictions.filter(like="p_").to_numpy()[tests]
            ),
            "micro_f1": run.metrics["test"]["micro_f1"],
            "deepwalk": told_how_many(truth[tests], peer.predict_proba(vectors[tests])),
        }


if __name__ == "__main__":
    for graph in (bitcoin_otc, acm, chameleon_traffic, blogcatalog, arxiv_year):
        if graph.__name__ in sys.argv[2:] or not sys.argv[2:]:
            table = pd.DataFrame(graph(Path(sys.argv[1]).resolve()))
            earlier = recorded("relations") if (FOLDER / "relations.json").exists() else {}
            record("relations", earlier | {graph.__name__: table.agg(["mean", "std"]).to_dict()})
