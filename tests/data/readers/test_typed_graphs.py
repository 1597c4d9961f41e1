"""Several node and edge types from PyG and OGB, against ogb's loader and against tables."""

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from scipy import sparse
from source_helpers import changed, chosen, fingerprints, ogb_loader, read, write_csv
from torch_geometric import EdgeIndex
from torch_geometric.data import HeteroData
from torch_geometric.transforms import ToUndirected
from typed_helpers import (
    ABOUT,
    CITES,
    WRITES,
    hetero_data,
    library,
    save_with_ogb,
    tables,
    write_mag,
)

import satg_scale
from satg_scale.data.base import Schema
from satg_scale.data.readers import archive
from satg_scale.data.readers.split_files import read_split_file
from satg_scale.datasets.choose import GraphArguments
from satg_scale.errors import InputError
from satg_scale.pipeline.command import command
from satg_scale.report.terminal import Terminal
from satg_scale.settings import Settings

GRAPH = library()
FIRST = {"author": 0, "paper": 25, "topic": 65}
REVIEWS = ("author", "reviews", "paper")


def assert_holds(got, counts, edges, features, labels, split):
    assert list(got.metadata.node_types.items()) == sorted(counts.items())
    assert (got.metadata.labelled_type, got.metadata.numbered) == ("paper", True)
    places = {each["name"]: place for place, each in enumerate(got.metadata.edge_schema["types"])}
    assert got.records == sorted(
        (FIRST[source] + one, FIRST[target] + other, places[name])
        for (source, name, target), ends in edges.items()
        for one, other in ends.T.tolist()
    )
    assert sorted(zip(*got.edges.tolist(), strict=True)) == [row[:2] for row in got.records]
    own = sparse.block_diag([np.empty((25, 0)), features["paper"], features["topic"]]).toarray()
    np.testing.assert_array_equal(got.features, np.c_[own, np.eye(3).repeat([25, 40, 6], 0)])
    assert got.labels == [None] * 25 + labels.ravel().tolist() + [None] * 6
    for code, rows in enumerate(split, 1):
        np.testing.assert_array_equal(np.flatnonzero(got.splits[:, 0] == code), rows + 25)


def assert_is_the_library(got):
    split = [np.flatnonzero(GRAPH.split == code) for code in (1, 2, 3)]
    assert_holds(got, GRAPH.counts, GRAPH.edges, GRAPH.features, GRAPH.labels, split)


def saved_of(source):
    metadata = read(source).metadata
    return Schema(metadata.encoders, metadata.edge_schema, metadata.labelled_type)


def test_hetero_data(tiny_batches):
    got = read(hetero_data(GRAPH))
    assert_is_the_library(got)
    assert got.metadata.features[2:6] == ["paper.x2", "topic.x0", "topic.x1", "type=author"]
    assert got.metadata.notes == ["Edge types: 'writes', 'cites', 'about'"]
    assert not got.metadata.warnings


def test_other_forms_of_edges_and_counts():
    data = hetero_data(GRAPH)
    del data["author"], data[WRITES].edge_index
    data[WRITES].adj_t = (
        torch.zeros(40, 25)
        .index_put(tuple(torch.tensor(GRAPH.edges[WRITES]).flip(0)), torch.ones(90))
        .to_sparse()
    )
    data[CITES].edge_index = EdgeIndex(data[CITES].edge_index)
    got = read(data)
    assert got.metadata.node_types == GRAPH.counts
    assert {row[:2] for row in got.records} == {row[:2] for row in read(hetero_data(GRAPH)).records}


def test_the_csv_layout_equals_ogb(tmp_path, tiny_batches):
    got = read(write_mag(tmp_path / "ogbn_mag", GRAPH))
    oracle = ogb_loader("ogbn-mag", tmp_path, version=2)
    graph, labels = oracle[0]
    parts = (graph[f"{name}_dict"] for name in ("num_nodes", "edge_index", "node_feat"))
    assert_holds(
        got, *parts, labels["paper"], [p["paper"] for p in oracle.get_idx_split().values()]
    )
    assert "Node values that are not used: node_year.csv.gz" in got.metadata.notes
    assert (got.metadata.ogb_name, got.metadata.warnings) == (None, [])


def test_a_folder_from_dataset_saver(tmp_path, tiny_batches, monkeypatch):
    folder = save_with_ogb(tmp_path, GRAPH, edge_feat_dict={CITES: np.ones((70, 2))})
    assert_is_the_library(got := read(folder))
    assert "not used: edge_feat_dict.npz." in got.metadata.warnings[0]
    ids, codes = read_split_file(str(folder / "split/random"))
    assert GRAPH.split[ids.cast("int64").to_numpy()].tolist() == codes.tolist()

    path = folder / "raw/edge_index_dict.npz"
    np.savez(path, **dict(np.load(path)))
    monkeypatch.setattr(archive, "_STREAM_EDGES", 32)
    assert len(chosen(folder).open(tmp_path, 0).record_streams) > 3
    assert_is_the_library(read(folder))


