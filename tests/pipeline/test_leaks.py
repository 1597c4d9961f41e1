"""No preset lets a label reach a score that it is judged by."""

import numpy as np
import pytest
import zarr
from graphs import communities, run_on

from satg_scale.kernels.hashing import draws
from satg_scale.settings import Settings
from satg_scale.settings.presets import PRESETS

NODES, CLASSES = 240, 3
TRAIN, VALID, TEST = np.split(np.random.default_rng(0).permutation(NODES), [140, 190])

RECIPES = {name: {"preset": name} for name in PRESETS} | {"label shells": {"label_shells": True}}
every_recipe = pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)


@pytest.fixture
def split(tmp_path):
    np.savez(tmp_path / "split.npz", train=TRAIN, valid=VALID, test=TEST)
    return tmp_path / "split.npz"


def changed(labels, nodes):
    labels = labels.copy()
    labels[nodes] = (labels[nodes] + 1) % CLASSES
    return labels


def stored_tokens(out):
    """Every array of tokens in a run's folder."""
    folders = [*out.glob("*shells.zarr"), *out.glob("*walks.zarr"), *out.glob("*rounds.zarr")]
    paths = [path for folder in folders for path in (folder / "mean", folder / "count")]
    return {str(p.relative_to(out)): zarr.open_array(p)[:] for p in paths if p.exists()}


@every_recipe
def test_test_labels_change_no_prediction(local, tmp_path, split, recipe):
    graph, features, labels = communities(NODES)
    (first, before), (second, after) = (
        run_on(local, tmp_path / name, graph, features, each, split=split, **recipe)
        for name, each in (("true", labels), ("changed", changed(labels, TEST)))
    )
    assert first["test"]["loss"] != second["test"]["loss"]
    assert before.equals(after)


@every_recipe
@pytest.mark.parametrize("shells", ["exact", "sketch"])
def test_a_folds_labels_change_none_of_its_tokens(local, tmp_path, split, recipe, shells):
    graph, features, labels = communities(NODES)
    given = {**recipe, "split": split, "shells": shells, "epochs": 1}
    settings = Settings.of(**given)
    run_on(local, tmp_path, graph, features, labels, **given)
    before = stored_tokens(tmp_path)

    keys = zarr.open_array(tmp_path / "nodes.zarr/keys")[:]
    folds = draws(keys, "fold", settings.tokens.token_seed) % settings.train.label_folds
    fold = TRAIN[folds[TRAIN] == folds[TRAIN[0]]]
    run_on(local, tmp_path, graph, features, changed(labels, fold), **given)
    after = stored_tokens(tmp_path)

    assert "shells.zarr/mean" in before
    for name, tokens in before.items():
        np.testing.assert_array_equal(tokens[fold], after[name][fold], name)
        others_see_it = not np.array_equal(tokens, after[name])
        assert others_see_it == (name.startswith("label") and name.endswith("mean")), name


@every_recipe
def test_random_labels_score_at_chance(local, tmp_path, recipe):
    graph, features, _ = communities(1500)
    labels = np.random.default_rng(1).integers(CLASSES, size=1500)
    given = {**recipe, "split": "0.4,0.2,0.4", "epochs": 15, "learning_rate": 0.02}
    metrics, _ = run_on(local, tmp_path, graph, features, labels, **given)
    # Validation chose the epoch and a blend of many members, so it may stray further.
    for part, most in (("valid", 5), ("test", 3.5)):
        deviation = np.sqrt((CLASSES - 1) / CLASSES**2 / metrics[part]["nodes"])
        assert abs(metrics[part]["accuracy"] - 1 / CLASSES) < most * deviation
    # A label that leaked into its own tokens would be learnt, and show here first.
    assert metrics["training"]["history"][-1]["train_loss"] > 0.8 * np.log(CLASSES)


def test_repeats_are_the_runs_of_their_seeds(local, tmp_path):
    graph = communities(NODES)
    repeated, _ = run_on(local, tmp_path / "repeated", *graph, seed=4, repeats=3)
    alone = [run_on(local, tmp_path / "alone", *graph, seed=seed)[0] for seed in (4, 5, 6)]
    scores = [metrics["test"]["accuracy"] for metrics in alone]
    assert len(set(scores)) > 1
    assert repeated["repeats"]["seeds"] == [4, 5, 6]
    assert repeated["repeats"]["test"]["accuracy"] == {
        "mean": pytest.approx(np.mean(scores)),
        "std": pytest.approx(np.std(scores, ddof=1)),
        "values": scores,
    }
