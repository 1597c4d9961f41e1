"""Graphs in files, against PyG's readers and against each other."""

import os
import pickle
import shutil
import subprocess
import sys
from collections import defaultdict

import fsspec
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from source_helpers import (
    ADJACENCY,
    PATH,
    G,
    assert_is_the_graph,
    fingerprints,
    pairs,
    read,
    write_ogb,
)
from torch_geometric.io import read_npz, read_planetoid_data

import satg_scale
from satg_scale.data.readers.split_files import read_split_file
from satg_scale.datasets.locate import locate
from satg_scale.errors import InputError


def write_planetoid(folder, protocol=2):
    tested = np.random.default_rng(1).permutation(np.arange(40, G.nodes))
    neighbours = defaultdict(list, {node: [] for node in range(G.nodes)})
    for source, target in G.edges.T.tolist():
        neighbours[source].append(target)
    x, y = sparse.csr_matrix(G.features), np.eye(3)[G.labels]
    parts = {"allx": x[:40], "tx": x[tested], "ally": y[:40], "ty": y[tested], "graph": neighbours}
    for suffix, value in parts.items():
        (folder / f"ind.toy.{suffix}").write_bytes(pickle.dumps(value, protocol))
    np.savetxt(folder / "ind.toy.test.index", tested, "%d")
    return folder


def saved(folder, **arrays):
    np.savez(folder / "graph.npz", **arrays)
    return folder / "graph.npz"


def csr_parts(prefix, matrix):
    keys = ("data", "indices", "indptr", "shape")
    return {f"{prefix}_{key}": getattr(matrix, key) for key in keys}


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


FILES = {
    "ogb": lambda to: write_ogb(to, G),
    "ogb binary": lambda to: write_ogb(to, G, binary=True),
    "ogb binary by columns": lambda to: write_ogb(to, G, binary=True, order="F"),
    "planetoid": write_planetoid,
    "planetoid protocol 5": lambda to: write_planetoid(to, 5),
    "edge list": lambda to: saved(
        to, edges=G.edges.T.copy(), node_features=G.features, node_labels=G.labels
    ),
    "edge list by columns": lambda to: saved(
        to, edges=G.edges.T, node_features=G.features.astype(">f8"), node_labels=G.labels
    ),
    "gnn-benchmark": lambda to: saved(
        to,
        **csr_parts("adj", ADJACENCY),
        **csr_parts("attr", sparse.csr_array(G.features)),
        labels=G.labels,
    ),
    "gnn-benchmark dense": lambda to: saved(
        to, **csr_parts("adj", ADJACENCY), attr_matrix=G.features, labels=G.labels
    ),
}


@pytest.mark.parametrize("layout", FILES)
def test_every_file_layout_gives_the_same_graph(layout, tmp_path, tiny_batches):
    assert_is_the_graph(read(FILES[layout](tmp_path)))


@pytest.mark.parametrize("layout", ["ogb", "ogb binary", "planetoid", "gnn-benchmark"])
def test_a_url_reads_like_a_path(layout, tmp_path):
    FILES[layout](tmp_path)
    fsspec.filesystem("memory").put(str(tmp_path), f"/{tmp_path.name}", recursive=True)
    url = f"memory://{tmp_path.name}/"
    assert_is_the_graph(read(url))
    assert fingerprints(url) == fingerprints(url)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_scipy_files_drop_stored_zeros(form, tmp_path, tiny_batches):
    matrix = ADJACENCY.asformat(form, copy=True)
    matrix.data[::3] = 0
    sparse.save_npz(tmp_path / "graph.npz", matrix)
    got = read(tmp_path)
    assert pairs(got.edges) == pairs(np.nonzero(matrix.toarray()))
    assert (got.metadata.nodes, got.features, got.classes) == (G.nodes, None, [])


@pytest.mark.parametrize("name", ["cora", "citeseer", "pubmed"])
def test_planetoid_equals_pyg(name, data):
    got, expected = read(data / name), read_planetoid_data(str(data / name), name)
    assert pairs(got.edges) == pairs(expected.edge_index)
    assert np.array_equal(got.features, expected.x)
    missing = np.array([label is None for label in got.labels])
    assert missing.sum() == (15 if name == "citeseer" else 0)
    assert not got.features[missing].any()
    assert np.array(got.labels)[~missing].tolist() == expected.y[~missing].tolist()
    masks = expected.train_mask, expected.val_mask, expected.test_mask
    assert np.array_equal(got.splits[:, 0], np.select([m.numpy() for m in masks], [1, 2, 3]))


def test_photo_equals_pyg(data):
    got = read(data / "photo")
    expected = read_npz(str(data / "photo/amazon_electronics_photo.npz"))
    assert pairs(got.edges) == pairs(expected.edge_index)
    assert np.array_equal(got.features, expected.x)
    assert got.labels == expected.y.tolist()


def test_ten_published_splits_become_ten_columns(data):
    path = data / "heterophilous/chameleon_filtered.npz"
    splits, arrays = read(path).splits, np.load(path)
    assert splits.dtype == np.int8
    for code, key in enumerate(("train_masks", "val_masks", "test_masks"), 1):
        np.testing.assert_array_equal(code == splits.T, arrays[key])


def test_demo_is_synthetic_and_its_graph_adds_to_its_features():
    got = read("demo")
    assert got.metadata.synthetic and got.metadata.ogb_name is None
    assert fingerprints("demo") == fingerprints("demo")
    links = sparse.csr_array((np.ones(got.edges.shape[1]), tuple(got.edges)), (3000, 3000))
    links = links + links.T
    means = links @ got.features / np.maximum(links.sum(axis=1), 1)[:, None]
    alone, helped = (
        LogisticRegression().fit(x[:1800], got.labels[:1800]).score(x[1800:], got.labels[1800:])
        for x in (got.features, np.hstack([got.features, means]))
    )
    assert 0.4 < alone < helped - 0.15


