"""The stored runs of the other tasks, from format 3 on, still verify, predict and explain."""

import tarfile
from pathlib import Path

import pandas as pd
import pytest

import satg_scale
from satg_scale.cli import main
from satg_scale.store.sealed import FORMAT

PLAIN = {"edges": "edges.csv", "nodes": "others.csv"}
GRAPHS = dict.fromkeys(["regress", "multilabel", "cluster"], PLAIN)
GRAPHS |= {"link": PLAIN | {"top": 2}, "backtest": {"source": "typed.toml", "as_of": "2024-01-09"}}
SINCE = dict.fromkeys(GRAPHS, 3) | {"trees": 4, "blend": 4}
GRAPHS |= {"trees": PLAIN, "blend": PLAIN}


@pytest.mark.parametrize(
    ("version", "name"), [(n, name) for name in GRAPHS for n in range(SINCE[name], FORMAT)]
)
def test_a_stored_run_opens_whole(tmp_path, monkeypatch, version, name):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(Path(__file__).parent / f"stored/format-{version}.tar.xz") as archive:
        archive.extractall(filter="data")
    assert main(["verify", name]) == main(["explain", name, "n7"]) == 0
    stored = pd.read_parquet(f"{name}/predictions.parquet")
    stored = stored[stored["time"] == "2024-01-09"] if "time" in stored else stored
    again = satg_scale.predict(f"{name}/model", **GRAPHS[name]).predictions
    columns = again.columns.difference(["new", "split"])
    pd.testing.assert_frame_equal(again[columns], stored[columns].reset_index(drop=True), atol=1e-3)
