"""From logits to probabilities and decisions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax


@dataclass(frozen=True, kw_only=True)
class Calibration:
    temperature: float = 1.0
    positive: int | None = None  # the rest applies to two classes only
    bias: float = 0.0  # added to the positive class's logit
    threshold: float = 0.5  # the probability from which a node is called positive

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
