"""Trees as a head, as a baseline, and in a blend."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
from graphs import communities

import satg_scale
from satg_scale import InputError
from satg_scale.cli import main
from satg_scale.models import PredictOptions, boosting
from satg_scale.models.values import value_tokens
from satg_scale.pipeline.model import open_model
from satg_scale.pipeline.nodes import evaluation
from satg_scale.pipeline.nodes.sequences import stored_sequences
from satg_scale.pipeline.stored_run import StoredRun

pytestmark = pytest.mark.usefixtures("quick_runs")

NODES = 900
MATRIX, FEATURES, GROUPS = communities(NODES)
EDGES = pd.DataFrame(dict(zip(("source", "target"), MATRIX.nonzero(), strict=True)))
TABLE = pd.DataFrame(FEATURES).add_prefix("x").assign(id=range(NODES))
NOISE = np.random.default_rng(1).normal(size=NODES)
BRIEF = {"pe_rounds": 1, "epochs": 5, "width": 16, "heads": 2, "precision": "float32"}
TASKS = {
    "classify": (GROUPS, "accuracy"),
    "regress": (GROUPS + 0.2 * NOISE, "r2"),
    "multilabel": ([["a"] if group else ["b", "c"] for group in GROUPS], "micro_f1"),
}


def learn(out, label, table=TABLE, **options):
    return satg_scale.run(out=out, edges=EDGES, nodes=table.assign(label=label), **BRIEF | options)


def same_again(result, table=TABLE):
    again = satg_scale.predict(f"{result.folder}/model", edges=EDGES, nodes=table).predictions
    columns = again.columns.difference(["new", "split"])
    pd.testing.assert_frame_equal(again[columns], result.predictions[columns], atol=1e-5)


@pytest.mark.parametrize("task", TASKS)
def test_trees_learn_each_task_and_are_saved_as_text(tmp_path, task):
    label, metric = TASKS[task]
    result = learn(tmp_path, label, head="trees", reasons=2)
    assert result.metrics["task"] == task and result.metrics["test"][metric] > 0.8
    assert (
        "trees" not in result.metrics and "Gain by token" in (tmp_path / "report.html").read_text()
    )
    files = {path.name for path in (tmp_path / "model").iterdir()}
    assert files == {"model.json", "trees.txt", "typical.bin", "known.zarr", "drift-reference.json"}
    assert lightgbm.Booster(model_file=tmp_path / "model/trees.txt").num_trees()
    assert main(["verify", str(tmp_path)]) == main(["explain", str(tmp_path), "7"]) == 0
    assert sum(t["weight"] for t in satg_scale.explain(result, 7)["tokens"]) == pytest.approx(1)
    same_again(result)
    if task == "regress":
        assert 0.82 < result.metrics["test"]["coverage"] < 0.97


def test_a_planted_column_among_many_is_read_and_is_the_first_reason(tmp_path):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(NODES, 150))).add_prefix("x")
    options = {"head": "trees", "reasons": 1, "keep_column": "x140"}
    result = learn(tmp_path, wide["x140"] > 0, wide.assign(id=range(NODES)), **options)
    head = open_model(str(tmp_path)).head
    assert len(head.columns) == boosting.MOST_COLUMNS < len(value_tokens(head.layout))
    assert result.metrics["test"]["accuracy"] > 0.9
    assert result.predictions["reasons"].str[0].str.startswith("`x140`: ").mean() > 0.9


def test_shares_add_up_to_the_difference_between_two_rows(tmp_path):
    learn(tmp_path, GROUPS, head="trees")
    head, emphasis = open_model(str(tmp_path)).head, np.tile([1.0, -2, 0.5], (2, 1))
    rows = stored_sequences(StoredRun.open(str(tmp_path))).read(0)[:2]
    expected = np.diff((head.predict(rows, PredictOptions()).outputs * emphasis).sum(axis=1))
    assert np.diff(head.attribute(rows, emphasis).sum(axis=1)) == pytest.approx(expected, abs=1e-4)


def test_rows_that_outgrow_the_budget_are_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr(boosting, "row_bytes", lambda *_: 2**20)
    result = learn(tmp_path, GROUPS, head="trees", memory="200MiB")
    assert result.metrics["training"]["train_nodes"] == 200 < result.metrics["train"]["nodes"]
    assert len(result.predictions) == NODES and result.metrics["test"]["accuracy"] > 0.8
    again = learn(tmp_path, GROUPS, head="trees", memory="1GiB").metrics
    assert again["training"]["train_nodes"] == again["train"]["nodes"]


def test_the_baseline_is_the_head_and_large_splits_are_sampled(tmp_path, monkeypatch):
    baseline = learn(tmp_path / "a", GROUPS).metrics["trees"]
    head = learn(tmp_path / "b", GROUPS, head="trees", epochs=2).metrics  # as `quick_runs` has it
    assert baseline["test"]["loss"] == head["test"]["loss"]
    assert "Trees on the same tokens" in (tmp_path / "a/report.html").read_text()
    monkeypatch.setattr(evaluation, "evaluated_rows", lambda outputs: 60)
    assert 40 < learn(tmp_path / "c", GROUPS).metrics["trees"]["test"]["nodes"] < 80
    assert "Evaluated on a sample" in (tmp_path / "c/report.html").read_text()


@pytest.mark.parametrize("task", TASKS)
def test_best_leans_on_the_trees_when_the_transformer_fails(tmp_path, task):
    label, metric = TASKS[task]
    result = learn(tmp_path, label, preset="best", panel=False, epochs=1, learning_rate=1e-8)
    assert result.metrics["training"]["trees_share"] >= 0.5
    assert result.metrics["test"][metric] > 0.7
    assert satg_scale.explain(result, 7)["reasons"]
    same_again(result)


def test_another_head_replaces_the_first_in_its_folder(tmp_path):
    for head, file in [("trees", "trees.txt"), ("transformer", "weights.safetensors")]:
        learn(tmp_path, GROUPS, head=head)
        listed = json.loads((tmp_path / "model/model.json").read_text())["checksums"]
        held = {path.name for path in (tmp_path / "model").iterdir()}
        assert held - {"model.json", "known.zarr", "drift-reference.json"} == set(listed)
        assert set(listed) == {file, "typical.bin"}


def test_trees_need_neither_validation_nor_a_column_that_varies(tmp_path):
    blank = {"pe_dim": 0, "hops": 0, "walk_hops": 0, "label_walk_hops": 0, "global_token": False}
    table = TABLE[["id"]].assign(x=1.5)
    result = learn(tmp_path, np.arange(NODES) % 4 > 0, table, head="trees", split="1,0,0", **blank)
    assert result.predictions["p_True"].to_numpy() == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize("options", [{"task": "link"}, {"embeddings": True}])
def test_what_trees_cannot_do_is_refused(tmp_path, options):
    with pytest.raises(InputError, match="--head trees"):
        learn(tmp_path, GROUPS, head="trees", **options)


def test_a_store_s_head_is_not_handed_to_another_kind_of_task(tmp_path):
    learn(tmp_path / "a", GROUPS, head="trees", label_rounds=1)
    metrics = satg_scale.train(tmp_path / "a", out=tmp_path / "b", task="cluster", clusters=3)
    assert metrics["settings"]["head"] == "transformer"
    with pytest.raises(InputError, match="--label-rounds does not serve"):
        learn(tmp_path / "c", GROUPS, task="cluster", clusters=3, label_rounds=1)
