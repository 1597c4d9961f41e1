"""What labels mean: values that stand for "unknown", spellings, the task and the positive class."""

import json

import numpy as np
import pandas as pd
import pytest
from cases import blocks, refusal, ring
from sklearn.metrics import average_precision_score

import satg_scale
from satg_scale.cli import main
from satg_scale.errors import InputError

EDGES, NODES = blocks(600, 3)
PAIRS, CLASSES = EDGES.to_numpy().T, NODES["label"].to_numpy()
NOISE, SHARE = np.random.default_rng(1).normal(size=600), np.random.default_rng(2).random(600)
AMOUNTS = 50 + 10 * CLASSES + NOISE
QUICK = {"engine": "local", "epochs": 2, "pe_dim": 0, "hops": 1, "panel": False, "width": 16}
GENRES = ["action", "comedy", "drama", "war"]


def frames(labels):
    return {"edges": EDGES, "nodes": NODES.assign(label=labels)}


def csv(folder, labels):
    NODES.assign(label=labels).to_csv(folder / "nodes.csv", index=False)
    return {"edges": EDGES, "nodes": folder / "nodes.csv"}


def arrays(labels):
    return {"source": PAIRS, "labels": np.asarray(labels)}


def sizes(**given):
    """Return how many nodes the plan has in each class."""
    classes = satg_scale.plan(**given)["classes"]
    return {each["class"]: each["train"] + each["valid"] + each["test"] for each in classes}


def test_minus_one_among_classes_is_declared_missing_or_a_class(tmp_path):
    given = csv(tmp_path, np.where(SHARE < 0.7, -1, CLASSES))
    message = refusal(**given)
    assert "--missing-value=-1" in message and "--keep-class=-1" in message
    assert sizes(**given, missing_value="-1") == dict(enumerate(np.bincount(CLASSES[SHARE >= 0.7])))
    assert sizes(**given, keep_class="-1")[-1] == (SHARE < 0.7).sum()


@pytest.mark.parametrize(
    ("form", "labels", "code"),
    [
        (frames, CLASSES, 99),
        (arrays, CLASSES, -100),
        (frames, np.array(["a", "b", "c"])[CLASSES], "?"),
        (frames, (CLASSES % 2).astype(str), "unknown"),
        (frames, AMOUNTS, -999),
        (frames, AMOUNTS, 5000),
        (arrays, AMOUNTS, -999),
        (arrays, abs(NOISE), -1),
    ],
)
def test_a_code_for_no_label_is_refused_until_it_is_declared(form, labels, code):
    given = form(np.where(SHARE < 0.3, code, labels))
    assert "--missing-value=" in (message := refusal(**given)) and f"'{code}' on" in message
    assert sum(sizes(**given, missing_value=str(code)).values()) == (SHARE >= 0.3).sum()


def test_a_far_off_number_can_be_kept_and_the_choice_is_not_cached(tmp_path):
    given = arrays(np.where(SHARE < 0.3, -999, AMOUNTS)) | {"features": NODES[["x"]].to_numpy()}
    satg_scale.precompute(**given, **QUICK, out=tmp_path, keep_class="-999")
    with pytest.raises(InputError, match="--missing-value=-999"):
        satg_scale.precompute(**given, **QUICK, out=tmp_path)


@pytest.mark.parametrize(
    ("given", "labelled"),
    [
        (frames(np.where(CLASSES, 1, -1)), 600),
        (arrays(np.where(CLASSES, 1, -1)), 600),
        (frames(np.arange(600) % 21 - 10) | {"task": "regress"}, 600),
        (arrays(np.arange(600) % 21 - 10) | {"task": "classify"}, 600),
        (frames(np.where(SHARE < 0.6, 0, 1000 + AMOUNTS)), 600),
        (frames(np.array(["unknown", "other", "none"])[CLASSES]), 600),
        (arrays(np.where(np.arange(600) < 400, -1, CLASSES)), 200),
    ],
    ids=["signs", "signs in an array", "ratings", "a scale", "zeros", "words", "array's -1"],
)
def test_honest_labels_are_not_taken_for_codes(given, labelled):
    assert sum(sizes(**given).values()) == labelled


def test_labels_that_links_do_not_read_are_asked_about_when_they_are_trained_on(tmp_path):
    given = frames(np.where(SHARE < 0.7, -1, CLASSES)) | QUICK | {"out": tmp_path}
    satg_scale.precompute(**given, task="link")
    with pytest.raises(InputError, match="--missing-value=-1"):
        satg_scale.run(**given)


def test_tags_in_a_cell_are_refused_until_the_task_is_given():
    flags = np.random.default_rng(3).normal(size=(600, 4)) > 0.3
    given = frames(["|".join(np.array(GENRES)[row]) or None for row in flags])
    assert "--task multilabel" in refusal(**given)
    assert sizes(**given, task="multilabel") == dict(zip(GENRES, flags.sum(axis=0), strict=True))
    assert len(sizes(**given, task="classify")) == 15


def test_the_plan_of_a_large_graph_lists_labels_and_asks_for_the_task(monkeypatch):
    monkeypatch.setattr("satg_scale.pipeline.plan._READ_EDGES", 0)
    given = frames(np.array(["a", "a;b", "b"])[CLASSES])
    assert "--task multilabel" in refusal(**given)
    assert sizes(**given, task="multilabel") == {"a": 400, "b": 400}


