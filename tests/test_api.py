"""The Python interface, and the choice of engine."""

import gc
import html
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from report_helpers import HOSTILE, QUICK, tables

import satg_scale
from satg_scale import InputError
from satg_scale.cli import main
from satg_scale.engine.choose import is_small, uses_ray
from satg_scale.engine.session import Session
from satg_scale.settings import Resources

pytestmark = pytest.mark.usefixtures("quick_runs")

GIVEN = tables(HOSTILE)
FRAMES = {"edges": GIVEN.edges.to_pandas(), "nodes": GIVEN.nodes.to_pandas()}


@pytest.fixture(scope="module")
def result():
    return satg_scale.run(**FRAMES, **QUICK)


def test_a_run_on_frames_holds_its_metrics_predictions_and_report(result):
    test = result.predictions.merge(FRAMES["nodes"]).query("split == 'test'")
    assert result.metrics["test"]["accuracy"] == (test["prediction"] == test["label"]).mean()
    shown = result._repr_html_()
    assert shown.count("<") == 2, "the page is one frame's text"
    assert Path(result, "report.html").read_text() in html.unescape(shown)


def test_a_result_predicts_and_is_explained(result, capsys):
    later = satg_scale.predict(result, **FRAMES)
    assert later.metrics["new_nodes"] == 0 and "<script>" not in later._repr_html_()
    columns = [f"p_{name}" for name in HOSTILE]
    pd.testing.assert_frame_equal(
        later.predictions[columns], result.predictions[columns], atol=1e-3
    )
    assert main(["explain", result.folder, "n7", "--json"]) == 0
    assert satg_scale.explain(result, "n7") == json.loads(capsys.readouterr().out)

    folder = Path(later)
    del later
    gc.collect()
    assert not folder.exists()


def test_a_plan_counts_what_the_run_then_uses(result):
    plan = json.loads(json.dumps(satg_scale.plan(**FRAMES, **QUICK)))
    assert plan["graph"] == result.metrics["graph"] and plan["hops"] == result.metrics["hops"]
    assert sum(each["train"] for each in plan["classes"]) == result.metrics["train"]["nodes"]
    assert plan["projection"]["engine"] == "local"


def test_a_run_leaves_the_callers_torch_as_it_was(tmp_path):
    before = torch.get_num_threads(), torch.get_rng_state().tolist()
    satg_scale.run(**FRAMES, out=tmp_path, epochs=1, hops=0, pe_dim=0)
    assert (torch.get_num_threads(), torch.get_rng_state().tolist()) == before


def test_a_small_graph_says_so_first_and_never_imports_ray(tmp_path):
    program = "import sys, satg_scale; satg_scale.precompute('demo', sys.argv[1], pe_rounds=1)"
    program += "; assert 'ray' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0 and done.stderr.startswith("Engine: local"), done.stderr


def test_a_large_graph_goes_to_ray_and_gets_the_same_tokens(ray, tmp_path, monkeypatch, capsys):
    here = satg_scale.precompute("demo", tmp_path / "here", pe_rounds=1).shells(range(3000))
    monkeypatch.setattr("satg_scale.engine.choose.SMALL_NODES", 2999)
    capsys.readouterr()
    there = satg_scale.precompute("demo", tmp_path / "there", pe_rounds=1).shells(range(3000))
    assert capsys.readouterr().err.startswith("Engine: ray")
    assert [each.tobytes() for each in here] == [each.tobytes() for each in there]


def test_a_cluster_address_is_used_unless_the_engine_is_named(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:6379")
    assert uses_ray(Resources(), is_small(10, 10, 1))
    assert not uses_ray(Resources(engine="local"), is_small(10**8, 10**9, 128))


def test_a_small_graph_is_refused_more_workers_than_cpus(tmp_path):
    with pytest.raises(InputError, match="Lower --workers"):
        satg_scale.precompute("demo", tmp_path, workers=10_000)


def test_training_in_this_process_resumes_to_the_same_weights(result, tmp_path, monkeypatch):
    def save_then_stop(session, state):
        save(session, state)
        saves.append(session.saves)
        if session.saves == 2:
            raise KeyboardInterrupt

    save, saves = Session.save, []
    monkeypatch.setattr(Session, "save", save_then_stop)
    with pytest.raises(KeyboardInterrupt):
        satg_scale.train(result, tmp_path, checkpoint_seconds=0)
    satg_scale.train(result, tmp_path, checkpoint_seconds=0)
    assert saves == [1, 2, 3, 4]
    weights = "model/weights.safetensors"
    assert (tmp_path / weights).read_bytes() == Path(result, weights).read_bytes()
