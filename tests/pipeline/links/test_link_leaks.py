"""No link is seen by the inputs that it is predicted from."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from link_helpers import both_ways, circles, ends, held_out, listed, node_table, run

from satg_scale.graph.candidates import CandidateWalker

pytestmark = pytest.mark.usefixtures("quick_runs")

AT_RANDOM = {"split": "0.7,0.1,0.2"}
BY_TIME = {"time_column": "day", "split": "time:60,80", "static": True}
SPLITS = [AT_RANDOM, AT_RANDOM | {"directed": True}, BY_TIME]


def weights(result):
    return Path(result, "model/weights.safetensors").read_bytes()


def without(edges, pairs):
    return edges[[pair not in pairs for pair in zip(edges.source, edges.target, strict=True)]]


def test_the_split_ignores_order_repeats_and_direction(tmp_path):
    edges = ends(circles())
    turned = edges.rename(columns={"source": "target", "target": "source"})
    again = pd.concat([turned, edges[::3]]).sample(frac=1, random_state=0)
    one, other, reseeded = (
        [
            listed(each.view.targets)
            for each in held_out(tmp_path / name, {"edges": table}, seed=seed)
        ]
        for name, table, seed in (("a", edges, 0), ("b", again, 0), ("c", edges, 1))
    )
    assert one == other != reseeded
    assert set().union(*one) == both_ways(edges) and sum(map(len, one)) == len(both_ways(edges))
    shares = np.array([len(each) for each in one[-2:]]) / len(both_ways(edges))
    assert shares == pytest.approx([0.1, 0.2], abs=0.04)


@pytest.mark.parametrize("chosen", SPLITS)
def test_a_view_shows_no_target_and_nothing_later(tmp_path, chosen):
    edges = circles()
    views = [each.view for each in held_out(tmp_path, {"edges": edges}, **chosen)]
    valid, test = (both_ways(list(listed(view.targets))) for view in views[-2:])
    for view in views:
        shown = listed(view.graph)
        assert shown.isdisjoint(both_ways(list(listed(view.targets))) | test)
        assert view is views[-1] or shown.isdisjoint(valid)
    assert listed(views[-1].graph) == both_ways(ends(edges)) - test
    if chosen is BY_TIME:
        assert listed(views[-2].graph) == both_ways(ends(edges[edges.day < 60]))
        for view in views[:-2]:
            begins = edges.day.drop(without(edges, listed(view.targets)).index).min()
            assert listed(view.graph) <= both_ways(ends(edges[edges.day < begins]))


@pytest.mark.parametrize("chosen", SPLITS[:2])
def test_a_training_link_has_the_row_that_it_would_have_if_it_were_none(tmp_path, chosen):
    given = {"edges": ends(circles()), "nodes": node_table()}
    fold = held_out(tmp_path / "with", given, **chosen)[0]
    links = np.array(sorted(listed(fold.view.targets)))
    given["edges"] = without(given["edges"], both_ways(links))
    bare = held_out(tmp_path / "without", given, **chosen)[0]
    one, other = (
        each.rows(links, CandidateWalker.of(each.view, 2**30))[0] for each in (fold, bare)
    )
    assert not listed(bare.view.targets) and np.array_equal(one, other)


@pytest.mark.parametrize("chosen", [AT_RANDOM, BY_TIME])
def test_test_links_change_neither_the_weights_nor_validation(tmp_path, chosen):
    edges, nodes = circles(), node_table()
    test = sorted(listed(held_out(tmp_path, {"edges": edges}, **chosen)[-1].view.targets))
    fewer = without(edges, both_ways(test[::3]))
    one, other = (run(table, nodes=nodes, epochs=1, **chosen) for table in (edges, fewer))
    assert weights(one) == weights(other) and one.metrics["valid"] == other.metrics["valid"]
    assert one.metrics["test"]["links"] > other.metrics["test"]["links"]


def test_a_random_graph_scores_at_chance():
    edges = pd.DataFrame(np.random.default_rng(0).integers(1000, size=(5000, 2)))
    metrics = run(edges.set_axis(["source", "target"], axis=1), batch_size=512).metrics
    for each in (metrics, metrics["trees"]):
        assert each["test"]["roc_auc"] == pytest.approx(0.5, abs=0.04)
