"""OGB folders, against ogb's own loader."""

import gzip
import os
import shutil
import sys
import zipfile

import numpy as np
import pytest
import torch
from source_helpers import (
    G,
    assert_equals_ogb,
    assert_is_the_graph,
    changed,
    fingerprints,
    ogb_loader,
    pairs,
    random_graph,
    read,
    write_csv,
    write_ogb,
)

from satg_scale.data.readers.split_files import read_split_file
from satg_scale.errors import InputError

LISTS = {
    name: np.flatnonzero(G.split == code) for code, name in enumerate(("train", "valid", "test"), 1)
}


@pytest.fixture
def folder(tmp_path):
    return write_ogb(tmp_path / "graph", G)


def contents(folder):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


@pytest.mark.parametrize("name", ["ogbn-arxiv", "ogbn-papers100M"])
def test_both_layouts_equal_ogb(name, tmp_path):
    graph = random_graph()
    graph.labels = np.where(graph.split == 3, np.nan, graph.labels)
    folder = write_ogb(tmp_path / name.replace("-", "_"), graph, binary="papers" in name)
    write_csv(folder / "raw/node_year.csv.gz", graph.split)
    (folder / "RELEASE_v1.txt").touch()
    (folder / "processed").mkdir()
    got = read(folder)
    assert_equals_ogb(got, ogb_loader(name, tmp_path))
    assert got.metadata.ogb_name is None  # a folder's name does not make it the data set


def test_a_folder_from_dataset_saver(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "outdated", None)  # or ogb asks the network for updates
    monkeypatch.chdir(tmp_path)
    from ogb.io import DatasetSaver

    saver = DatasetSaver("ogbn-toy", is_hetero=False, version=1)
    saver.save_graph_list([{"edge_index": G.edges, "num_nodes": G.nodes, "node_feat": G.features}])
    saver.save_target_labels(G.labels[:, None])
    saver.save_split(LISTS, "random")
    got, before = read(saver.dataset_dir), fingerprints(saver.dataset_dir)
    assert_is_the_graph(got)
    np.testing.assert_array_equal(got.splits[:, 0], G.split)
    saver.save_split(LISTS | {"test": LISTS["test"][1:]}, "random")
    assert changed(before, fingerprints(saver.dataset_dir)) == {"labels"}


@pytest.mark.parametrize("kind", [torch.from_numpy, list, np.ndarray.tolist, np.uint32, np.vstack])
def test_a_split_dict_comes_before_the_lists_beside_it(folder, kind):
    write_csv(folder / "split/time/test.csv.gz", [])
    torch.save(
        {name: kind(ids) for name, ids in LISTS.items()}, folder / "split/time/split_dict.pt"
    )
    np.testing.assert_array_equal(read(folder).splits[:, 0], G.split)


def test_a_split_dict_saved_under_numpy_1(folder, tmp_path):
    torch.save(LISTS, tmp_path / "new.pt")
    path = folder / "split/time/split_dict.pt"
    with zipfile.ZipFile(tmp_path / "new.pt") as new, zipfile.ZipFile(path, "w") as old:
        for name in new.namelist():
            old.writestr(name, new.read(name).replace(b"numpy._core", b"numpy.core"))
    assert read_split_file(str(path))[0].to_pylist() == list(map(str, np.hstack([*LISTS.values()])))


def test_a_bad_split_dict_is_named_and_its_code_never_runs(folder, tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = folder / "split/time/split_dict.pt"
    for saved, message in [
        (LISTS | {"test": Code()}, "could run code"),
        (LISTS | {"test": np.array([Code()])}, "could run code"),
        (LISTS | {"test": G.split == 3}, "holds bool"),
        (LISTS | {"test": [77]}, "such as 77"),
        ({"train": [0], "test": [1]}, "has no 'valid'"),
    ]:
        torch.save(saved, path)
        with pytest.raises(InputError, match=f"split_dict.pt .*{message}"):
            read(folder)
    assert not (tmp_path / "ran").exists()
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match=r"split_dict\.pt is cut short"):
        read(folder)


def test_ids_of_a_split_stay_exact_above_2_to_the_53(tmp_path):
    ids = [2**53 + 1, 2**63 - 1, 7]
    for name, one in zip(LISTS, ids, strict=True):
        write_csv(tmp_path / f"{name}.csv.gz", [one])
    assert read_split_file(str(tmp_path))[0].to_pylist() == list(map(str, ids))


