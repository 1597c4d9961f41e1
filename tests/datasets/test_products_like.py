"""The generator of products-like, against ogb's loader and the shape that the docs promise."""

import networkx as nx
import numpy as np
import pytest
from source_helpers import G, assert_equals_ogb, ogb_loader, pairs, read, write_csv, write_ogb

from satg_scale.datasets import co_purchases, products_like
from satg_scale.datasets.locate import locate
from satg_scale.datasets.products_like import generate
from satg_scale.errors import InputError


def contents(folder):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def test_ogb_opens_a_generated_graph(tmp_path):
    generate(str(tmp_path / "ogbn_products"), nodes=1_000, features=7)
    got = read(tmp_path / "ogbn_products")
    assert_equals_ogb(got, ogb_loader("ogbn-products", tmp_path))
    assert got.features.shape == (1_000, 7)
    assert got.classes == list(range(47))
    assert np.bincount(got.splits[:, 0]).tolist() == [0, 80, 16, 904]
    assert len(pairs(got.edges)) == got.metadata.edge_rows == 25_259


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


def test_products_far_keeps_most_nodes_away_from_the_training_labels(tmp_path):
    generate(str(tmp_path), nodes=20_000, features=1, far=True)
    got = read(tmp_path)
    trains = got.splits[:, 0] == 1
    adjoins = np.union1d(*(one[trains[other]] for one, other in (got.edges, got.edges[::-1])))
    assert len(adjoins) < 0.6 * 20_000
    assert len(pairs(got.edges)) == 505_173


def test_a_generated_graph_is_never_taken_for_the_real_one(tmp_path):
    generate(str(tmp_path), nodes=1_000, features=1)
    write_csv(tmp_path / "raw/num-node-list.csv.gz", [2_449_029])
    write_csv(tmp_path / "raw/num-edge-list.csv.gz", [61_859_140])
    database = locate(tmp_path).read(tmp_path, 0)
    assert (database.synthetic, database.ogb_name) == (True, None)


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


def test_generate_overwrites_nothing(tmp_path):
    folder = write_ogb(tmp_path / "graph", G)
    generate(str(tmp_path / "done"), nodes=1_000, features=1)
    before = contents(tmp_path)
    for taken in (tmp_path, folder, folder / "raw/edge.csv.gz", tmp_path / "done"):
        with pytest.raises(InputError, match="new or empty folder"):
            generate(str(taken), nodes=1_000)
    with pytest.raises(InputError, match="Choose from 1,000"):
        generate(str(tmp_path / "new"), nodes=0)
    assert contents(tmp_path) == before
