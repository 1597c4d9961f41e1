"""satg explain."""

import json
import shutil
import subprocess
import sys
from copy import deepcopy

import networkx as nx
import numpy as np
import pytest
import torch
from report_helpers import HOSTILE, HUB, QUICK, tables

import satg_scale
from satg_scale import explain
from satg_scale.cli import main
from satg_scale.errors import StoreError
from satg_scale.pipeline.nodes.sequences import stored_sequences
from satg_scale.pipeline.stored_run import StoredRun

pytestmark = pytest.mark.usefixtures("quick_runs")


@pytest.mark.parametrize("name", ["hostile", "rare"])
def test_it_agrees_with_the_predictions(request, name):
    done = request.getfixturevalue(name)
    for node in [*done.nodes.drop_duplicates(["prediction", "split"]).index[:6], "n898"]:
        found, row = explain(done.out, node), done.nodes.loc[node]
        assert [found[key] for key in ("id", "split", "prediction")] == [
            node,
            row.split,
            row.prediction,
        ]
        assert found["label"] == (None if node == HUB else row.label)
        assert found["probability"] == row[f"p_{row.prediction}"]
        assert all(each["probability"] == row[f"p_{each['class']}"] for each in found["classes"])
        assert [each["token"] for each in found["tokens"]][1:] == list(done.metrics["attention"])
        assert sum(each["weight"] for each in found["tokens"][1:]) == pytest.approx(1)


def test_a_change_is_that_of_a_model_whose_token_is_zeroed(hostile):
    """Blanking is done here by hooks, one token at a time, and measured from the stored score."""
    found, run = explain(hostile.out, "n700"), StoredRun.open(str(hostile.out))
    trained, node = run.model.head, run.dataset.ids.find(["n700"], "")
    row = torch.from_numpy(stored_sequences(run).take(node))
    changes, predicted = [], sorted(HOSTILE).index(found["prediction"])
    for index, family in enumerate(trained.architecture.layout.groups):
        for token in torch.arange(len(family.tokens)):
            model = deepcopy(trained.network())
            model.transformers[0].projections[index].register_forward_hook(
                lambda _, inputs, output, token=token: output.index_fill(1, token, 0)
            )
            chances = trained.task.scores(model(row).logits.numpy())
            changes.append(chances[0, predicted] - found["probability"])
    assert [each["change"] for each in found["tokens"]] == pytest.approx(changes, abs=1e-4)
    assert np.abs(changes).max() > 0.01


@pytest.mark.parametrize("node", [HUB, "n2", "n701"], ids=["hub", "n2", "n701"])
def test_the_neighbours_show_training_labels_alone(hostile, node):
    graph = nx.from_pandas_edgelist(hostile.given.edges.to_pandas())
    around = hostile.nodes.loc[list(set(graph[node]) - {node})]
    known, found = around[around.split == "train"].label, explain(hostile.out, node)
    assert found["degree"] == len(around)
    assert {each["class"]: each["nodes"] for each in found["neighbours"]} == dict(
        known.value_counts()
    )
    for each in found["neighbours"]:
        assert len(set(each["ids"])) == min(each["nodes"], 10)
        assert (known[each["ids"]] == each["class"]).all()


def test_control_characters_are_escaped(hostile, capsys):
    assert main(["explain", str(hostile.out), HUB]) == 0
    text = capsys.readouterr().out
    assert repr(HUB) in text and repr(HOSTILE[-1]) in text
    assert main(["explain", str(hostile.out), HUB, "--json"]) == 0
    as_json = capsys.readouterr().out
    assert json.loads(as_json) == explain(hostile.out, HUB)
    assert main(["explain", str(hostile.out), "no\x1b[2J\udcff"]) == 2
    error = capsys.readouterr().err
    assert "has no node" in error
    assert (text + as_json + error).replace("\n", "").isprintable()


def test_a_moved_folder_is_explained_without_ray(rare, tmp_path):
    moved = shutil.copytree(rare.out, tmp_path / "moved")
    script = "import sys, satg_scale.cli as cli; cli.main(); assert 'ray' not in sys.modules"
    command = [sys.executable, "-c", script, "explain", "moved", "n5", "--json"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    found = json.loads(printed)
    assert found["probability"] == explain(rare.out, "n5")["probability"]
    assert found["threshold"]["probability"] == rare.metrics["selection"]["threshold"]

    (moved / "predictions.parquet").write_bytes(b"cut short")
    with pytest.raises(StoreError, match=r"predictions\.parquet is damaged"):
        explain(moved, "n5")
    shutil.rmtree(moved / "shells.zarr")
    with pytest.raises(StoreError, match=r"moved/shells\.zarr is missing"):
        explain(moved, "n5")


def test_a_run_apart_from_its_store(tmp_path, capsys):
    store, moved, out = (str(tmp_path / name) for name in ("store", "moved", "run"))
    given = tables(["a", "b"])
    satg_scale.precompute(edges=given.edges, nodes=given.nodes, out=store, hops=1, **QUICK)
    assert main(["explain", store, "n5"]) == 2
    assert "holds no finished run" in capsys.readouterr().err
    metrics = satg_scale.train(store, out, preset="best")
    before = explain(out, "n5")

    shutil.move(store, moved)
    with pytest.raises(StoreError, match="store, which is gone"):
        explain(out, "n5")
    assert satg_scale.train(moved, out, preset="best")["stages"] == metrics["stages"]
    assert explain(out, "n5") == before

    relabelled = given.nodes.drop_columns("label").append_column("label", [["a", "b"] * 450])
    for changed in (given.nodes.drop_columns("x0"), relabelled):
        satg_scale.precompute(edges=given.edges, nodes=changed, out=moved, hops=1, **QUICK)
        with pytest.raises(StoreError, match="have changed since"):
            explain(out, "n5")
