"""From tables with references to scores: targets, labels on events, inference and reasons."""

import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest
from databases import BRIEF, random_database, source_of
from sklearn.metrics import roc_auc_score

import satg_scale
from satg_scale import InputError
from satg_scale.cli import main
from satg_scale.graph import Dataset

pytestmark = pytest.mark.usefixtures("quick_runs")

START = pd.Timestamp("2024-01-01")


def stored_labels(folder):
    dataset = Dataset.open(str(folder))
    rows = np.arange(dataset.keys.rows)
    labels = (
        dataset.values.load()[:, 0]
        if dataset.values
        else np.take(dataset.classes, dataset.labels.load())
    )
    ids = dataset.ids.take_sorted(dataset.nodes_of(rows)).to_pylist()
    return pd.DataFrame(
        {"id": list(map(int, ids)), "time": dataset.times_of(rows), "label": labels}
    )


def with_target(tables=None, **changes):
    source = source_of(tables or random_database(0), "target")
    source["target"] = {k: v for k, v in (source["target"] | changes).items() if v is not None}
    return source


@pytest.mark.parametrize(("otherwise", "active"), [(None, None), (0.5, None), (0.5, 3), (None, 6)])
def test_a_targets_labels_are_those_of_plain_loops(tmp_path, otherwise, active):
    visits = (tables := random_database(1))["visits"]
    source = with_target(tables, value="avg(minutes) + 0.25", otherwise=otherwise, active=active)
    satg_scale.precompute(source, tmp_path, split="time:21,30", task="regress", engine="local")
    expected = []
    for person in range(12):
        own = visits[visits["person"] == person]
        for time in (*range(1, 30, 2), *range(30, visits["time"].max() - 3, 2)):
            window = own[(own["time"] > time) & (own["time"] <= time + 4)]
            is_active = not active or own["time"].between(time - active, time, "left").any()
            if time > visits["time"].min() and is_active and (len(window) or otherwise):
                label = window["minutes"].mean() + 0.25 if len(window) else otherwise
                expected.append((person, time, label))
    np.testing.assert_allclose(stored_labels(tmp_path).to_numpy(), expected)


def test_a_target_gives_the_published_formula_1_labels(tmp_path, data):
    folder = data / "f1"
    references = {"raceId": "races", "driverId": "drivers"}
    tables = {
        "drivers": {"file": folder / "drivers.csv", "id_column": "driverId", "static": True},
        "races": {"file": folder / "races.parquet", "id_column": "raceId", "time_column": "date"},
        "results": {
            "file": folder / "results.csv",
            "references": references,
            "time_column": "races.date",
        },
    }
    target = {
        "for_each": "drivers",
        "from": "results",
        "value": "max(statusId != 1)",
        "horizon": "30d",
    }
    source = {"tables": tables, "target": target}
    satg_scale.precompute(source, tmp_path, split="time:2005-01-01,2010-01-01", history_hops=1)
    ours = stored_labels(tmp_path).assign(time=lambda t: pd.to_datetime(t["time"], unit="us"))
    published = pd.read_csv(folder / "task_dnf.csv", parse_dates=["date"])
    both = ours[ours["time"].isin(published["date"])].merge(
        published, "outer", left_on=["id", "time"], right_on=["driverId", "date"]
    )
    assert len(both) == len(published) and (both["label_x"] == both["label_y"]).all()


def test_a_plan_counts_each_periods_examples():
    result = satg_scale.run(with_target(), split="time:21,30", **BRIEF)
    periods = pd.DataFrame(satg_scale.plan(with_target(), split="time:21,30")["periods"])
    counts = periods.groupby("split")["examples"].sum()
    assert counts.to_dict() == result.predictions["split"].value_counts().to_dict()
    last = stored_labels(result.folder).query(f"time >= {periods['start'].iloc[-1]}")
    assert periods["labels"].iloc[-1]["share of True"] == pytest.approx(last["label"].mean())


