"""Turning logits into probabilities and decisions, by a temperature, a bias and a threshold."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax, softmax

from satg_scale.tasks.metrics import Ranks


@dataclass(frozen=True, kw_only=True)
class Calibration:
    temperature: float = 1.0
    positive: int | None = None  # This and the rest apply only to two classes.
    bias: float = 0.0  # It is added to the positive class's logit.
    threshold: float = 0.5  # From this probability on, a node is predicted positive.

    def logits(self, raw: np.ndarray) -> np.ndarray:
        scaled = raw / self.temperature
        if self.positive is not None:
            scaled[:, self.positive] += self.bias
        return scaled

    def probabilities(self, raw: np.ndarray) -> np.ndarray:
        return softmax(self.logits(raw), axis=1)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        if self.positive is None:
            return probabilities.argmax(axis=1)
        called = probabilities[:, self.positive] >= self.threshold
        return np.where(called, self.positive, 1 - self.positive)


def calibrate(
    logits: np.ndarray, labels: np.ndarray, positive: int | None, fit_threshold: bool
) -> Calibration:
    """Fit a temperature. With two classes, fit a bias too, and if asked the best F1's threshold."""
    from scipy.optimize import minimize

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
    if positive is None or not fit_threshold:
        return fitted
    threshold = best_threshold(fitted.probabilities(logits)[:, positive], labels == positive)
    return replace(fitted, threshold=threshold)


def best_threshold(scores: np.ndarray, positive: np.ndarray) -> float:
    """Return the point between the lowest score that the best F1 takes and the next one."""
    ranks = Ranks.of(positive, scores)
    found, called = ranks.at_thresholds()
    best = int(np.argmax(found / (called + found[-1])))
    lowest, following = np.pad(ranks.score, (0, 1))[best : best + 2]
    middle = (lowest + following) / 2
    return float(middle if middle > following else lowest)  # Adjacent floats have no middle.
