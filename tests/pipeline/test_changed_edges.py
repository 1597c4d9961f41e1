"""A folder's model and results follow edges that change only in direction."""

import numpy as np
import pandas as pd
import pytest

import satg_scale

pytestmark = pytest.mark.usefixtures("quick_runs")

# The nodes of class 0 send every edge, and those of class 1 receive them.
ENDS = np.random.default_rng(0).integers(100, size=(2, 600)) * 2 + [[0], [1]]
EDGES = pd.DataFrame({"source": ENDS[0], "target": ENDS[1]})
REVERSED = pd.DataFrame({"source": ENDS[1], "target": ENDS[0]})
NODES = pd.DataFrame({"id": range(200), "label": np.arange(200) % 2})
BRIEF = {"nodes": NODES, "directed": True, "pe_dim": 0, "label_walk_hops": 0, "epochs": 5}


def test_the_model_is_trained_again(tmp_path):
    for edges in (EDGES, REVERSED):
        assert satg_scale.run(edges=edges, out=tmp_path, **BRIEF).metrics["test"]["accuracy"] > 0.9


def test_the_results_of_links_are_withdrawn(tmp_path):
    links = {"task": "link", "directed": True, "epochs": 1, "out": tmp_path}
    satg_scale.run(edges=EDGES, **links)
    satg_scale.precompute(edges=EDGES, **links)
    assert (tmp_path / "metrics.json").exists()
    satg_scale.precompute(edges=REVERSED, **links)
    assert not (tmp_path / "metrics.json").exists()


def test_tokens_for_nodes_leave_those_that_a_run_of_links_relies_on(tmp_path):
    store, run = tmp_path / "store", tmp_path / "run"
    satg_scale.precompute(edges=EDGES, out=store, task="link", directed=True, bipartite="no")
    satg_scale.train(store, run, epochs=1)
    before = satg_scale.explain(run, 0)
    satg_scale.precompute(edges=EDGES, out=store, directed=True, pe_dim=0, bipartite="no")
    assert satg_scale.explain(run, 0) == before
