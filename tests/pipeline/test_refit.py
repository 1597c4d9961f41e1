import link_helpers
import numpy as np
import pandas as pd
import pytest
from cases import blocks, weekly
from histories import BRIEF, run

import satg_scale
from satg_scale.pipeline.model import open_model
from satg_scale.store.verify import verify

pytestmark = pytest.mark.usefixtures("quick_runs")


def with_a_lesson_held_out():
    """Only held-out nodes have a large `y`, and they are all of class 1."""
    edges, nodes = blocks(400, 2, blind=True, within=0)
    held_out = nodes["id"] >= 240
    nodes["y"] = np.random.default_rng(2).normal(size=400) + 6 * (nodes["id"] >= 320)
    nodes["label"] = (nodes["x"] > 0.5) | (nodes["id"] >= 320)
    nodes["split"] = np.where(held_out, np.where(nodes["id"] >= 320, "test", "valid"), "train")
    return {"edges": edges, "nodes": nodes}


@pytest.mark.parametrize("head", [{"head": "trees"}, {"blend_trees": True, "panel": True}])
def test_the_model_learns_the_held_out_labels_and_the_figures_do_not(tmp_path, head):
    tables, options = with_a_lesson_held_out(), head | {"epochs": 12, "hops": 1, "pe_dim": 0}
    options |= {
        "keep_column": ["x", "y"],
        "keep_class": "true",
        "batch_size": 32,
        "baselines": False,
    }
    honest = run(tmp_path / "honest", **tables, **options)
    result = run(tmp_path / "run", **tables, **options, refit=True)
    assert (
        result.metrics["test"] == honest.metrics["test"]
        and result.metrics["refit"]["examples"] == 400
    )
    pd.testing.assert_frame_equal(result.predictions, honest.predictions)
    assert satg_scale.explain(result, 399) == satg_scale.explain(honest, 399)
    assert satg_scale.compare(honest, result)["difference"] == 0
    assert "was then refitted on 400 labels" in (tmp_path / "run/report.html").read_text()
    assert verify(result.folder)[1] == [] and not (tmp_path / "run/scratch").exists()

    before, after = (satg_scale.predict(each, **tables).predictions for each in (honest, result))
    assert set(after["split"]) == {"train"}
    assert after["p_True"][320:].mean() > max(before["p_True"][320:].mean() + 0.15, 0.75)
    assert open_model(result.folder).head.task.fitted == open_model(honest.folder).head.task.fitted

    run(tmp_path / "run", **tables, **options)
    assert not (tmp_path / "run/evaluated-model").exists() and verify(result.folder)[1] == []


def test_smoothing_self_training_and_learned_tokens_are_refitted(tmp_path):
    edges, nodes = blocks(600, 3, within=0.95)
    nodes["label"] = nodes["label"].where(nodes["id"] < 90).astype("Int64")
    options = {"smoothing_hops": 4, "self_training": 1, "label_rounds": 1, "epochs": 8, "pe_dim": 0}
    result = run(tmp_path, edges=edges, nodes=nodes, refit=True, batch_size=16, **options)
    scored = satg_scale.predict(result, edges=edges, nodes=nodes).predictions
    assert (scored["split"] == "train").sum() == 90
    assert (scored["prediction"] == scored["id"] % 3).mean() > 0.8
    assert satg_scale.train(tmp_path, engine="local") == result.metrics


def test_backtests_and_links_are_refitted_and_clusters_refuse(tmp_path):
    edges, labels = weekly()
    times = {"time_column": "time", "label_time_column": "time", "label_delay": "0", "snapshots": 0}
    result = run(None, edges=edges, labels=labels, refit=True, baselines=False, **times)
    assert result.metrics["refit"]["examples"] == len(labels)
    assert len(satg_scale.predict(result, edges=edges).predictions) == 300

    edges = link_helpers.circles()
    result = link_helpers.run(edges, time_column="day", refit=True, baselines=False)
    assert result.metrics["refit"]["examples"] > result.metrics["training"]["links"]
    best = satg_scale.predict(result, edges=edges, top=1).predictions
    assert (best["source"] // 10 == best["target"] // 10).mean() > 0.7

    with pytest.raises(satg_scale.InputError, match="--refit does not serve"):
        satg_scale.run(edges=edges, task="cluster", clusters=2, refit=True, **BRIEF)