@pytest.mark.parametrize("directed", [False, True])
def test_every_reader_gives_the_same_tokens(tmp_path, directed):
    settings = Settings.of(directed=directed, pe_dim=4, pe_rounds=1, engine="local")
    forms = hetero_data(GRAPH), write_mag(tmp_path / "mag", GRAPH), save_with_ogb(tmp_path, GRAPH)
    found = []
    for number, form in enumerate([tables(GRAPH), *forms]):
        with command(str(tmp_path / str(number)), settings, Terminal(quiet=True)) as job:
            prepared = job.prepare(job.read(GraphArguments(form).choose(settings)))
        arrays = prepared.first_inputs.arrays
        assert len(arrays) > 1
        found.append([prepared.dataset.ids.take(range(71)), *(a.parts[0].digest for a in arrays)])
    assert found[1:] == [found[0]] * 3


def test_a_mirror_does_not_count_twice():
    data = hetero_data(GRAPH)
    data["paper", "a_by", "author"].edge_index = data[WRITES].edge_index.flip(0, 1)
    got = read(data)
    assert got.metadata.edge_rows == 210 and got.metadata.notes[0].endswith("(paper, a_by, author)")

    data = ToUndirected()(hetero_data(GRAPH))
    data[CITES].edge_index = torch.tensor(GRAPH.edges[CITES])
    assert_is_the_library(read(data))
    data["paper", "rev_writes", "author"].edge_index[0] += 1
    data["paper", "rev_writes", "author"].edge_index[0] %= 40
    assert read(data).metadata.edge_rows == 300


def test_types_that_share_a_name_and_the_rarest_types():
    sizes = {("author", f"r{i}", "paper"): 10 + i for i in range(9)}
    sizes |= {("author", "to", "paper"): 90, ("paper", "to", "topic"): 80}
    got = read(hetero_data(library(sizes=sizes)))
    names = [each["name"] for each in got.metadata.edge_schema["types"]]
    assert names == ["author to paper", "paper to topic", "r8", "r7", "r6", "r5", "r4", "other"]
    assert np.bincount([row[2] for row in got.records]).tolist() == [90, 80, 18, 17, 16, 15, 14, 46]
    assert "which the 4 rarest share" in got.metadata.notes[0]

    later = hetero_data(library(sizes=sizes | {REVIEWS: 500}))
    got = read(later, saved=Schema(got.metadata.encoders, got.metadata.edge_schema, "paper"))
    assert sum(row[2] == 7 for row in got.records) == 546
    assert "count as 'other'" in got.metadata.warnings[0]


def test_a_later_graph_keeps_the_places_of_its_model(tmp_path):
    later, saved = library(30, {WRITES: 5, ABOUT: 200, REVIEWS: 300}), saved_of(hetero_data(GRAPH))
    for form in ToUndirected()(hetero_data(later)), write_mag(tmp_path, later):
        got = read(form, saved=saved, accept_shift="cites")
        assert got.metadata.edge_schema == saved.edge_schema
        assert np.bincount([row[2] for row in got.records]).tolist() == [5, 0, 200, 300]
        absent, unseen = got.metadata.warnings
        assert "300, such as '(author, reviews, paper)'. They have no relation" in unseen
        assert "(paper, cites, paper), which this graph lacks" in absent


def test_a_later_graph_has_the_node_types_of_its_model():
    data, saved = hetero_data(GRAPH), saved_of(hetero_data(GRAPH))
    with pytest.raises(InputError, match="another kind of graph"):
        read(data, saved=Schema())
    data["paper"].x, data["topic"].x = torch.ones(40, 2), torch.ones(6, 3)
    with pytest.raises(InputError, match=r"'paper' \(2 features\).* 'paper' \(3 features\)"):
        read(data, saved=saved)


def test_a_later_graph_is_centred_as_its_model_was():
    data = hetero_data(GRAPH)
    data["topic"].x = 1.7e9 + torch.arange(6, dtype=torch.float64)
    saved = saved_of(data)
    data["topic"].x += 10
    assert read(data, saved=saved).features[65:, 3].tolist() == [7, 8, 9, 10, 11, 12]