def test_spaces_between_labels_are_understood_or_refused():
    cells = [" ".join(GENRES[(i // 2 + k) % 4] for k in range(1 + i % 2)) for i in range(60)]
    nodes = pd.DataFrame({"id": range(60), "x": NOISE[:60], "label": cells})
    assert "--task multilabel" in refusal(edges=ring(), nodes=nodes)
    expected = {genre: sum(genre in cell for cell in cells) for genre in GENRES}
    assert sizes(edges=ring(), nodes=nodes, task="multilabel") == expected

    slashed = nodes.assign(label=nodes["label"].str.replace(" ", "/"))
    assert "comma, ; or |" in refusal(edges=ring(), nodes=slashed, task="multilabel")
    piped = nodes.assign(label=nodes["label"].str.replace(" ", "|"))
    assert sizes(edges=ring(), nodes=piped, task="multilabel") == expected


@pytest.mark.parametrize(
    "labels",
    [
        np.random.default_rng(0).poisson(np.exp(3 + 0.6 * NOISE)),
        np.random.default_rng(0).poisson(6, 600).clip(0, 14),
        np.arange(600) % 9 / 2 + 1,
    ],
    ids=["many counts", "few counts", "half stars"],
)
def test_numbers_that_may_be_classes_need_a_task_in_any_format(tmp_path, labels):
    for given in (frames(labels), csv(tmp_path, labels)):
        message = refusal(**given)
        assert "--task regress" in message and "--task classify" in message
    assert satg_scale.plan(**given, task="regress")["task"] == "regress"
    assert len(sizes(**given, task="classify")) == len(set(labels))


@pytest.mark.parametrize(
    "names",
    [
        range(40),
        np.random.default_rng(0).choice(40, 600, p=np.random.default_rng(0).dirichlet([2] * 40)),
        ["agree", "strongly agree", "disagree", "strongly disagree"],
        ["Paris, France", "Lyon, France", "Bern, Switzerland"],
    ],
    ids=["even codes", "uneven codes", "phrases", "places"],
)
def test_class_codes_and_names_need_no_task(names):
    assert len(sizes(**frames(np.resize(names, 600)))) == len(set(names))


@pytest.mark.usefixtures("quick_runs")
def test_the_task_can_wait_until_training(tmp_path):
    satg_scale.precompute(**frames(AMOUNTS.round().astype(int)), **QUICK, out=tmp_path)
    with pytest.raises(InputError, match="--task regress"):
        satg_scale.train(tmp_path, engine="local")
    assert satg_scale.train(tmp_path, engine="local", task="regress")["task"] == "regress"


def test_one_refusal_names_the_code_and_the_task():
    message = refusal(**frames(np.where(SHARE < 0.3, -999, AMOUNTS.round().astype(int))))
    assert "--missing-value=-999" in message and "--task regress" in message


@pytest.mark.parametrize(
    ("usual", "other"),
    [("Fraud", "fraud"), ("fraud", "fraud."), ("vol\u00e9", "vole\u0301"), ("yes", "Y")],
)
def test_spellings_of_a_class_are_one_class(usual, other):
    given = frames(np.where(CLASSES, "no", np.where(SHARE < 0.7, usual, other)))
    assert sizes(**given) == {usual: 200, "no": 400}


def test_classes_that_differ_in_case_can_be_kept_apart():
    given = frames(np.array(["AA", "Aa", "aa"])[CLASSES])
    assert "--keep-class=AA" in refusal(**given)
    assert sizes(**given, keep_class="AA") == {"AA": 200, "Aa": 200, "aa": 200}


@pytest.mark.usefixtures("quick_runs")
def test_new_labels_may_spell_a_trained_class_in_another_way(tmp_path):
    given = frames(np.array(["Fraud", "ok", "-1"])[CLASSES])
    result = satg_scale.run(**given, **QUICK, keep_class="-1", out=tmp_path)
    labels = given["nodes"][["id", "label"]]
    alike, shouted = (
        satg_scale.predict(result, **given, labels=table, engine="local").predictions
        for table in (labels, labels.assign(label=labels["label"].str.upper()))
    )
    pd.testing.assert_frame_equal(alike, shouted)


def test_one_is_positive_though_commoner_and_the_figures_name_it(tmp_path, capsys):
    labels = (CLASSES > 0) | (SHARE < 0.5)
    EDGES.to_csv(tmp_path / "edges.csv", index=False)
    tables = ["--edges", tmp_path / "edges.csv", "--nodes", csv(tmp_path, labels * 1)["nodes"]]
    options = ["--engine=local", "--epochs=2", "--hops=1", "--metric=average_precision"]
    assert main(["run", *map(str, tables), *options, f"--out={tmp_path}/run"]) == 0
    assert "average precision of class 1" in "".join(capsys.readouterr())
    assert "Test average precision of class 1" in (tmp_path / "run/report.html").read_text()
    figures = json.loads((tmp_path / "run/metrics.json").read_text())["test"]
    test = pd.read_parquet(tmp_path / "run/predictions.parquet").query("split == 'test'")
    expected = average_precision_score(labels[test["id"].astype(int)], test["p_1"])
    assert (figures["positive_class"], figures["average_precision"]) == (1, pytest.approx(expected))


@pytest.mark.usefixtures("quick_runs")
def test_the_positive_class_can_be_named(tmp_path):
    given = frames(SHARE > 0.07) | QUICK
    assert "Name one of 'False', 'True'" in refusal(**given, positive_class="maybe")
    assert "needs two classes" in refusal(**frames(CLASSES), positive_class="1")
    usual = satg_scale.run(**given, out=tmp_path).metrics["selection"]
    assert (usual["positive_class"], usual["metric"]) == (True, "roc_auc")
    named = satg_scale.train(tmp_path, positive_class="false", engine="local")["selection"]
    assert (named["positive_class"], named["metric"]) == (False, "average_precision")
