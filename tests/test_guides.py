"""The manual's commands run as printed, and its table of settings is complete."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from satg_scale.cli import main
from satg_scale.settings import Settings
from satg_scale.settings.chosen import FIELDS
from satg_scale.sources import products_like
from satg_scale.sources.locate import locate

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
    """On a twentieth of the accounts."""
    for line in lines("docs/payments.md"):
        program, *arguments = shlex.split(line.replace("100000", "5000"))
        if program == "mv":
            Path(arguments[0]).rename(arguments[1])
        else:
            assert (program, main(arguments)) == ("satg", 0)
    assert "500 new" in capsys.readouterr().out
    scores = pd.read_csv("week2.csv").merge(pd.read_csv("payments/truth.csv"), on="id")
    assert len(scores) == 5500 and (scores["new_x"] == scores["new_y"]).all()

    exec(*blocks("docs/payments.md", "python"), names := {})
    assert names["count"].shape == (5, 5)


def test_the_quick_start(empty_folder, capsys):
    """`make demo` runs the first of these commands."""
    demo = next(line for line in lines("README.md") if "satg run demo" in line)
    assert demo.partition("satg ")[2].partition(" #")[0].strip() in (ROOT / "Makefile").read_text()
    assert main(shlex.split(demo, comments=True)[1:]) == 0
    assert "test  accuracy 0.9" in capsys.readouterr().out
    assert (empty_folder / "runs/demo/report.html").exists()


def test_every_setting_is_documented():
    manual = "".join((ROOT / "docs" / name).read_text() for name in ("settings.md", "own-data.md"))
    assert not [
        n for n in FIELDS if f"`{n}`" not in manual and f"--{n.replace('_', '-')}" not in manual
    ]


def test_the_ogbn_products_settings_run_on_a_small_likeness(local, tmp_path):
    products_like.generate(str(tmp_path / "graph"), nodes=2000)
    settings = Settings.of(config=ROOT / "jobs/ogbn-products.toml", epochs=1)
    local.precompute(locate(tmp_path / "graph"), tmp_path / "store", settings)
    metrics = local.train(tmp_path / "store", None, Settings.of())
    assert metrics["settings"]["width"] == 512
    assert {"walk 4", "label walk 9"} < set(metrics["attention"])