def test_predict_matches_nodes_by_type_and_number(tmp_path, quick_runs):
    brief = {"epochs": 1, "width": 16, "heads": 2, "pe_dim": 4, "pe_rounds": 1}
    satg_scale.run(hetero_data(GRAPH), tmp_path / "run", directed=True, **brief)

    def predict(form, **how):
        later = satg_scale.predict(tmp_path / "run/model", form, **how)
        return later.metrics, later.predictions

    _, same = predict(write_mag(tmp_path / "mag", GRAPH))
    first = pq.read_table(tmp_path / "run/predictions.parquet").to_pandas()
    assert (same.id.tolist(), set(same.type)) == (list(range(40)), {"paper"})
    held_out = first.split != "train"
    np.testing.assert_allclose(same.p_0[held_out], first.p_0[held_out], atol=0.01)

    later = hetero_data(library(30, {WRITES: 5, CITES: 70, ABOUT: 200, REVIEWS: 9}))
    with pytest.raises(InputError, match="--match-ids"):
        predict(later)
    said, _ = predict(later, match_ids=True)
    assert (said["nodes"], said["new_nodes"]) == (40, 0)
    assert "not seen in training: 9" in said["warnings"][0]


def test_unused_arrays_are_named():
    data = hetero_data(GRAPH)
    data[CITES].edge_attr, data[WRITES].time = torch.ones(70, 2), torch.ones(90)
    data["topic"].y = torch.zeros(6)
    (warning,) = read(data).metadata.warnings
    assert "(author, writes, paper).time, (paper, cites, paper).edge_attr, topic.y." in warning


def test_a_graph_without_edges_or_labels(tmp_path):
    data = HeteroData()
    data["user"].x, data["item"].num_nodes = torch.eye(4), 0
    assert read(data).metadata.node_types == {"item": 0, "user": 4}
    satg_scale.precompute(data, tmp_path / "out", pe_dim=0)


def test_bad_hetero_data_is_refused():
    data = hetero_data(GRAPH)
    data[ABOUT].edge_index[1, 0] = 6
    with pytest.raises(InputError, match=r"'about'.* such as 6\. The type 'topic' has 6 nodes"):
        read(data)
    data = hetero_data(GRAPH)
    data["topic"].y, data["topic"].train_mask = torch.zeros(6), torch.ones(6)
    with pytest.raises(InputError, match="one node type, and 'paper', 'topic'"):
        read(data)


@pytest.mark.parametrize(
    ("file", "rows", "message"),
    [
        ("raw/relations/paper___about___topic/edge.csv.gz", [(0, 0)], "1 rows where 50"),
        ("raw/relations/paper___about___topic/edge.csv.gz", [(0, 6)] * 50, "'topic' has 6"),
        ("raw/node-feat/topic/node-feat.csv.gz", [(0, 0)], "1 rows where 6"),
        ("raw/node-label/paper/node-label.csv.gz", [0], "node-label.csv.gz has 1 rows"),
        ("raw/num-node-dict.csv.gz", [("author", "paper"), (25, 40)], "node type 'topic'"),
        ("raw/num-node-dict.csv.gz", ["paper", 40, 40], "single graph"),
        ("raw/num-node-dict.csv.gz", ["paper", "many"], "whole number"),
        ("raw/triplet-type-list.csv.gz", [("a", "b")], "edge type"),
        ("raw/nodetype-has-label.csv.gz", [("paper", "topic"), (True, True)], "one node type"),
        ("split/time/paper/test.csv.gz", [40], "test.csv.gz names .* such as 40"),
    ],
)
def test_a_bad_file_is_named(tmp_path, file, rows, message):
    write_csv(write_mag(tmp_path, GRAPH) / file, rows)
    write_csv(tmp_path / "raw/node-label/topic/node-label.csv.gz", [0] * 6)
    with pytest.raises(InputError, match=message):
        read(tmp_path)


def test_fingerprints_follow_their_part(tmp_path):
    before = fingerprints(write_mag(tmp_path, GRAPH))
    for file, part in {
        "raw/relations/paper___about___topic/edge.csv.gz": "edges",
        "raw/node-feat/topic/node-feat.csv.gz": "features",
        "raw/node-label/paper/node-label.csv.gz": "labels",
        "split/time/paper/test.csv.gz": "labels",
    }.items():
        write_csv(tmp_path / file, [1])
        assert changed(before, before := fingerprints(tmp_path)) == {part}
    before = fingerprints(data := hetero_data(GRAPH))
    for array, part in [
        (data[ABOUT].edge_index, "edges"),
        (data["topic"].x, "features"),
        (data["paper"].y, "labels"),
        (data["paper"].test_mask, "labels"),
    ]:
        array.zero_()
        assert changed(before, before := fingerprints(data)) == {part}
