"""Fitting the temperature, bias and threshold on validation."""

import numpy as np
from scipy.special import log_softmax

from satg_scale.model.calibration import Calibration
from satg_scale.training.metrics import Ranks
from satg_scale.training.objective import Objective


def calibrate(logits: np.ndarray, labels: np.ndarray, objective: Objective) -> Calibration:
    """A temperature; with two classes a bias too, and the threshold with the best F1."""
    from scipy.optimize import minimize

    positive = objective.positive
    if len(np.unique(labels)) < 2:
        return Calibration(positive=positive)

    def candidate(x: np.ndarray) -> Calibration:
        return Calibration(temperature=float(np.exp(x[0])), positive=positive, bias=float(x[1]))

    def loss(x: np.ndarray) -> float:
        """The weak prior keeps the fit finite where validation is separable."""
        chances = log_softmax(candidate(x).logits(precise), axis=1)[np.arange(len(labels)), labels]
        return (x[0] ** 2 + x[1] ** 2 / 16) / len(labels) - chances.mean()

    precise = logits.astype(np.float64)
    fitted = candidate(minimize(loss, np.zeros(2), bounds=[(-3, 3), (-10, 10)]).x)
    if positive is None or objective.metric == "accuracy":
        return fitted
    threshold = best_threshold(fitted.probabilities(logits)[:, positive], labels == positive)
    return Calibration(**{**vars(fitted), "threshold": threshold})


def best_threshold(scores: np.ndarray, positive: np.ndarray) -> float:
    """Half-way between the lowest score that the best F1 calls positive and the next one."""
    ranks = Ranks.of(positive, scores)
    found, called = ranks.calling()
    best = int(np.argmax(found / (called + found[-1])))
    lowest, following = np.pad(ranks.score, (0, 1))[best : best + 2]
    middle = (lowest + following) / 2
    return float(middle if middle > following else lowest)  # adjacent floats have no middle
