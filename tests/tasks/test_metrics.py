"""Metrics, intervals and calibration, against scikit-learn, SciPy and simulation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from scipy.stats import binomtest
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression

from satg_scale.tasks.calibration import Calibration, best_threshold, calibrate
from satg_scale.tasks.metrics import Outcomes, class_metrics, selection_score

scored = st.lists(st.tuples(st.booleans(), st.integers(0, 8)), min_size=2, max_size=40).filter(
    lambda rows: len({truth for truth, _ in rows}) == 2
)


def outcomes(label, predicted, score=None):
    score = np.zeros(len(label), "f4") if score is None else score.astype("f4")
    return Outcomes(label.astype("i2"), predicted.astype("i2"), score, score)


def two_classes(rng, nodes, share, gap):
    truth = rng.random(nodes) < share
    score = expit(rng.normal(size=nodes) + gap * (truth - 0.5))
    return outcomes(truth, score > 0.5, score)


def many_classes(rng, nodes, classes):
    label, guess = rng.integers(classes, size=(2, nodes))
    return outcomes(label, np.where(rng.random(nodes) < 0.7, label, guess))


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 5)), min_size=1, max_size=40))
def test_decisions_equal_scikit_learns(pairs):
    label, predicted = np.array(pairs).T
    found = class_metrics(outcomes(label, predicted), list("abcdefg"), None)
    assert found["accuracy"] == pytest.approx(sk.accuracy_score(label, predicted))
    assert found["macro_f1"] == pytest.approx(sk.f1_score(label, predicted, average="macro"))
    expected = sk.precision_recall_fscore_support(
        label, predicted, labels=range(7), zero_division=0
    )
    for key, column in zip(("precision", "recall", "f1", "nodes"), expected, strict=True):
        assert [each[key] for each in found["classes"]] == pytest.approx(column)
    wilson = binomtest(int((label == predicted).sum()), len(label)).proportion_ci(method="wilson")
    assert found["intervals"]["accuracy"] == pytest.approx(wilson, abs=1e-4)


@settings(max_examples=30)
@given(scored, st.integers(0, 1))
def test_rankings_with_ties_equal_scikit_learns(rows, positive):
    truth, score = np.array(rows).T
    label = np.where(truth, positive, 1 - positive)
    found = class_metrics(outcomes(label, label, score / 8), ["a", "b"], positive)
    assert found["roc_auc"] == pytest.approx(sk.roc_auc_score(truth, score))
    assert found["average_precision"] == pytest.approx(sk.average_precision_score(truth, score))
    for name, (low, high) in found["intervals"].items():
        assert 0 <= low <= found[name] <= high <= 1 and low < high


def test_one_class_alone_has_no_ranking():
    alone = outcomes(np.zeros(5), np.zeros(5))
    assert set(class_metrics(alone, ["a", "b"], 1)["intervals"]) == {"accuracy", "macro_f1"}
    assert selection_score(alone, "roc_auc", 1) == 0


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1", "roc_auc", "average_precision"])
def test_selection_is_on_the_figure_reported(metric):
    sample = two_classes(np.random.default_rng(0), 200, 0.3, 1)
    assert selection_score(sample, metric, 1) == class_metrics(sample, [0, 1], 1)[metric]


@pytest.mark.parametrize(
    ("draw", "classes", "shape"),
    [(two_classes, 2, (0.3, 1)), (two_classes, 2, (0.02, 2)), (many_classes, 7, (7,))],
)
def test_intervals_cover_the_truth_and_are_not_much_wider(draw, classes, shape):
    rng, about = np.random.default_rng(0), ([*range(classes)], 1 if classes == 2 else None)
    truth = class_metrics(draw(rng, 400_000, *shape), *about)
    samples = [class_metrics(draw(rng, 1000, *shape), *about) for _ in range(400)]
    for name in truth["intervals"]:
        low, high = np.array([each["intervals"][name] for each in samples]).T
        assert np.mean((low <= truth[name]) & (truth[name] <= high)) > 0.9
        assert np.mean(high - low) < 1.35 * 3.92 * np.std([each[name] for each in samples])


def test_a_narrow_interval_holds_its_own_figure():
    rng = np.random.default_rng(0)
    for found in (
        class_metrics(two_classes(rng, 500_000, 0.3, 5.5), [0, 1], 1),
        class_metrics(many_classes(rng, 5000, 1000), [*range(1000)], None),
    ):
        for name, (low, high) in found["intervals"].items():
            assert low < found[name] < high < low + 0.03


@settings(max_examples=30)
@given(scored)
def test_the_threshold_has_the_best_f1(rows):
    truth, score = np.array(rows).T
    truth, score = truth == 1, (score / 8).astype("f4")
    precision, recall, _ = sk.precision_recall_curve(truth, score)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))
    assert sk.f1_score(truth, score >= best_threshold(score, truth)) == pytest.approx(best)


def test_the_threshold_parts_adjacent_floats():
    score = np.array([1 - 2**-23, 1 - 2**-24], "f4")
    assert (score >= best_threshold(score, np.array([False, True]))).tolist() == [False, True]


def test_the_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(5000, 4)).astype("f4")
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    fitted = calibrate(3 * logits, labels, None, False)
    assert fitted.temperature == pytest.approx(3, rel=0.07)
    assert np.allclose(fitted.probabilities(3 * logits), softmax(logits, axis=1), atol=0.03)


def test_two_classes_are_calibrated_as_by_logistic_regression():
    rng = np.random.default_rng(0)
    margin = rng.normal(size=(5000, 1)).astype("f4")
    labels = (rng.random(5000) < expit(2 * margin[:, 0] - 3)).astype(int)
    logits = np.hstack([-margin, margin]) / 2
    fitted = calibrate(logits, labels, 1, False)
    expected = LogisticRegression(C=1e6).fit(margin, labels).predict_proba(margin)
    assert np.allclose(fitted.probabilities(logits), expected, atol=0.005)
    assert fitted.threshold == 0.5  # which is the best for accuracy


def test_without_two_classes_in_validation_nothing_is_calibrated():
    logits = np.ones((3, 2), "f4")
    assert calibrate(logits, np.zeros(3, int), 1, False) == Calibration(positive=1)