@pytest.mark.parametrize("question", ["labels", "rows", "target"])
def test_predict_and_explain_repeat_the_backtest(question):
    source = source_of(random_database(2, rows=400), question)
    result = satg_scale.run(source, split="time:24,32", **BRIEF | {"epochs": 3})
    as_of = None if question == "rows" else 32
    later = satg_scale.predict(result, source, as_of=as_of).predictions
    backtest = result.predictions if question == "rows" else result.predictions.query("time == 32")
    both, column = backtest.merge(later, on="id"), backtest.columns[-1]
    assert len(both) == len(backtest) and both[f"{column}_x"].nunique() > 1
    np.testing.assert_allclose(both[f"{column}_x"], both[f"{column}_y"], atol=1e-6)

    node = backtest["id"].iloc[0]
    told = (
        satg_scale.explain(result, node, as_of=as_of),
        satg_scale.explain(result, node, source, as_of=as_of),
    )
    assert told[0]["reasons"] == told[1]["reasons"] and told[0]["degree"] == told[1]["degree"]
    assert result.metrics["point_in_time"] and main(["verify", result.folder]) == 0


def test_from_now_only_active_entities_are_scored():
    visits = (tables := random_database(3))["visits"]
    source = with_target(tables, active=3)
    later = satg_scale.predict(satg_scale.run(source, **BRIEF), source).predictions
    recent = visits[visits["time"] > visits["time"].max() - 3]
    assert set(later["id"]) == set(recent["person"]) != set(range(12))
    assert later["time"].to_numpy() == pytest.approx(visits["time"].max())


