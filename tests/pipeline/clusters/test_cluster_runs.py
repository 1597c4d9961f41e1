import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import satg_scale
from satg_scale import InputError
from satg_scale.cli import main
from satg_scale.models import centroids
from satg_scale.pipeline import train
from satg_scale.store.verify import verify
from satg_scale.tokens import Layout

pytestmark = pytest.mark.usefixtures("quick_runs")

HERE = {"workers": 1, "engine": "local"}


def stamps(folder, pattern="*.zarr/**/*"):
    return {file: file.stat().st_mtime_ns for file in Path(folder).glob(pattern) if file.is_file()}


def test_groups_are_found_and_described_in_the_users_names(found):
    metrics, page = found.metrics, Path(found.folder, "report.html").read_text()
    assert list(found.predictions) == ["id", "cluster"] and metrics["task"] == "cluster"
    assert metrics["nmi"] > 0.7 > 0.4 > metrics["baseline"]["nmi"]
    older = next(each for each in metrics["clusters"] if each["classes"][0]["class"] == "a")
    assert older["columns"][0]["column"] == "`age`" and older["columns"][0]["difference"] > 0.8
    assert "noise" not in json.dumps(metrics["clusters"])
    assert "colour=&lt;script&gt;" in page and "<script" not in page
    assert not verify(found.folder)[1]


def test_neither_labels_nor_row_order_nor_workers_matter(found, tables, quick):
    edges, nodes = (each.sample(frac=1, random_state=0) for each in tables.values())
    other = satg_scale.run(edges=edges, nodes=nodes.drop(columns="label"), **quick | {"workers": 2})
    pd.testing.assert_frame_equal(other.predictions, found.predictions)
    assert other.metrics["modularity"] == found.metrics["modularity"] and "nmi" not in other.metrics


def test_ray_gives_the_same(ray, found, tmp_path):
    other = satg_scale.train(found, tmp_path, engine="ray", workers=1, reasons=1)
    table = pd.read_parquet(tmp_path / "predictions.parquet")
    pd.testing.assert_frame_equal(table.drop(columns="reasons"), found.predictions)
    assert other["clusters"] == found.metrics["clusters"]


def test_a_random_graph_scores_at_chance(quick):
    random = np.random.default_rng(0)
    edges, features = random.integers(1500, size=(2, 6000)), random.normal(size=(1500, 20))
    metrics = satg_scale.run(
        edges, features=features, labels=random.integers(3, size=1500), **quick
    ).metrics
    assert metrics["nmi"] < 0.01 and abs(metrics["ari"]) < 0.01


def test_one_store_serves_every_task(tables, tmp_path, capsys):
    satg_scale.precompute(**tables, out=tmp_path, pe_rounds=2, **HERE)
    before, command = stamps(tmp_path), ["train", str(tmp_path), "--task", "cluster", "--workers=1"]
    assert main(command) == 2 and "needs --clusters K" in capsys.readouterr().err
    assert main([*command, "--clusters=3", "--repeats=2", "--embeddings"]) == 0
    assert "2 seeds" in capsys.readouterr().out and stamps(tmp_path) == before
    assert len(pd.read_parquet(tmp_path / "predictions.parquet")["embedding"][0]) == 32
    assert not verify(str(tmp_path))[1] and not (tmp_path / "scratch").exists()


def test_a_clustered_store_can_classify(found, tmp_path):
    metrics = satg_scale.train(found, tmp_path, task="classify", epochs=1, **HERE)
    assert metrics["task"] == "classify"


