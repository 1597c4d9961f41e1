"""The defaults that follow from the data."""

import numpy as np
import pandas as pd
import pytest
from graphs import BRIEF, communities, run_on

import satg_scale
from satg_scale.data.base import SPLITS, TRAIN, Metadata
from satg_scale.pipeline.defaults import Situation, apply_defaults, with_training_sizes
from satg_scale.pipeline.model import open_model
from satg_scale.settings import Settings


def settings_for(features, rows, classes=2, name="a", **chosen):
    metadata = Metadata(name=name, nodes=2 * rows, edge_rows=rows, features=["x"] * features)
    counts = np.zeros((len(SPLITS), classes), int)
    counts[TRAIN] = rows // classes
    return apply_defaults(Situation(Settings.of(**chosen), metadata, "classify", counts[TRAIN]))


@pytest.mark.parametrize(
    ("features", "rows", "classes", "panel", "rounds", "input_dropout"),
    [
        (10, 5_000, 2, True, 1, 0),
        (10, 5_000, 50, True, 0, 0),
        (1_000, 1_000, 5, True, 0, 0.25),
        (1_000, 10_000, 5, None, 0, 0.25),
        (100, 200_000, 5, None, 0, 0.1),
        (1_000, 200_000, 5, None, 0, 0.25),
    ],
)
def test_the_kind_and_size_decide(features, rows, classes, panel, rounds, input_dropout):
    train = settings_for(features, rows, classes).train
    assert (train.panel, train.label_rounds, train.input_dropout) == (panel, rounds, input_dropout)


def test_a_choice_stands_and_the_paper_s_preset_follows_no_rule():
    chosen = settings_for(10, 200_000, epochs=7, label_rounds=0, panel=False)
    assert (chosen.train.epochs, chosen.train.label_rounds, chosen.train.panel) == (7, 0, False)
    assert not {"epochs", "label_rounds", "panel"} & set(chosen.automatic())
    assert settings_for(10, 200_000, preset="paper").automatic() == {}


def test_the_report_says_what_was_chosen(tmp_path):
    metrics, _ = run_on(tmp_path, *communities(300))
    assert metrics["suited"]["panel"] and "epochs" not in metrics["suited"]
    assert {"transformer", "linear on label round 1"} <= set(metrics["training"]["blend"])
    assert "<code>label_rounds = 1</code>" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "chosen",
    [{}, {"label_rounds": 0}, {"panel_width": 256}, {"preset": "best", "blend_trees": False}],
)
def test_the_recorded_settings_give_the_same_run(chosen):
    first = settings_for(10, 5_000, **chosen)
    assert settings_for(10, 5_000, **first.recorded()).train == first.train


def test_tokens_are_pruned_only_where_accuracy_over_many_labels_is_the_aim():
    assert settings_for(100, 200_000).train.prune_tokens
    for chosen in ({"preset": "best"}, {"panel": True}, {"metric": "macro_f1"}):
        assert not settings_for(100, 200_000, **chosen).train.prune_tokens
    assert not settings_for(100, 20_000).train.prune_tokens
    metadata = Metadata(name="a", nodes=10**6, edge_rows=0, features=["x"] * 100)
    rare = np.array([199_000, 1_000])
    assert not apply_defaults(
        Situation(Settings.of(), metadata, "classify", rare)
    ).train.prune_tokens


def test_no_default_turns_on_how_many_values_a_category_has():
    graph, features, labels = communities(600)
    edges = pd.DataFrame(np.transpose(graph.nonzero()), columns=["source", "target"])
    nodes = pd.DataFrame(features).add_prefix("x").assign(id=range(600), label=labels)
    towns = [f"town {number}" for number in np.random.default_rng(0).integers(90, size=600)]
    plain, idle = (
        satg_scale.run(edges=edges, nodes=table, **BRIEF)
        for table in (nodes, nodes.assign(town=towns))
    )
    assert idle.metrics["graph"]["features"] > 64
    assert idle.metrics["suited"] == plain.metrics["suited"]
    quantities = (len(open_model(each.folder).head.architecture.numeric) for each in (plain, idle))
    assert len(set(quantities)) == 1


@pytest.mark.parametrize("features", [10, 100])
def test_more_labels_never_mean_much_less_training(features):
    sizes = np.geomspace(3_100, 10**6, 80).astype(int) // 2 * 2
    trains = [
        with_training_sizes(settings_for(features, rows), rows).train for rows in sizes.tolist()
    ]
    seen = sizes * [train.epochs for train in trains]
    assert (seen / np.maximum.accumulate(seen)).min() > 0.8
    assert abs(np.diff(np.log([train.learning_rate for train in trains]))).max() < 0.1


def test_the_fast_preset_has_few_tokens_and_no_baselines_and_still_learns(tmp_path):
    matrix, features, labels = communities(900)
    metrics = satg_scale.run(
        matrix, tmp_path, features=features, labels=labels, preset="fast"
    ).metrics
    assert list(metrics["attention"]) == ["shell 1", "label diffusion"]
    assert not {"trees", "baseline", "propagation"} & {*metrics}
    assert metrics["test"]["accuracy"] > 0.9
    assert satg_scale.open_tokens(tmp_path).shells([0])[0].shape == (1, 2, 8)
