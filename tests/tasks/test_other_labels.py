"""Numbers and several labels: reading them, learning them, and their figures."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from graphs import communities
from histories import run
from sklearn import metrics

import satg_scale
from satg_scale import InputError
from satg_scale.cli import main

pytestmark = pytest.mark.usefixtures("quick_runs")

NODES = 1500
MATRIX, FEATURES, GROUPS = communities(NODES)
EDGES = pd.DataFrame(dict(zip(("source", "target"), MATRIX.nonzero(), strict=True)))
TABLE = pd.DataFrame(FEATURES[:, :3]).add_prefix("x").assign(id=range(NODES))
NOISE = np.random.default_rng(1).normal(size=NODES)
FLAGS = np.c_[GROUPS == 0, GROUPS != 2, FEATURES[:, 0] > 1]
TAGS = [[tag for tag, has in zip("abc", row, strict=True) if has] for row in FLAGS]


def learn(out, label, **options):
    return run(out, edges=EDGES, nodes=TABLE.assign(label=label), **{"epochs": 6} | options)


@pytest.mark.parametrize(
    "target",
    [GROUPS - 3 + 0.3 * NOISE, np.exp(3 * (GROUPS + 0.3 * NOISE)), 1.7e9 + GROUPS + 0.3 * NOISE],
    ids=["negative", "heavy", "far"],
)
def test_numbers_are_learned_with_a_calibrated_interval(tmp_path, target):
    result = learn(tmp_path, target)
    table, figures = result.predictions, result.metrics["test"]
    assert list(table) == ["id", "prediction", "lower", "upper", "split"]
    assert (table["lower"] <= table["prediction"]).all() and (
        table["prediction"] <= table["upper"]
    ).all()
    test = table.assign(truth=target).query("split == 'test'")
    assert test["truth"].rank().corr(test["prediction"].rank()) > 0.85
    assert figures["coverage"] == test["truth"].between(test["lower"], test["upper"]).mean()
    assert 0.85 < figures["coverage"] < 0.95
    oracles = {
        "mae": metrics.mean_absolute_error,
        "rmse": metrics.root_mean_squared_error,
        "r2": metrics.r2_score,
    }
    for name, oracle in oracles.items():
        assert figures[name] == pytest.approx(oracle(test["truth"], test["prediction"]))
    error = (test["truth"] - test["prediction"]).abs().sem()
    assert np.diff(figures["intervals"]["mae"]) == pytest.approx(4 * error, rel=0.45)
    assert figures["mae"] < result.metrics["baseline"]["test"]["mae"]


def test_several_labels_are_learned_and_blanks_count_nowhere(tmp_path):
    flags = np.where(np.random.default_rng(0).random(FLAGS.shape) < 0.4, np.nan, FLAGS)
    nodes = TABLE.join(pd.DataFrame(flags, columns=list("abc")))
    result = run(tmp_path, edges=EDGES, nodes=nodes, label_column=list("abc"), epochs=6)
    table, figures = result.predictions, result.metrics["test"]
    assert list(table) == ["id", "prediction", "split", "p_a", "p_b", "p_c"]
    assert result.metrics["graph"]["features"] == 3
    called = np.array([[tag in row for tag in "abc"] for row in table["prediction"]])
    known = ~np.isnan(flags) & (table["split"] == "test").to_numpy()[:, None]
    assert figures["micro_f1"] == pytest.approx(metrics.f1_score(FLAGS[known], called[known]))
    each = [(FLAGS[k, i], called[k, i], table[f"p_{'abc'[i]}"][k]) for i, k in enumerate(known.T)]
    assert figures["macro_f1"] == pytest.approx(
        np.mean([metrics.f1_score(t, c) for t, c, _ in each])
    )
    assert figures["roc_auc"] == pytest.approx(
        np.mean([metrics.roc_auc_score(t, p) for t, _, p in each])
    )
    assert (called == FLAGS)[np.isnan(flags)].mean() > 0.9


def test_random_labels_score_at_chance(tmp_path):
    random = np.random.default_rng(2)
    assert learn(tmp_path, random.normal(size=NODES)).metrics["test"]["r2"] < 0.03
    shuffled = [TAGS[i] for i in random.permutation(NODES)]
    assert learn(tmp_path, shuffled).metrics["test"]["roc_auc"] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("label", [GROUPS + 0.3 * NOISE, TAGS], ids=["regress", "multilabel"])
def test_they_predict_explain_and_verify(tmp_path, label, capsys):
    edges, nodes = EDGES.query("source < 200 and target < 200"), TABLE[:200]
    labels = pd.DataFrame({"id": range(200), "label": label[:200]})
    result = run(tmp_path / "run", edges=edges, nodes=nodes.merge(labels), epochs=2, repeats=2)
    predict = partial(satg_scale.predict, result, edges=edges, nodes=nodes)
    column = "prediction" if result.metrics["task"] == "regress" else "p_a"
    later = predict().predictions[column]
    np.testing.assert_allclose(later, result.predictions[column], atol=1e-5)
    assert not predict(labels=labels).predictions[column].equals(later)
    for _ in range(2):  # the second replaces the first
        predict(out=tmp_path / "later.csv", reasons=1)
    assert satg_scale.explain(result, 3)["label"] == label[3]
    assert main(["explain", result.folder, "3"]) == main(["verify", result.folder]) == 0
    assert "is predicted" in capsys.readouterr().out


def test_one_precompute_serves_every_node_task(tmp_path):
    counts = (20 * GROUPS + 8 * NOISE).round().astype(int)
    satg_scale.precompute(edges=EDGES, nodes=TABLE.assign(label=counts), out=tmp_path / "store")
    for task in ("classify", "regress", "multilabel"):
        figures = satg_scale.train(
            tmp_path / "store", tmp_path / task, task=task, epochs=1, width=16
        )
        assert figures["task"] == task
        assert not (tmp_path / task / "shells.zarr").exists()
    assert satg_scale.explain(tmp_path / "regress", 5)["label"] == counts[5]
    with pytest.raises(InputError, match="does not suit --task regress"):
        satg_scale.train(tmp_path / "store", task="regress", metric="accuracy")


@pytest.mark.cluster
def test_on_ray_with_two_workers(ray, tmp_path):
    """With time too, so that records, snapshots and the blend all cross processes."""
    labels = pd.concat(
        pd.DataFrame(
            {"id": range(300), "time": t, "label": GROUPS[:300] + 0.3 * NOISE[t : t + 300]}
        )
        for t in (1, 2, 3)
    )
    timing = {"time_column": "time", "label_time_column": "time", "directed": True, "reasons": 1}
    result = run(
        tmp_path,
        edges=EDGES.assign(time=0),
        labels=labels,
        engine="ray",
        workers=2,
        epochs=4,
        label_delay=0,
        **timing,
    )
    assert result.metrics["training"]["workers"] == 2 and len(result.predictions) == 900
    assert result.metrics["test"]["coverage"] > 0.5 and result.metrics["valid"]["r2"] > 0
