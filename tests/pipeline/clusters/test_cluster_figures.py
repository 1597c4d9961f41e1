import networkx as nx
import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, confusion_matrix, normalized_mutual_info_score

from satg_scale.kernels.kmeans import kmeans, nearest, principal_axes, refine
from satg_scale.models import PredictOptions
from satg_scale.pipeline.nodes.sequences import stored_sequences
from satg_scale.pipeline.stored_run import StoredRun
from satg_scale.tasks.clustering import cluster_metrics


def test_a_run_agrees_with_networkx_and_scikit_learn(found, tables):
    table, metrics = found.predictions.merge(tables["nodes"]), found.metrics
    graph = nx.from_pandas_edgelist(tables["edges"])
    graph.add_nodes_from(table["id"])
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    groups = [set(each["id"]) for _, each in table.groupby("cluster")]
    pair = table["label"], table["cluster"]
    assert metrics["modularity"] == pytest.approx(nx.community.modularity(graph, groups))
    assert metrics["nmi"] == pytest.approx(normalized_mutual_info_score(*pair))
    assert metrics["ari"] == pytest.approx(adjusted_rand_score(*pair))
    for each, own in zip(metrics["clusters"], groups, strict=True):
        assert (each["nodes"], each["edges_out"]) == (len(own), nx.cut_size(graph, own))
        assert each["edges_within"] == graph.subgraph(own).number_of_edges()
        for link in each["links"]:
            assert link["edges"] == nx.cut_size(graph, own, groups[link["cluster"]])


@pytest.mark.parametrize(
    "pair",
    [([0, 0], [0, 0]), ([0, 1], [0, 1]), ([0, 0, 1], [0, 0, 0]), ([0, 0, 1, 1], [0, 1, 0, 1])],
)
def test_degenerate_agreements_are_those_of_scikit_learn(pair):
    found = cluster_metrics(np.zeros((2, 2), int), confusion_matrix(*pair, labels=[0, 1]))
    assert found["modularity"] is None
    assert found["nmi"] == pytest.approx(normalized_mutual_info_score(*pair))
    assert found["ari"] == pytest.approx(adjusted_rand_score(*pair))


def test_intervals_are_as_wide_as_fresh_samples_spread():
    random, shares = np.random.default_rng(0), np.triu(1 + 6 * np.eye(4)).ravel()
    tables = random.multinomial(2000, shares / shares.sum(), 100).reshape(-1, 4, 4)
    found = [cluster_metrics(table, table) for table in tables]
    for name in ("modularity", "nmi", "ari"):
        half = np.mean([np.ptp(each["intervals"][name]) / 2 for each in found])
        assert half == pytest.approx(1.96 * np.std([each[name] for each in found]), rel=0.2)


def test_the_kernels_match_exact_axes_and_scikit_learn():
    random = np.random.default_rng(0)
    rows = (random.normal(size=(1500, 60)) * 0.8 ** np.arange(60)).astype("f4")
    _, values, exact = np.linalg.svd(rows, full_matrices=False)
    axes, deviations = principal_axes(rows, 5, random)
    np.testing.assert_allclose(abs(exact[:5] @ axes), np.eye(5), atol=1e-3)
    np.testing.assert_allclose(deviations, values[:5] / np.sqrt(1500), rtol=1e-4)
    total = nearest(rows, kmeans(rows, 6, 10, random))[1].sum()
    assert total < 1.01 * KMeans(6, n_init=10, random_state=0).fit(rows).inertia_


def test_refining_parts_long_clusters():
    random, truth = np.random.default_rng(0), np.arange(1000) % 2
    points = (random.normal(size=(1000, 2)) * [3, 0.2] + truth[:, None] * [4, 2]).astype("f4")
    codes = nearest(points, kmeans(points, 2, 3, random))[0]
    rounding, centroids = refine(points, codes, 2)
    assert adjusted_rand_score(truth, codes) < 0.5
    assert adjusted_rand_score(truth, nearest(points @ rounding, centroids)[0]) > 0.99


def test_the_columns_shares_add_up(found):
    run = StoredRun.open(found.folder)
    head, rows = run.model.head, stored_sequences(run).read(0)
    clusters, _, points = head.predict(rows, PredictOptions(embeddings=True))
    centroids = head.geometry.centroids[clusters[:, 0].astype(int)]
    totals = head.evidence(rows).sum(axis=1)
    np.testing.assert_allclose(totals, (points * centroids).sum(axis=1), atol=1e-4)
