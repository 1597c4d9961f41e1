"""What pairs share, their candidates and the metrics, against independent computations."""

import networkx as nx
import numpy as np
import pytest
from link_helpers import circles, ends, held_out, listed, node_table
from sklearn.metrics import roc_auc_score

from satg_scale.graph.candidates import BEAM, FAN, CandidateWalker, candidate_count
from satg_scale.graph.link_samples import draw_test_set, draw_training_set
from satg_scale.kernels import overlap
from satg_scale.kernels.csr import CSR
from satg_scale.tasks.link import ogb_metrics, ranking_metrics

NODES = 600


@pytest.fixture(scope="module")
def tokens(tmp_path_factory):
    """Of the test view of a sparse graph with a hub."""
    random = np.random.default_rng(0)
    edges = np.c_[random.integers(NODES, size=(2, 1100)), [[0] * 50, range(100, 150)]]
    given = {"source": edges, "features": random.normal(size=(NODES, 5)).astype("f4")}
    return held_out(tmp_path_factory.mktemp("links"), given, sketch_size=512)[-1]


@pytest.fixture(scope="module")
def graph(tokens):
    graph = nx.empty_graph(NODES)
    graph.add_edges_from(listed(tokens.view.graph))
    return graph


def values(tokens, pairs, topic):
    rows, _ = tokens.rows(np.array(pairs), CandidateWalker.of(tokens.view, 2**30))
    means = rows[:, tokens.layout.means[0].start : tokens.layout.means[-1].stop].view(np.float16)
    return means[:, np.array(tokens.topics) == topic].astype(float)


def test_lists_of_very_different_lengths_share_what_sets_do():
    random = np.random.default_rng(0)
    sets = [np.sort(random.choice(3000, size, replace=False)) for size in (0, 1, 7, 300, 2900)]
    bags = CSR.of(np.array([*map(len, sets)]), np.concatenate(sets).astype(np.int32))
    lists, (ones, others) = (
        overlap.WeightedLists(bags, np.empty(0, "f4")),
        np.indices((5, 5)).reshape(2, -1),
    )
    sums = overlap.common_neighbour_sums(lists, ones, lists, others, np.full(3000, 2, np.int32))
    assert sums[:, overlap.COUNT].tolist() == [len({*a} & {*b}) for a in sets for b in sets]


def test_the_baselines_are_those_of_networkx(tokens, graph):
    pairs = [(a, b) for a in range(0, NODES, 25) for b in range(NODES) if a != b]
    _, scores = tokens.rows(np.array(pairs), CandidateWalker.of(tokens.view, 2**30))
    assert scores[:, 0].tolist() == [len(nx.common_neighbors(graph, *pair)) for pair in pairs]
    expected = [score for *_, score in nx.adamic_adar_index(graph, pairs)]
    assert scores[:, 1] == pytest.approx(expected, rel=1e-5)
    assert scores[:, 2].tolist() == [
        (graph.degree[a] + 1) * (graph.degree[b] + 1) for a, b in pairs
    ]


def test_sketches_estimate_how_balls_overlap(tokens, graph):
    pairs = [(a, b) for a in range(100, 120) for b in range(120, 150)]
    balls = {n: set(nx.ego_graph(graph, n, 2)) for n in range(100, 150)}
    exact = [len(balls[a] & balls[b]) / len(balls[a] | balls[b]) for a, b in pairs]
    estimated = (values(tokens, pairs, "overlap of the neighbourhoods")[:, -1] / 3) ** 2
    assert max(exact) > 0.5 and estimated == pytest.approx(exact, abs=0.1)


def test_a_pair_and_its_reverse_have_one_row(tokens):
    pairs, walker = (
        np.random.default_rng(0).integers(NODES, size=(500, 2)),
        CandidateWalker(tokens.view.graph, 1),
    )
    assert np.array_equal(tokens.rows(pairs, walker)[0], tokens.rows(pairs[:, ::-1], walker)[0])


@pytest.mark.parametrize("memory", [2**30, 2**14])
def test_candidates_are_where_walks_likeliest_end(tokens, graph, memory):
    matrix = nx.to_numpy_array(graph)
    degree = matrix.sum(axis=1)
    step = matrix / np.maximum(degree, 1)[:, None]
    two = step @ step * (1 - np.eye(NODES))
    chances = (step + two) @ step
    pairs = CandidateWalker(tokens.view.graph, memory).candidates(
        np.arange(NODES), range(50, NODES), 10
    )
    assert degree.max() <= min(BEAM, FAN) and (pairs[:, 1] >= 50).all()
    for source in np.flatnonzero((two > 0).sum(axis=1) <= BEAM):
        found = pairs[pairs[:, 0] == source, 1]
        allowed = (matrix[source] == 0) & (np.arange(NODES) >= 50) & (np.arange(NODES) != source)
        assert len({*found}) == candidate_count(10) and allowed[found].all()
        allowed[found] = False
        walked, popular = np.sort(chances[source, found])[10], np.sort(degree[found])[-10]
        assert chances[source, allowed].max() <= walked + 1e-6 and degree[allowed].max() <= popular


def test_directions_of_common_neighbours(tmp_path):
    edges = ends(circles(each=3))
    tokens = held_out(tmp_path, {"edges": edges, "nodes": node_table()}, directed=True)[-1]
    shown, way = listed(tokens.view.graph), np.zeros((300, 300))
    for a, b in {*map(tuple, edges.to_numpy())} & shown:
        way[a, b] += 1
        way[b, a] -= 1
    pairs = [(a, b) for a in range(40) for b in range(40) if a != b]
    found = values(tokens, pairs, "directions of the common neighbours")[:, 2]
    assert np.sinh(found) == pytest.approx([way[a] @ way[b] for a, b in pairs], abs=0.02)


def test_negatives_are_no_edges_and_their_chances_are_known(tokens):
    view, links = tokens.view, tokens.links
    edges, trial = listed(view.graph) | listed(view.targets), draw_test_set(view, links, [0])
    assert 2 * len(trial.links) == len(listed(view.targets)) == 2 * len(trial.negatives)
    assert edges.isdisjoint(map(tuple, trial.negatives.tolist()))
    lesson = draw_training_set(view, links, 10**6, [0], 2**30)
    true, lift = lesson.targets[:, 0] > 0, lesson.targets[:, 1]
    assert {*map(tuple, lesson.pairs[true].tolist())} == listed(view.targets)
    assert edges.isdisjoint(map(tuple, lesson.pairs[~true].tolist()))
    assert np.exp(-lesson.prior - lift[~true]).sum() == pytest.approx(NODES**2, rel=0.06)


def test_figures_agree_with_scikit_learn_and_ogb():
    random = np.random.default_rng(0)
    true, false = (random.normal(size=400) + 1).round(1), random.normal(size=(400, 150)).round(1)
    figures = ranking_metrics(true, shared := false[:, 0])
    assert figures["roc_auc"] == pytest.approx(
        roc_auc_score(np.arange(800) < 400, [*true, *shared])
    )
    for figure, name, negatives in (
        ("hits_at_20", "ogbl-ddi", shared),
        ("hits_at_100", "ogbl-ppa", shared),
        ("mrr", "ogbl-citation2", np.tile(shared, (400, 1))),
    ):
        assert figures[figure] == pytest.approx(ogb_metrics(name, true, negatives)["ogb"]["value"])
        assert figures["intervals"][figure][0] < figures[figure] < figures["intervals"][figure][1]
    official = ogb_metrics("ogbl-citation2", true, false)["ogb"]["value"]
    assert ranking_metrics(true, false)["mrr"] == pytest.approx(official)
