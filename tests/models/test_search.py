"""Where a table mixes quantities with many other columns, short trials choose the settings."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from graphs import random_graph

import satg_scale
from satg_scale import InputError
from satg_scale.pipeline.defaults import search_candidates
from satg_scale.settings import Settings

pytestmark = pytest.mark.usefixtures("quick_runs")

NODES, RANDOM = 5200, np.random.default_rng(0)
EDGES = pd.DataFrame(np.c_[random_graph(NODES, NODES).nonzero()], columns=["source", "target"])
TABLE = pd.DataFrame({"id": range(NODES), "amount": RANDOM.normal(size=NODES)})
TABLE = TABLE.join(pd.get_dummies(RANDOM.integers(80, size=NODES), prefix="town"))
TABLE["label"] = np.where(TABLE["amount"].abs().between(0.3, 1), "yes", "no")
BRIEF = {"hops": 1, "walk_hops": 0, "pe_dim": 0, "width": 16, "heads": 2, "epochs": 4}
BRIEF["keep_column"] = "amount"


def learn(out, table=TABLE, **options):
    return satg_scale.run(out=out, edges=EDGES, nodes=table, **BRIEF | options)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return learn(tmp_path_factory.mktemp("searched"))


def test_it_finds_the_panel_that_a_threshold_needs_and_says_so(result, tmp_path):
    tried = result.metrics["training"]["search"]
    assert len(tried) == 3 and tried[0]["changes"]["panel"] and tried[-1]["changes"] == {}
    assert tried[0]["changes"].items() <= result.metrics["settings"].items()
    assert "The first was chosen" in Path(result, "report.html").read_text()
    without = learn(tmp_path, search=False).metrics
    assert "search" not in without["training"]
    assert result.metrics["test"]["accuracy"] > max(0.9, without["test"]["accuracy"] + 0.1)


def test_the_recorded_settings_give_the_same_model_without_a_search(result, tmp_path):
    again = learn(tmp_path, **result.metrics["settings"])
    assert "search" not in again.metrics["training"]
    assert again.predictions.equals(result.predictions)


def test_test_labels_do_not_sway_it(result, tmp_path):
    table = TABLE.assign(split=result.predictions.set_index("id")["split"].astype(str))
    table.loc[table["split"] == "test", "label"] = "no"
    training = learn(tmp_path, table, split_column="split", keep_class="no").metrics["training"]
    assert training["search"] == result.metrics["training"]["search"]


@pytest.mark.cluster
def test_it_runs_on_ray_and_a_later_graph_is_scored(ray, result, tmp_path):
    searched = learn(tmp_path, engine="ray", workers=1)
    assert searched.metrics["training"]["search"] == result.metrics["training"]["search"]
    later = satg_scale.predict(searched, edges=EDGES, nodes=TABLE).predictions
    np.testing.assert_allclose(later["p_yes"], searched.predictions["p_yes"], atol=0.02)


def test_what_was_chosen_is_not_searched():
    assert search_candidates(
        Settings.of(panel=False, input_dropout=0.5, token_dropout=0.1), 5000
    ) == [{}]
    assert not any("epochs" in each for each in search_candidates(Settings.of(epochs=3), 5000))
    assert not any(
        "panel" in each for each in search_candidates(Settings.of(prune_tokens=True), 5000)
    )


def test_without_validation_nothing_is_tried(tmp_path):
    assert learn(tmp_path, split="1,0,0", epochs=1).metrics["training"]["search"] == []


@pytest.mark.parametrize("options", [{"head": "trees"}, {"task": "link"}])
def test_what_has_no_search_refuses_one(tmp_path, options):
    with pytest.raises(InputError, match="--search"):
        learn(tmp_path, search=True, **options)


def test_a_store_s_search_is_not_handed_to_the_trees():
    assert not Settings.of(head="trees").over({"search": True}).train.search
