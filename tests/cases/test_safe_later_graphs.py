"""`predict` refuses ids and columns that have changed their meaning, and lets drift pass."""

import numpy as np
import pandas as pd
import pytest
from cases import blocks, weekly

import satg_scale
from satg_scale.errors import InputError

QUICK = {"head": "trees", "pe_dim": 0, "hops": 1, "walk_hops": 0}
IDS = np.arange(600)


def graph(seed=0):
    edges, nodes = blocks(600, 2, blind=True, seed=seed)
    random, label = np.random.default_rng(seed + 1), nodes["label"]
    edges["fee"] = random.integers(1, 100, len(edges))
    edges["channel"] = random.choice(["app", "web"], len(edges))
    return edges, nodes.assign(
        amount=50 + 20 * label + random.normal(0, 10, 600),
        balance=random.lognormal(6, 1.8, 600),
        plan=np.where(random.random(600) < 0.2 + 0.6 * label, "Pro", "Free"),
        verified=random.random(600) < 0.7,
        refunds=np.where(random.random(600) < 0.2, random.uniform(5, 50, 600), 0),
        logins=random.poisson(100, 600),
        seen=pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(7, size=600), "D"),
        stamp=1_700_000_000 + random.integers(86_400, size=600),
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory, quick_runs):
    out, (edges, nodes) = tmp_path_factory.mktemp("run"), graph()
    satg_scale.run(edges=edges, nodes=nodes, out=out, edge_column=["fee", "channel"], **QUICK)
    return out


def renamed(edges, nodes, name):
    ends = {end: edges[end].map(name) for end in ("source", "target")}
    return {"edges": edges.assign(**ends), "nodes": nodes.assign(id=nodes["id"].map(name))}


def refused(model, **given):
    with pytest.raises(InputError) as raised:
        satg_scale.predict(model, **given)
    return str(raised.value)


@pytest.mark.parametrize("written", ["{:05}", "{}.0", "{:03}"])
def test_ids_that_match_only_as_numbers_are_refused(model, written):
    message = refused(model, **renamed(*graph(), written.format))
    assert "match its own as numbers" in message and "--new-ids" in message


def test_ids_in_another_case_are_refused(tmp_path, quick_runs):
    edges, nodes = blocks(120, 2)
    satg_scale.run(**renamed(edges, nodes, "user{}".format), out=tmp_path, **QUICK)
    assert "but for their case" in refused(tmp_path, **renamed(edges, nodes, "USER{}".format))


def test_a_graph_with_no_known_id_is_scored_only_when_it_is_said_to_be_new(model):
    given = renamed(*graph(), "n{}".format)
    assert "--new-ids" in refused(model, **given)
    with pytest.raises(InputError, match="--new-ids"):
        satg_scale.explain(model, "n7", **given)
    new = satg_scale.predict(model, **given, new_ids=True)
    assert new.metrics["new_nodes"] == 600 and not new.metrics["warnings"]
    edges, nodes = graph()
    assert (
        satg_scale.predict(model, edges=edges, nodes=nodes, new_ids=True).predictions["new"].all()
    )


def test_scoring_only_the_new_nodes_of_a_known_graph_draws_no_warning(model, tmp_path):
    edges, nodes = graph()
    nodes = pd.concat([nodes, nodes[:20].assign(id=range(600, 620))])
    edges = pd.concat([edges, edges[:20].assign(source=range(600, 620))])
    nodes[["id"]][600:].to_csv(tmp_path / "new.csv", index=False)
    report = satg_scale.predict(model, edges=edges, nodes=nodes, score=str(tmp_path / "new.csv"))
    assert (report.metrics["new_nodes"], report.metrics["warnings"]) == (20, [])


@pytest.mark.parametrize(
    "changes",
    [
        {
            **{name: lambda nodes, name=name: nodes[name] * 100 for name in ("x", "amount")},
            "balance": lambda nodes: nodes["balance"] * 100,
            "refunds": lambda nodes: nodes["refunds"] * 100,
            "stamp": lambda nodes: nodes["stamp"] * 1000,
            "plan": lambda nodes: nodes["plan"] + " plan",
        },
        {
            **{name: lambda nodes, name=name: nodes[name] / 100 for name in ("x", "amount")},
            "balance": lambda nodes: nodes["balance"] / 100,
            "refunds": lambda nodes: nodes["refunds"] / 100,
            "logins": lambda nodes: nodes["logins"] * 2.2,
            "plan": lambda nodes: nodes["plan"].replace("Pro", "Premium"),
        },
        {"amount": 0, "x": np.nan, "plan": None, "verified": None, "seen": None},
    ],
    ids=["larger", "smaller", "blank"],
)
def test_every_changed_node_column_is_asked_about_at_once(model, changes):
    edges, nodes = graph(5)
    message = refused(model, edges=edges, nodes=nodes.assign(**changes))
    assert f"{len(changes)} things" in message
    assert all(f"--accept-shift {name}," in message for name in changes)


def test_swapped_headers_are_refused_until_the_shift_is_accepted(model):
    edges, nodes = graph()
    given = {"edges": edges, "nodes": nodes.rename(columns={"x": "amount", "amount": "x"})}
    assert "--accept-shift amount" in refused(model, **given, accept_shift="x")
    with pytest.raises(InputError, match="--accept-shift x"):
        satg_scale.explain(model, 7, **given)
    report = satg_scale.predict(model, **given, accept_shift=["x", "Amount"]).metrics
    assert list(report["shifted_columns"]) == ["x", "amount"]


