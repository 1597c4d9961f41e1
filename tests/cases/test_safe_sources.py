"""Graphs in memory, .npz files and OGB's folders of links mean what their makers meant."""

import tracemalloc

import numpy as np
import pytest
import torch
from cases import ratings, refusal, ring
from scipy import sparse
from torch_geometric.data import Data, HeteroData, TemporalData
from torch_geometric.transforms import ToUndirected

import satg_scale
from satg_scale.errors import InputError

pytestmark = pytest.mark.usefixtures("quick_runs")

BRIEF = {"task": "link", "epochs": 1, "width": 16, "batch_size": 256, "engine": "local"}
RATED = ratings().to_numpy().T - 1
RING = ring().to_numpy().T.copy()


def movies():
    data = HeteroData()
    data["user"].num_nodes, data["movie"].num_nodes = 40, 30
    data["user", "rates", "movie"].edge_index = torch.from_numpy(RATED)
    return data


def matrix(shape=(40, 30)):
    return sparse.csr_array((np.ones(240), tuple(RATED)), shape)


def saved_matrix(folder):
    sparse.save_npz(folder / "ratings.npz", matrix().tocsc())
    return folder / "ratings.npz"


def events():
    sources, targets = torch.from_numpy(RATED)
    times = torch.from_numpy(np.random.default_rng(0).permutation(240))
    marks = (torch.arange(240) % 5 == 0).long()
    return TemporalData(src=sources, dst=targets + 40, t=times, msg=torch.ones(240, 4), y=marks)


def said(plan):
    return " ".join(plan["notes"] + plan["warnings"])


TWO_TYPES = {
    "HeteroData": (lambda folder: movies(), "user", "movie"),
    "ToUndirected": (lambda folder: ToUndirected()(movies()), "user", "movie"),
    "matrix": (lambda folder: matrix(), "left", "right"),
    "save_npz": (saved_matrix, "left", "right"),
}


@pytest.mark.parametrize(("make", "source", "target"), TWO_TYPES.values(), ids=TWO_TYPES)
def test_each_user_is_recommended_two_unseen_movies(make, source, target, tmp_path):
    result = satg_scale.run(make(tmp_path), top=2, **BRIEF)
    found = result.predictions
    assert result.metrics["graph"]["node_types"] == {source: 40, target: 30}
    assert (set(found.source_type), set(found.target_type)) == ({source}, {target})
    assert found.source.tolist() == np.arange(40).repeat(2).tolist()
    assert not matrix()[found.source.to_numpy(), found.target.to_numpy()].any()


def test_a_model_of_two_types_reads_a_matrix_that_has_grown_square():
    result = satg_scale.run(matrix(), **BRIEF)
    found = satg_scale.predict(result, matrix((40, 40)), top=1, engine="local").predictions
    assert len(found) == 40 and set(found.target_type) == {"right"}


def test_features_and_labels_belong_to_the_side_that_they_fit():
    plan = satg_scale.plan(matrix(), features=np.ones((30, 3)), labels=np.arange(40) % 2)
    assert sum(each["train"] + each["valid"] + each["test"] for each in plan["classes"]) == 40
    assert plan["graph"]["features"] == 3 + 2


def test_the_labels_of_events_are_never_those_of_nodes():
    plan = satg_scale.plan(events())
    assert plan["graph"]["nodes"] == 70 and not plan["classes"]
    assert "y (of the events)" in said(plan)
    with pytest.raises(InputError, match="has no labels"):
        satg_scale.run(events())


def test_events_are_split_by_their_times_and_a_model_reads_them_again():
    result = satg_scale.run(events(), top=1, **BRIEF)
    assert result.metrics["held_out_from"] == ["168", "192"]
    again = satg_scale.predict(result, events(), top=1, engine="local")
    assert again.predictions.equals(result.predictions)
    assert result.predictions.source.tolist() == list(range(40))
    assert result.predictions.target.between(40, 69).all()


def test_ends_that_share_no_node_are_two_types_unless_told_otherwise():
    data = Data(edge_index=events().edge_index, x=torch.arange(140.0).reshape(70, 2))
    assert satg_scale.plan(data, **BRIEF)["graph"]["node_types"] == {"left": 40, "right": 30}
    assert "node_types" not in satg_scale.plan(data, bipartite="no", **BRIEF)["graph"]
    result = satg_scale.run(data, top=1, **BRIEF)
    again = satg_scale.predict(result, data, top=1, engine="local")
    assert again.predictions.equals(result.predictions)


def test_the_edge_times_of_other_graphs_split_their_links_too():
    typed = movies()
    typed["user", "rates", "movie"].time = events().t
    for data in (ToUndirected()(typed), Data(edge_index=events().edge_index, time=events().t)):
        assert "validation begins at 168, and test at 192" in said(satg_scale.plan(data, **BRIEF))


def test_a_y_for_each_edge_makes_no_nodes():
    data = Data(edge_index=torch.from_numpy(RING), y=torch.arange(120) % 2)
    assert "del data.y" in refusal(data)
    data.num_nodes = 120
    assert satg_scale.plan(data)["graph"]["nodes"] == 120
    del data.y, data.num_nodes
    assert satg_scale.plan(data)["graph"]["nodes"] == 60


