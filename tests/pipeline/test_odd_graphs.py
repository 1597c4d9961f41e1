"""Graphs that break similar tools, through the whole pipeline."""

import numpy as np
import pandas as pd
import pytest
from graphs import TOKENS_ONLY, adjacency, communities, run_on, tokens_of

import satg_scale
from satg_scale import InputError, open_tokens
from satg_scale.cli import main

pytestmark = pytest.mark.usefixtures("quick_runs")


def test_repeats_and_loops_over_two_files_become_one_edge(tmp_path, capsys):
    (tmp_path / "1.csv").write_text("source,target\na,b\na,b\na,a\n")
    (tmp_path / "2.csv").write_text("source,target\na,b\nb,a\n")
    files = [f"--edges={tmp_path / name}" for name in ("1.csv", "2.csv")]
    assert main(["precompute", *files, f"--out={tmp_path / 'out'}"]) == 0
    said = capsys.readouterr().out
    assert "2 nodes, 1 edges" in said and "Merged 3 " in said and "dropped 1 self-loop" in said
    assert open_tokens(tmp_path / "out").shells(["a"])[1].tolist() == [[1, 1, 0, 0, 0]]


@pytest.mark.parametrize("edges", [[(0, 1)], []])
def test_five_nodes_get_five_finite_scores(tmp_path, capsys, edges):
    labels = [0, 1, 0, 1, 0]
    _, table = run_on(tmp_path, adjacency(edges, 5), np.eye(5), labels)
    assert len(table) == 5 and np.isfinite(table[["p_0", "p_1"]].to_numpy()).all()
    assert ("has no edges" in capsys.readouterr().err) == (not edges)


def test_edges_whose_32_bit_keys_would_collide_both_survive(tmp_path):
    edges = np.array([[0, 32_768], [5, 5]], np.int32)
    satg_scale.precompute(
        edges, tmp_path, features=np.ones((131_072, 1)), hops=1, pe_dim=0, engine="local"
    )
    assert open_tokens(tmp_path).shells([0, 5, 32_768])[1][:, 1].tolist() == [1, 2, 1]


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_features_near_a_million_do_not_overflow(tmp_path, preset):
    matrix, features, labels = communities(200)
    _, table = run_on(tmp_path, matrix, 1e6 + 1e4 * features, labels, preset=preset)
    mean, _ = open_tokens(tmp_path).shells(range(200))
    assert np.corrcoef(mean[:, 0, 0], features[:, 0])[0, 1] > 0.999
    assert np.isfinite(mean).all() and np.isfinite(table["p_0"]).all()


def test_scaling_keeps_sparse_columns_sparse_and_the_paper_keeps_raw_values(tmp_path):
    matrix, features, _ = communities(600, width=2)
    features[:, 1] = 7 * (features[:, 1] > 1.5)
    scaled = tokens_of(tmp_path, matrix, features, pe_dim=0, hops=0)[0][:, 0]
    np.testing.assert_allclose([scaled[:, 0].mean(), scaled[:, 0].std()], [0, 1], atol=1e-3)
    np.testing.assert_array_equal(scaled[:, 1], features[:, 1] / 7)
    raw = tokens_of(tmp_path, matrix, features, pe_dim=0, hops=0, preset="paper")[0][:, 0]
    np.testing.assert_array_equal(raw, features.astype(np.float16))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_feature_that_is_not_finite_is_named(tmp_path, value):
    matrix, features, labels = communities(600)
    features[300, 6] = value
    with pytest.raises(InputError, match=rf"column '\w*6' holds {value} in row 300"):
        run_on(tmp_path, matrix, features, labels)
    with pytest.raises(InputError, match=r"has no satg\.json"):
        open_tokens(tmp_path)


def test_a_graph_without_features_runs_on_encodings_and_counts(tmp_path):
    matrix, _, labels = communities(200)
    metrics, table = run_on(tmp_path, matrix, None, labels)
    assert metrics["graph"]["features"] == 0 and np.isfinite(table["p_0"]).all()
    with pytest.raises(InputError, match="--pe-dim"):
        run_on(tmp_path, matrix, None, labels, pe_dim=0)


def test_missing_labels_are_scored_and_classes_come_back_as_given(tmp_path):
    matrix, features, codes = communities(200)
    labels = np.array([1.0, 5.0, np.nan])[codes][:, None]
    _, table = run_on(tmp_path, matrix, features, labels)
    assert set(table["prediction"]) <= {1, 5} and list(table.columns[3:]) == ["p_1", "p_5"]
    assert ((table["split"] == "none") == (codes == 2)).all()


def test_a_graph_without_labels_has_tokens_but_cannot_train(tmp_path):
    tokens_of(tmp_path, communities(50)[0], pe_rounds=0)
    with pytest.raises(InputError, match="has no labels"):
        satg_scale.train(tmp_path)


def test_every_reader_and_row_order_gives_the_same_tokens_and_split(tmp_path):
    matrix, features, labels = communities(600)
    edges = np.array(matrix.nonzero()).T
    np.savez(tmp_path / "graph.npz", edges=edges, node_features=features, node_labels=labels)
    nodes = pd.DataFrame(features).add_prefix("x").assign(id=range(600), label=labels)
    nodes.sample(frac=1, random_state=0).to_csv(tmp_path / "nodes.csv", index=False)
    flipped = pd.DataFrame(edges[:, ::-1], columns=["source", "target"]).sample(
        frac=1, random_state=1
    )
    flipped.to_csv(tmp_path / "edges.csv", index=False)

    results = []
    for given in (
        {"source": matrix, "features": features, "labels": labels},
        {"source": tmp_path / "graph.npz"},
        {"edges": tmp_path / "edges.csv", "nodes": tmp_path / "nodes.csv"},
    ):
        out = satg_scale.run(**given, pe_rounds=2, shells="sketch", **TOKENS_ONLY)
        split = out.predictions["split"]
        results.append([*open_tokens(out).shells(range(600)), split])
    for other in results[1:]:
        for first, second in zip(results[0], other, strict=True):
            np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("test", "message"), [([2, 9], r"1 id\(s\) twice: 2"), ([9, 777], r"not in the graph: '777'")]
)
def test_a_split_with_a_repeated_or_unknown_id_is_refused(tmp_path, test, message):
    np.savez(tmp_path / "split.npz", train=[0, 1, 2], valid=[3, 4], test=test)
    with pytest.raises(InputError, match=message):
        run_on(tmp_path / "out", *communities(50), split=tmp_path / "split.npz")
    assert not (tmp_path / "out/metrics.json").exists()