def test_a_stopped_run_resumes_and_a_finished_one_rests(found, tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("satg_scale.report.render", lambda *_: 1 / 0)
        satg_scale.train(found, tmp_path, **HERE)
    capsys.readouterr()
    assert satg_scale.train(found, tmp_path, **HERE)["clusters"] == found.metrics["clusters"]
    assert "clusters" not in capsys.readouterr().err
    before = stamps(tmp_path, "predictions.parquet")
    satg_scale.train(found, tmp_path, **HERE)
    assert stamps(tmp_path, "predictions.parquet") == before
    (tmp_path / "model/weights.safetensors").write_bytes(b"")
    assert verify(str(tmp_path))[1]
    satg_scale.train(found, tmp_path, **HERE)
    assert not verify(str(tmp_path))[1]


def test_only_the_named_nodes_are_clustered(tables, quick, tmp_path):
    (named := tables["nodes"][["id"]][::2]).to_csv(tmp_path / "ids.csv", index=False)
    result = satg_scale.run(**tables, score=tmp_path / "ids.csv", **quick)
    assert set(result.predictions["id"]) == set(named["id"]) and result.metrics["nmi"] > 0.6
    assert satg_scale.explain(result, "n598")["cluster"] == result.predictions["cluster"].iloc[-1]
    with pytest.raises(InputError, match="did not cluster the node 'n1'"):
        satg_scale.explain(result, "n1")


def test_a_sample_is_enough(found, tmp_path, monkeypatch):
    monkeypatch.setattr(centroids, "_SAMPLE_ROWS", 250)
    metrics = satg_scale.train(found, tmp_path, **HERE)
    assert (metrics["training"]["nodes"], metrics["scored"]) == (250, 600) and metrics["nmi"] > 0.6


@pytest.mark.parametrize(
    "more", [{"directed": True}, {"walk_hops": 0}, {"nodes": None, "pe_rounds": 12}]
)
def test_other_tokens_find_the_groups(tables, quick, more):
    table = satg_scale.run(**tables | quick | more).predictions.merge(tables["nodes"])
    assert adjusted_rand_score(table["label"], table["cluster"]) > 0.6


def test_clusters_cut_across_node_types(quick):
    random = np.random.default_rng(0)
    user = random.integers(300, size=2000)
    bought = pd.DataFrame({"source": user, "target": 3 * random.integers(30, size=2000) + user % 3})
    items = pd.DataFrame({"id": range(90), "price": np.arange(90) % 3 + random.normal(size=90)})
    shop = {
        "nodes": {"user": {"file": pd.DataFrame({"id": range(300)})}, "item": {"file": items}},
        "edges": {"bought": {"file": bought, "source": "user", "target": "item"}},
    }
    result = satg_scale.run(shop, **quick | {"pe_rounds": 12})
    table = result.predictions
    assert list(table) == ["id", "type", "cluster"]
    assert adjusted_rand_score(table["id"].astype(int) % 3, table["cluster"]) > 0.8
    assert sum(each["types"]["item"] for each in result.metrics["clusters"]) == 90
    assert satg_scale.explain(result, "item:7")["type"] == "item"
    again = satg_scale.predict(result, shop, **HERE).predictions
    pd.testing.assert_frame_equal(again.drop(columns="new"), table)


def test_nodes_that_are_all_alike_leave_clusters_empty(quick):
    result = satg_scale.run(np.empty((2, 0), int), features=np.ones((5, 2)), pe_dim=0, **quick)
    assert result.metrics["modularity"] is None and set(result.predictions["cluster"]) == {0}
    assert "2 of the 3 clusters are empty" in result.metrics["warnings"][-1]


def test_refusals_come_before_the_tokens(tables, quick, tmp_path):
    edges = tables["edges"].assign(at=np.arange(2400))
    labels = tables["nodes"][["id", "label"]].assign(at=np.arange(600) * 4)
    timed = {"edges": edges, "labels": labels, "time_column": "at", "label_time_column": "at"}
    for given, message in (
        (tables | {"clusters": 601}, "more than the 600 node"),
        (tables | {"clusters": None}, "needs --clusters K"),
        (timed, "these labels have times"),
    ):
        with pytest.raises(InputError, match=message):
            satg_scale.run(out=tmp_path / "out", **quick | given)
        assert not (tmp_path / "out").exists()
        with pytest.raises(InputError, match=message):
            satg_scale.plan(**quick | given)


def test_memory_is_as_projected(tmp_path, monkeypatch):
    random, peaks = np.random.default_rng(0), {}
    graph = {
        "source": random.integers(8000, size=(2, 9000)),
        "features": random.random((8000, 400)),
    }
    satg_scale.precompute(**graph, out=tmp_path, hops=1, pe_dim=0, **HERE)

    train_seed = train._train_seed

    def watched(kind, workspace, prepared, others):
        costs = kind.head_costs(prepared.problem, Layout(prepared.groups))
        peaks["projected"] = max(cost.memory for cost in costs)
        tracemalloc.start()
        metrics = train_seed(kind, workspace, prepared, others)
        peaks["measured"] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return metrics

    monkeypatch.setattr(train, "_train_seed", watched)
    monkeypatch.setattr(centroids, "_STARTS", 1)
    satg_scale.train(tmp_path, task="cluster", clusters=3, **HERE)
    assert peaks["projected"] / 2 < peaks["measured"] < peaks["projected"]
