"""The synthetic papers-like, drawn as it is read and written out."""

import sys

import numpy as np
import pytest
from source_helpers import read

from satg_scale import InputError
from satg_scale.cli import main
from satg_scale.datasets import papers_like
from satg_scale.datasets.locate import locate


def test_the_folder_holds_what_is_drawn_and_ogbs_loader_reads_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "outdated", None)  # or ogb asks the network for updates
    from ogb.io.read_graph_raw import read_binary_graph_raw

    monkeypatch.setattr(papers_like, "_BATCH_EDGES", 2**16)
    monkeypatch.setattr(papers_like, "BATCH_BYTES", 2**21)
    assert main(["generate", "papers-like", "--nodes", "10000", "--out", str(tmp_path)]) == 0
    drawn, written = read("papers-like:10000"), read(tmp_path)
    (graph,) = read_binary_graph_raw(str(tmp_path / "raw"))
    assert graph["edge_index"].shape == (2, round(10_000 * 1_615_685_872 / 111_059_956))
    for each in (drawn, written):
        np.testing.assert_array_equal(each.edges, graph["edge_index"])
        np.testing.assert_array_equal(each.features, graph["node_feat"])
        assert each.metadata.synthetic
    assert written.labels == drawn.labels
    np.testing.assert_array_equal(written.splits, drawn.splits)
    assert (drawn.splits > 0).mean() == pytest.approx(0.014, abs=2e-4)


def test_its_streams_hold_each_edge_once(tmp_path, monkeypatch):
    monkeypatch.setattr(papers_like, "_BATCH_EDGES", 1000)
    source = locate("papers-like:10000")
    streams = source.open(tmp_path, 0).edge_streams
    apart = np.hstack([np.stack(ends) for stream in streams for ends in stream()])
    assert len(streams) > 1
    np.testing.assert_array_equal(apart, np.hstack([np.stack(ends) for ends in source.edges()]))


def test_its_full_size_is_that_of_ogbn_papers100m(tmp_path):
    database = locate("papers-like").read(tmp_path, 0)
    nodes, edges = database.tables
    assert (nodes.rows, edges.rows) == (111_059_956, 1_615_685_872)
    assert nodes.columns[0].type.list_size == 128
    assert len(next(database.labels.cells("label")).unique()) == 172


@pytest.mark.parametrize("name", ["papers-like:5", "papers-like:many", "papers-like:9999999999"])
def test_a_bad_size_is_refused(name):
    with pytest.raises(InputError, match="papers-like"):
        locate(name)
