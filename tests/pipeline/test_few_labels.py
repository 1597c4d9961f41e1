"""Labels that are few, and far from the nodes to score."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from graphs import adjacency, communities, undirected
from scipy.sparse.csgraph import dijkstra
from sklearn.linear_model import LogisticRegression
from stores import contents

import satg_scale
from satg_scale import InputError
from satg_scale.graph.reach import Reach, resample

pytestmark = pytest.mark.usefixtures("quick_runs")

QUICK = {"epochs": 12, "width": 16, "heads": 2, "pe_rounds": 1, "precision": "float32"}


@pytest.fixture(scope="module")
def far():
    """Thirty strips of one class each. Labels lie at one end, and validation beside them."""
    random, nodes = np.random.default_rng(0), np.arange(1800)
    place, labels = nodes % 60, nodes // 60 % 3
    edges = np.vstack([np.c_[nodes, nodes + gap][place + gap < 60] for gap in (1, 2, 3)])
    columns = random.normal(size=(1800, 6)) + 0.5 * np.eye(3, 6)[labels]
    split = np.select([place < 4, place < 13], ["train", "valid"], "test")
    noisy = np.where(random.random(1800) < 0.05, random.integers(3, size=1800), labels)
    table = pd.DataFrame(columns).add_prefix("x").assign(id=nodes, label=noisy, split=split)
    return {"edges": pd.DataFrame(edges, columns=["source", "target"]), "nodes": table}


@pytest.fixture(scope="module")
def run(far, tmp_path_factory):
    return satg_scale.run(**far, out=tmp_path_factory.mktemp("far"), reasons=2, **QUICK)


def hops_of(far):
    matrix = undirected(adjacency(far["edges"], 1800))
    train = np.flatnonzero(far["nodes"]["split"] == "train")
    return dijkstra(matrix, indices=train, min_only=True, unweighted=True)


def test_the_depth_follows_the_distance_from_the_labels(far, run):
    hops = hops_of(far)[far["nodes"]["split"] == "test"]
    shares = run.metrics["reweighted"]["scored_by_distance"]
    assert (shares["4"], shares["farther"]) == (np.mean(hops == 4), np.mean(hops > 16))
    assert run.metrics["reweighted"]["unvalidated"] == pytest.approx(1)
    assert "distances that validation lacks" in Path(run, "report.html").read_text()
    suited = run.metrics["suited"]
    assert suited["label_diffusion_hops"] == suited["smoothing_hops"] == 16
    graph, features, labels = communities(300)
    near = satg_scale.run(graph, features=features, labels=labels, **QUICK).metrics
    assert near["suited"]["label_diffusion_hops"] == 4
    assert not {"smoothing_hops", "self_training", "reweighted"} & {*near["suited"], *near}


def test_far_nodes_gain_from_it(far, run):
    off = dict.fromkeys(["label_diffusion_hops", "diffusion_hops", "smoothing_hops"], 0)
    plain = satg_scale.run(**far, self_training=0, **off, **QUICK).metrics
    assert run.metrics["test"]["accuracy"] > plain["test"]["accuracy"] + 0.05


def test_the_metric_is_given_by_distance_and_degree(far, run):
    nodes, metrics = far["nodes"], run.metrics
    right = (run.predictions["prediction"] == nodes["label"])[nodes["split"] == "test"]
    bands = pd.cut(hops_of(far)[right.index], [3, 4, 16, 99], labels=["4", "5 to 16", "farther"])
    expected = right.groupby(bands, observed=True).mean().to_dict()
    assert {each["hops"]: each["accuracy"] for each in metrics["by_distance"]} == expected
    near, _, beyond = (each["propagation"]["accuracy"] for each in metrics["by_distance"])
    assert near > 0.85 and beyond < 0.5
    degree = undirected(adjacency(far["edges"], 1800)).sum(axis=1)[right.index]
    for each in metrics["by_degree"]:
        assert (
            each["accuracy"] == right[(degree >= each["least"]) & (degree <= each["most"])].mean()
        )


def test_the_weights_are_those_of_a_logistic_regression():
    random = np.random.default_rng(0)
    scored = np.zeros((18, 32), int)
    scored[1:4, 1:4] = [[900, 500, 100], [2000, 700, 100], [1500, 200, 20]]
    bands, octaves = random.choice(3, 900, p=[0.7, 0.2, 0.1]), random.integers(1, 4, 900)
    weights = Reach(None, scored, 32 * bands + octaves).weights
    cells = np.vstack([np.c_[bands + 1, octaves], np.argwhere(scored)])
    design = np.hstack([np.eye(4)[column] for column in cells.T])
    counts = np.r_[np.ones(900), scored[scored > 0]]
    model = LogisticRegression(C=1 / 3).fit(design, np.arange(909) >= 900, counts)
    expected = np.exp(model.decision_function(design[:900]))
    np.testing.assert_allclose(weights, expected / expected.mean(), rtol=0.03)
    assert abs(np.bincount(resample(weights, 900), minlength=900) - weights).max() < 1

    alike = np.argwhere(scored)[random.choice(9, 900, p=scored[scored > 0] / scored.sum())]
    assert Reach(None, scored, 32 * (alike[:, 0] - 1) + alike[:, 1]).weights is None


@pytest.fixture(scope="module")
def smoothed(far, tmp_path_factory):
    """A model that sees no neighbour, so that smoothing has everything to give."""
    blind = {"hops": 0, "walk_hops": 0, "label_walk_hops": 0, "pe_dim": 0, "self_training": 0}
    chosen = {**far, **QUICK, **blind, "reasons": 2, "out": tmp_path_factory.mktemp("smoothed")}
    return satg_scale.run(**chosen), chosen


def test_smoothing_is_kept_where_it_helps(far, smoothed):
    result, chosen = smoothed
    plain = satg_scale.run(**chosen | {"smoothing_hops": 0, "out": None})
    assert result.metrics["training"]["smoothing_share"] > 0.5
    assert result.metrics["test"]["accuracy"] > plain.metrics["test"]["accuracy"] + 0.1
    assert result.predictions["reasons"].str[0].str.contains("nearby nodes").mean() > 0.5
    assert result.predictions["reasons"].str[1].str.contains("`x").mean() > 0.5
    before = contents(chosen["out"])
    assert satg_scale.run(**chosen).metrics == result.metrics
    assert contents(chosen["out"]) == before


def test_a_later_graph_is_smoothed_alike_whichever_nodes_are_asked_for(far, smoothed, tmp_path):
    result, scores = smoothed[0], ["p_0", "p_1", "p_2"]
    (tmp_path / "ids.txt").write_text("40\n1000\n")
    some = satg_scale.predict(result, **far, score=tmp_path / "ids.txt").predictions
    np.testing.assert_allclose(some[scores], result.predictions.loc[[40, 1000], scores], atol=1e-4)
    for graph in ({}, far):
        explained = satg_scale.explain(result, 40, **graph)
        assert explained["probability"] == pytest.approx(some[scores].iloc[0].max(), abs=1e-4)
        assert explained["tokens"][-1]["token"] == "smoothed outputs"
        assert explained["tokens"][-1]["change"] < 0


def test_smoothing_scales_no_number_by_a_degree():
    hubs = np.arange(1200) // 300 * 300
    amount = np.array([20.5, 1.5, 3.5, 9.5]).repeat(300)
    hint = amount + np.random.default_rng(0).normal(0, 6, 1200)
    given = {"features": hint[:, None], "labels": amount, "task": "regress", "smoothing_hops": 6}
    given |= {"hops": 0, "walk_hops": 0, "label_walk_hops": 0, "pe_dim": 0, **QUICK}
    result = satg_scale.run(adjacency(np.c_[range(1200), hubs], 1200), **given)
    assert result.metrics["training"]["smoothing_share"] > 0.5
    predicted = result.predictions["prediction"]
    assert predicted[0] == pytest.approx(predicted[1:300].mean(), rel=0.1)


def test_smoothing_is_dropped_where_neighbours_differ(far, smoothed):
    labels = np.random.default_rng(0).integers(3, size=1800)
    noise = np.random.default_rng(1).normal(size=(1800, 3))
    nodes = far["nodes"].assign(label=labels)
    nodes[["x0", "x1", "x2"]] = noise + 2 * np.eye(3)[labels]
    result = satg_scale.run(**smoothed[1] | {"nodes": nodes, "out": None})
    assert result.metrics["training"]["smoothing_share"] < 0.3
    assert result.metrics["test"]["accuracy"] > 0.75


def test_numbers_are_diffused_and_smoothed_too(far):
    nodes = far["nodes"].assign(label=far["nodes"]["id"] // 60 % 3 * 1.5 + far["nodes"]["x5"] / 9)
    metrics = satg_scale.run(edges=far["edges"], nodes=nodes, task="regress", **QUICK).metrics
    assert "smoothing_share" in metrics["training"]
    assert metrics["propagation"]["valid"]["r2"] > 0.9
    with pytest.raises(InputError, match="--self-training is for classes"):
        satg_scale.run(edges=far["edges"], nodes=nodes, task="regress", self_training=1)


def test_self_training_reads_no_test_label(far, run):
    (only_round,) = run.metrics["training"]["self_training"]
    assert 0 < only_round["nodes"] <= run.metrics["test"]["nodes"]
    nodes = far["nodes"].copy()
    nodes.loc[nodes["split"] == "test", "label"] = np.arange(1410) % 3
    other = satg_scale.run(edges=far["edges"], nodes=nodes, reasons=2, **QUICK)
    assert other.predictions.equals(run.predictions)


def test_a_baseline_that_clearly_wins_is_blended_in():
    graph, features, labels = communities(900)
    hobbled = {"learning_rate": 1e-8, "panel": False, "blend_baselines": True, **QUICK}
    result = satg_scale.run(graph, features=features, labels=labels, **hobbled)
    metrics = result.metrics
    for name in ("trees", "baseline", "propagation"):
        assert metrics["test"]["intervals"]["accuracy"][1] >= metrics[name]["test"]["accuracy"]
    later = satg_scale.predict(result, graph, features=features).predictions
    np.testing.assert_allclose(later["p_0"], result.predictions["p_0"], atol=1e-4)
    assert satg_scale.explain(result, 5)["reasons"]


@pytest.mark.parametrize("head", ["transformer", "trees"])
def test_a_region_without_labels_is_as_right_as_without_label_tokens(head):
    random, nodes, labelled = np.random.default_rng(0), np.arange(3000), 2400
    classes, sources = nodes % 4, nodes.repeat(5)
    first, size = np.where(sources < labelled, [[0], [labelled]], [[labelled], [600]])
    targets = first + 4 * random.integers(size // 4) + sources % 4
    features = (random.normal(size=(3000, 8)) + 0.7 * np.eye(4, 8)[classes]).astype("f4")
    given = {"features": features, "labels": np.where(nodes < labelled, classes, np.nan)}
    given |= {"head": head, "source": adjacency(np.c_[sources, targets], 3000)}

    def in_region(**settings):
        predicted = satg_scale.run(**given, **settings).predictions["prediction"]
        return np.mean(predicted[labelled:] == classes[labelled:])

    assert in_region() > in_region(label_walk_hops=0, pe_dim=0) - 0.015
