"""Each node's latest links and the two rules of recommending, against pandas."""

import numpy as np
import pandas as pd
import pytest
from link_helpers import BRIEF, held_out, listed

import satg_scale
from satg_scale.graph import Dataset
from satg_scale.graph.candidates import CandidateWalker

pytestmark = pytest.mark.usefixtures("quick_runs")
OPTIONS = {
    "time_column": "day",
    "bipartite": "yes",
    "source_column": "user",
    "target_column": "item",
}


def fashions(users, items, count):
    """Each user keeps to the items of one parity, and to those that are new at the time."""
    random = np.random.default_rng(0)
    user, day = random.integers(users, size=count), random.integers(1000, size=count)
    item = (day * items // 2000 + random.integers(12, size=count)) * 2 + user % 2
    return pd.DataFrame({"user": user, "item": item, "day": day})


def test_latest_links_and_baselines_equal_plain_counts(tmp_path, monkeypatch):
    monkeypatch.setattr("satg_scale.graph.link_history.LATEST", 3)
    edges = fashions(30, 40, 500)
    test = held_out(tmp_path, {"edges": edges}, split="time:700,800", **OPTIONS)[-1]
    names = Dataset.open(str(tmp_path)).ids.take(range(test.view.graph.nodes))
    row = {name: number for number, name in enumerate(names)}
    past = edges.query("day < 800").assign(
        user=lambda e: [row[f"user:{each}"] for each in e["user"]],
        item=lambda e: [row[f"item:{each}"] for each in e["item"]],
    )
    both = pd.concat([past, past.rename(columns={"user": "item", "item": "user"})])
    newest = both.sort_values(["day", "item"]).drop_duplicates(["user", "item"], keep="last")
    expected = newest.groupby("user").tail(3)[["user", "item"]]
    assert listed(test.view.history.latest) == set(map(tuple, expected.to_numpy().tolist()))

    bought = pd.crosstab(past["user"], past["item"]).clip(upper=1)
    sizes = bought.sum()
    item_to_item = bought @ (bought.T @ bought).div(sizes, axis=0).div(np.sqrt(sizes), axis=1)
    lately = past[past["day"] >= 800 - test.links.relations.windows[1]]["item"].value_counts()
    pairs = np.argwhere(bought.to_numpy() == 0)
    pairs = np.c_[bought.index[pairs[:, 0]], bought.columns[pairs[:, 1]]].astype(np.int32)
    scores = dict(
        zip(
            test.baselines, test.rows(pairs, CandidateWalker.of(test.view, 2**26))[1].T, strict=True
        )
    )
    assert scores["item_to_item"] == pytest.approx(
        [item_to_item.loc[u, i] for u, i in pairs], rel=1e-4
    )
    assert scores["recent_popularity"].tolist() == [lately.get(item, 0) + 1 for item in pairs[:, 1]]


def test_the_model_follows_fashion_and_taste_better_than_either_rule():
    edges = fashions(400, 100, 6000)
    settings = BRIEF | OPTIONS | {"split": "time:900,950", "top": 5, "baselines": False}
    metrics = satg_scale.run(edges=edges, **settings).metrics
    rules = [each["test"]["recall_at_k"] for each in metrics["baselines"].values()]
    assert len(rules) == 5 and metrics["test"]["recall_at_k"] > 1.15 * max(rules)
