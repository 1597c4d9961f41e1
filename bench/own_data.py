"""What tables cost in accuracy, what the graph adds on the payments example, and new nodes' scores.

python -m bench.own_data DATA
"""

import sys
import tempfile

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from bench.results import record
from bench.runs import LOCAL, OWN_TOKEN_ONLY, run
from satg_scale.datasets import payments
from satg_scale.datasets.choose import GraphArguments
from satg_scale.datasets.locate import locate
from satg_scale.settings import Settings


def photo_tables(data, folder):
    """Photo with string ids, its rows shuffled, and its published split as a column."""
    reader, random = locate(f"{data}/photo").open(folder, 2**30), np.random.default_rng(0)
    ids = np.array([f"item-{number:x}" for number in random.permutation(reader.metadata.nodes)])
    nodes = pd.DataFrame(np.vstack(list(reader.features())).astype(int)).add_prefix("word")
    split = np.empty(len(ids), object)
    for name, rows in np.load(f"{data}/photo/published_split.npz").items():
        split[rows] = name
    named = pd.DataFrame({"id": ids, "label": reader.labels().codes, "split": split})
    ends = np.hstack([np.stack(batch) for batch in reader.edges()])
    edges = pd.DataFrame(ids[ends.T], columns=["source", "target"])
    return (table.sample(frac=1, random_state=0) for table in (edges, named.join(nodes)))


def csv_against_npz(data, folder, edges, nodes):
    edges.to_csv(f"{folder}/edges.csv", index=False)
    nodes.to_csv(f"{folder}/nodes.csv", index=False)
    tables = GraphArguments(edges=f"{folder}/edges.csv", nodes=f"{folder}/nodes.csv")
    split = f"{data}/photo/published_split.npz"
    return {
        "csv": run(tables, f"{folder}/csv", split_column="split")["test"]["accuracy"],
        "npz": run(GraphArguments(f"{data}/photo"), f"{folder}/npz", split=split)["test"][
            "accuracy"
        ],
    }


def new_nodes(folder, edges, nodes):
    """Accuracy on a tenth of the nodes: absent in training, against present and unlabelled."""
    nodes = nodes.drop(columns="split")
    held = nodes.sample(frac=0.1, random_state=1)
    kept = nodes.drop(held.index)
    unlabelled = nodes.assign(label=kept["label"].astype("Int64"))
    run(GraphArguments(edges=edges, nodes=unlabelled), f"{folder}/present")
    run(GraphArguments(edges=edges, nodes=kept), f"{folder}/absent", unknown_ids="drop")
    whole = GraphArguments(edges=edges, nodes=nodes.drop(columns="label"))
    LOCAL.predict(f"{folder}/absent", whole, f"{folder}/later.parquet", Settings.of(), False)
    files = {"present": "present/predictions.parquet", "absent": "later.parquet"}
    scored = {
        n: pd.read_parquet(f"{folder}/{f}").merge(held[["id", "label"]]) for n, f in files.items()
    }
    return {name: (each["prediction"] == each["label"]).mean() for name, each in scored.items()}


def fraud(folder):
    """Average precision on the hidden truth of every unlabelled account."""
    payments.generate(f"{folder}/payments")
    week = f"{folder}/payments/week1"
    truth, labels = pd.read_csv(f"{folder}/payments/truth.csv"), pd.read_csv(f"{week}/labels.csv")
    shuffled = labels.assign(label=np.random.default_rng(0).permutation(labels["label"]))
    figures = {}
    for name, known, chosen in [
        ("default", labels, {}),
        ("shuffled_labels", shuffled, {}),
        ("token_0_alone", labels, OWN_TOKEN_ONLY),
    ]:
        given = GraphArguments(
            edges=f"{week}/payments.csv", nodes=f"{week}/accounts.csv", labels=known
        )
        run(given, f"{folder}/fraud", **chosen)
        scores = pd.read_parquet(f"{folder}/fraud/predictions.parquet").merge(truth)
        hidden = scores[scores["split"] == "none"]
        figures[name] = average_precision_score(hidden["label"] == "fraud", hidden["p_fraud"])
    return figures | {"chance": (hidden["label"] == "fraud").mean()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        edges, nodes = photo_tables(sys.argv[1], folder)
        figures = {
            "payments_average_precision": fraud(folder),
            "photo_accuracy": csv_against_npz(sys.argv[1], folder, edges, nodes),
            "photo_new_node_accuracy": new_nodes(folder, edges, nodes),
        }
    record("own-data", figures)
