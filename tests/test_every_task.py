"""Every task learns a planted signal from every kind of source that can hold it.

The graph is of papers in three communities. Node `i` of each type is in community `i % 3`, so the
predictions can be judged by their ids alone.
"""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from source_helpers import write_ogb
from torch_geometric.data import Data
from typed_helpers import CITES, WRITES, hetero_data, write_mag

import satg_scale

pytestmark = pytest.mark.usefixtures("quick_runs")

PAPERS, AUTHORS = 120, 45
BRIEF = {
    "engine": "local",
    "precision": "float32",
    "hops": 1,
    "pe_dim": 0,
    "width": 8,
    "heads": 2,
    "epochs": 6,
    "batch_size": 16,
    "learning_rate": 0.02,
}
TAGS = np.array([[1, 0, 0], [0, 1, 1], [0, 0, 1]])  # The tags 0, 1 and 2 of each community.


def planted_labels(task, papers):
    communities = papers % 3
    if task == "regress":
        return communities * 10 + 0.5 + papers / 1000
    if task == "multilabel":
        return TAGS[communities]
    return communities


def edges_within_communities(rng, sources, targets, count):
    source = rng.integers(sources, size=count)
    target = rng.integers(targets // 3, size=count) * 3 + source % 3
    return np.stack([source, target])


def planted_graph(task):
    """Return the papers and their citations. The features alone say little of a community."""
    rng = np.random.default_rng(0)
    papers = np.arange(PAPERS)
    return SimpleNamespace(
        nodes=PAPERS,
        edges=edges_within_communities(rng, PAPERS, PAPERS, 480),
        features=(np.eye(3)[papers % 3] + 0.6 * rng.normal(size=(PAPERS, 3))).astype(np.float32),
        labels=planted_labels(task, papers),
        split=np.array([1, 1, 1, 2, 3])[papers % 5],
    )


def with_authors(graph):
    """Add authors without features. Theirs are the commonest edges, which links then predict."""
    writes = edges_within_communities(np.random.default_rng(1), AUTHORS, PAPERS, 500)
    return SimpleNamespace(
        counts={"paper": PAPERS, "author": AUTHORS},
        edges={WRITES: writes, CITES: graph.edges},
        features={"paper": graph.features},
        labels=graph.labels,
        split=graph.split,
    )


def node_frame(graph):
    """Return the papers in reverse, so that a row's number is not its id."""
    frame = pd.DataFrame(graph.features, columns=["a", "b", "c"])
    frame["id"] = range(PAPERS)
    if graph.labels.ndim == 1:
        frame["label"] = graph.labels
    else:
        frame["label"] = ["|".join(map(str, np.flatnonzero(tags))) for tags in graph.labels]
    return frame[::-1]


def edge_frame(edges):
    return pd.DataFrame(edges.T, columns=["source", "target"])


# Each function below returns the arguments of `run` that give the graph.


def csv_tables(graph, folder):
    edge_frame(graph.edges).to_csv(folder / "edges.csv", index=False)
    node_frame(graph).to_csv(folder / "nodes.csv", index=False)
    return {"edges": folder / "edges.csv", "nodes": folder / "nodes.csv"}


def parquet_and_frame(graph, folder):
    edge_frame(graph.edges).to_parquet(folder / "edges.parquet")
    return {"edges": folder / "edges.parquet", "nodes": node_frame(graph)}


def typed_tables(graph, folder):
    node_frame(graph).to_csv(folder / "papers.csv", index=False)
    lines = ["[nodes.paper]", 'file = "papers.csv"', "[nodes.author]"]
    for (source, name, target), edges in with_authors(graph).edges.items():
        edge_frame(edges).to_csv(folder / f"{name}.csv", index=False)
        lines += [f"[edges.{name}]", f'file = "{name}.csv"']
        lines += [f'source = "{source}"', f'target = "{target}"']
    (folder / "graph.toml").write_text("\n".join(lines))
    return {"source": folder / "graph.toml"}


def numpy_arrays(graph, folder):
    return {"source": graph.edges, "features": graph.features, "labels": graph.labels}


def scipy_matrices(graph, folder):
    ones = np.ones(graph.edges.shape[1])
    adjacency = sparse.csr_array((ones, tuple(graph.edges)), (PAPERS, PAPERS))
    features = sparse.csr_array(graph.features)
    return {"source": adjacency, "features": features, "labels": graph.labels}


def pyg_data(graph, folder):
    arrays = {"edge_index": graph.edges, "x": graph.features, "y": graph.labels}
    return {"source": Data(**{name: torch.tensor(array) for name, array in arrays.items()})}


def pyg_hetero_data(graph, folder):
    return {"source": hetero_data(with_authors(graph))}


def npz_file(graph, folder):
    np.savez(folder / "graph.npz", edge_index=graph.edges, x=graph.features, y=graph.labels)
    return {"source": folder / "graph.npz"}


def planetoid_folder(graph, folder):
    sources, targets = graph.edges
    features = sparse.csr_matrix(graph.features)
    labels = np.eye(3)[graph.labels] if graph.labels.ndim == 1 else graph.labels
    tested = np.arange(100, PAPERS)[::-1]
    parts = {
        "graph": {paper: targets[sources == paper].tolist() for paper in range(PAPERS)},
        "allx": features[:100],
        "ally": labels[:100],
        "tx": features[tested],
        "ty": labels[tested],
    }
    for suffix, part in parts.items():
        (folder / f"ind.toy.{suffix}").write_bytes(pickle.dumps(part, protocol=2))
    np.savetxt(folder / "ind.toy.test.index", tested, "%d")
    return {"source": folder}


def ogb_folder(graph, folder):
    return {"source": write_ogb(folder, graph)}


def typed_ogb_folder(graph, folder):
    return {"source": write_mag(folder, with_authors(graph))}


TYPED_SOURCES = [typed_tables, pyg_hetero_data, typed_ogb_folder]
SOURCES = [
    csv_tables,
    parquet_and_frame,
    numpy_arrays,
    scipy_matrices,
    pyg_data,
    npz_file,
    planetoid_folder,
    ogb_folder,
    *TYPED_SOURCES,
]


def with_number_ids(predictions):
    """Ids from a text file come back as text."""
    ids = predictions.columns.intersection(["id", "source", "target"])
    return predictions.astype(dict.fromkeys(ids, int))


def rows_of_test_split(result, typed):
    """Check that each paper, and nothing else, is scored once. Return the test split's rows."""
    predictions = with_number_ids(result.predictions)
    assert sorted(predictions["id"]) == list(range(PAPERS))
    if typed:
        assert set(predictions["type"]) == {"paper"}
    rows = predictions[predictions["split"] == "test"]
    assert len(rows) == result.metrics["test"]["nodes"] >= 20
    return rows


def check_classes(result, typed):
    rows = rows_of_test_split(result, typed)
    accuracy = (rows["prediction"] == rows["id"] % 3).mean()
    assert accuracy > 0.7
    assert result.metrics["test"]["accuracy"] == pytest.approx(accuracy)


def check_numbers(result, typed):
    rows = rows_of_test_split(result, typed)
    error = (rows["prediction"] - planted_labels("regress", rows["id"])).abs().mean()
    assert error < 4.5  # The best constant is out by 6.7.
    assert result.metrics["test"]["mae"] == pytest.approx(error, abs=1e-3)


def check_tags(result, typed):
    rows = rows_of_test_split(result, typed)
    called = [[str(tag) in map(str, tags) for tag in range(3)] for tags in rows["prediction"]]
    assert np.mean(called == TAGS[rows["id"] % 3]) > 0.8  # The best constant gets 0.67.


def check_links(result, typed):
    pairs = with_number_ids(result.predictions)
    assert set(pairs["source"]) == set(range(AUTHORS if typed else PAPERS))
    if typed:
        assert set(pairs["source_type"]) == {"author"}
        assert set(pairs["target_type"]) == {"paper"}
    assert (pairs["source"] % 3 == pairs["target"] % 3).mean() > 0.85
    # Some of the random negatives lie within a community too, so no model comes near 1.
    assert result.metrics["test"]["roc_auc"] > 0.7


def check_clusters(result, typed):
    predictions = with_number_ids(result.predictions)
    assert len(predictions) == (PAPERS + AUTHORS if typed else PAPERS)
    counts = pd.crosstab(predictions["cluster"], predictions["id"] % 3)
    assert counts.shape == (3, 3)
    assert counts.max(axis="columns").sum() / len(predictions) > 0.85


# By task: its further settings, and the check of its result.
TASKS = {
    "classify": ({"panel": False, "label_rounds": 0}, check_classes),
    "regress": ({"panel": False}, check_numbers),
    "multilabel": ({"panel": False}, check_tags),
    "link": ({"top": 2, "epochs": 2, "batch_size": 128, "learning_rate": 0.005}, check_links),
    "cluster": ({"clusters": 3}, check_clusters),
}
CASES = [(task, source) for task in TASKS for source in SOURCES]
CASES.remove(("regress", planetoid_folder))  # Its labels are flags, which cannot hold a number.


@pytest.mark.parametrize(("task", "source"), CASES)
def test_a_task_learns_from_a_source(task, source, tmp_path):
    settings, check = TASKS[task]
    graph = source(planted_graph(task), tmp_path)
    result = satg_scale.run(task=task, **graph, **BRIEF | settings)
    assert result.metrics["task"] == task
    check(result, typed=source in TYPED_SOURCES)
