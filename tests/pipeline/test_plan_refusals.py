"""`plan` refuses whatever `run` would, in the same words."""

import numpy as np
import pandas as pd
import pytest

import satg_scale
from satg_scale.errors import InputError

ROWS = np.arange(120)
EDGES = pd.DataFrame({"source": ROWS % 60, "target": (ROWS % 60 + np.repeat([1, 7], 60)) % 60})
NODES = pd.DataFrame({"id": ROWS[:60], "x": np.sin(ROWS[:60]), "label": ROWS[:60] % 3})
DATED = {"edges": EDGES.assign(at=1_700_000_000 + ROWS * 86_400), "time_column": "at"}
LABELLED = {"edges": EDGES, "nodes": NODES}

CASES = {
    "one class": LABELLED | {"nodes": NODES.assign(label=1)},
    "no labels for the task": {"edges": EDGES, "task": "classify"},
    "no training node": LABELLED | {"split": "0,0.5,0.5"},
    "bad fractions": LABELLED | {"split": "0.9,0.9,0.9"},
    "a split by time without times": LABELLED | {"split": "time:1,2"},
    "a metric of another task": LABELLED | {"task": "regress", "metric": "accuracy"},
    "a metric of two classes": LABELLED | {"metric": "roc_auc"},
    "too little memory": LABELLED | {"memory": "1KiB"},
    "too many clusters": {"edges": EDGES, "task": "cluster", "clusters": 61},
    "an unknown link type": {"edges": EDGES, "task": "link", "link_type": "bought"},
    "links split by time without times": {"edges": EDGES, "task": "link", "split": "time:1,2"},
    "an empty period of links": DATED | {"task": "link", "split": "time:1700000001,1700000002"},
    "dates after every edge": DATED | {"task": "link", "split": "time:2031-01-01,2032-01-01"},
    "a list of sources without --top": {"edges": EDGES, "task": "link", "score": "labelled"},
}


@pytest.mark.parametrize("given", CASES.values(), ids=CASES)
def test_plan_and_run_refuse_alike(given):
    with pytest.raises(InputError) as of_run:
        satg_scale.run(**given)
    with pytest.raises(InputError) as of_plan:
        satg_scale.plan(**given)
    assert str(of_plan.value)[:25] == str(of_run.value)[:25]


def test_a_graph_without_labels_or_a_task_gets_the_plan_of_precompute():
    plan = satg_scale.plan(edges=EDGES)
    assert plan["classes"] == [] and "satg precompute" in plan["notes"][-1]