def test_times_in_an_archive_are_not_passed_over(tmp_path):
    np.savez(tmp_path / "g.npz", edge_index=RING, timestamps=np.arange(120))
    assert "--split 0.7,0.1,0.2" in refusal(tmp_path / "g.npz", **BRIEF)
    assert satg_scale.plan(tmp_path / "g.npz", split="0.7,0.1,0.2", **BRIEF)["task"] == "link"
    np.savez(tmp_path / "g.npz", edge_index=RING, year=np.arange(60))
    assert satg_scale.plan(tmp_path / "g.npz", **BRIEF)["task"] == "link"


def test_a_split_under_other_names_is_not_passed_over(tmp_path):
    arrays = {"edge_index": RING, "y": np.arange(60) % 2, "idx_train": np.arange(20)}
    np.savez(tmp_path / "g.npz", **arrays)
    data = Data(**{name: torch.from_numpy(values) for name, values in arrays.items()})
    for source in (tmp_path / "g.npz", data):
        assert "'idx_train', which is not read" in refusal(source)
        assert satg_scale.plan(source, split="0.6,0.2,0.2")["classes"][0]["train"] == 18
    data.train_mask, data.val_mask, data.test_mask = (torch.arange(60) // 20 == n for n in range(3))
    assert satg_scale.plan(data)["classes"][0]["train"] == 10


def test_a_later_graph_may_not_lack_its_main_edge_type_by_mistake():
    result, later = satg_scale.run(movies(), **BRIEF), movies()
    later["user", "rated", "movie"].edge_index = later["user", "rates", "movie"].edge_index
    del later["user", "rates", "movie"]
    with pytest.raises(InputError, match=r"which this graph lacks.*--accept-shift"):
        satg_scale.predict(result, later, engine="local")
    assert len(satg_scale.predict(result, later, accept_shift="rates", engine="local").predictions)


def ogbl(folder, train, entries, nodes=300, **saving):
    (folder / "raw").mkdir(parents=True)
    (folder / "split/time").mkdir(parents=True)
    for name, rows in {
        "edge": train,
        "num-node-list": [nodes],
        "num-edge-list": [len(train)],
    }.items():
        np.savetxt(folder / f"raw/{name}.csv.gz", rows, "%d", ",")
    for name, entry in zip(("valid", "test"), entries, strict=True):
        torch.save(entry, folder / f"split/time/{name}.pt", **saving)
    return folder


def collaborations(folder, **saving):
    """All pairs are random, and half of each split's hundred links repeat a training edge."""
    pairs = np.transpose(np.triu_indices(300, 1))
    train, new, negatives = np.split(np.random.default_rng(0).permutation(pairs)[:1200], [700, 800])
    entries = [
        {"edge": np.vstack([train[half:100:2], new[half::2]]), "edge_neg": negatives[half::2]}
        for half in (0, 1)
    ]
    return ogbl(folder, train, entries, **saving)


def test_a_given_split_keeps_training_edges_that_recur_and_ranks_them_first(tmp_path):
    result = satg_scale.run(collaborations(tmp_path / "ogbl_collab"), **BRIEF)
    assert result.metrics["training"]["links"] > 2 * 650
    recurring, _new, negatives = np.split(result.predictions.score.to_numpy(), [50, 100])
    assert np.median(recurring) > negatives.max()
    assert 0.5 <= result.metrics["test"]["ogb"]["value"] < 0.8


def test_an_undirected_benchmark_is_given_no_direction(tmp_path):
    folder = collaborations(tmp_path / "ogbl_collab")
    assert "Leave out --directed" in refusal(folder, directed=True, **BRIEF)
    assert satg_scale.plan(folder, **BRIEF)["relations"] == []


def test_a_split_in_another_pickle_protocol_is_told_how_to_be_saved(tmp_path):
    message = refusal(collaborations(tmp_path / "four", pickle_protocol=4), **BRIEF)
    assert "protocol 4" in message and "no pickle_protocol" in message
    assert satg_scale.plan(collaborations(tmp_path / "default"), **BRIEF)["task"] == "link"


def test_the_plan_counts_given_negatives_without_building_them(tmp_path):
    def planned(name, negatives):
        entry = {"source_node": RING[0], "target_node": (RING[0] + 20) % 60}
        entry["target_node_neg"] = torch.zeros((120, negatives), dtype=torch.int64)
        folder = ogbl(tmp_path / name, RING.T, [entry, entry], nodes=60)
        plan = satg_scale.plan(folder, **BRIEF)["projection"]
        stages = {stage["stage"]: stage["seconds"] for stage in plan["stages"]}
        return stages["evaluation"], plan["memory"]

    few_seconds, few_bytes = planned("few", 10)
    tracemalloc.start()
    many_seconds, many_bytes = planned("many", 50_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    pairs = 2 * 120 * 50_000
    assert many_seconds > 1000 * few_seconds and many_bytes - few_bytes > 20 * pairs
    assert peak < 4 * pairs
