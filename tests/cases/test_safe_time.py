"""A backtest sees nothing of its future unless the user says that it is none."""

import numpy as np
import pandas as pd
import pytest
from cases import START, churn, refusal

import satg_scale

pytestmark = pytest.mark.usefixtures("quick_runs")

DATED = {"time_column": "time", "label_time_column": "time"}
QUICK = {"head": "trees", "hops": 1, "walk_hops": 0, "engine": "local"}


def after(days):
    return START + pd.to_timedelta(days, "D")


def overlapping(window, weeks=12, nodes=200):
    """Return noise edges, and weekly labels: whether a node has an event within `window` weeks."""
    random = np.random.default_rng(0)
    events = random.random((weeks + window, nodes)) < 1 - 0.5 ** (1 / window)
    rows = [
        (node, after(7 * week + 7), int(events[week : week + window, node].any()))
        for week in range(weeks)
        for node in range(nodes)
    ]
    edges = pd.DataFrame(random.integers(nodes, size=(1000, 2)), columns=["source", "target"])
    edges["time"] = after(random.integers(7 * weeks, size=1000))
    return edges, pd.DataFrame(rows, columns=["id", "time", "label"])


def graph(labels, dated, undated, **of_undated):
    return {
        "nodes": {"user": {"labels": labels, "label_time_column": "time"}},
        "edges": {
            "paid": {"file": dated, "time_column": "time"},
            "knows": {"file": undated[["source", "target"]], **of_undated},
        },
    }


def test_without_a_stated_delay_no_label_is_an_input(tmp_path):
    edges, labels = overlapping(window=3)
    given = {"edges": edges, "labels": labels, **DATED, **QUICK}
    result = satg_scale.run(out=tmp_path, **given)
    assert result.metrics["test"]["roc_auc"] < 0.6 and result.metrics["point_in_time"]
    assert "no delay is stated" in (tmp_path / "report.html").read_text()
    assert "no earlier label is an input" in "".join(satg_scale.plan(**given)["notes"])

    plain = satg_scale.predict(result, edges=edges)
    told = satg_scale.predict(result, edges=edges, labels=labels.assign(label=1))
    assert told.predictions.equals(plain.predictions)
    assert "without --label-delay" in "".join(told.metrics["warnings"])


def test_a_delay_of_nothing_can_be_stated(tmp_path):
    edges, labels = overlapping(window=3, weeks=5)
    given = {"edges": edges, "labels": labels, "label_delay": 0, **DATED, **QUICK}
    assert satg_scale.run(out=tmp_path, **given).metrics["test"]["roc_auc"] > 0.7


def training_labels(**given):
    return sum(each["train"] for each in satg_scale.plan(**given, **DATED)["classes"])


def test_training_ends_early_where_labels_seem_to_look_ahead():
    edges, labels = overlapping(window=3)
    assert training_labels(edges=edges, labels=labels) == 200 * 5
    edges, labels = overlapping(window=1)
    assert training_labels(edges=edges, labels=labels) == 200 * 7


def test_labels_that_seem_to_look_past_most_of_training_need_their_delay():
    edges, labels = overlapping(window=6)
    assert "--label-delay" in refusal(edges=edges, labels=labels, **DATED)
    assert training_labels(edges=edges, labels=labels, label_delay="42d") == 200 * 2


def test_labels_that_never_change_are_not_point_in_time_without_a_delay(tmp_path):
    edges, labels = overlapping(window=1, weeks=5)
    labels["label"] = labels["id"] % 2
    result = satg_scale.run(edges=edges, labels=labels, out=tmp_path, **DATED, **QUICK)
    assert not result.metrics["point_in_time"]
    assert "a node keeps its label" in (tmp_path / "report.html").read_text()


def test_an_undated_edge_table_must_be_declared_static(tmp_path):
    edges, labels = churn()
    message = refusal(graph(labels, edges[:4000], edges[4000:]))
    assert "has no times" in message and "static = true under [edges.knows]" in message
    source = graph(labels, edges[2000:], edges[:2000], static=True)
    metrics = satg_scale.run(source, out=tmp_path, snapshots=3, **QUICK).metrics
    assert metrics["point_in_time"] and metrics["test"]["roc_auc"] < 0.62
    assert "Declared static: the edges of" in (tmp_path / "report.html").read_text()


def test_links_split_by_time_ask_about_undated_inputs_too():
    edges = churn()[0][:4000]
    source = graph(None, edges, edges[:500])
    source["nodes"]["user"] = {"file": pd.DataFrame({"id": range(900), "age": range(900)})}
    links = {"task": "link", "split": "time:2024-03-10,2024-03-25"}
    message = refusal(source, **links)
    assert "[edges.knows]" in message and "[nodes.user]" in message
    assert satg_scale.plan(source, static=True, **links)["task"] == "link"
    assert satg_scale.plan(source, task="link", split="0.7,0.1,0.2")["task"] == "link"


def test_node_columns_must_be_declared_static_or_left_out():
    edges, labels = churn()
    nodes = pd.DataFrame({"id": range(900), "plan": ["free", "pro", "team"] * 300})
    given = {"edges": edges, "nodes": nodes, "labels": labels, **DATED}
    message = refusal(**given)
    assert "'plan'" in message and "--static" in message and "--exclude" in message
    assert satg_scale.plan(**given, static=True)["graph"]["features"] == 4
    assert satg_scale.plan(**given, exclude="plan")["graph"]["features"] == 0


