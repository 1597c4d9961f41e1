"""Dates that stand for more than a moment, and histories too short to test or to score by."""

import numpy as np
import pandas as pd
import pytest
from cases import START, churn, ratings, refusal, ring, weekly

import satg_scale
from satg_scale import InputError

pytestmark = pytest.mark.usefixtures("quick_runs")

DATED = {"time_column": "time", "label_time_column": "time", "label_delay": 0}
QUICK = {"head": "trees", "hops": 1, "walk_hops": 0, "engine": "local"}


def labels_at(*times):
    rows = [(node, pd.Timestamp(time), node % 2) for time in times for node in range(20)]
    return pd.DataFrame(rows, columns=["id", "time", "label"])


def in_seconds(table):
    return table.assign(time=table["time"].astype("datetime64[s]").astype("int64"))


@pytest.mark.parametrize("written", [pd.DataFrame.copy, in_seconds])
@pytest.mark.parametrize("interval", ["W-MON", "MS", "QS", "YS"])
def test_a_label_sees_no_edge_of_its_own_week_month_quarter_or_year(interval, written):
    starts = pd.date_range(START, periods=8, freq=interval)
    edges = pd.DataFrame({"source": 0, "target": range(1, 9), "time": starts})
    exact = edges.assign(time=starts + pd.Timedelta(hours=1))

    def seen(edges, last):
        labels = written(labels_at(*starts[2:4], last))
        return satg_scale.plan(edges=written(edges), labels=labels, **DATED)["graph"]["edges"]

    last_day = starts[6] - pd.Timedelta(days=1)
    assert (seen(edges, last_day), seen(edges, starts[6]), seen(exact, last_day)) == (5, 6, 6)


def test_a_model_of_monthly_edges_reads_later_ones_as_the_backtest_did():
    edges, labels = churn()
    edges["time"] = edges["time"].dt.to_period("M").dt.start_time
    result = satg_scale.run(edges=edges, labels=labels, **DATED, **QUICK)
    assert result.metrics["test"]["roc_auc"] < 0.62
    last = result.predictions.query("time == time.max()").set_index("id")["p_1"]
    later = satg_scale.predict(result, edges=edges, as_of=str(labels["time"].max()))
    scores = later.predictions.set_index("id")["p_1"]
    assert np.allclose(scores[last.index], last, atol=1e-5)


def test_links_with_hours_see_no_other_edge_that_has_only_their_day():
    random = np.random.default_rng(0)
    bought = pd.DataFrame({end: random.integers(300, size=3000) for end in ("user", "item")})
    bought["time"] = START + pd.to_timedelta(random.integers(4 * 86_400, size=3000), "s")
    # Each purchase is followed by a rating, and as many ratings follow none.
    rated = pd.concat([bought, bought.assign(item=random.permutation(bought["item"]))])
    rated["time"] = rated["time"].dt.floor("D")
    ends = {"source": "user", "target": "item", "time_column": "time"}
    source = {
        "nodes": {"user": {}, "item": {}},
        "edges": {"bought": {"file": bought} | ends, "rated": {"file": rated} | ends},
    }
    result = satg_scale.run(source, task="link", link_type="bought", engine="local", epochs=3)
    assert result.metrics["test"]["roc_auc"] < 0.6


def test_totals_from_a_first_time_to_a_last_are_a_question():
    edges, labels = churn()
    edges = edges.rename(columns={"time": "first_seen"})
    edges = edges.assign(last_seen=edges["first_seen"] + pd.Timedelta(days=40), calls=3)
    given = {"edges": edges, "labels": labels, **DATED, "time_column": "first_seen"}
    assert satg_scale.plan(**given)["snapshots"] == 6
    given["weight_column"] = "calls"
    assert "--time-column last_seen" in refusal(**given)
    assert satg_scale.plan(**given, exclude="last_seen")["snapshots"] == 6
    assert satg_scale.plan(**given | {"time_column": "last_seen"})["snapshots"] == 6


def test_labels_of_two_times_are_tested_on_the_second_and_those_of_one_are_refused():
    edges = churn()[0]
    two = labels_at("2024-03-01", "2024-04-01")
    result = satg_scale.run(edges=edges, labels=two, **DATED, **QUICK)
    assert list(result.predictions.groupby("time")["split"].first()) == ["train", "test"]

    given = {"edges": edges, "labels": labels_at("2024-03-01")}
    assert "--as-of '2024-03-01'" in refusal(**given, **DATED)
    assert satg_scale.plan(**given, **DATED, split="1,0,0")["snapshots"] == 1
    assert satg_scale.plan(**given, time_column="time", as_of="2024-03-01", exclude="time")


def test_only_the_edges_since_training_are_a_question():
    edges, labels = weekly(7)
    end = labels["time"].unique()[-2]
    model = satg_scale.run(edges=edges, labels=labels[labels["time"] <= end], **DATED, **QUICK)
    week = edges[edges["time"] > end]
    with pytest.raises(InputError, match=r"give the earlier ones too.*--accept-shift time"):
        satg_scale.predict(model, edges=week)
    assert len(satg_scale.predict(model, edges=week, accept_shift="time").predictions)
    assert len(satg_scale.predict(model, edges=edges[len(week) :]).predictions)


def test_a_column_that_splits_the_links_is_a_question():
    edges = ring().assign(split=np.resize(["train", "train", "valid", "test"], 120))
    assert "--exclude split" in refusal(edges=edges, task="link")
    assert satg_scale.plan(edges=edges, task="link", exclude="split")["graph"]["edges"] == 120


def test_a_file_of_tables_is_told_to_name_each_tables_time_there():
    rated = {"file": ratings().assign(day=range(240)), "source": "user", "target": "item"}
    source = {"nodes": {"user": {}, "item": {}}, "edges": {"rated": rated}}
    assert 'time_column = "day" under [edges.rated]' in refusal(source, task="link")


def test_a_path_that_spells_out_each_held_out_link_is_refused():
    rows = ratings().assign(order=range(240))
    pairs = {"bought": ["user", "item"], "placed": ["user", "order"], "holds": ["order", "item"]}
    edges = {
        name: {"file": rows[[a, b]], "source": a, "target": b} for name, (a, b) in pairs.items()
    }
    source = {"nodes": {name: {} for name in rows}, "edges": edges}
    links = {"task": "link", "link_type": "bought"}
    assert "path through a third node" in refusal(source, **links)
    del edges["holds"]
    assert satg_scale.plan(source, **links)["task"] == "link"

    edges["holds"] = {"file": rows[["order", "item"]], "source": "order", "target": "item"}
    result = satg_scale.run(source, **links, split="0.7,0.1,0.2", epochs=1)
    assert "path through a third node" in "".join(result.metrics["warnings"])
