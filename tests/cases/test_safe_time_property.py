"""Labels are coin flips that only the future gives away, so a run is refused or is at chance.

A random user describes random tables. They may forget any option, but state nothing false.
"""

import os

import numpy as np
import pandas as pd
import pytest
from cases import START

import satg_scale
from satg_scale import InputError

pytestmark = pytest.mark.usefixtures("quick_runs")

SEEDS = range(int(os.environ.get("SATG_FUTURE_SEEDS", 28)))
NODES, WEEKS = 400, 8
CHANCE, LEAK = 0.68, 0.75  # ROC-AUC. With 100 test labels, 0.18 is three standard errors.
QUICK = {"hops": 1, "walk_hops": 1, "engine": "local"}
FOR_NODES = {"head": "trees", "label_walk_hops": 1, "snapshots": 4, **QUICK}
FOR_LINKS = {"task": "link", "epochs": 2, "width": 16, "batch_size": 128, **QUICK}
SPELLINGS = {
    "dates": lambda days: START + pd.to_timedelta(days, "D"),
    "text": lambda days: (START + pd.to_timedelta(days, "D")).dt.strftime("%Y-%m-%d %I:%M %p"),
    "seconds": lambda days: START.timestamp() + 86_400 * days,
    "milliseconds": lambda days: 1000 * (START.timestamp() + 86_400 * days),
    "serials": lambda days: 45_292 + days,
}


def edge_table(sources, targets, days):
    return pd.DataFrame({"source": sources, "target": targets, "time": days})


def noise(random):
    ends = random.integers(NODES, size=(2, 4 * NODES))
    return edge_table(*ends, random.uniform(0, 7 * WEEKS, 4 * NODES).round(2))


def labelled_world(random, window, repeated):
    """Return labels at noon, of events in the next `window` weeks, and those events as edges."""
    events = random.random((WEEKS + window, NODES)) < 1 - 0.5 ** (1 / window)
    weeks, ids = np.divmod(np.arange(WEEKS * NODES), NODES)
    flags = [
        events[week : week + window, node].any() for week, node in zip(weeks, ids, strict=True)
    ]
    labels = pd.DataFrame({"id": ids, "time": 7.0 * weeks + 7.5, "label": np.int8(flags)})
    if not repeated:
        labels = labels[weeks == 4 + ids % 4]
        first = 4 + np.arange(NODES) % 4
        events &= np.arange(len(events))[:, None] >= first
        events &= np.arange(len(events))[:, None] < first + window
    weeks, ids = np.nonzero(events)
    return labels, edge_table(ids, 0, 7.0 * weeks + 7.75).loc[np.arange(len(ids)).repeat(6)]


def messages(edges):
    """Join both ends of each edge to a node of its own, which gives the edge away."""
    own = NODES + edges.index
    return pd.concat([edge_table(edges[end], own, edges["time"]) for end in ("source", "target")])