def payments(count=3000):
    """A payment is bad if its payee is among the rogues of that month, whatever its amount."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(40, size=(count, 2)), columns=["payer", "payee"])
    days = random.uniform(0, 300, count)
    table["bad"] = (random.random((40, 10)) < 0.3)[table["payee"], (days // 30).astype(int)]
    table["loss"] = table["bad"] * random.uniform(1, 9, count)
    return table.assign(at=START + pd.to_timedelta(days, "D"), amount=random.uniform(1, 9, count))


ON_EDGES = {"edge_label_column": "bad", "time_column": "at", **BRIEF, "epochs": 4}


@pytest.mark.parametrize(
    ("delay", "low", "high"), [("0", 0.85, 1), ("30d", 0.35, 0.62), (None, 0.35, 0.62)]
)
def test_an_edges_label_is_history_only_once_its_delay_has_passed(delay, low, high):
    table = payments()
    result = satg_scale.run(
        edges=table, outcome_column="loss", label_delay=delay, reasons=1, **ON_EDGES
    )
    assert low < result.metrics["test"]["roc_auc"] <= high
    scores = result.predictions
    assert scores["id"].tolist() == table.index.tolist()
    assert scores["ref_payee"].tolist() == table["payee"].tolist()
    test = scores["split"] == "test"
    assert roc_auc_score(table["bad"][test], scores["p_True"][test]) == pytest.approx(
        result.metrics["test"]["roc_auc"]
    )
    if delay == "0":
        reasons = scores["reasons"].explode().dropna()
        assert (
            reasons.str.match(
                r"\w+ `edge\.(bad|loss)` as `payee` over .*, for its `payee`: "
            ).mean()
            > 0.7
        )


def test_new_edges_are_scored_from_a_file_and_a_changed_unit_is_refused(tmp_path):
    table, path = payments().sort_values("at"), tmp_path / "payments.csv"
    table[:2500].to_csv(path, index=False)
    result = satg_scale.run(edges=path, outcome_column="loss", label_delay="0", **ON_EDGES)
    table.assign(bad=table["bad"][:2950], loss=table["loss"][:2950]).to_csv(path, index=False)
    for _ in range(2):  # The second time, it has its own file to replace.
        satg_scale.predict(result, edges=path, out=tmp_path / "scores.csv")
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert scores["new"].sum() == 500
    assert roc_auc_score(table["bad"][2950:], scores.iloc[2950:, -1]) > 0.8
    with pytest.raises(InputError, match=r"column 'edge\.loss' is not as it was"):
        satg_scale.predict(result, edges=table.eval("loss = loss * 100"))


def test_a_column_that_tells_its_own_rows_label_must_be_an_outcome():
    with pytest.raises(InputError, match="--outcome-column loss"):
        satg_scale.plan(edges=payments(), **ON_EDGES)


def test_labels_at_their_own_second_see_their_last_day():
    random = np.random.default_rng(0)
    labels = pd.DataFrame({"id": range(1000), "label": random.integers(2, size=1000)})
    labels["time"] = START + pd.to_timedelta(random.integers(365 * 86_400, size=1000), "s")
    signs = (
        labels.query("label == 1").loc[lambda t: t.index.repeat(5)].rename(columns={"id": "target"})
    )
    signs["time"] -= pd.to_timedelta(random.integers(1, 86_400, len(signs)), "s")
    noise = pd.DataFrame({"target": random.integers(1000, size=2000)})
    noise["time"] = START + pd.to_timedelta(random.integers(365 * 86_400, size=2000), "s")
    edges = pd.concat([signs, noise])[["target", "time"]]
    edges["source"] = random.integers(1000, size=len(edges))
    times = {"time_column": "time", "label_time_column": "time"}
    metrics = satg_scale.run(edges=edges, labels=labels, directed=True, **times, **BRIEF).metrics
    assert metrics["test"]["roc_auc"] > 0.99 and metrics["time"]["snapshots"] == 0


def test_events_given_as_nodes_are_refused_with_the_way_to_ask():
    table = payments(300).assign(id=range(100, 400))
    edges = table.melt(["id", "at"], ["payer", "payee"], value_name="target").rename(
        columns={"id": "source"}
    )
    given = {"time_column": "at", "label_time_column": "at", "label_column": "bad"}
    with pytest.raises(InputError, match=r"no example would see any.*--edge-label-column"):
        satg_scale.plan(edges=edges, labels=table[["id", "at", "bad"]], **given)


def test_undated_labels_on_a_database_get_histories_beside_shells():
    tables = random_database(4, rows=3000, people=300)
    tables["people"]["label"] = (
        tables["visits"].groupby("person")["minutes"].mean().reindex(range(300)) > 4.5
    )
    source = source_of(tables, "rows")
    del source["tables"]["payments"]["label_column"], source["tables"]["payments"]["label_delay"]
    result = satg_scale.run(source, hops=1, pe_dim=0, **BRIEF | {"epochs": 4})
    assert result.metrics["test"]["roc_auc"] > 0.9
    assert {"shell 1", "visits"} < set(result.metrics["attention"])
    later = satg_scale.predict(result, source).predictions
    np.testing.assert_allclose(later["p_True"], result.predictions["p_True"], atol=0.2)


def test_a_store_is_trained_on_and_a_changed_event_is_seen(tmp_path):
    tables = random_database(5)
    satg_scale.precompute(source_of(tables, "labels"), tmp_path / "store", engine="local")
    satg_scale.train(tmp_path / "store", tmp_path / "run", **BRIEF)
    first = satg_scale.run(source_of(tables, "labels"), tmp_path / "store", **BRIEF).predictions
    assert first.equals(pd.read_parquet(tmp_path / "run/predictions.parquet"))
    tables["visits"]["minutes"] = tables["visits"]["minutes"].to_numpy()[::-1]
    again = satg_scale.run(source_of(tables, "labels"), tmp_path / "store", **BRIEF).predictions
    assert again.equals(satg_scale.run(source_of(tables, "labels"), **BRIEF).predictions)
    assert not again.equals(first)


@pytest.mark.parametrize("kind", ["sqlite", "duckdb"])
def test_tables_and_queries_of_a_database_file_are_the_frames(tmp_path, kind):
    tables, path = random_database(6), tmp_path / "shop.db"
    del tables["payments"]["bad"]  # SQLite has no booleans.
    connection = sqlite3.connect(path) if kind == "sqlite" else duckdb.connect(path)
    for name, frame in tables.items():
        if kind == "sqlite":
            frame.to_sql(name, connection, index=False)
        else:
            connection.from_df(frame).create(name)
    connection.close()
    before, source = path.read_bytes(), with_target(tables)
    expected = satg_scale.run(source, **BRIEF).predictions
    for table in source["tables"].values():
        table["file"] = str(path)
    source["tables"]["visits"]["query"] = "SELECT * FROM visits ORDER BY minutes; "
    assert satg_scale.run(source, **BRIEF).predictions.equals(expected)

    (tmp_path / "other.csv").write_text("person,time,minutes\n1,2,3\n")
    for query in (
        "DELETE FROM visits",
        "SELECT 1); DROP TABLE visits; SELECT (1",
        f"SELECT * FROM read_csv('{tmp_path}/other.csv')",
    ):
        source["tables"]["visits"]["query"] = query
        with pytest.raises(InputError, match="the query for 'visits'"):
            satg_scale.plan(source)
    assert path.read_bytes() == before


def test_a_time_is_borrowed_through_two_tables():
    tables = random_database(7)
    expected = satg_scale.run(with_target(tables), **BRIEF).predictions
    source = with_target(tables)
    visits = tables["visits"].assign(slot=lambda t: t["time"] + 100).drop(columns="time")
    source["tables"] |= {
        "days": {"file": pd.DataFrame({"id": range(40), "day": range(40)}), "time_column": "day"},
        "slots": {
            "file": pd.DataFrame({"id": range(100, 140), "of": range(40)}),
            "references": {"of": "days"},
            "time_column": "days.day",
        },
        "visits": {
            "file": visits,
            "references": {"person": "people", "slot": "slots"},
            "time_column": "slots.day",
        },
    }
    found = satg_scale.run(source, **BRIEF).predictions
    assert found[["id", "time", "split"]].equals(expected[["id", "time", "split"]])


def changed(table, **keys):
    source = with_target()
    for key, value in keys.items():
        section = source["tables"][table]
        section[key] = value(section[key]) if callable(value) else value
    return source


def cycle():
    source = changed("payments", time_column="shops.opened")
    source["tables"]["shops"] |= {
        "references": {"size": "payments"},
        "time_column": "payments.time",
    }
    return source


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (changed("people", file=lambda t: pd.concat([t, t[:1]])), "ids on more than one row: 1"),
        (changed("payments", id_column="payer"), "ids on more than one row"),
        (changed("visits", references={"person": "persons"}), "'persons', which is no table"),
        (changed("visits", references={"who": "people"}), "no column 'who'.*references under"),
        (
            changed("visits", file=lambda t: t.eval("person = person + 1")),
            "not that of a row of 'people', such as '12'",
        ),
        (changed("visits", time_column="people.age.x"), "no column 'age.x'"),
        (changed("visits", time_column="shops.opened"), "just one of its references"),
        (changed("payments", time_column="shops.opened"), "have no time, since their 'shop'"),
        (changed("people", static=False), r"static = true under \[tables.people\]"),
        (changed("people", label_column="age"), "makes the labels"),
        (changed("payments", outcome_columns=["refnud"]), "no column 'refnud'"),
        (cycle(), "borrow their times in a cycle"),
        (with_target(value="minutes > 3"), "is no aggregate"),
        (with_target(value="1"), "is no aggregate"),
        (with_target(value="sum(hours)"), "reads 'hours'"),
        (with_target(value="sum("), "is not SQL"),
        (
            with_target(value="count(*) + (SELECT count(*) FROM read_csv('x.csv'))"),
            "other tables or files",
        ),
        (with_target(value="max(read_text('x.csv'))"), "reads a file"),
        (with_target(value="count(*)) FROM 'x.csv' WHERE (true"), "more than one expression"),
        (with_target(value="count(*)); SELECT (1"), "more than one expression"),
        (with_target(value="max(random())"), "depends on more than the rows"),
        (with_target(value="last(minutes)"), "no ORDER BY"),
        (with_target(otherwise="never", value="sum(minutes)"), "otherwise is of another type"),
        (with_target(horizon=50), "horizon 50 is longer than the data"),
        (with_target(horizon="soon"), "Cannot read horizon"),
        (with_target(every=0), "every is 0"),
        (with_target(every=0.0001), "Lengthen every"),
        (with_target(horizon=None), "lacks the key 'horizon'"),
        (with_target(for_each="shops"), "refers only to 'people'"),
        (with_target(**{"from": "payments", "value": "count(*) > 1"}), 'by = "payer"'),
    ],
)
def test_bad_tables_and_targets_are_refused(tmp_path, source, message):
    with pytest.raises(InputError, match=message):
        satg_scale.run(source, tmp_path / "out", **BRIEF)
    assert not (tmp_path / "out").exists()
