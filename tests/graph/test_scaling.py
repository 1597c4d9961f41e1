"""Scaling survives outliers and large offsets, and leaves ordinary columns as they were."""

import json

import numpy as np
import pandas as pd
import pytest
import zarr
from stores import contents

import satg_scale
from satg_scale.datasets.choose import GraphArguments
from satg_scale.graph import Dataset, statistics
from satg_scale.kernels.scaling import MOMENTS, adapt_scaler, apply_scaler, summarise

pytestmark = pytest.mark.usefixtures("quick_runs")

NODES = 3000
SMALL = {"hops": 0, "pe_dim": 0, "walk_hops": 0, "label_walk_hops": 0, "epochs": 3, "width": 16}
RNG = np.random.default_rng(0)
EDGES, LABELS = RNG.integers(NODES, size=(2, 4 * NODES)), np.arange(NODES) % 3
CLEAN = RNG.normal(size=(NODES, 6)) + 3 * np.eye(6)[LABELS]
WORDS = (RNG.random((NODES, 6)) < 0.01).astype(float)


def given(reader, features, folder):
    if reader == "arrays":
        return GraphArguments(EDGES, features=features, labels=LABELS)
    if reader == "list column":
        nodes = pd.DataFrame({"id": range(NODES), "v": list(features), "label": LABELS})
        return GraphArguments(None, pd.DataFrame(EDGES.T, columns=["source", "target"]), nodes)
    features = np.asfortranarray(features) if reader == "npz by columns" else features
    np.savez(folder / "g.npz", edges=EDGES.T, node_features=features, node_labels=LABELS)
    return GraphArguments(str(folder / "g.npz"))


def root_tokens(source, out, **settings):
    satg_scale.precompute(**vars(source), out=out, engine="local", **SMALL | settings)
    return zarr.open(out / "shells.zarr", mode="r")["mean"][:, 0].astype(float)


def spoilt(features, value, rows=1):
    features = features.copy()
    features[7 : 7 + rows] = value
    return features


@pytest.mark.parametrize(
    ("reader", "clean", "value", "rows", "settings"),
    [
        ("list column", CLEAN, 999999, 1, {}),
        ("arrays", CLEAN, 1e30, 1, {}),
        ("arrays", CLEAN, 1e30, 1, {"scale_features": False}),
        ("npz", CLEAN, -3e38, 30, {}),
        ("arrays", CLEAN + 5000, 0, 3, {}),
        ("arrays", CLEAN + 1.7e9, -1, 3, {}),
        ("arrays", WORDS, 999999, 2, {}),
    ],
)
def test_outliers_leave_the_other_rows(tmp_path, reader, clean, value, rows, settings):
    sources = given("arrays", clean, tmp_path), given(reader, spoilt(clean, value, rows), tmp_path)
    wanted, found = (root_tokens(each, tmp_path / "out", **settings) for each in sources)
    np.testing.assert_allclose(found[40:], wanted[40:], atol=0.03)
    assert abs(found).max() < 20
    assert "6 feature column(s)" in Dataset.open(str(tmp_path / "out")).outlier_warnings[0]


def test_outliers_are_found_from_some_chunks_whatever_the_resources(tmp_path, monkeypatch):
    for name, value in {"_FIRST_SAMPLE_VALUES": 1, "_MOST_CHUNKS": 8, "_MOST_ROWS": 512}.items():
        monkeypatch.setattr(statistics, name, value)
    source = given("arrays", spoilt(CLEAN, 1e30), tmp_path)
    found = root_tokens(source, tmp_path / "a", workers=1, memory="64MiB")
    root_tokens(source, tmp_path / "b", workers=3)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    np.testing.assert_allclose(found[40:].std(axis=0), 1, atol=0.15)


def test_ordinary_columns_are_scaled_by_their_plain_moments(tmp_path):
    rng, shape = np.random.default_rng(1), (NODES, 20)
    rare = rng.random(shape) < np.geomspace(0.001, 0.99, 20)
    kinds = [rng.normal(size=shape), rng.lognormal(size=shape), rng.standard_t(3, shape), rare]
    kinds += [rare * rng.zipf(3, shape), rare * rng.exponential(size=shape), np.ones(shape)]
    kinds += [rng.poisson(2, shape), np.tile(np.arange(NODES)[:, None] % 2 * 1e3 + 1, 20)]
    root_tokens(given("arrays", np.hstack(kinds), tmp_path), tmp_path)
    dataset = Dataset.open(str(tmp_path))
    assert dataset.statistics == summarise(dataset.moments.load().reshape(-1, MOMENTS, 180))


@pytest.mark.parametrize("offset", [1.7e9, 1_700_000_000, 1_700_000_000_000_000_001])
def test_a_large_offset_is_taken_out_before_the_cast(tmp_path, offset):
    clean = CLEAN if isinstance(offset, float) else CLEAN.round().astype(np.int64)
    far = clean + np.array([offset] * 5 + [0])
    wanted = root_tokens(given("arrays", clean, tmp_path), tmp_path / "out")
    for reader in ("arrays", "npz", "npz by columns"):
        found = root_tokens(given(reader, far, tmp_path), tmp_path / "out")
        np.testing.assert_allclose(found, wanted, atol=0.01, err_msg=reader)


def test_a_model_carries_its_origin_and_limits_to_a_later_graph(tmp_path):
    def scores(features):
        later = satg_scale.predict(tmp_path / "run", EDGES, features=features)
        return later.metrics, later.predictions.filter(like="p_").to_numpy()

    # A panel's thresholds would answer to the rounding below.
    settings = SMALL | {"hops": 1, "epochs": 10, "panel": False}
    features = CLEAN + 1.7e9
    features[7, :3] = 1e30
    result = satg_scale.run(EDGES, tmp_path / "run", features=features, labels=LABELS, **settings)
    assert result.metrics["test"]["accuracy"] > 0.85
    trained = result.predictions.filter(like="p_").to_numpy()
    np.testing.assert_allclose(scores(features)[1], trained, atol=1e-4)

    features[:1000] = features[:1000].round(1)  # so that its origin is another
    features[9, 3:] = -1e30
    told, later = scores(features)
    assert np.quantile(abs(later - trained), 0.99) < 0.05
    assert not told["shifted_columns"] and "clipped" in told["warnings"][0]
    assert set(scores(features + np.eye(6)[0] * 9)[0]["shifted_columns"]) == {"x0"}


def test_a_model_fitted_on_plain_moments_keeps_its_scaling(tmp_path):
    features = np.hstack([spoilt(CLEAN, 999999), 1000 * CLEAN + 1.7e9])
    root_tokens(given("arrays", features, tmp_path), tmp_path)
    dataset, cast = Dataset.open(str(tmp_path)), features.astype(np.float32)
    before = {"mean": cast.mean(axis=0).tolist(), "largest": abs(cast).max(axis=0).tolist()}
    saved = {"centre": before["mean"], "scale": cast.std(axis=0).tolist()}
    carried = json.loads(json.dumps(adapt_scaler(saved, before, dataset.statistics)))
    assert {"shift", "low"} <= carried.keys()
    found = apply_scaler(dataset.features.load(), carried)
    np.testing.assert_array_equal(found, apply_scaler(cast, saved))
