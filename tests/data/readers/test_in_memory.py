"""Graphs given from Python: arrays, sparse matrices, tensors and PyG's `Data`."""

import numpy as np
import pytest
import torch
from scipy import sparse
from source_helpers import ADJACENCY, PATH, G, assert_is_the_graph, changed, fingerprints, read
from torch_geometric.data import Data, HeteroData

from satg_scale.datasets.locate import locate
from satg_scale.errors import InputError


@pytest.mark.parametrize(
    "graph",
    [
        G.edges,
        G.edges.T.astype(np.uint16),
        G.edges.T.tolist(),
        torch.tensor(G.edges),
        ADJACENCY,
        sparse.lil_matrix(ADJACENCY),
        torch.tensor(ADJACENCY.toarray()).to_sparse(),
    ],
    ids=lambda graph: type(graph).__name__,
)
@pytest.mark.parametrize("form", [np.asarray, sparse.coo_matrix, torch.tensor])
def test_every_array_type_gives_the_same_graph(graph, form, tiny_batches):
    assert_is_the_graph(read(graph, features=form(G.features), labels=G.labels))


def test_torch_sparse_tensor():
    torch_sparse = pytest.importorskip("torch_sparse")
    graph = torch_sparse.SparseTensor.from_edge_index(torch.tensor(G.edges), None, (G.nodes,) * 2)
    assert_is_the_graph(read(graph, features=G.features, labels=G.labels))


def test_pyg_data_and_its_masks():
    split = torch.tensor(G.split)
    data = Data(
        x=torch.tensor(G.features, requires_grad=True),
        edge_index=torch.tensor(G.edges),
        y=torch.tensor(G.labels),
        train_mask=torch.stack([split == 1, split == 2], dim=1),
        val_mask=torch.stack([split == 2, split == 1], dim=1),
        test_mask=split == 3,
    )
    got = read(data)
    assert_is_the_graph(got)
    np.testing.assert_array_equal(got.splits.T, [G.split, np.array([0, 2, 1, 3])[G.split]])
    data.test_mask = split >= 2
    with pytest.raises(
        InputError, match=f"two splits: {sum(G.split == 2)}, .*'{np.argmax(G.split == 2)}'"
    ):
        read(data)


def test_pyg_data_keeps_its_isolated_nodes():
    got = read(Data(edge_index=torch.tensor([[0], [1]]), num_nodes=5))
    assert (got.metadata.nodes, got.features, got.splits, got.labels) == (5, None, None, [None] * 5)


def test_narrow_endpoints_are_widened(tmp_path):
    edges = np.array([[0, 32768], [5, 5]], np.int32)
    reader = locate(edges, labels=np.zeros(131_072, int)).open(tmp_path, 0)
    ((sources, targets),) = reader.edges()
    assert (sources * 131_072 + targets).tolist() == [5, 2**32 + 5]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (np.array([[0], [1], [np.nan], [1]]), [0, 1, None, 1]),
        ([3, -1, 10, 1], [3, None, 10, 1]),
        (np.array([2, 1, 200, 1], np.uint8), [2, 1, 200, 1]),
        ([2**53 + 1, None, 2**53, 1], [2**53 + 1, None, 2**53, 1]),
        ([True, False, True, True], [True, False, True, True]),
        ([True, False, None, True], [True, False, None, True]),
        (["b", None, "", "=1+1"], ["b", None, None, "=1+1"]),
        (["b", float("nan"), "a", "a"], ["b", None, "a", "a"]),
        (np.array([b"b", "é".encode(), b"", b"b"]), ["b", "é", None, "b"]),
        ([None] * 4, [None] * 4),
    ],
)
def test_labels_come_back_as_given(labels, expected):
    got = read(PATH, labels=labels)
    assert repr(got.labels) == repr(expected)
    assert got.classes == sorted(set(expected) - {None})


@pytest.mark.parametrize(
    ("graph", "arrays", "message"),
    [
        (HeteroData(), {}, "no nodes"),
        (HeteroData(), {"labels": [0]}, "its own features and labels"),
        (object(), {}, "not a graph"),
        (np.eye(3, dtype=int), {}, r"shape \(3, 3\)"),
        (PATH / 2, {}, "float64"),
        (PATH - 1, {}, "such as -1"),
        (PATH * 2**40, {}, "limit"),
        (np.empty((2, 0), int), {}, "no nodes"),
        (PATH, {"features": np.ones((3, 2))}, "such as 3"),
        (ADJACENCY, {"features": np.ones((3, 2))}, "one row for each node"),
        (PATH, {"features": sparse.csr_array((4, 10**7))}, "limit"),
        (PATH, {"features": [["a"]] * 4}, "real numbers"),
        (PATH, {"labels": np.eye(4), "task": "classify"}, "label matrix.*--task multilabel"),
        (PATH, {"labels": sparse.eye(4), "task": "regress"}, "label matrix.*one column"),
        (PATH, {"labels": 1 - 2 * np.eye(4)}, "label matrix with values such as '-1.0'"),
        (PATH, {"labels": [["a", "b"]] * 4}, "label matrix with values such as 'a', 'b'"),
        (PATH, {"labels": sparse.eye(4, 2_001)}, "limit"),
        (PATH, {"labels": np.ones((4, 2, 2))}, "one label for each node"),
        (PATH, {"labels": [0.5, 1, np.inf, 3]}, "infinite"),
        (PATH, {"labels": [0.5, 1, 2, 3], "task": "classify"}, "0.5.*--task regress"),
        (PATH, {"labels": np.arange(10_001)}, "limit.*--task regress"),
        (PATH, {"labels": np.array([1, "a", 2, 3], object)}, "all numbers or all text"),
        ("demo", {"labels": [1]}, "its own"),
    ],
)
def test_bad_arrays_are_refused(graph, arrays, message):
    with pytest.raises(InputError, match=message):
        read(graph, **arrays)


def test_array_fingerprints_follow_their_part():
    given = {"features": G.features, "labels": G.labels}
    before = fingerprints(G.edges, **given)
    same = fingerprints(
        G.edges.T.astype(np.int32), **given | {"features": sparse.csr_array(G.features)}
    )
    assert same == before
    assert changed(before, fingerprints(G.edges[:, 1:], **given)) == {"edges"}
    for part in given:
        assert changed(before, fingerprints(G.edges, **given | {part: given[part] + 1})) == {part}