def test_the_real_arxiv_is_recognised(data):
    got = read(data / "ogbn_arxiv")
    assert (got.metadata.ogb_name, got.metadata.synthetic) == ("ogbn-arxiv", False)
    assert (got.metadata.nodes, got.features, len(got.classes)) == (169_343, None, 40)
    assert "structure-only" in got.metadata.warnings[0]
    assert np.bincount(got.splits[:, 0]).tolist() == [0, 90_941, 29_799, 48_603]


def test_a_read_only_folder_with_junk_is_left_alone(folder, monkeypatch):
    (folder / "processed").mkdir()
    (folder / "processed/data_processed").write_text("junk")
    (folder / "split/.DS_Store").touch()
    monkeypatch.setattr(sys, "stdin", None)
    before = contents(folder)
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o555)
    assert pairs(read(folder).edges) == pairs(G.edges)
    assert contents(folder) == before


def test_windows_text_and_no_last_line_break(folder):
    for file in folder.rglob("*.gz"):
        text = gzip.decompress(file.read_bytes()).rstrip().replace(b"\n", b"\r\n")
        file.write_bytes(gzip.compress(b"\xef\xbb\xbf" + text.replace(b",", b", ")))
    got = read(folder)
    np.testing.assert_array_equal(got.edges, G.edges)
    np.testing.assert_array_equal(got.features, G.features)


def test_no_edges(folder):
    write_csv(folder / "raw/edge.csv.gz", [])
    write_csv(folder / "raw/num-edge-list.csv.gz", [0])
    got = read(folder)
    assert (got.metadata.nodes, got.edges.size) == (G.nodes, 0)


@pytest.mark.parametrize(
    ("file", "rows", "message"),
    [
        ("raw/edge.csv.gz", G.edges.T[1:], "edge.csv.gz has 299 rows where 300"),
        ("raw/edge.csv.gz", [*G.edges.T, (0, 1)], "edge.csv.gz has 301 rows where 300"),
        ("raw/edge.csv.gz", [*G.edges.T[1:], (0, 60)], "edge.csv.gz names .* such as 60"),
        ("raw/edge.csv.gz", [*G.edges.T[1:], (0, "")], "edge.csv.gz has a row"),
        ("raw/edge.csv.gz", [("from", "to"), *G.edges.T], "edge.csv.gz .*no header"),
        ("raw/node-feat.csv.gz", G.features[1:], "node-feat.csv.gz has 59 rows"),
        ("raw/node-feat.csv.gz", [*G.features[1:], (1, 2)], "node-feat.csv.gz has a row"),
        ("raw/node-label.csv.gz", G.labels[1:], "node-label.csv.gz has 59 rows"),
        ("raw/node-label.csv.gz", G.features, "node-label.csv.gz is a label matrix"),
        ("raw/num-node-list.csv.gz", [30, 30], "2 graphs"),
        ("raw/num-node-list.csv.gz", [2**31], "limit"),
        ("raw/triplet-type-list.csv.gz", [], "num-node-dict.csv.gz does not exist"),
        ("split/time/test.csv.gz", [77], "test.csv.gz names .* such as 77"),
        ("split/time/test.csv.gz", range(60), "in two splits: .*such as"),
    ],
)
def test_a_bad_file_is_named(folder, file, rows, message):
    write_csv(folder / file, rows)
    with pytest.raises(InputError, match=message):
        read(folder)


def test_fingerprints_follow_contents_part_by_part(folder, tmp_path):
    before = fingerprints(folder)
    folder = shutil.copytree(folder, tmp_path / "moved", copy_function=shutil.copy)
    assert fingerprints(folder) == before
    for file, parts in {
        "raw/edge.csv.gz": {"edges"},
        "raw/node-feat.csv.gz": {"features"},
        "raw/node-label.csv.gz": {"labels"},
        "split/time/valid.csv.gz": {"labels"},
        "raw/num-node-list.csv.gz": {"edges", "features", "labels"},
    }.items():
        write_csv(folder / file, [1])
        after = fingerprints(folder)
        assert changed(before, after) == parts
        before = after