def test_taking_static_back_is_refused_in_the_same_folder(tmp_path):
    nodes = pd.DataFrame({"id": range(900), "age": range(900)})
    given = {"edges": churn()[0], "nodes": nodes, "time_column": "time", "task": "link"}
    satg_scale.precompute(out=tmp_path, static=True, engine="local", **given)
    with pytest.raises(satg_scale.InputError, match="--static"):
        satg_scale.precompute(out=tmp_path, engine="local", **given)


def in_seconds(times):
    return (times - pd.Timestamp(0)).dt.total_seconds()


@pytest.mark.parametrize("written", [pd.Series, in_seconds, lambda times: times.astype(str)])
def test_dates_after_a_nodes_label_are_not_static_whatever_is_declared(written):
    edges, labels = churn()
    nodes = pd.DataFrame({"id": range(900)})
    last_active = edges.groupby("source")["time"].max().reindex(range(900), fill_value=START)
    nodes["last_active"] = written(last_active)
    nodes["born"] = after(-9000 - nodes["id"])
    nodes["joined"] = after(-nodes["id"] % 50 - 50)
    given = {"edges": edges, "nodes": nodes, "labels": labels, "static": True, **DATED}
    message = refusal(**given)
    assert "'last_active' is later" in message and "born" not in message and "joined" not in message
    assert satg_scale.plan(**given, exclude="last_active")["graph"]["features"] == 2


def test_a_late_date_that_is_kept_costs_the_name_of_point_in_time(tmp_path):
    edges, labels = churn()
    nodes = pd.DataFrame({"id": range(900), "due": after(np.arange(900))})
    given = {"edges": edges, "nodes": nodes, "labels": labels, "static": True, "snapshots": 3}
    result = satg_scale.run(out=tmp_path, keep_column="due", **given, **DATED, **QUICK)
    assert not result.metrics["point_in_time"]
    assert "has dates from the future" in (tmp_path / "report.html").read_text()


def test_a_date_of_joining_is_honest_for_links_and_one_of_last_activity_is_not():
    edges = churn()[0][:4000]
    times = pd.concat([edges.set_index(end)["time"] for end in ("source", "target")])
    nodes = times.groupby(level=0).agg(joined="min", seen="max").reset_index(names="id")
    given = {"edges": edges, "nodes": nodes, "time_column": "time", "task": "link", "static": True}
    assert "'seen' is later" in refusal(**given)
    assert satg_scale.plan(**given, exclude="seen")["graph"]["features"] == 1


def test_an_edge_column_of_later_dates_is_refused():
    edges, labels = churn()
    edges["refunded"] = edges["time"] + pd.Timedelta(days=60)
    edges["ordered"] = edges["time"] - pd.Timedelta(days=2)
    given = {"edges": edges, "labels": labels, **DATED}
    assert "later than the edge's own" in refusal(**given, edge_column="refunded")
    assert satg_scale.plan(**given, edge_column="ordered")["snapshots"] == 6


@pytest.mark.parametrize("named", [(), ("time_column",), ("label_time_column",)])
def test_times_that_no_option_names_are_asked_about(named):
    edges, labels = churn()
    message = refusal(edges=edges, labels=labels, **dict.fromkeys(named, "time"))
    for option in DATED:
        assert (f"--{option.replace('_', '-')} time" in message) == (option not in named)


def test_unnamed_times_are_answered_by_naming_or_excluding_them():
    edges, labels = churn()
    assert satg_scale.plan(edges=edges, labels=labels, **DATED)["snapshots"] == 6
    assert satg_scale.plan(edges=edges, labels=labels, exclude="time")["snapshots"] == 0
    source = {
        "nodes": {"user": {"labels": labels, "exclude": "time"}},
        "edges": {"paid": {"file": edges, "exclude": "time"}},
    }
    assert satg_scale.plan(source)["snapshots"] == 0
    assert "has no column 'tim'" in refusal(edges=edges, labels=labels, exclude="tim")


def test_a_labels_time_in_the_node_table_is_asked_about_and_a_birth_date_is_not():
    edges, nodes = churn()
    assert "--label-time-column time" in refusal(edges=edges, nodes=nodes, time_column="time")
    assert satg_scale.plan(edges=edges, nodes=nodes, keep_column="time")["graph"]["features"] == 1
    born = nodes.rename(columns={"time": "birth_date"}).assign(year=2000 + nodes["id"] % 7)
    assert "the labels have none" in "".join(satg_scale.plan(edges=edges, nodes=born)["notes"])


def test_links_ask_about_unnamed_times_and_not_about_durations(tmp_path):
    edges = churn()[0][:4000]
    stamped = edges.assign(time=in_seconds(edges["time"])).rename(columns={"time": "unix"})
    assert "--time-column unix" in refusal(edges=stamped, task="link")
    for answer in ({"time_column": "unix"}, {"exclude": "unix"}, {"split": "0.7,0.1,0.2"}):
        assert satg_scale.plan(edges=stamped, task="link", **answer)["task"] == "link"
    roads = edges.drop(columns="time").assign(travel_time=5.5, trip_id=10**9 + edges.index)
    assert satg_scale.plan(edges=roads, task="link")["task"] == "link"

    satg_scale.precompute(edges=stamped, out=tmp_path, hops=1, pe_rounds=1, engine="local")
    with pytest.raises(satg_scale.InputError, match="--time-column unix"):
        satg_scale.train(tmp_path, task="link", engine="local")
