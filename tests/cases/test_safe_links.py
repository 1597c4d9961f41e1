"""Links are held out so that nothing gives them away, and none that could be predicted is lost."""

import numpy as np
import pandas as pd
import pytest
from cases import START, refusal, ring

import satg_scale
from satg_scale.errors import InputError

pytestmark = pytest.mark.usefixtures("quick_runs")

BRIEF = {"task": "link", "epochs": 2, "width": 16, "batch_size": 256, "engine": "local"}
AT_RANDOM = "0.7,0.1,0.2"


def weekly_cliques():
    """In each of 20 weeks, ten random groups of six become cliques."""
    random, ends = np.random.default_rng(0), np.transpose(np.triu_indices(6, 1))
    pairs = np.vstack([random.choice(600, 6, replace=False)[ends] for _ in range(200)])
    times = START + pd.to_timedelta(np.arange(len(pairs)) // 150, "W")
    return pd.DataFrame({"source": pairs[:, 0], "target": pairs[:, 1], "time": times})


def noise(ids, edges):
    pairs = np.random.default_rng(0).integers(ids, size=(edges, 2))
    return pd.DataFrame(pairs, columns=["source", "target"])


def views_and_purchases():
    """Each of 300 users views ten of 200 items, and buys half of them within two weeks."""
    random = np.random.default_rng(0)
    items = np.concatenate([random.choice(200, 10, replace=False) for _ in range(300)])
    viewed = pd.DataFrame({"user_id": np.arange(300).repeat(10), "item_id": items})
    viewed["time"] = START + pd.to_timedelta(random.integers(100, size=3000), "D")
    bought = viewed.sample(frac=0.5, random_state=0)
    delays = pd.to_timedelta(random.integers(1, 15, len(bought)), "D")
    return viewed, bought.assign(time=bought.time + delays)


def shop(**tables):
    edges = {}
    for name, table in tables.items():
        source, target = (column.removesuffix("_id") for column in table.columns[:2])
        dating = {"time_column": "time"} if "time" in table else {}
        edges[name] = {"file": table, "source": source, "target": target, **dating}
    return {"nodes": {"user": {}, "item": {}}, "edges": edges}


def pairs_in(table):
    return set(map(tuple, table.iloc[:, :2].astype(int).to_numpy().tolist()))


def assert_at_chance(metrics, margin):
    for each in (metrics, metrics["trees"]):
        assert each["test"]["roc_auc"] == pytest.approx(0.5, abs=margin)


def test_dated_links_are_split_by_time_and_the_run_says_when():
    result = satg_scale.run(edges=weekly_cliques(), time_column="time", **BRIEF)
    metrics = result.metrics
    assert metrics["held_out"] == "time" and metrics["point_in_time"]
    assert metrics["held_out_from"] == ["2024-04-08", "2024-04-22"]
    assert "from 2024-04-22 to test" in result._repr_html_()
    assert_at_chance(metrics, 0.1)


def test_fractions_hold_dated_links_out_at_random_and_claim_no_more():
    given = {"edges": weekly_cliques(), "time_column": "time", **BRIEF}
    assert any("test at 2024-04-22" in note for note in satg_scale.plan(**given)["notes"])
    metrics = satg_scale.run(**given, split=AT_RANDOM).metrics
    assert metrics["held_out"] == "random" and not metrics["point_in_time"]


def test_too_few_times_to_split_by_are_refused():
    given = {"edges": ring().assign(time=np.arange(120) % 2), "time_column": "time", **BRIEF}
    assert f"--split {AT_RANDOM}" in refusal(**given)
    assert satg_scale.plan(**given, split=AT_RANDOM)["task"] == "link"


def test_edge_columns_are_fitted_before_validation_begins():
    edges = weekly_cliques()
    edges["channel"] = np.where(edges.time < "2024-04-08", ["web", "shop"] * 1500, "app")
    given = {"edges": edges, "time_column": "time", "edge_column": "channel"}

    def described(**chosen):
        notes = satg_scale.plan(**given, **BRIEF, **chosen)["notes"]
        return next(note for note in notes if note.startswith("Edge column"))

    assert described() == described(split="time:2024-04-08,2024-04-22")
    assert described() != described(split=AT_RANDOM)


def test_a_store_that_was_fitted_on_held_out_links_is_refused(tmp_path):
    given = {"edges": ring().assign(time=np.arange(120) * 7 % 120), "time_column": "time"}
    satg_scale.precompute(**given, out=tmp_path, split=AT_RANDOM, **BRIEF)
    with pytest.raises(InputError, match="any --split, to satg precompute"):
        satg_scale.train(tmp_path, split="time:80,100")
    satg_scale.precompute(**given, out=tmp_path, split="time:80,100", **BRIEF)
    assert satg_scale.train(tmp_path)["held_out_from"] == ["80", "100"]


def test_being_a_node_gives_no_link_away():
    metrics = satg_scale.run(edges=noise(6000, 3000), **BRIEF).metrics
    assert metrics["test"]["links"] > 100
    assert_at_chance(metrics, 0.09)


def test_nor_does_being_added_to_a_node_table_or_numbered_in_an_array():
    edges = noise(2000, 1500)
    nodes = pd.DataFrame({"id": range(100), "x": np.random.default_rng(0).normal(size=100)})
    added = satg_scale.run(edges=edges, nodes=nodes, unknown_ids="add", **BRIEF)
    assert_at_chance(added.metrics, 0.09)
    rows = np.unique(edges, return_inverse=True)[1].reshape(-1, 2)
    assert_at_chance(satg_scale.run(rows, **BRIEF).metrics, 0.09)


def test_nodes_that_arrive_later_are_no_easy_negatives():
    """Each day's edges join random nodes of those that have arrived, and all are in the table."""
    days = np.arange(6000) // 60
    arrived = 300 * 1.03**days
    pairs = (np.random.default_rng(0).random((6000, 2)) * arrived[:, None]).astype(int)
    edges = pd.DataFrame({"source": pairs[:, 0], "target": pairs[:, 1], "time": days})
    nodes = pd.DataFrame({"id": np.unique(pairs)})
    given = {"edges": edges, "nodes": nodes, "time_column": "time", "split": "time:70,80"}
    assert_at_chance(satg_scale.run(**given, **BRIEF).metrics, 0.09)


@pytest.mark.parametrize("split", ["time:2024-03-11,2024-03-26", AT_RANDOM])
def test_viewed_items_are_recommended_until_they_are_bought(split, tmp_path):
    viewed, bought = views_and_purchases()
    tables = shop(viewed=viewed, bought=bought)
    chosen = BRIEF | {"epochs": 4, "link_type": "bought", "top": 10, "split": split}
    result = satg_scale.run(tables, **chosen)
    found, test = pairs_in(result.predictions), result.metrics["test"]
    unbought = pairs_in(viewed) - pairs_in(bought)
    assert found.isdisjoint(pairs_in(bought)) and len(found & unbought) > 0.5 * len(unbought)
    if split == AT_RANDOM:
        assert test["recall_at_k"] > 0.9
        return
    late = bought[bought.time >= "2024-03-26"]
    seen_before = len(pairs_in(late) & pairs_in(viewed[viewed.time < "2024-03-26"]))
    assert test["links"] == len(late) and test["recall_at_k"] > 0.8 * seen_before / len(late)

    pd.DataFrame(sorted(unbought)[:5], columns=["user_id", "item_id"]).to_csv(
        tmp_path / "pairs.csv", index=False
    )
    later = satg_scale.predict(result, tables, pairs=tmp_path / "pairs.csv", engine="local")
    assert len(later.predictions) == 5 and "already" not in "".join(later.metrics["warnings"])
    user = int(viewed.loc[viewed.drop(bought.index).time.idxmax(), "user_id"])
    best = satg_scale.explain(result, user)["pairs"][0]
    strengths = {each["reason"]: each["strength"] for each in best["reasons"]}
    assert strengths["edges of other types between the two"] > 0


@pytest.mark.parametrize("dated", [False, True])
def test_a_table_that_repeats_the_links_gives_none_away(dated):
    bought = noise(300, 4000).set_axis(["user_id", "item_id"], axis=1).drop_duplicates()
    tables = shop(
        bought=bought.assign(time=range(len(bought))) if dated else bought,
        sold_to=bought[["item_id", "user_id"]],
        receipts=bought[::2],
    )
    result = satg_scale.run(tables, link_type="bought", static=True, **BRIEF)
    assert result.metrics["test"]["links"] > 600
    assert_at_chance(result.metrics, 0.05)


def test_a_directed_link_is_not_given_away_by_its_reverse():
    edges = noise(200, 1000)
    edges = pd.concat([edges, edges.set_axis(["target", "source"], axis=1)])
    assert_at_chance(satg_scale.run(edges=edges, directed=True, **BRIEF).metrics, 0.09)


def test_edge_types_that_are_written_otherwise_are_refused_in_a_later_graph():
    edges = ring().assign(kind=["pays", "owns"] * 60)
    result = satg_scale.run(edges=edges, edge_type_column="kind", **BRIEF)

    def predict(kinds, **chosen):
        return satg_scale.predict(result, edges=edges.assign(kind=kinds), engine="local", **chosen)

    for kinds in (["1", "2"] * 60, ["Pays", *edges.kind[1:]]):
        with pytest.raises(InputError, match=r"write the types as they were.*--accept-shift"):
            predict(kinds)
    assert len(predict(["1", "2"] * 60, accept_shift="kind").predictions) == 600
    assert len(predict(["lends", *edges.kind[1:]]).predictions) == 600
