"""Reasons, labels learned since training, and explaining a later graph."""

import numpy as np
import pandas as pd
import pytest
from histories import run

import satg_scale
from satg_scale import InputError
from satg_scale.cli import main

pytestmark = pytest.mark.usefixtures("quick_runs")


def planted(cause, seed=0, count=500):
    """One in four nodes is bad, for one cause. Everything else about them is ordinary."""
    random = np.random.default_rng(seed)
    bad = random.random(count) < 0.25
    edges = pd.DataFrame(
        {"source": random.permutation(8 * count) % count, "target": np.arange(8 * count) % count}
    )
    edges["amount"], edges["fee"] = random.normal(50, 10, (2, len(edges)))
    edges["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        random.uniform(0, 90, len(edges)), "D"
    )
    nodes = pd.DataFrame({"id": range(count), "age": random.normal(size=count), "label": bad})
    if cause == "age":
        nodes["age"] += 5 * bad
    else:
        edges["amount"] += 30 * bad[edges["target" if cause == "received" else "source"]]
    return {"edges": edges, "nodes": nodes}


OPTIONS = {"directed": True, "edge_column": ["amount", "fee"], "time_column": "time", "epochs": 8}


@pytest.mark.parametrize(
    ("cause", "named"),
    [
        ("received", "`amount` received.*: high"),
        ("sent", "`amount` sent.*: high"),
        ("age", "`age`: high"),
    ],
)
def test_a_planted_cause_comes_first(tmp_path, cause, named):
    longer = {"epochs": 24} if cause == "age" else {}  # Walks that come back hold the age too.
    model = run(tmp_path, **planted(cause), keep_column="age", **OPTIONS | longer)
    later = planted(cause, seed=1)
    later["nodes"]["id"] += 1000
    later["edges"][["source", "target"]] += 1000
    scored = satg_scale.predict(model, **later, new_ids=True, reasons=3).predictions
    found = scored[scored["prediction"] & later["nodes"]["label"]]
    first = found["reasons"].str[0]
    assert len(found) > 80 and scored["reasons"].str.len().max() == 3
    assert (first.str.contains(named) & ~first.str.contains("among")).mean() > 0.9

    told = satg_scale.explain(tmp_path / "model", found["id"].iloc[0], **later, new_ids=True)
    assert told["new"] and told["reasons"][0]["reason"] == first.iloc[0]
    assert told["probability"] == pytest.approx(found["p_True"].iloc[0], abs=1e-5)


def test_a_reason_counts_in_the_users_units(tmp_path):
    tables = planted("age")
    edges, nodes = tables["edges"], tables["nodes"].drop(columns="age")
    burst = edges[nodes["label"].to_numpy()[edges["target"]]]
    edges.loc[burst.index, "time"] = pd.Timestamp("2024-03-27 12:00")
    edges = pd.concat(
        [edges, burst.assign(source=burst["source"] // 2, time=pd.Timestamp("2024-03-26"))]
    )
    result = run(tmp_path, edges=edges, nodes=nodes, as_of="2024-03-31", reasons=2, **OPTIONS)
    checked = 0
    for row in result.predictions.query("prediction").itertuples():
        own = edges.query("target == @row.id and source != target")
        for text, _, value in (reason.partition(": ") for reason in row.reasons):
            if (what := text.partition(" in the last "))[0] in ("senders", "edges received"):
                since = pd.Timestamp("2024-03-31") - pd.Timedelta(what[2] or "999 days")
                senders, checked = own["source"][own["time"] >= since], checked + 1
                assert int(value) == (senders.nunique() if what[0] == "senders" else len(senders))
    assert checked > 50


def rings(seed=0):
    """Cliques of one class each, with nothing else to tell them by."""
    pairs = [
        (10 * ring + a, 10 * ring + b) for ring in range(60) for a in range(10) for b in range(a)
    ]
    classes = np.random.default_rng(seed).choice(["ok", "fraud"], 60).repeat(10)
    return pd.DataFrame(pairs, columns=["source", "target"]), pd.DataFrame(
        {"id": range(600), "label": classes}
    )


def test_labels_learned_since_training_reach_the_neighbours(tmp_path, capsys):
    edges, labels = rings()
    model = run(
        tmp_path / "run", edges=edges, labels=labels[:400], epochs=30, learning_rate=0.01, pe_dim=2
    )
    since, asked = labels[400::2], labels[401::2]
    without, told = (
        satg_scale.predict(model, edges=edges, labels=given).predictions.merge(asked)
        for given in (None, since)
    )
    assert (without["prediction"] == without["label"]).mean() < 0.8
    assert (told["prediction"] == told["label"]).all()

    edges.to_csv(tmp_path / "edges.csv", index=False)
    since.to_csv(tmp_path / "since.csv", index=False)
    graph = ["--edges", str(tmp_path / "edges.csv"), "--labels", str(tmp_path / "since.csv")]
    for _ in range(2):  # its own file may be replaced
        assert (
            main(
                [
                    "predict",
                    model.folder,
                    *graph,
                    "--reasons",
                    "1",
                    "--out",
                    str(tmp_path / "p.csv"),
                ]
            )
            == 0
        )
    assert (
        pd.read_csv(tmp_path / "p.csv")["reasons"][401:].str.contains("known labels of").mean()
        > 0.9
    )
    assert main(["explain", f"{model.folder}/model", "401", *graph]) == 0
    assert "Neighbours with a training label: 5 of 9" in capsys.readouterr().out

    for faulty, message in (
        (since.assign(label="new"), "not trained on"),
        (since.eval("id = id + 900"), "not nodes"),
    ):
        with pytest.raises(InputError, match=message):
            satg_scale.predict(model, edges=edges, labels=faulty)
