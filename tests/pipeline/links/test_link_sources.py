"""OGB's folders of links, and the guide's shop."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from link_helpers import BRIEF, HERE, both_ways, circles, ends, held_out, listed

import satg_scale
from satg_scale.cli import main
from satg_scale.errors import InputError

pytestmark = pytest.mark.usefixtures("quick_runs")

PAIRS = np.random.default_rng(0).permutation(np.unique(np.sort(ends(circles()), axis=1), axis=0))
TRAIN, VALID, TEST = PAIRS[200:], PAIRS[:100], PAIRS[100:200]
FAR = (np.arange(100)[:, None] + np.arange(120, 180)) % 300


def ogbl(folder, entry):
    (folder / "raw").mkdir(parents=True)
    (folder / "split/time").mkdir(parents=True)
    for name, rows in {
        "edge": TRAIN,
        "num-node-list": [300],
        "num-edge-list": [len(TRAIN)],
    }.items():
        np.savetxt(folder / f"raw/{name}.csv.gz", rows, "%d", ",")
    for name, links in (("valid", VALID), ("test", TEST)):
        torch.save(entry(links), folder / f"split/time/{name}.pt")
    return folder


def shared_negatives(links):
    return {"edge": links, "edge_neg": np.c_[np.arange(100), FAR[:, 0]]}


def own_negatives(links):
    sources, targets = torch.from_numpy(links.T)
    return {"source_node": sources, "target_node": targets, "target_node_neg": FAR}


def test_a_given_split_is_scored_by_its_evaluator(tmp_path):
    folder = ogbl(tmp_path / "ogbl_ddi", shared_negatives)
    satg_scale.precompute(folder, tmp_path / "run", **BRIEF)
    test = satg_scale.train(tmp_path / "run", **HERE)["test"]
    assert test["ogb"] == {"name": "ogbl-ddi", "metric": "hits@20", "value": test["hits_at_20"]}
    found = ends(pd.read_parquet(tmp_path / "run/predictions.parquet"))
    assert np.array_equal(found, np.vstack([*shared_negatives(TEST).values()]))
    for tokens in held_out(tmp_path / "views", {"source": folder})[-2:]:
        assert listed(tokens.view.graph) == both_ways(TRAIN)


def test_each_link_may_have_negatives_of_its_own(tmp_path):
    folder = ogbl(tmp_path / "ogbl_citation2", own_negatives)
    result = satg_scale.run(folder, directed=True, top=2, **BRIEF)
    test = result.metrics["test"]
    assert test["ogb"]["value"] == pytest.approx(test["mrr"]) and test["negatives"] == FAR.size
    assert both_ways(ends(result.predictions)).isdisjoint(both_ways(PAIRS))


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_bad_splits_are_refused_and_no_code_is_run(tmp_path):
    for message, entry in {
        "could run code": lambda links: {"edge": Touch(tmp_path / "ran")},
        "has no 'edge_neg'": lambda links: {"edge": links},
        "holds int64 in": lambda links: {"edge": links.T, "edge_neg": links},
        "do not exist": lambda links: {"edge": links + 300, "edge_neg": links},
    }.items():
        with pytest.raises(InputError, match=message):
            satg_scale.run(ogbl(tmp_path / message, entry), **BRIEF)
    assert not (tmp_path / "ran").exists()


def test_the_guide(tmp_path, monkeypatch):
    """On a tenth of the users."""
    page = (Path(__file__).parents[3] / "docs/links.md").read_text()
    commands, python = (
        re.findall(rf"```{name}\n(.*?)```", page, re.S) for name in ("sh", "python")
    )
    monkeypatch.chdir(tmp_path)
    for line in "".join(commands).replace("\\\n", " ").replace("10000", "1000").splitlines():
        program, *arguments = shlex.split(line)
        assert (program, main(arguments)) == ("satg", 0)
    metrics = json.loads(Path("runs/shop/metrics.json").read_text())
    popular = metrics["baselines"]["popularity"]["test"]["recall_at_k"]
    assert metrics["point_in_time"] and metrics["test"]["recall_at_k"] > 2 * popular
    found, orders = pd.read_csv("february.csv"), pd.read_csv("shop/orders-later.csv")
    assert len(found) == 1050 * 10 and len(pd.read_csv("offers.csv")) == 100
    assert found.merge(orders, left_on=["source", "target"], right_on=["user_id", "item_id"]).empty
    exec(*python, names := {})
    assert len(names["best"]) == 1050 * 3


def test_links_leave_a_folders_node_tokens_and_keep_their_own_split(tmp_path):
    ends = np.random.default_rng(0).integers(100, size=(600, 2))
    edges = pd.DataFrame(ends, columns=["source", "target"]).assign(time=range(600))
    given = {"edges": edges, "labels": pd.DataFrame({"id": range(100), "label": [0, 1] * 50})}
    given |= {"time_column": "time", "epochs": 1}
    satg_scale.run(**given, out=tmp_path)
    with pytest.raises(satg_scale.InputError, match="the earlier first"):
        satg_scale.run(**given, out=tmp_path, task="link", split="time:500,400")
    assert (tmp_path / "report.html").exists()

    links = {"task": "link", "split": "0.8,0.1,0.1"}
    assert satg_scale.plan(**given, **links)["task"] == "link"
    satg_scale.run(**given, out=tmp_path, **links)
    assert satg_scale.train(tmp_path, tmp_path / "classes", task="classify")["test"]["nodes"] == 20
    assert not (tmp_path / "classes/shells.zarr").exists()
