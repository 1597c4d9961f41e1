"""A new operator or task takes one file and one line, and then every command serves it."""

from pathlib import Path

import numpy as np
import pytest
import zarr
from graphs import random_graph
from toy_operator import Maximum
from toy_task import Counts

import satg_scale
from satg_scale.cli import main
from satg_scale.tasks import TASKS
from satg_scale.tokens import OPERATORS

pytestmark = pytest.mark.usefixtures("quick_runs")

NODES = 600
MATRIX = random_graph(NODES, 2 * NODES)
FEATURES = np.random.default_rng(0).normal(size=(NODES, 2)).astype("f4")
BRIEF = {"pe_dim": 0, "hops": 1, "walk_hops": 0, "precision": "float32", "engine": "local"}


def test_a_new_operator(tmp_path, monkeypatch):
    monkeypatch.setitem(OPERATORS, "maximum", Maximum())

    adjacency = (MATRIX + MATRIX.T).toarray() * (1 - np.eye(NODES)) > 0
    standard = (FEATURES - FEATURES.mean(axis=0)) / FEATURES.std(axis=0)
    maxima = (adjacency[:, :, None] * standard).max(axis=1)
    given = {"features": FEATURES, "labels": (maxima[:, 0] > 1).astype(int), "label_walk_hops": 0}
    stages = satg_scale.plan(MATRIX, **given, **BRIEF)["projection"]["stages"]
    assert "maxima" in [stage["stage"] for stage in stages]
    result = satg_scale.run(MATRIX, tmp_path, **given, **BRIEF)

    stored = zarr.open(tmp_path / "maxima.zarr")["mean"][:, 0]
    np.testing.assert_allclose(stored, maxima, atol=5e-3)
    assert result.metrics["test"]["accuracy"] > 0.9
    again = satg_scale.predict(result, MATRIX, features=FEATURES).predictions
    np.testing.assert_allclose(again["p_1"], result.predictions["p_1"], atol=1e-5)
    tokens = satg_scale.explain(result, int(maxima[:, 0].argmax()))["tokens"]
    assert max(tokens, key=lambda token: abs(token["change"]))["token"] == "maximum 1"
    assert main(["verify", str(tmp_path)]) == 0


def test_a_new_task(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(TASKS, "count", Counts)

    rates = np.exp(1 + 0.7 * FEATURES[:, 0])
    counts = np.random.default_rng(1).poisson(rates)
    given = {"features": FEATURES, "labels": counts, "task": "count", "epochs": 15}
    assert satg_scale.plan(MATRIX, **given, **BRIEF)["task"] == "count"
    result = satg_scale.run(MATRIX, tmp_path, **given, **BRIEF, reasons=1)

    table = result.predictions
    assert np.corrcoef(table["prediction"], rates)[0, 1] > 0.9
    errors = abs(table["prediction"] - counts)[table["split"] == "test"]
    assert result.metrics["test"]["mae"] == pytest.approx(errors.mean(), rel=1e-5)
    assert f"{errors.mean():.3f}"[:4] in Path(result, "report.html").read_text()
    again = satg_scale.predict(result, MATRIX, features=FEATURES).predictions
    np.testing.assert_allclose(again["prediction"], table["prediction"], rtol=1e-4)
    assert main(["explain", str(tmp_path), str(rates.argmax())]) == 0
    assert "high" in capsys.readouterr().out