def test_pickles_run_no_code(tmp_path):
    trap = Trap(tmp_path / "sprung")
    (write_planetoid(tmp_path) / "ind.toy.tx").write_bytes(pickle.dumps(trap))
    with pytest.raises(InputError, match=r"ind\.toy\.tx.*mkdir"):
        read(tmp_path)
    objects = np.array([trap] * 4)
    assert read(saved(tmp_path, edges=PATH, metadata=objects)).metadata.nodes == 4
    with pytest.raises(InputError, match=r"'node_labels' in .* object array"):
        read(saved(tmp_path, edges=PATH, node_labels=objects))
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("layout", ["ogb", "ogb binary", "planetoid", "gnn-benchmark"])
def test_any_file_cut_in_half_or_emptied_is_named(layout, tmp_path):
    source = FILES[layout](tmp_path)
    for file in [path for path in tmp_path.rglob("*") if path.is_file()]:
        intact = file.read_bytes()
        for size in (len(intact) // 2, 0):
            file.write_bytes(intact[:size])
            with pytest.raises(InputError, match=file.name.replace("ind.toy", "")):
                read(source)
        file.write_bytes(intact)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"weights": [1]}, "holds no graph.*weights"),
        ({"edges": PATH, "node_labels": [0, 1, 0]}, "such as 3"),
        ({"edges": PATH, "node_labels": 2 * np.eye(4)}, "label matrix"),
        ({"edges": PATH, "train_masks": [0, 1, 2, 3]}, "train mask"),
        ({**csr_parts("adj", ADJACENCY), "adj_indices": ADJACENCY.indices[:-1]}, "damaged"),
        ({**csr_parts("adj", ADJACENCY), "adj_indptr": ADJACENCY.indptr[::-1]}, "indptr"),
        ({**csr_parts("adj", ADJACENCY), **csr_parts("labels", ADJACENCY)}, "label matrix"),
        (
            {**csr_parts("adj", ADJACENCY), **csr_parts("attr", ADJACENCY), "attr_shape": [60, 2]},
            "damaged",
        ),
    ],
)
def test_bad_npz_files_are_refused(arrays, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, **arrays))


def test_paths_that_hold_no_one_graph_say_what_to_do(tmp_path):
    with pytest.raises(InputError, match=r"does not exist.*ogbn-products"):
        locate(tmp_path / "absent")
    with pytest.raises(InputError, match="holds no graph"):
        locate(tmp_path)
    with pytest.raises(InputError, match="cannot be opened"):
        locate("nonsense://graph")
    (tmp_path / "edges.CSV.gz").touch()
    for tables in (tmp_path, tmp_path / "edges.CSV.gz"):
        with pytest.raises(InputError, match="Use --edges"):
            locate(tables)
    shutil.copy(saved(tmp_path, edges=PATH), tmp_path / "other.npz")
    with pytest.raises(InputError, match=r"several graphs: graph\.npz, other\.npz"):
        locate(tmp_path)


def test_a_relative_path_survives_a_change_of_folder(tmp_path, monkeypatch):
    folder = tmp_path / "my [1] graph*"
    folder.mkdir()
    write_planetoid(folder)
    monkeypatch.chdir(tmp_path)
    source = locate(folder.name)
    monkeypatch.chdir(folder)
    assert source.open(tmp_path, 0).metadata.nodes == G.nodes


def test_split_files(tmp_path):
    ids, codes = read_split_file(str(saved(tmp_path, train=[7, 2**53 + 1], val=["007"], test=[])))
    assert (ids.to_pylist(), codes.tolist()) == (["7", "9007199254740993", "007"], [1, 1, 2])
    assert codes.dtype == np.int8
    ids, codes = read_split_file(str(write_ogb(tmp_path, G) / "split/time"))
    assert dict(zip(map(int, ids.to_pylist()), codes, strict=True)) == dict(enumerate(G.split))
    with pytest.raises(InputError, match="no array 'valid'"):
        read_split_file(str(saved(tmp_path, train=[1], test=[2])))
    with pytest.raises(InputError, match="flatnonzero"):
        read_split_file(str(saved(tmp_path, train=[True], valid=[False], test=[False])))


def test_opening_imports_nothing_heavy(tmp_path):
    script = (
        "import sys, pathlib; from satg_scale.datasets.locate import locate; "
        f"locate('demo').open(pathlib.Path({str(tmp_path)!r}), 0); "
        "print({'torch', 'ray', 'ogb', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_planetoids_split_is_followed_only_when_asked_for(data, tmp_path, quick_runs):
    satg_scale.precompute(data / "cora", tmp_path, hops=0, walk_hops=0, pe_dim=0)
    quick = {"head": "trees", "epochs": 1, "label_walk_hops": 0, "score": "labelled"}
    assert satg_scale.train(tmp_path, **quick)["train"]["nodes"] > 1600
    satg_scale.train(tmp_path, split="public", **quick)
    split = pd.read_parquet(tmp_path / "predictions.parquet").groupby("split")["id"]
    assert split.get_group("train").tolist() == list(range(140))
    assert split.get_group("valid").tolist() == list(range(140, 640))
    assert set(split.get_group("test")) == set(np.loadtxt(data / "cora/ind.cora.test.index"))


@pytest.mark.parametrize("task", ["classify", "link"])
def test_a_public_split_that_does_not_exist_is_refused(tmp_path, task):
    with pytest.raises(InputError, match="no split of its own"):
        satg_scale.plan(write_planetoid(tmp_path), split="public", task=task)
