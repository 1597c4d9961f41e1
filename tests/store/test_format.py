"""Runs stored by earlier releases still open, and a newer format is refused."""

import json
import re
import tarfile
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from ray_nodes import ROOT

from satg_scale import InputError, open_tokens
from satg_scale.cli import main
from satg_scale.datasets.choose import GraphArguments
from satg_scale.settings import Settings
from satg_scale.store.sealed import FORMAT

TABLES = GraphArguments(None, ["edges.csv"], ["nodes.csv"])
CLASSES = ["p_a", "p_b", "p_c"]


@pytest.fixture(autouse=True, params=range(1, FORMAT))
def unpacked(request, tmp_path, monkeypatch):
    """The current folder holds `run` and its tables, as make_fixture.py stored them."""
    monkeypatch.chdir(tmp_path)
    with tarfile.open(Path(__file__).parent / f"stored/format-{request.param}.tar.xz") as archive:
        archive.extractall(filter="data")


def stored_predictions():
    return pd.read_parquet("run/predictions.parquet").set_index("id")


@pytest.mark.parametrize("folder", ["run", "run/model"])
def test_it_verifies(folder):
    assert main(["verify", folder]) == 0


def test_its_tokens_open():
    graph = nx.from_pandas_edgelist(pd.read_csv("edges.csv"))
    tokens = open_tokens("run")
    mean, count = tokens.shells(["n0", *graph["n0"]])
    assert count[0, :2].tolist() == [1, graph.degree["n0"]]
    np.testing.assert_allclose(mean[0, 1], mean[1:, 0].mean(axis=0), atol=2e-3)


def test_the_manual_reads_its_tokens_with_plain_zarr():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/format.md").read_text(), re.S)
    exec(example.replace("runs/mine", "run"), names := {})
    mean, count = open_tokens("run").shells(names["ids"])
    np.testing.assert_array_equal(names["mean"], mean)
    np.testing.assert_array_equal(names["count"], count)


def test_its_store_trains_with_no_token_made_again(local):
    metrics = local.train("run", "again", Settings.of(seed=1))
    assert metrics["test"]["accuracy"] > 0.5
    assert not {"encodings.zarr", "shells.zarr", "walks.zarr"} & {
        path.name for path in Path("again").iterdir()
    }


def test_its_model_gives_the_stored_predictions(local):
    local.predict("run/model", TABLES, "again.parquet", Settings.of(), False)
    again, stored = pd.read_parquet("again.parquet").set_index("id"), stored_predictions()
    assert stored["p_a"].std() > 0.1
    pd.testing.assert_frame_equal(again.loc[stored.index, CLASSES], stored[CLASSES], atol=1e-3)


def test_a_node_of_it_is_explained(capsys):
    assert main(["explain", "run", "n7", "--json"]) == 0
    told = json.loads(capsys.readouterr().out)
    assert told["prediction"] == stored_predictions()["prediction"]["n7"]
    assert sum(token["weight"] for token in told["tokens"][1:]) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("name", ["satg.json", "shells.zarr/zarr.json", "model/model.json"])
def test_a_newer_format_is_refused_by_name(local, name, capsys):
    record, message = Path("run", name), f"{name} has format {FORMAT + 1}.*Upgrade"
    document = json.loads(record.read_text())
    document.get("attributes", document)["format"] = FORMAT + 1
    record.write_text(json.dumps(document))

    with pytest.raises(InputError, match=message):
        if "model" in name:
            local.predict("run", TABLES, "scores.csv", Settings.of(), False)
        else:
            local.train("run", None, Settings.of())
    assert main(["verify", "run/model" if "model" in name else "run"]) == 2
    assert re.search(message, capsys.readouterr().err)
    assert json.loads(record.read_text()) == document
