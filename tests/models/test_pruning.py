"""Tokens that the model does not need are dropped in training, and not read in scoring."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from graphs import random_graph

import satg_scale
from satg_scale import InputError
from satg_scale.models.transformer.loop import Trainer
from satg_scale.models.transformer.pruning import needless_tokens
from satg_scale.models.values import value_tokens
from satg_scale.pipeline.model import open_model
from satg_scale.pipeline.nodes import deferral
from satg_scale.store.verify import verify

pytestmark = pytest.mark.usefixtures("quick_runs")

NODES = 3000
MATRIX = random_graph(NODES, 2 * NODES)
FEATURES = np.random.default_rng(0).normal(size=(NODES, 4)).astype("f4")
TRUTH = ((MATRIX + MATRIX.T) @ FEATURES[:, 0] > 0).astype(int)  # only shell 1 tells
LABELS = TRUTH ^ (np.random.default_rng(1).random(NODES) < 0.15)
BRIEF = {"pe_dim": 0, "walk_hops": 0, "label_rounds": 0, "panel": False, "prune_tokens": True}
BRIEF |= {"epochs": 12, "width": 16, "heads": 2, "learning_rate": 0.01, "batch_size": 128}
BRIEF |= {"precision": "float32", "token_dropout": 0.2}


def learn(out, **options):
    return satg_scale.run(MATRIX, out, features=FEATURES, labels=LABELS, **BRIEF | options)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return learn(tmp_path_factory.mktemp("pruned"))


def test_of_two_tokens_that_stand_in_for_each_other_one_stays():
    def loss(blanked):
        return 1 + ({1, 2} <= {*blanked}) + 2 * (3 in blanked) + 0.004 * len(blanked)

    assert needless_tokens(5, loss) == [1, 4]
    assert needless_tokens(4, lambda blanked: 1) == [1, 2]


def test_the_telling_token_stays_and_the_others_change_nothing(result, tmp_path):
    pruned, head = result.metrics["training"]["pruned"], open_model(result.folder).head
    assert "shell 1" not in pruned and len(pruned) >= 3
    assert (result.predictions["prediction"] == TRUTH).mean() > 0.9
    assert [name for name, each in result.metrics["attention"].items() if not each] == pruned
    values = np.tile(head.typical, (2, 1))
    values[1, np.isin(value_tokens(head.layout), head.ignored)] += 5
    np.testing.assert_array_equal(*head.outputs_of(values))
    assert ", ".join(pruned) in Path(result, "report.html").read_text()


def test_a_saved_model_and_its_explanation_agree_with_the_run(result):
    later = satg_scale.predict(result, MATRIX, features=FEATURES).predictions
    np.testing.assert_allclose(later["p_1"], result.predictions["p_1"], atol=1e-5)
    for token in satg_scale.explain(result, 7)["tokens"]:
        if token["token"] in result.metrics["training"]["pruned"]:
            assert (token["weight"], token["change"]) == (0, pytest.approx(0, abs=1e-6))


def test_a_run_stopped_after_pruning_resumes_to_the_same_result(result, tmp_path, monkeypatch):
    epochs, train_epoch = [], Trainer.train_epoch

    def stopping(self, epoch):
        epochs.append(epoch)
        if epochs == [*range(6)]:
            raise KeyboardInterrupt
        return train_epoch(self, epoch)

    monkeypatch.setattr(Trainer, "train_epoch", stopping)
    with pytest.raises(KeyboardInterrupt):
        learn(tmp_path, checkpoint_seconds=0)
    assert learn(tmp_path).predictions.equals(result.predictions) and epochs.count(0) == 1


@pytest.mark.cluster
def test_two_workers_prune_an_ensemble_s_whole_family(ray, tmp_path):
    metrics = learn(tmp_path, engine="ray", workers=2, members=2, label_walk_hops=1).metrics
    assert metrics["training"]["workers"] == 2 and "label walk 1" in metrics["training"]["pruned"]
    assert metrics["test"]["accuracy"] > 0.75


def test_a_panel_is_not_pruned(tmp_path):
    with pytest.raises(InputError, match="panel = false"):
        learn(tmp_path, panel=True)


@pytest.mark.parametrize("shells", ["exact", "sketch"])
def test_most_nodes_get_only_the_tokens_that_are_read_and_no_score_changes(
    tmp_path, monkeypatch, shells
):
    monkeypatch.setattr("satg_scale.models.boosting._EVALUATED_OUTPUTS", 200)
    monkeypatch.setattr(deferral, "_MOST_COST", 9)
    chosen = {"split": "0.3,0.1,0.6", "walk_hops": 2, "shells": shells}
    deferred = learn(tmp_path / "deferred", **chosen)
    satg_scale.precompute(
        MATRIX, tmp_path / "whole", features=FEATURES, labels=LABELS, **BRIEF | chosen
    )
    metrics = satg_scale.train(tmp_path / "whole")
    assert pd.read_parquet(tmp_path / "whole/predictions.parquet").equals(deferred.predictions)
    assert all(metrics[name] == deferred.metrics[name] for name in ("test", "trees", "baseline"))
    assert not list((tmp_path / "whole").glob("read-*"))

    def shape(stage):
        return zarr.open(tmp_path / f"deferred/{stage}.zarr/mean").shape[:2]

    pruned = metrics["training"]["pruned"]
    assert {"shell 3", "global"} <= {*pruned} and shape("shells")[0] < NODES / 2
    last_shell = max((hop for hop in (1, 2) if f"shell {hop}" not in pruned), default=0)
    assert shape("read-shells") == (NODES, 1 + last_shell)
    assert shape("read-walks") == (NODES, len({"walk 1", "walk 2"} - {*pruned}))
    node = int(deferred.predictions.query("split == 'test'")["id"].iloc[-1])
    assert satg_scale.explain(deferred, node) == satg_scale.explain(tmp_path / "whole", node)
    later = satg_scale.predict(deferred, MATRIX, features=FEATURES).predictions
    assert later["p_1"].equals(deferred.predictions["p_1"])
    monkeypatch.setattr(Trainer, "run", None)
    assert learn(tmp_path / "deferred", **chosen).metrics == deferred.metrics
    assert verify(deferred.folder)[1] == []
