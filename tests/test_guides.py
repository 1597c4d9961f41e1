"""The manual's commands run as printed, and its table of settings is complete."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import satg_scale
from satg_scale.cli import main
from satg_scale.datasets import products_like
from satg_scale.settings.chosen import FIELDS

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def lines(page):
    return "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_payments_guide(empty_folder, capsys):
    """On a fifth of the accounts, and briefly."""
    for line in lines("docs/payments.md"):
        program, *arguments = shlex.split(line.replace("5000", "1000").replace("605", "7"))
        if arguments[0] == "run":
            arguments += ["--epochs", "6"]
        assert (program, main(arguments)) == ("satg", 0)
    assert "Point-in-time" in capsys.readouterr().out
    scores = pd.read_csv("next-week.csv").merge(pd.read_csv("bank/truth.csv"), on="id")
    assert len(scores) == 1000
    assert average_precision_score(scores["label"] == "mule", scores["p_mule"]) > 0.5
    assert scores.query("label == 'mule'")["reasons"].str.contains("received").mean() > 0.8

    exec(*blocks("docs/payments.md", "python"), names := {})
    assert len(names["scores"]) == 1000


def test_the_shop_guide(empty_folder, capsys):
    """On 400 customers, and briefly."""
    for line in lines("docs/shop.md"):
        command, _, file = line.partition(" > ")
        _, *arguments = shlex.split(command)
        arguments += {"generate": ["--nodes=400"], "run": ["--epochs=3"]}.get(arguments[0], [])
        capsys.readouterr()
        assert main(arguments) == 0
        if file:
            Path(file).write_text(capsys.readouterr().out + blocks("docs/shop.md", "toml")[0])
    scores = pd.read_csv("next-month.csv")
    assert 100 < len(scores) < 400 and scores["reasons"].str.contains("`views").mean() > 0.5
    assert json.loads(Path("runs/retail/metrics.json").read_text())["test"]["roc_auc"] > 0.7

    code = blocks("docs/shop.md", "python")[0].replace("run(tables)", "run(tables, head='trees')")
    exec(code, names := {})
    assert len(names["returns"]) == 4000


def test_the_weekly_guide(empty_folder, capsys):
    """On a fifth of the accounts, and briefly. Only the last check may ask for action."""
    statuses = []
    for line in lines("docs/weekly.md"):
        _, *arguments = shlex.split(line.replace("5000", "1000"))
        statuses.append(main(arguments + ["--epochs=6"] * (arguments[0] == "run")))
    assert not any(statuses[:-1]) and statuses[-1] in (0, 3)
    printed = capsys.readouterr().out
    for words in (
        "was then refitted",
        "Nothing has drifted",
        "Labels with no score: 0",
        "less first",
    ):
        assert words in printed


def test_a_model_of_ones_own(empty_folder):
    exec(*blocks("docs/other-tools.md", "python"), names := {})
    assert names["accuracy"] > 0.8


def test_the_quick_start(empty_folder, capsys):
    """`make demo` runs the first of these commands."""
    demo = next(line for line in lines("README.md") if "satg run demo" in line)
    assert demo.partition("satg ")[2].partition(" #")[0].strip() in (ROOT / "Makefile").read_text()
    assert main(shlex.split(demo, comments=True)[1:]) == 0
    assert "test  accuracy 0.9" in capsys.readouterr().out
    assert (empty_folder / "runs/demo/report.html").exists()


def test_every_setting_is_documented():
    manual = "".join(
        (ROOT / "docs" / name).read_text()
        for name in ("settings.md", "own-data.md", "relations.md", "time.md")
    )
    for name in FIELDS:
        assert re.search(f"`{name}`|--(no-)?{name.replace('_', '-')}", manual), name


def test_the_ogbn_products_settings_run_on_a_small_likeness(tmp_path):
    products_like.generate(str(tmp_path / "graph"), nodes=1000)
    config = ROOT / "jobs/ogbn-products.toml"
    satg_scale.precompute(tmp_path / "graph", tmp_path / "store", config=config, epochs=1)
    metrics = satg_scale.train(tmp_path / "store")
    assert metrics["settings"]["label_diffusion_hops"] == 12
    assert {"label walk 4", "label diffusion"} < set(metrics["attention"])
