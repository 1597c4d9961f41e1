"""Small runs to report on."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa

import satg_scale
from satg_scale.datasets.choose import GraphArguments
from satg_scale.settings import Settings

HOSTILE = [
    "<script>a()</script>",
    "</svg><img src=x>",
    "$x$ & $\\bad{$",
    "{{ 7*7 }} 猫",
    "\x1b[2J",
]
HUB = "hub\x1b]0;title\x07\x9b"
BARE = {"hops": 0, "pe_dim": 0, "walk_hops": 0, "label_walk_hops": 0, "panel": False, "epochs": 1}
QUICK = {"epochs": 4, "width": 16, "heads": 2, "pe_dim": 4, "pe_rounds": 1, "learning_rate": 0.02}


def tables(classes, shares=None, nodes=900):
    """Features and edges both hint at the class. The last node is a hub, and unlabelled."""
    rng = np.random.default_rng(0)
    codes = rng.choice(len(classes), nodes, p=shares)
    ids = np.array([*(f"n{i}" for i in range(nodes - 1)), HUB])
    features = rng.normal(size=(len(classes), 6))[codes] * 0.6 + rng.normal(size=(nodes, 6))
    alike = np.argsort(codes, kind="stable")
    ends = [(alike[:-1], alike[1:]), (np.arange(0, 600, 2), np.full(300, nodes - 1))]
    source, target = np.hstack([*ends, rng.integers(nodes, size=(2, 300))])
    labels = [*(classes[code] for code in codes[:-1]), None]
    columns = {f"x{i}": column for i, column in enumerate(features.T)}
    return GraphArguments(
        edges=pa.table({"source": ids[source], "target": ids[target]}),
        nodes=pa.table({"id": ids, **columns, "label": labels}),
    )


def run(given, out, **chosen):
    settings = Settings.of(**QUICK | chosen)
    result = satg_scale.run(**vars(given), out=out, **QUICK | chosen)
    metrics, predictions = result.metrics, result.predictions.set_index("id")
    if given.nodes is not None:
        predictions = predictions.join(given.nodes.to_pandas().set_index("id"))
    page = (out / "report.html").read_text(encoding="utf-8")
    return SimpleNamespace(
        given=given, settings=settings, out=out, metrics=metrics, nodes=predictions, page=page
    )
