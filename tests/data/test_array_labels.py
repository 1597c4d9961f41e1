"""Labels that are numbers or sets, from arrays, npz files, PyG and OGB."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import sparse
from source_helpers import (
    PATH,
    G,
    changed,
    fingerprints,
    ogb_loader,
    read,
    write_csv,
    write_ogb,
)
from torch_geometric.data import Data

from satg_scale.errors import InputError

AMOUNTS = np.where(G.split == 3, np.nan, np.round(G.features[:, 0].astype(float), 2))
FLAGS = np.where(G.features > 1, np.nan, G.features > 0)
COUNTS = np.arange(G.nodes) ** 2 - 1


@pytest.fixture(params=["arrays", "Data", "npz", "OGB text", "OGB binary"])
def form(request, tmp_path, tiny_batches):
    """A graph with these labels, as the arguments of `read`."""

    def with_labels(labels):
        if request.param == "arrays":
            return {"source": G.edges, "labels": labels}
        if request.param == "Data":
            return {"source": Data(edge_index=torch.tensor(G.edges), y=torch.tensor(labels))}
        if request.param == "npz":
            np.savez(tmp_path / "g.npz", edges=G.edges, labels=np.asfortranarray(labels))
            return {"source": tmp_path / "g.npz"}
        graph = SimpleNamespace(**vars(G) | {"labels": labels})
        return {"source": write_ogb(tmp_path, graph, binary="binary" in request.param)}

    return with_labels


@pytest.mark.parametrize(("labels", "task"), [(AMOUNTS[:, None], "regress"), (FLAGS, "multilabel")])
def test_auto_chooses_and_says_so(form, labels, task):
    got = read(**(given := form(labels)))
    assert (got.task, got.metadata.warnings) == (task, [])
    assert got.metadata.notes[0].endswith(f"(--task {task})")
    np.testing.assert_array_equal(got.values, labels)
    assert [each is None for each in got.labels] == np.isnan(labels).all(axis=1).tolist()
    with pytest.raises(InputError, match=f"--task {task}"):
        read(**given, task="classify")


def test_whole_numbers_are_classes_unless_the_task_says_otherwise(form):
    got = read(**(given := form(COUNTS)))
    assert (got.task, got.labels[0]) == ("classify", None)
    assert "59 distinct whole numbers" in "".join(got.metadata.for_training)
    assert not read(**given, task="classify").metadata.for_training
    got = read(**given, task="regress")
    np.testing.assert_array_equal(got.values[:, 0], COUNTS)

    before = fingerprints(**given)
    assert fingerprints(**given, task="link") == before
    for task in ("classify", "regress", "multilabel"):
        assert changed(before, fingerprints(**given, task=task)) == {"labels"}


def test_classes_without_gaps_and_any_number_of_amounts():
    assert not read(G.edges, labels=np.arange(G.nodes) + 5).metadata.for_training
    assert read(PATH, labels=np.arange(20_000), task="regress").values[-1] == 19_999


def test_values_are_part_of_the_fingerprint():
    before = fingerprints(G.edges, labels=AMOUNTS)
    assert changed(before, fingerprints(G.edges, labels=AMOUNTS + 1)) == {"labels"}


def test_one_hot_rows_leave_the_task_in_doubt(form):
    [(question, settled_by)] = read(**form(np.eye(3)[G.labels])).metadata.for_training.items()
    assert "give their argmax" in question and settled_by == "task"


def test_lists_and_sparse_matrices(tmp_path):
    np.testing.assert_array_equal(
        read(PATH, labels=[1, None, -1, 0.5]).values.T, [[1, np.nan, -1, 0.5]]
    )
    got = read(PATH, labels=[[1, 1], [0, None], [None, None], [0, 0]])
    np.testing.assert_array_equal(got.values, [[1, 1], [0, np.nan], [np.nan] * 2, [0, 0]])
    matrix = sparse.csr_array(G.features > 0)
    parts = {f"labels_{k}": getattr(matrix, k) for k in ("data", "indices", "indptr", "shape")}
    np.savez(tmp_path / "g.npz", edges=G.edges, node_features=G.features, **parts)
    for got in read(G.edges, labels=matrix), read(tmp_path / "g.npz"):
        np.testing.assert_array_equal(got.values, G.features > 0)
        assert not got.metadata.warnings


def test_the_proteins_layout_equals_ogb(tmp_path):
    graph = SimpleNamespace(**vars(G) | {"labels": (G.features > 0).astype(int)})
    folder = write_ogb(tmp_path / "ogbn_proteins", graph)
    write_csv(folder / "raw/edge-feat.csv.gz", np.ones((G.edges.shape[1], 8)))
    write_csv(folder / "raw/node_species.csv.gz", G.split)
    (folder / "RELEASE_v1.txt").touch()
    (folder / "processed").mkdir()
    got = read(folder)
    np.testing.assert_array_equal(got.values, ogb_loader("ogbn-proteins", tmp_path)[0][1])
    assert "not used: edge-feat.csv.gz." in got.metadata.warnings[0]


def test_unused_arrays_of_a_data_are_named():
    data = Data(edge_index=torch.tensor(PATH), edge_attr=torch.ones(3, 2), time=torch.ones(3))
    assert "not used: edge_attr, time." in read(data).metadata.warnings[0]