def describe(seed):
    """Return the arguments of a run."""
    random = np.random.default_rng(seed)

    def sometimes(chance):
        return bool(random.random() < chance)

    links, window = sometimes(0.2), int(random.choice([1, 3]))
    spelling = random.choice(list(SPELLINGS))
    edges, labels, options = noise(random), None, {}
    if links:
        future = messages(edges)
    else:
        labels, future = labelled_world(random, window, repeated=sometimes(0.4))
    of_edges = {"time_column": "time"} if sometimes(0.88) else {}
    of_nodes = {"label_time_column": "time"} if not links and sometimes(0.88) else {}
    if of_nodes and sometimes(0.4):
        of_nodes["label_delay"] = 7 * window if spelling == "serials" else f"{7 * window}d"

    undated = None
    if sometimes(0.12):
        undated = {"file": future[["source", "target"]], "unknown_ids": "add"}
    elif not links:
        edges = pd.concat([edges, future], ignore_index=True)
    if not undated and sometimes(0.2):
        undated = {"file": noise(random)[["source", "target"]][:NODES], "static": sometimes(0.8)}
    if spelling != "serials" and sometimes(0.3):
        edges["time"] = np.floor(edges["time"])

    nodes = pd.DataFrame({"id": range(NODES)})
    column = random.choice(["none", "noise", "last_active", "events"], p=[0.4, 0.36, 0.12, 0.12])
    if column == "noise":
        nodes[["a", "b", "c"]] = random.normal(size=(NODES, 3))
    elif column == "last_active":
        last = future.groupby("source")["time"].max().reindex(range(NODES), fill_value=0.0)
        nodes[column] = SPELLINGS["dates" if spelling == "serials" else spelling](last)
    elif column == "events":
        nodes[column] = np.bincount(future["source"], minlength=NODES)
    # Users do take dates for static, and where the clock has a known unit that is found out.
    if column == "noise" or (column == "last_active" and spelling != "serials"):
        of_nodes["static"] = sometimes(0.85)

    edges["time"] = SPELLINGS[spelling](edges["time"])
    if labels is not None:
        other = random.choice(list(SPELLINGS)) if sometimes(0.15) else spelling
        labels["time"] = SPELLINGS[other](labels["time"])
        extras = [{}, {"label_shells": True}, {"pe_dim": 4, "pe_rounds": 1}, {"snapshots": WEEKS}]
        options = extras[random.integers(len(extras))]
    options = (FOR_LINKS if links else FOR_NODES) | options | {"directed": sometimes(0.5)}
    if not undated and sometimes(0.6):
        return {"edges": edges, "nodes": nodes, "labels": labels} | of_edges | of_nodes | options
    source = {
        "nodes": {"user": {"file": nodes, "labels": labels, **of_nodes}},
        "edges": {"dated": {"file": edges, **of_edges}} | ({"undated": undated} if undated else {}),
    }
    return {"source": source} | options | ({"link_type": "dated"} if links else {})


def score(out, given):
    return satg_scale.run(out=out, **given).metrics["test"]["roc_auc"]


def test_every_run_is_refused_or_at_chance(tmp_path):
    scores = {}
    for seed in SEEDS:
        try:
            metrics = satg_scale.run(out=tmp_path / str(seed), **describe(seed)).metrics
        except InputError:
            continue
        scores[seed] = metrics["task"], metrics["test"]["roc_auc"], metrics["point_in_time"]
    assert not {seed: each for seed, each in scores.items() if each[1] > CHANCE or not each[2]}
    assert 0.25 < len(scores) / len(SEEDS) < 0.75
    assert {task for task, _, _ in scores.values()} == {"classify", "link"}


@pytest.mark.parametrize("falsehood", ["undated edges", "node column", "delay"])
def test_a_false_statement_lets_the_future_in(tmp_path, falsehood):
    random = np.random.default_rng(0)
    labels, future = labelled_world(random, window=3, repeated=falsehood == "delay")
    user = {"labels": labels, "label_time_column": "time", "label_delay": 0}
    edges = {"dated": {"file": noise(random), "time_column": "time"}}
    if falsehood == "undated edges":
        edges["undated"] = {"file": future[["source", "target"]], "static": True}
    elif falsehood == "node column":
        events = np.bincount(future["source"], minlength=NODES)
        user |= {"file": pd.DataFrame({"id": range(NODES), "events": events}), "static": True}
        user["keep_column"] = "events"
    given = {"source": {"nodes": {"user": user}, "edges": edges}, **FOR_NODES, "snapshots": WEEKS}
    assert score(tmp_path, given) > LEAK


def test_a_false_statement_lets_later_links_in(tmp_path):
    edges = noise(np.random.default_rng(0))
    undated = {"file": messages(edges)[["source", "target"]], "static": True}
    tables = {
        "dated": {"file": edges, "source": "user", "target": "user", "time_column": "time"},
        "undated": undated | {"source": "user", "target": "message"},
    }
    source = {"nodes": {"user": {}, "message": {}}, "edges": tables}
    assert score(tmp_path, {"source": source, "link_type": "dated", **FOR_LINKS}) > LEAK
