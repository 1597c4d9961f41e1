"""Diffusion, against sums of matrix powers."""

import numpy as np
import pytest
import zarr
from graphs import TOKENS_ONLY, adjacency, communities, run_on, undirected
from hypothesis import given
from hypothesis import strategies as st

from satg_scale.kernels import diffusion
from satg_scale.kernels.hashing import draws

pytestmark = pytest.mark.usefixtures("quick_runs")


def walked_labels(matrix, vectors, hops):
    """Return the decayed sums of the labels that walks meet, and in a last column their number."""
    step = undirected(matrix).toarray()
    step /= np.maximum(step.sum(axis=1, keepdims=True), 1)
    return sum(np.linalg.matrix_power(0.85 * step, k) @ vectors for k in range(1, hops + 1))


def stored_and_expected(out, matrix, table, vectors, hops):
    folds = draws(zarr.open(out / "nodes.zarr/keys")[:], "fold", 0).view("i8") % 4
    folds = np.where(table["split"] == "train", folds, -1)
    expected = np.zeros((len(folds), vectors.shape[1] + 1))
    for hidden in range(-1, 4):
        visible = np.c_[vectors, np.ones(len(folds))] * ((folds >= 0) & (folds != hidden))[:, None]
        sums = walked_labels(matrix, visible, hops) * (1 if hidden < 0 else 4 / 3)
        expected[folds == hidden] = sums[folds == hidden]
    stored = zarr.open(out / "label-diffusion.zarr")
    np.testing.assert_allclose(stored["count"][:, 0], 1e6 * expected[:, -1], rtol=1e-4)
    return stored["mean"][:, 0], expected[:, :-1] / np.maximum(expected[:, -1:], 1e-300)


def test_three_classes_are_diffused_exactly_however_faint(tmp_path):
    path = np.arange(299)
    matrix = adjacency(np.c_[path, path + 1], 320)  # The last nodes have no edges.
    labels = np.where(np.arange(320) < 60, np.arange(320) % 3, np.nan)
    chosen = {"label_diffusion_hops": 40, "smoothing_hops": 0, "self_training": 0, **TOKENS_ONLY}
    _, table = run_on(tmp_path, matrix, None, labels, **chosen)
    stored, expected = stored_and_expected(tmp_path, matrix, table, labels[:, None] == range(3), 40)
    np.testing.assert_allclose(stored, expected, atol=0.03)
    assert stored[90].sum() > 0.95  # A walk gets there about once in ten thousand million.
    assert not stored[101:].any()


def test_among_many_classes_the_likeliest_is_kept(tmp_path):
    matrix, features, labels = communities(900, classes=30)
    _, table = run_on(tmp_path, matrix, features, labels, label_diffusion_hops=6, **TOKENS_ONLY)
    stored, expected = stored_and_expected(tmp_path, matrix, table, np.eye(30)[labels], 6)
    assert np.mean(stored.argmax(axis=1) == expected.argmax(axis=1)) > 0.98
    assert (stored <= expected + 0.01).all()
    assert np.count_nonzero(stored, axis=1).max() <= 12


def test_several_labels_are_diffused_as_vectors(tmp_path):
    matrix, features, _ = communities(300)
    labels = (features[:, :3] > 0.3).astype(int)
    chosen = {"task": "multilabel", "label_diffusion_hops": 5, **TOKENS_ONLY}
    metrics, table = run_on(tmp_path, matrix, features, labels, **chosen)
    np.testing.assert_allclose(*stored_and_expected(tmp_path, matrix, table, labels, 5), atol=0.01)
    assert metrics["propagation"]["test"]["micro_f1"] > 0.5


def test_features_are_diffused_by_personalised_pagerank(tmp_path):
    matrix, features, labels = communities(300)
    run_on(tmp_path, matrix, features, labels, diffusion_hops=7, **TOKENS_ONLY)
    looped = undirected(matrix).toarray() + np.eye(300)
    step = looped / np.sqrt(np.outer(looped.sum(1), looped.sum(1)))
    shares = [0.1 * 0.9**k for k in range(6)] + [0.9**6]
    blend = sum(share * np.linalg.matrix_power(step, k) for k, share in enumerate(shares, 1))
    expected = blend @ zarr.open(tmp_path / "shells.zarr/mean")[:, 0]
    np.testing.assert_allclose(
        zarr.open(tmp_path / "diffusion.zarr/mean")[:, 0], expected, atol=3e-3
    )


def test_ties_favour_no_label():
    rows = diffusion.truncate(np.ones((3000, 6)), draws(np.arange(3000, dtype=np.uint64), "key"))
    kept, _ = diffusion.expand(rows[:, None], np.full(3000, -1), 6)
    np.testing.assert_allclose(kept.mean(axis=0), 0.5, atol=0.1)


@given(st.integers(0, 2**32), st.integers(1, 60), st.integers(1, 25))
def test_a_step_keeps_the_three_greatest_entries_of_any_sign(seed, width, degree):
    random = np.random.default_rng(seed)
    table = diffusion.truncate(random.normal(size=(40, width)), np.arange(40))[:, None]
    dense, _ = diffusion.expand(table, np.full(40, -1), width)
    neighbours = random.integers(40, size=(40, degree), dtype=np.int32)
    rows = table.copy()
    diffusion.step(table, degree * np.arange(41), neighbours.ravel(), 0.5, width, rows)
    got, masses = diffusion.expand(rows, np.full(40, -1), width)
    exact = dense + 0.5 * dense[neighbours].mean(axis=1)
    np.testing.assert_allclose(masses, 1.5, rtol=1e-5)
    np.testing.assert_allclose(got[got != 0], exact[got != 0], rtol=0.005, atol=1e-6)
    greatest = [np.sort(abs(each))[:, -3:] for each in (got, exact)]
    np.testing.assert_allclose(*greatest, rtol=0.005, atol=1e-6)
