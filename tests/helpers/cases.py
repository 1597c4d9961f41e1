"""Small synthetic inputs that recur in the tests of safe defaults, and following a refusal."""

import numpy as np
import pandas as pd
import pytest

import satg_scale
from satg_scale.errors import InputError

START = pd.Timestamp("2024-01-01")


def blocks(nodes, classes, *, blind=False, within=0.85, seed=0):
    """Return edges and nodes. A node's class is its id modulo `classes`, and `x` hints at it."""
    random, ids = np.random.default_rng(seed), np.arange(nodes)
    sources = random.integers(nodes, size=4 * nodes)
    alike = random.integers(nodes // classes, size=4 * nodes) * classes + sources % classes
    anywhere = random.integers(nodes, size=4 * nodes)
    targets = np.where(random.random(4 * nodes) < within, alike, anywhere)
    x = random.normal(size=nodes) + (0 if blind else ids % classes)
    return (
        pd.DataFrame({"source": sources, "target": targets}),
        pd.DataFrame({"id": ids, "x": x, "label": ids % classes}),
    )


def churn(seed=0):
    """Return dated edges and coin-flip labels. Only edges after a label's time give it away."""
    random, ids = np.random.default_rng(seed), np.arange(900)
    labels, days = random.integers(2, size=900), 100 + 30 * (ids % 6)
    stayers = ids[labels == 0].repeat(10)
    sources = np.r_[random.integers(900, size=4000), stayers]
    later = days[stayers] + random.integers(1, 29, len(stayers))
    edge_days = np.r_[random.integers(100, size=4000), later]
    edges = {"source": sources, "target": random.integers(900, size=len(sources))}
    return (
        pd.DataFrame(edges | {"time": START + pd.to_timedelta(edge_days, "D")}),
        pd.DataFrame({"id": ids, "label": labels, "time": START + pd.to_timedelta(days, "D")}),
    )


def weekly(weeks=10, seed=0):
    """Return edges and labels in epoch seconds. A positive receives six edges before its label."""
    random, day, edges, labels = np.random.default_rng(seed), 86_400, [], []
    for week in range(1, weeks + 1):
        time = int(START.timestamp()) + 7 * day * week
        positive = random.random(300) < 0.3
        targets = np.flatnonzero(positive).repeat(6)
        columns = {
            "source": random.integers(300, size=len(targets)),
            "target": targets,
            "time": time - random.integers(1, 5 * day, len(targets)),
            "amount": random.integers(1, 100, len(targets)),
        }
        edges.append(pd.DataFrame(columns))
        labels.append(pd.DataFrame({"id": range(300), "time": time, "label": positive.astype(int)}))
    return pd.concat(edges, ignore_index=True), pd.concat(labels, ignore_index=True)


def ring():
    """Return 120 edges among 60 nodes."""
    sources = np.arange(60).repeat(2)
    return pd.DataFrame({"source": sources, "target": (sources + np.tile([1, 7], 60)) % 60})


def ratings():
    """Return 240 pairs of 40 users and 30 items, both numbered from 1."""
    users = np.arange(1, 41).repeat(6)
    return pd.DataFrame({"user": users, "item": (7 * users + 4 * np.tile(range(6), 40)) % 30 + 1})


def refusal(*source, **given):
    """Return the message with which `plan` refuses. It takes a run's steps up to the tokens."""
    with pytest.raises(InputError) as raised:
        satg_scale.plan(*source, **given)
    return str(raised.value)