@pytest.mark.parametrize("changes", [{"fee": 0.01, "channel": "shop"}, {"channel": None}])
def test_changed_edge_columns_are_refused(model, changes):
    edges, nodes = graph()
    edges = edges.assign(fee=edges["fee"] * changes.get("fee", 1), channel=changes["channel"])
    message = refused(model, edges=edges, nodes=nodes)
    assert all(f"--accept-shift {name}," in message for name in changes)


def test_a_backtest_checks_edge_columns_and_passes_on_no_answer(tmp_path, quick_runs):
    edges, labels = weekly(5)
    times = {"time_column": "time", "label_time_column": "time", "edge_column": "amount"}
    answers = {"accept_shift": "amount", "new_ids": True}
    satg_scale.run(edges=edges, labels=labels, out=tmp_path, **times, **answers, **QUICK)
    cents = edges.assign(amount=edges["amount"] * 100)
    assert "edge column 'amount'" in refused(tmp_path, edges=cents)
    report = satg_scale.predict(tmp_path, edges=cents, accept_shift="amount").metrics
    assert report["shifted_columns"]["amount"] > 100 and report["new_nodes"] == 0


def test_a_matrix_of_features_is_checked_too(tmp_path, quick_runs):
    edges, nodes = graph()
    pairs, features = edges[["source", "target"]].to_numpy().T, nodes[["x", "amount"]].to_numpy()
    satg_scale.run(pairs, tmp_path, features=features, labels=IDS % 2, **QUICK)
    given = {"source": pairs, "features": features * [1, 100]}
    assert "in 'x1'" in refused(tmp_path, **given)
    assert (
        "x1" in satg_scale.predict(tmp_path, **given, accept_shift="x").metrics["shifted_columns"]
    )


def test_drift_dates_counters_and_a_stray_value_are_no_change_of_units(model):
    edges, nodes = graph(5)
    edges.loc[0, "fee"] = 1000
    nodes = nodes.assign(
        x=nodes["x"] + 3,
        amount=nodes["amount"] * 1.5,
        balance=nodes["balance"] * 3,
        logins=nodes["logins"] + np.random.default_rng(0).poisson(300, 600),
        seen=nodes["seen"] + pd.Timedelta(days=400),
        stamp=nodes["stamp"] + 90 * 86_400,
        plan=nodes["plan"].where(IDS % 3 > 0, "Team"),
    )
    later = satg_scale.predict(model, edges=edges.assign(fee=edges["fee"] + 40), nodes=nodes)
    assert {"x", "amount", "logins", "seen", "fee"} <= set(later.metrics["shifted_columns"])


def test_many_new_nodes_may_bring_a_new_category(model):
    edges, nodes = graph()
    more = nodes.sample(9000, replace=True, random_state=0).assign(id=range(600, 9600), plan="Team")
    later = satg_scale.predict(model, edges=edges, nodes=pd.concat([nodes, more]))
    assert later.metrics["new_nodes"] == 9000


@pytest.mark.parametrize("size", [2, 6])
def test_a_small_graph_is_not_refused_by_chance(model, size):
    edges, nodes = graph(5)
    edges = edges[:size].assign(source=IDS[:size], target=0)
    nodes = nodes[:size].assign(plan="Team", refunds=0.0, balance=nodes["balance"].where(IDS > 1))
    assert satg_scale.predict(model, edges=edges, nodes=nodes).metrics["nodes"] == size


@pytest.mark.parametrize("column", ["amount", "logins", "refunds"])
def test_a_new_code_for_blanks_is_refused(model, column):
    edges, nodes = graph()
    coded = nodes.assign(**{column: nodes[column].where(IDS % 5 > 0, -999)})
    assert "20% of its values are -999" in refused(model, edges=edges, nodes=coded)
    blank = nodes.assign(**{column: nodes[column].where(IDS % 5 > 0)})
    assert len(satg_scale.predict(model, edges=edges, nodes=blank).predictions) == 600


def test_nodes_that_were_numbered_anew_are_refused(model):
    given = renamed(*graph(), dict(enumerate(np.random.default_rng(0).permutation(600))))
    edges, nodes = given["edges"], given["nodes"].assign(x=graph(5)[1]["x"])
    with pytest.raises(InputError, match=r"numbered anew.*--new-ids.*--match-ids"):
        satg_scale.predict(model, edges=edges, nodes=nodes)
    assert satg_scale.predict(model, edges=edges, nodes=nodes, new_ids=True).metrics["new_nodes"]
    satg_scale.predict(model, edges=edges, nodes=nodes, match_ids=True)


def test_nodes_may_keep_their_numbers_while_half_of_their_columns_change(model):
    (edges, nodes), changing = graph(), ["x", "amount", "logins", "refunds"]
    nodes[changing] = graph(seed=5)[1][changing]
    assert satg_scale.predict(model, edges=edges, nodes=nodes).metrics["new_nodes"] == 0


def test_only_the_new_edges_are_refused(model):
    edges, nodes = graph()
    with pytest.raises(InputError, match=r"whole graph.*--accept-shift edges"):
        satg_scale.predict(model, edges=edges[-200:], nodes=nodes)
    satg_scale.predict(model, edges=edges[-200:], nodes=nodes, accept_shift="edges")
    satg_scale.predict(model, edges=edges[-1200:], nodes=nodes)


def test_a_column_that_has_become_mostly_blank_is_refused(model):
    edges, nodes = graph()
    with pytest.raises(InputError, match=r"80% of its cells are blank.*--accept-shift amount"):
        satg_scale.predict(model, edges=edges, nodes=nodes.assign(amount=nodes["amount"][::5]))
    nodes.loc[::5, "amount"] = np.nan
    satg_scale.predict(model, edges=edges, nodes=nodes)
