import numpy as np
import pytest
from cases import blocks
from histories import BRIEF

import satg_scale

COLUMNS = {"classify": "kind", "binary": "bad", "regress": "size", "multilabel": "tags"}


@pytest.fixture(scope="module")
def graph():
    edges, nodes = blocks(300, 3, within=0.6)
    random, kind = np.random.default_rng(1), nodes.pop("label")
    nodes["kind"] = np.array(["=a", "007", "c"])[kind]
    nodes["bad"] = (kind == 0) ^ (random.random(300) < 0.1)
    nodes["size"] = 10.0 * kind + random.normal(size=300)
    nodes["tags"] = np.array(["x", "x|y", "z"])[kind]
    return edges, nodes


@pytest.fixture(scope="module")
def run_of(graph, quick_runs, tmp_path_factory):
    """Return a function that gives a brief run of a task, and its table of labels."""
    (edges, nodes), made = graph, {}

    def run_of(task, **settings):
        labels = nodes[["id", COLUMNS[task]]].set_axis(["id", "label"], axis=1)
        if (key := (task, *settings.items())) not in made:
            made[key] = satg_scale.run(
                edges=edges,
                nodes=nodes[["id", "x"]],
                labels=labels,
                out=tmp_path_factory.mktemp(task),
                task=task.replace("binary", "classify"),
                **BRIEF | {"hops": 1, "pe_dim": 0, "baselines": False, "epochs": 3} | settings,
            )
        return made[key], labels

    return run_of
