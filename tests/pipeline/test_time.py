"""No example sees its own time or later, and bad times are refused."""

import numpy as np
import pandas as pd
import pytest
from histories import COLUMNS, history, reviews, run, tokens
from sklearn.metrics import roc_auc_score

import satg_scale
from satg_scale import InputError
from satg_scale.cli import main

pytestmark = pytest.mark.usefixtures("quick_runs")

TIMED = {"directed": True, "label_time_column": "time", "static": True, **COLUMNS}
DAY = pd.Timestamp("2024-01-01")


def dated(table, form=None):
    times = DAY + pd.to_timedelta(table["time"], "D")
    return table.assign(time=times.dt.strftime(form) if form else times)


@pytest.mark.parametrize("shells", ["exact", "sketch"])
def test_edges_from_the_last_labels_time_on_change_no_score(tmp_path, shells):
    edges, labels = history(0, 40, 400)[0], reviews(0, 40)
    later = history(1, 90, 300, kinds=9)[0].eval("time = time + 90").eval("amount = amount * 1e6")
    given = {"labels": labels, "edge_type_column": "kind", "shells": shells, "pe_dim": 4, **TIMED}
    first = run(tmp_path / "a", edges=edges, **given)
    second = run(tmp_path / "b", edges=pd.concat([edges[edges["time"] < 90], later]), **given)
    assert first.predictions.equals(second.predictions) and first.metrics["point_in_time"]


def test_what_happens_in_the_test_period_changes_no_earlier_score(tmp_path):
    """Not through new nodes, types, scales or labels either."""
    edges, labels = history(0, 40, 400)[0], reviews(0, 40, (20, 30, 50, 70, 90))
    later = history(1, 90, 300, kinds=9)[0].eval("time = time + 70").eval("amount = amount * 1e6")
    given = {"edge_type_column": "kind", "split": "time:50,70", "epochs": 3, "label_delay": 0}
    given |= TIMED
    first = run(tmp_path / "a", edges=edges, labels=labels, **given).predictions
    flipped = labels.assign(label=(labels["label"] + (labels["time"] >= 70)) % 2)
    second = run(tmp_path / "b", edges=pd.concat([edges, later]), labels=flipped, **given)
    early = first["time"] <= 70
    assert first[early].equals(second.predictions[early]) and not first.equals(second.predictions)
    assert "type not seen in training" in "".join(second.metrics["warnings"])


@pytest.mark.parametrize(("lead", "low", "high"), [(0, 0.42, 0.58), (1, 0.95, 1)])
def test_a_telling_edge_helps_only_if_it_comes_before_the_label(tmp_path, lead, low, high):
    labels = reviews(0, 300, (100, 200, 300, 400, 500))
    telling = labels.assign(source=300, target=labels["id"], amount=labels["label"] * 50.0)
    telling["time"] -= lead
    edges = pd.concat([history(0, 300, 900)[0], telling])[["source", "target", "amount", "time"]]
    result = run(tmp_path, edges=edges, labels=labels, epochs=4, **TIMED)
    assert low <= result.metrics["test"]["accuracy"] <= high


def test_a_label_known_too_late_for_its_period_is_left_out_and_periods_are_scored(tmp_path):
    edges, labels = history(0, 60, 500)[0], reviews(0, 60, (10, 25, 40, 55, 70, 85))
    split = "time:2024-02-10,2024-03-11"  # days 40 and 70
    result = run(
        tmp_path, edges=dated(edges), labels=dated(labels), split=split, label_delay="20d", **TIMED
    )
    table = result.predictions.merge(dated(labels), validate="1:1")
    assert len(table) == len(labels)
    by_time = table.groupby("time")["split"].agg(set).tolist()
    assert by_time == [{name} for name in ("train", "none", "valid", "none", "test", "test")]
    last, period = table[table["time"] == table["time"].max()], result.metrics["periods"][-1]
    assert (period["start"], period["nodes"]) == ("2024-03-26", len(last))
    assert period["roc_auc"] == pytest.approx(roc_auc_score(last["label"], last["p_1"]))
    page = (tmp_path / "report.html").read_text()
    assert "Point-in-time" in page and "2024-03-26" in page and main(["verify", str(tmp_path)]) == 0


def test_many_times_are_rounded_down_to_few_snapshots(tmp_path):
    edges, labels = history(0, 30, 300)[0], reviews(0, 30, range(5, 100, 3))
    result = run(tmp_path, edges=edges, labels=labels, snapshots=4, **TIMED)
    assert result.metrics["time"]["snapshots"] == len([*tmp_path.glob("paths.s*")]) == 4
    for time in (5, 41, 98):
        told = satg_scale.explain(tmp_path, 0, as_of=time)
        before = edges[(edges["time"] < time) & (edges["source"] != edges["target"])]
        ends = {*before["target"][before["source"] == 0], *before["source"][before["target"] == 0]}
        assert float(told["time"]) == time and told["degree"] <= len(ends)
    assert told["degree"] > 0


