"""Whole runs: what they write, and that the way they are made changes none of it."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from link_helpers import BRIEF, HERE, both_ways, circles, ends, node_table, run
from sklearn.metrics import roc_auc_score

import satg_scale
from satg_scale.cli import main
from satg_scale.engine import MemoryModel
from satg_scale.errors import InputError
from satg_scale.models.transformer.loop import Trainer
from satg_scale.pipeline.links import packing, scoring

EDGES, NODES = ends(circles()), node_table()
FIGURES = {"roc_auc", "mrr", "hits_at_20", "hits_at_100", "recall_at_k"}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return run(EDGES, tmp_path_factory.mktemp("links"), nodes=NODES, top=3)


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(Trainer, "run", None)


def test_recommendations_are_new_and_ranked(result):
    found, metrics = result.predictions, result.metrics
    assert list(found) == ["source", "target", "score", "rank"]
    assert found["rank"].tolist() == [1, 2, 3] * 300 and found.score.between(0, 1).all()
    assert found.groupby("source").score.is_monotonic_decreasing.all()
    assert both_ways(ends(found)).isdisjoint(both_ways(EDGES) | {(n, n) for n in range(300)})
    assert metrics["task"] == "link" and set(metrics["test"]["intervals"]) == FIGURES
    assert set(metrics["baselines"]) == {"common_neighbours", "adamic_adar", "popularity"}
    assert metrics["test"]["roc_auc"] > 0.95 and metrics["test"]["recall_at_k"] > 0.4
    assert 'id="links"' in Path(result, "report.html").read_text() and result._repr_html_()
    assert main(["verify", result.folder]) == main(["verify", f"{result.folder}/model"]) == 0
    assert not Path(result, "scratch").exists()


def test_trees_on_the_same_rows_are_judged_on_the_same_pairs(result):
    trees, popular = result.metrics["trees"], result.metrics["baselines"]["popularity"]
    assert trees["train_pairs"] == result.metrics["training"]["pairs"]
    assert trees["test"]["negatives"] == popular["test"]["negatives"]
    assert trees["test"]["roc_auc"] > 0.95 and trees["test"]["recall_at_k"] > 0.4
    assert trees["test"]["mrr"] != result.metrics["test"]["mrr"]
    assert "trees on the same tokens" in Path(result, "report.html").read_text()


def test_pairs_score_as_recommendations_do_in_either_order(result, tmp_path):
    asked = result.predictions.sample(50, random_state=0)
    asked[["target", "source"]].to_csv(tmp_path / "pairs.csv", header=False, index=False)
    later = satg_scale.predict(
        result, edges=EDGES, nodes=NODES, pairs=tmp_path / "pairs.csv", **HERE
    )
    found = later.predictions
    assert found.source.tolist() == asked.target.tolist() and later._repr_html_()
    assert found.score.to_numpy() == pytest.approx(asked.score.to_numpy(), rel=0.05)
    ranks = found.groupby("source").score.rank(method="first", ascending=False)
    assert found["rank"].tolist() == ranks.tolist()


def test_a_later_graph_has_new_nodes_and_edges(result, tmp_path):
    given = {"nodes": node_table(301), **HERE}
    given["edges"] = pd.concat([EDGES, pd.DataFrame({"source": 300, "target": [1, 2, 3]})])
    (tmp_path / "new.txt").write_text("300\n")
    for _ in range(2):  # the second replaces the first
        said = satg_scale.predict(
            result, out=tmp_path / "out.csv", top=4, score=tmp_path / "new.txt", **given
        )
    targets = pd.read_csv(tmp_path / "out.csv").target
    assert (said["nodes"], said["new_nodes"]) == (1, 1) and {*targets} < {0, 4, 5, 6, 7, 8, 9}
    told = satg_scale.explain(result, 300, **given)
    assert [pair["target"] for pair in told["pairs"][:4]] == targets.tolist()


def test_explain_tells_of_the_recommended_pairs(result, capsys):
    told, found = satg_scale.explain(result, 7), result.predictions.query("source == 7")
    assert [pair["target"] for pair in told["pairs"][:3]] == found.target.tolist()
    best, edges = told["pairs"][0], both_ways(EDGES)
    common = {n for n in range(300) if {(7, n), (best["target"], n)} <= edges}
    assert best["common_neighbours"] == len(common) and {*best["through"]} <= common
    assert sum(each["strength"] for each in best["reasons"]) > 1 and json.dumps(told)
    assert main(["explain", result.folder, "7"]) == 0 and "in common" in capsys.readouterr().out
    with pytest.raises(InputError, match="not in the graph: 'nobody'"):
        satg_scale.explain(result, "nobody")


def test_another_question_keeps_the_model(result, tmp_path, no_training):
    copy = shutil.copytree(result.folder, tmp_path / "copy")
    assert satg_scale.train(copy, **HERE) == result.metrics
    (pairs := tmp_path / "pairs.csv").write_text("source,target\n7,250\n7,120\n")
    assert "recall_at_k" not in satg_scale.train(copy, pairs=pairs, **HERE)["test"]
    assert {pair["target"] for pair in satg_scale.explain(copy, 7)["pairs"]} == {120, 250}


def test_a_stopped_run_resumes_to_the_same_result_whatever_the_memory(
    result, tmp_path, monkeypatch
):
    epochs, train_epoch = [], Trainer.train_epoch

    def stopping(self, epoch):
        epochs.append(epoch)
        if epochs == [0, 1]:
            raise KeyboardInterrupt
        return train_epoch(self, epoch)

    monkeypatch.setattr(Trainer, "train_epoch", stopping)
    monkeypatch.setattr(MemoryModel, "fits", lambda self, columns, threads, budget: columns <= 32)
    for module in (packing, scoring):
        monkeypatch.setattr(module, "MEMORY_PARTS", 10**5)
    shuffled = EDGES.sample(frac=1, random_state=0)
    satg_scale.precompute(edges=shuffled, nodes=NODES, out=tmp_path / "store", top=3, **BRIEF)
    train = partial(satg_scale.train, tmp_path / "store", tmp_path / "run", **HERE)
    with pytest.raises(KeyboardInterrupt):
        train(checkpoint_seconds=0)
    assert train()["test"] == result.metrics["test"] and epochs == [0, 1, 1]
    assert pd.read_parquet(tmp_path / "run/predictions.parquet").equals(result.predictions)
    assert not list((tmp_path / "run").glob("*.zarr"))
    assert satg_scale.explain(tmp_path / "run", 7) == satg_scale.explain(result, 7)


def test_repeats_and_the_test_pairs_of_a_graph_of_edges_alone(tmp_path):
    result = run(EDGES, tmp_path, repeats=2, epochs=1)
    found, metrics = result.predictions, result.metrics
    true = [pair in both_ways(EDGES) for pair in zip(found.source, found.target, strict=True)]
    assert metrics["test"]["roc_auc"] == pytest.approx(roc_auc_score(true, found.score))
    assert sum(true) == metrics["test"]["links"] == len(true) / 2
    assert metrics["repeats"]["seeds"] == [0, 1] and main(["verify", str(tmp_path)]) == 0


def test_wide_features_are_reduced_and_the_model_keeps_how():
    random = np.random.default_rng(0)
    words = (random.random((30, 200)) < 0.05).repeat(10, axis=0) & (random.random((300, 200)) < 0.7)
    given = {"source": ends(circles(each=1)).to_numpy().T, "features": words.astype("f4")}
    result = satg_scale.run(**given, **BRIEF, top=2)
    assert result.metrics["test"]["roc_auc"] > 0.9
    assert satg_scale.predict(result, **given, top=2, **HERE).predictions.equals(result.predictions)


def test_one_table_of_several_is_predicted_and_equal_ids_of_two_types_differ(tmp_path):
    tables = {
        "nodes": {"user": {}, "item": {}},
        "edges": {
            "knows": {"file": ends(circles(each=5, seed=1)), "source": "user", "target": "user"},
            "bought": {"file": EDGES[:600], "source": "user", "target": "item"},
        },
    }
    result = satg_scale.run(tables, link_type="bought", top=2, **BRIEF)
    found = result.predictions
    assert list(found) == ["source", "target", "source_type", "target_type", "score", "rank"]
    assert ({*found.source_type}, {*found.target_type}) == ({"user"}, {"item"})
    assert ends(found).merge(EDGES[:600]).empty and (found.source == found.target).any()
    assert satg_scale.explain(result, 7) == satg_scale.explain(result, "user:7")
    (pairs := tmp_path / "pairs.csv").write_text("item_id,user_id\n1,2\n")
    scored = satg_scale.predict(result, tables, pairs=pairs, **HERE).predictions
    assert ends(scored).astype(int).to_numpy().tolist() == [[2, 1]]
    assert satg_scale.run(tables, **BRIEF | {"epochs": 1}).metrics["links"]["name"] == "knows"


def test_one_edge_type_with_nothing_held_out():
    edges = EDGES.assign(kind=np.where(EDGES.index % 3, "plain", "<b>"))
    chosen = {"edge_type_column": "kind", "link_type": "<b>", "split": "1,0,0"}
    result = run(edges, nodes=NODES, top=1, epochs=1, **chosen)
    assert result.metrics["test"] == {"links": 0} and len(result.predictions) == 300
    assert result.metrics["training"]["links"] == len(both_ways(EDGES[::3]))
    assert "&lt;b&gt;" in (page := Path(result, "report.html").read_text()) and "<b>" not in page


def test_the_plan_has_the_stages_of_links():
    plan = satg_scale.plan(edges=EDGES, top=3, **BRIEF)
    assert plan["task"] == "link" and "views" in [s["stage"] for s in plan["projection"]["stages"]]


@pytest.mark.parametrize(
    ("chosen", "pairs", "message"),
    [
        ({"split": "time:1,2"}, None, "add --time-column"),
        ({"split": "time:60,500", "time_column": "day"}, None, "test period of the split by"),
        ({"split": "0,0.5,0.5"}, None, "nothing to learn from"),
        ({"link_type": "likes"}, None, "no edge table or type"),
        ({"metric": "accuracy"}, None, "does not suit --task link"),
        ({"reasons": 2}, None, "satg explain"),
        ({"score": "labelled", "top": 2}, None, "reads no labels"),
        ({"top": 2}, "1,2\n", "either --pairs"),
        ({}, "source,target\n1,999\n", "not in the graph: '999'"),
        ({}, "source,target\n1,\n2,3\n", "blank 'target'"),
        ({}, "source,target\n", "lists no pair"),
    ],
)
def test_refusals(tmp_path, chosen, pairs, message):
    if pairs:
        (tmp_path / "pairs.csv").write_text(pairs)
    with pytest.raises(InputError, match=message):
        run(circles(), pairs=pairs and tmp_path / "pairs.csv", exclude="day", **chosen)


@pytest.mark.cluster
def test_on_ray(ray, result):
    other = run(EDGES, nodes=NODES, top=3, engine="ray")
    assert other.metrics["test"]["roc_auc"] == pytest.approx(result.metrics["test"]["roc_auc"])
    assert ends(other.predictions).equals(ends(result.predictions))
