"""The token of lengths."""

import numpy as np
import pandas as pd
import pytest
import zarr
from graphs import TOKENS_ONLY, communities, run_on, searched, undirected

import satg_scale

pytestmark = pytest.mark.usefixtures("quick_runs")


def test_the_lengths_are_those_of_searched_shells_and_of_matrix_powers(tmp_path):
    matrix, features, labels = communities(200, width=70)
    joined = np.arange(200) != 5  # so that some shells are empty
    matrix = undirected(matrix * np.outer(joined, joined))
    run_on(tmp_path, matrix, features, labels, hops=2, pe_dim=4, **TOKENS_ONLY)
    own = zarr.open(tmp_path / "shells.zarr/mean")[:, 0].astype(float)
    looped = matrix.toarray() + np.eye(200)
    step = looped / np.sqrt(np.outer(looped.sum(axis=1), looped.sum(axis=1)))
    shells = searched(matrix, own, 2)[0][:, :3]
    tokens = np.concatenate([shells, np.stack([step @ own, step @ step @ own], axis=1)], axis=1)
    parts = (tokens[..., :70], 2), (tokens[..., :70], 1), (tokens[..., 70:], 2)
    expected = np.stack([np.linalg.norm(part, order, axis=2) for part, order in parts], axis=2)
    found = zarr.open(tmp_path / "lengths.zarr/mean")[:, 0]
    np.testing.assert_allclose(found, np.log(expected.reshape(200, -1) + 0.01), atol=0.01)


def test_it_tells_nodes_whose_neighbours_are_alike(tmp_path):
    """Each node has four leaves, with the same features or with four unlike ones."""
    random, hubs = np.random.default_rng(0), 300
    alike, values = np.arange(hubs) % 2 > 0, random.normal(size=(hubs, 5, 100))
    values[alike, 2:] = values[alike, 1:2]
    nodes = pd.DataFrame({"id": range(5 * hubs), "x": list(values.reshape(-1, 100))})
    nodes["label"] = pd.Series(np.where(alike, "alike", "unlike"), index=range(0, 5 * hubs, 5))
    edges = pd.DataFrame({"source": nodes["id"] // 5 * 5, "target": nodes["id"]})
    given = {"edges": edges, "nodes": nodes, "score": "labelled"}
    brief = {"hops": 1, "pe_dim": 0, "epochs": 15, "width": 16, "heads": 2, "precision": "float32"}
    result = satg_scale.run(out=tmp_path, reasons=1, **given | brief)
    assert result.metrics["suited"]["length_token"] and result.metrics["test"]["accuracy"] == 1
    reasons = result.predictions["reasons"].str[0]
    assert reasons.str.contains("(?:strength|amount) of the features of").mean() > 0.9
    later = satg_scale.predict(result, edges=edges, nodes=nodes).predictions.set_index("id")
    found = result.predictions.set_index("id")["p_alike"]
    np.testing.assert_allclose(later["p_alike"][found.index], found, atol=1e-4)
