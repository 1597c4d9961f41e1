"""No preset lets a label reach a score that it is judged by."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
import zarr
from graphs import BRIEF, communities, run_on

import satg_scale
from satg_scale.kernels.hashing import draws
from satg_scale.settings.presets import PRESETS

pytestmark = pytest.mark.usefixtures("quick_runs")

NODES, CLASSES = 240, 3
TRAIN, VALID, TEST = np.split(np.random.default_rng(0).permutation(NODES), [140, 190])

GRAPH, FEATURES, LABELS = communities(NODES)

RECIPES = {name: {"preset": name} for name in PRESETS}
RECIPES["label shells"] = {"label_shells": True, "shells": "exact"}
RECIPES["sketched label shells"] = {"label_shells": True, "shells": "sketch"}
RECIPES["few labels"] = {"diffusion_hops": 4, "smoothing_hops": 4, "self_training": 1}


@pytest.fixture(scope="module")
def run_with(tmp_path_factory):
    """Return a function that runs a recipe on some labels, with a fixed split."""
    split = tmp_path_factory.mktemp("split") / "split.npz"
    np.savez(split, train=TRAIN, valid=VALID, test=TEST)

    def run(recipe, labels):
        settings = BRIEF | RECIPES[recipe]
        return satg_scale.run(GRAPH, features=FEATURES, labels=labels, split=split, **settings)

    return run


@pytest.fixture(scope="module")
def true_run(run_with):
    return cache(lambda recipe: run_with(recipe, LABELS))


def changed(nodes):
    labels = LABELS.copy()
    labels[nodes] = (labels[nodes] + 1) % CLASSES
    return labels


def stored_tokens(result):
    """Return every array of tokens in a run's folder."""
    out = Path(result)
    folders = [*out.glob("*shells.zarr"), *out.glob("*walks.zarr"), *out.glob("*rounds.zarr")]
    folders += out.glob("*diffusion.zarr")
    paths = [path for folder in folders for path in (folder / "mean", folder / "count")]
    return {str(p.relative_to(out)): zarr.open_array(p)[:] for p in paths if p.exists()}


@pytest.mark.parametrize("recipe", RECIPES)
def test_test_labels_change_no_prediction(run_with, true_run, recipe):
    first, second = true_run(recipe), run_with(recipe, changed(TEST))
    assert first.metrics["test"]["loss"] != second.metrics["test"]["loss"]
    assert first.predictions.equals(second.predictions)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_folds_labels_change_none_of_its_tokens(run_with, true_run, recipe):
    first = true_run(recipe)
    settings = first.metrics["settings"]
    keys = zarr.open_array(Path(first, "nodes.zarr/keys"))[:]
    folds = draws(keys, "fold", settings["token_seed"]) % settings["label_folds"]
    fold = TRAIN[folds[TRAIN] == folds[TRAIN[0]]]
    before, after = stored_tokens(first), stored_tokens(run_with(recipe, changed(fold)))

    assert "shells.zarr/mean" in before
    for name, tokens in before.items():
        np.testing.assert_array_equal(tokens[fold], after[name][fold], name)
        others_see_it = not np.array_equal(tokens, after[name])
        assert others_see_it == (name.startswith("label") and name.endswith("mean")), name


@pytest.mark.parametrize("recipe", [*PRESETS, "label shells", "few labels"])
def test_random_labels_score_at_chance(tmp_path, recipe):
    graph, features, _ = communities(900)
    labels = np.random.default_rng(1).integers(CLASSES, size=900)
    given = {**RECIPES[recipe], "split": "0.4,0.2,0.4", "epochs": 10, "learning_rate": 0.02}
    metrics, _ = run_on(tmp_path, graph, features, labels, **given)
    # Validation chose the epoch and a blend of many members, so it may stray further.
    for part, most in (("valid", 5), ("test", 3.5)):
        deviation = np.sqrt((CLASSES - 1) / CLASSES**2 / metrics[part]["nodes"])
        assert abs(metrics[part]["accuracy"] - 1 / CLASSES) < most * deviation
    # A label that leaked into its own tokens would be learnt, and show here first.
    assert metrics["training"]["history"][-1]["train_loss"] > 0.8 * np.log(CLASSES)


def test_repeats_are_the_runs_of_their_seeds(tmp_path):
    graph = communities(NODES)
    repeated, _ = run_on(tmp_path / "repeated", *graph, seed=4, repeats=2)
    alone = [run_on(tmp_path / "alone", *graph, seed=seed)[0] for seed in (4, 5)]
    scores = [metrics["test"]["accuracy"] for metrics in alone]
    assert len(set(scores)) > 1
    assert repeated["repeats"]["seeds"] == [4, 5]
    assert repeated["repeats"]["test"]["accuracy"] == {
        "mean": pytest.approx(np.mean(scores)),
        "std": pytest.approx(np.std(scores, ddof=1)),
        "values": scores,
    }
