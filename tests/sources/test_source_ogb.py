"""OGB folders and the generator that writes one, against ogb's own loader."""

import gzip
import shutil
import sys

import networkx as nx
import numpy as np
import pytest
from source_helpers import (
    G,
    changed,
    fingerprints,
    ogb_loader,
    pairs,
    random_graph,
    read,
    write_csv,
    write_ogb,
)

from satg_scale.errors import InputError
from satg_scale.sources import co_purchases, products_like
from satg_scale.sources.locate import locate
from satg_scale.sources.products_like import generate


@pytest.fixture
def folder(tmp_path):
    return write_ogb(tmp_path / "graph", G)


def assert_equals_ogb(got, data_set):
    graph, labels = data_set[0]
    assert got.facts.nodes == graph["num_nodes"]
    assert pairs(got.edges) == pairs(graph["edge_index"])
    np.testing.assert_array_equal(got.features, graph["node_feat"])
    assert got.labels == [None if np.isnan(label) else label for label in labels[:, 0]]
    for code, rows in enumerate(data_set.get_idx_split().values(), 1):
        np.testing.assert_array_equal(np.flatnonzero(got.splits[:, 0] == code), rows)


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
    assert got.facts.ogb_name is None  # a folder's name does not make it the data set


def test_the_real_arxiv_is_recognised(data):
    got = read(data / "ogbn_arxiv")
    assert (got.facts.ogb_name, got.facts.synthetic) == ("ogbn-arxiv", False)
    assert (got.facts.nodes, got.features, len(got.classes)) == (169_343, None, 40)
    assert "structure-only" in got.facts.warnings[0]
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
    assert (got.facts.nodes, got.edges.size) == (G.nodes, 0)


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
        ("raw/node-label.csv.gz", G.labels[1:], "node-label.csv.gz has shape"),
        ("raw/node-label.csv.gz", G.features > 0, "node-label.csv.gz is a label matrix"),
        ("raw/num-node-list.csv.gz", [30, 30], "2 graphs"),
        ("raw/num-node-list.csv.gz", [2**31], "limit"),
        ("raw/triplet-type-list.csv.gz", [], "heterogeneous"),
        ("split/time/test.csv.gz", [77], "test.csv.gz names .* such as 77"),
        ("split/time/test.csv.gz", range(60), "twice, such as"),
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


def test_ogb_opens_a_generated_graph(tmp_path):
    generate(str(tmp_path / "ogbn_products"), nodes=1_000, features=7)
    got = read(tmp_path / "ogbn_products")
    assert_equals_ogb(got, ogb_loader("ogbn-products", tmp_path))
    assert got.features.shape == (1_000, 7)
    assert got.classes == list(range(47))
    assert np.bincount(got.splits[:, 0]).tolist() == [0, 80, 16, 904]
    assert len(pairs(got.edges)) == got.facts.edge_rows == 25_259


def test_a_generated_graph_has_the_promised_shape(tmp_path, monkeypatch):
    monkeypatch.setattr(co_purchases, "BLOCK_EDGES", 50_000)
    generate(str(tmp_path), nodes=10_000, features=2)
    got = read(tmp_path)
    graph, labels = nx.empty_graph(10_000), np.array(got.labels)
    graph.add_edges_from(got.edges.T.tolist())
    assert (graph.number_of_edges(), nx.number_of_selfloops(graph)) == (252_586, 0)
    assert max(map(len, nx.connected_components(graph))) == 10_000 - 258
    assert 0.3 < nx.average_clustering(graph, range(0, 10_000, 50)) < 0.5
    assert 0.7 < np.mean(labels[got.edges[0]] == labels[got.edges[1]]) < 0.9
    chance = np.sum((np.bincount(labels) / 10_000) ** 2)
    assert np.mean(labels[1:] == labels[:-1]) < chance + 0.02


def test_a_generated_graph_is_never_taken_for_the_real_one(tmp_path):
    generate(str(tmp_path), nodes=1_000, features=1)
    write_csv(tmp_path / "raw/num-node-list.csv.gz", [2_449_029])
    write_csv(tmp_path / "raw/num-edge-list.csv.gz", [61_859_140])
    facts = locate(tmp_path).open(tmp_path, 0).facts
    assert (facts.synthetic, facts.ogb_name) == (True, None)


def test_an_interrupted_graph_is_refused_and_then_finished_the_same(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    def write(name, seed=0):
        generate(str(tmp_path / name), nodes=1_000, features=2, seed=seed)
        return tmp_path / name

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(products_like, "_column", interrupt)
        write("again")
    with pytest.raises(InputError, match="unfinished"):
        locate(tmp_path / "again")
    assert contents(write("again")) == contents(write("once"))
    assert pairs(read(write("other", seed=1)).edges) != pairs(read(tmp_path / "once").edges)


def test_generate_overwrites_nothing(folder, tmp_path):
    generate(str(tmp_path / "done"), nodes=1_000, features=1)
    before = contents(tmp_path)
    for taken in (tmp_path, folder, folder / "raw/edge.csv.gz", tmp_path / "done"):
        with pytest.raises(InputError, match="new or empty folder"):
            generate(str(taken), nodes=1_000)
    with pytest.raises(InputError, match="Choose from 1,000"):
        generate(str(tmp_path / "new"), nodes=0)
    assert contents(tmp_path) == before