def test_predict_as_of_a_labels_time_gives_the_backtests_score(tmp_path):
    (edges, nodes), labels = history(0, 40, 400), reviews(0, 40)
    result = run(
        tmp_path, edges=edges, nodes=nodes, labels=labels, label_delay=15, epochs=3, **TIMED
    )
    for time in (50, 90):
        later = satg_scale.predict(result, edges=edges, nodes=nodes, as_of=time).predictions
        both = result.predictions.query("time == @time").merge(later, on="id")
        np.testing.assert_allclose(both["p_1_x"], both["p_1_y"], atol=1e-5)

    def scores(time):
        since = pd.DataFrame({"id": range(40), "time": time, "label": 1})
        return satg_scale.predict(
            result, edges=edges, nodes=nodes, labels=since, as_of=110
        ).predictions

    plain = satg_scale.predict(result, edges=edges, nodes=nodes, as_of=110).predictions
    assert scores(96).equals(plain) and not scores(95).equals(plain)


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%d %b %Y", "%Y-%m-%dT%H:%M:%S"])
def test_dates_in_text_are_the_dates_of_parquet(tmp_path, form):
    edges = history(0)[0]
    dated(edges, form).to_csv(tmp_path / "edges.csv", index=False)
    for name, table in (("text", tmp_path / "edges.csv"), ("typed", dated(edges))):
        satg_scale.precompute(edges=table, out=tmp_path / name, as_of="2024-03-01", **COLUMNS)
    np.testing.assert_array_equal(
        *(tokens(tmp_path / n, "edge-summaries", 12) for n in ("text", "typed"))
    )


def test_time_zones_are_converted(tmp_path):
    edges = pd.DataFrame({"source": [1, 1], "target": [2, 3]})
    edges["time"] = ["2024-01-02T00:30:00+02:00", "2024-01-01T23:30:00-02:00"]
    plan = satg_scale.plan(edges=edges, time_column="time", as_of="2024-01-02")
    assert (plan["graph"]["nodes"], plan["graph"]["edges"]) == (2, 1)


def spoiled(column, value, form="%Y-%m-%d %H:%M"):
    edges = dated(history(0)[0], form)
    edges.loc[3, column] = value
    return {"edges": edges}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (spoiled("time", None), "'time' is blank on 1 row"),
        (spoiled("time", "soon"), "not a time, such as 'soon'"),
        (spoiled("time", "2024-02-30 10:00"), "not a time"),
        (spoiled("time", "2024-01-05 10:00:00+02:00"), "mixes time zones"),
        ({"labels": reviews(0)}, "dates without a time zone.*are numbers"),
        (spoiled("weight", -1) | {"weight_column": "weight"}, "'-1.0'.*Use --edge-column"),
        (spoiled("weight", np.inf) | {"weight_column": "weight"}, "finite"),
        ({"split": "time:2024-02-21,2024-02-22"}, "valid period .* is empty"),
        ({"split": "time:2024-02-20,2025-01-01"}, "test period .* is empty"),
        ({"split": "time:2024-03-01,2024-02-01"}, "the earlier first"),
        ({"split": "time:spring,summer"}, "cannot read the time 'spring'"),
        ({"label_delay": "90"}, "as in 90d"),
        ({"label_time_column": None, "label_delay": "1d"}, "add --label-time-column"),
        ({"label_time_column": None}, "two labels.*--label-time-column"),
        ({"time_column": None, "as_of": "2024-02-01"}, "--as-of needs"),
        ({"labels": dated(pd.concat([reviews(0), reviews(1)]))}, "two labels.*at 2024-"),
    ],
)
def test_bad_times_and_weights_are_refused(tmp_path, given, message):
    tables = {"edges": dated(history(0)[0]), "labels": dated(reviews(0))}
    with pytest.raises(InputError, match=message):
        run(tmp_path / "out", **tables | TIMED | given)
    assert not (tmp_path / "out").exists()


def test_a_store_refuses_a_split_that_validates_on_what_it_was_fitted_on(tmp_path):
    given = {"edges": history(0)[0], "labels": reviews(0), "split": "time:70,90", **TIMED}
    satg_scale.precompute(out=tmp_path, **given)
    with pytest.raises(InputError, match="fitted on all before 70"):
        satg_scale.train(tmp_path, split="time:50,70")


def test_an_edge_with_only_a_date_is_not_seen_until_its_day_is_over():
    edges = pd.DataFrame({"source": 1, "target": [2, 3, 4], "time": [20240130, 20240131, 20240201]})
    counts = [
        satg_scale.plan(edges=edges, time_column="time", as_of=time)["graph"]["edges"]
        for time in ("2024-01-31", "2024-01-31T09:00", "2024-02-01")
    ]
    assert counts == [1, 1, 2]


def test_edges_in_a_finer_unit_than_the_labels_are_refused():
    edges = history(0)[0].eval("time = 1000 * (time + 1.7e9)")
    with pytest.raises(InputError, match=r"leaves no edge.*Check their units"):
        satg_scale.plan(edges=edges, labels=reviews(0).eval("time = time + 1.7e9"), **TIMED)


def test_with_static_edges_predict_sees_every_label_or_those_known_as_of(tmp_path):
    edges, labels = history(0)[0][["source", "target"]], reviews(0)
    timing = {"label_time_column": "time", "label_delay": 0, "static": True}
    result = run(tmp_path, edges=edges, labels=labels, **timing)
    assert result.metrics["point_in_time"]
    seen = [
        satg_scale.explain(result, 0, edges=edges, as_of=time)["neighbours"] for time in (None, 30)
    ]
    assert seen[0] and not seen[1]
    later = satg_scale.predict(result, edges=edges, labels=labels, as_of=90)
    assert "not yet known at 90" in "".join(later.metrics["warnings"])
    assert set(later.predictions["split"]) == {"none"}
