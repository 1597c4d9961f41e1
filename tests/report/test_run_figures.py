"""A run's metrics, baseline and embeddings, against what its predictions file implies."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from report_helpers import BARE, HOSTILE, run
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression
from source_helpers import random_graph, write_ogb

import satg_scale
from satg_scale.data.readers import ogb
from satg_scale.datasets.choose import GraphArguments
from satg_scale.models import linear
from satg_scale.pipeline.model import open_model

FEATURES = [f"x{i}" for i in range(6)]


def logistic_regression(nodes):
    train, test = (nodes[nodes.split == split] for split in ("train", "test"))
    return LogisticRegression().fit(train[FEATURES], train.label), test[FEATURES], test.label


@pytest.mark.parametrize("split", ["valid", "test"])
def test_the_metrics_are_those_of_the_predictions(hostile, split):
    nodes, found = hostile.nodes[hostile.nodes.split == split], hostile.metrics[split]
    chances = nodes[[f"p_{name}" for name in sorted(HOSTILE)]]
    assert found["nodes"] == len(nodes)
    assert found["accuracy"] == pytest.approx(sk.accuracy_score(nodes.label, nodes.prediction))
    macro = sk.f1_score(nodes.label, nodes.prediction, average="macro")
    assert found["macro_f1"] == pytest.approx(macro)
    assert found["loss"] == pytest.approx(sk.log_loss(nodes.label, chances), rel=1e-4)
    assert json.loads((hostile.out / "metrics.json").read_text())[split] == found


def test_a_rare_class_is_ranked_and_called_from_the_threshold(rare):
    test, selection = rare.nodes[rare.nodes.split == "test"], rare.metrics["selection"]
    name = selection["positive_class"]
    assert (name, selection["metric"]) == ("<b>fraud</b>", "average_precision")
    truth, score = test.label == name, test[f"p_{name}"]
    assert ((score >= selection["threshold"]) == (test.prediction == name)).all()
    found = rare.metrics["test"]
    assert found["roc_auc"] == pytest.approx(sk.roc_auc_score(truth, score))
    assert found["average_precision"] == pytest.approx(sk.average_precision_score(truth, score))


def test_the_baseline_scores_as_logistic_regression_does(hostile, rare):
    model, *test = logistic_regression(hostile.nodes)
    found = hostile.metrics["baseline"]
    assert found["test"]["accuracy"] == pytest.approx(model.score(*test), abs=0.03)
    assert found["test"]["nodes"] == hostile.metrics["test"]["nodes"]
    assert found["train_nodes"] == hostile.metrics["train"]["nodes"]

    model, features, labels = logistic_regression(rare.nodes)
    expected = sk.roc_auc_score(labels, model.decision_function(features))
    assert rare.metrics["baseline"]["test"]["roc_auc"] == pytest.approx(expected, abs=0.03)


def test_a_large_baseline_is_fitted_on_a_stated_sample(hostile, tmp_path, monkeypatch):
    monkeypatch.setattr(linear, "_MOST_WEIGHTS", 5 * 5)
    monkeypatch.setattr(linear, "_SAMPLE_VALUES", 200 * (5 + 4 * 5))
    sampled = run(hostile.given, tmp_path, **BARE)
    found, whole = sampled.metrics["baseline"], hostile.metrics["baseline"]
    assert (found["train_nodes"], found["features"]) == (200, 5)
    assert found["test"]["accuracy"] == pytest.approx(whole["test"]["accuracy"], abs=0.1)
    assert "a sample of 200 training nodes and the 5 fullest columns" in sampled.page


def test_test_labels_do_not_reach_the_baseline(rare):
    nodes = rare.nodes.reset_index()[["id", *FEATURES, "label", "split"]]
    nodes.loc[nodes.split == "test", "label"] = "ok"
    nodes["split"] = nodes.split.where(nodes.split != "none")
    found = satg_scale.run(
        edges=rare.given.edges, nodes=nodes, split_column="split", **BARE
    ).metrics
    assert found["baseline"]["valid"] == rare.metrics["baseline"]["valid"]


def test_an_ogb_data_set_is_scored_by_its_evaluator(tmp_path, monkeypatch):
    graph = random_graph()
    monkeypatch.setitem(ogb._PUBLISHED, (60, 300, "time"), "ogbn-arxiv")
    folder = write_ogb(tmp_path / "ogbn_arxiv", graph)
    done = run(GraphArguments(str(folder)), tmp_path / "run", **BARE)
    test = graph.split == 3
    expected = sk.accuracy_score(graph.labels[test], done.nodes.prediction[test])
    assert done.metrics["graph"]["name"] == "ogbn-arxiv"
    assert done.metrics["test"]["accuracy"] == pytest.approx(expected)


def test_embeddings_are_what_the_classifier_reads(hostile, rare):
    trained = open_model(str(hostile.out)).head
    classes = trained.task.classes
    embeddings = np.stack(hostile.nodes.embedding)
    assert (embeddings.shape, embeddings.dtype) == ((900, 16), np.float32)
    logits = trained.network().transformers[0].classifier(torch.from_numpy(embeddings)).numpy()
    expected = hostile.nodes[[f"p_{name}" for name in classes]]
    assert np.allclose(trained.task.scores(logits), expected, atol=1e-5)
    assert "embedding" not in rare.nodes


def test_predict_gives_the_same_embeddings_as_csv_columns(hostile, tmp_path):
    out = tmp_path / "scores.csv"
    satg_scale.predict(hostile.out, **vars(hostile.given), out=out, embeddings=True)
    columns = pd.read_csv(out)[[f"embedding_{i}" for i in range(16)]]
    assert np.allclose(columns, np.stack(hostile.nodes.embedding), atol=1e-3)


def test_the_manual_names_every_key_of_the_metrics(rare):
    def keys(value):
        for key, inner in value.items() if isinstance(value, dict) else ():
            yield key
            if key not in ("settings", "versions", "attention", "stages", "suited", "blend"):
                yield from keys(inner[0] if isinstance(inner, list) and inner else inner)

    manual = (Path(__file__).parents[2] / "docs/reading-a-run.md").read_text(encoding="utf-8")
    assert set(keys(rare.metrics)) <= set(re.findall(r"`(\w+)`", manual))
