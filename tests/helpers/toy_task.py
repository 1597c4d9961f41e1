"""A task in one file: counts, learned by a Poisson loss."""

from dataclasses import dataclass

import numpy as np

from satg_scale.tasks import LabelTask
from satg_scale.tasks.jackknife import with_intervals
from satg_scale.tasks.metrics import Outcomes


@dataclass(frozen=True)
class Counts(LabelTask):
    name, label_format = "count", "regress"
    outputs, target = 1, np.dtype((np.float64, (1,)))
    fitted = {}  # noqa: RUF012

    metric: str = "mae"

    @classmethod
    def of(cls, classes, targets, settings):
        return cls(classes)

    def restored(self, fitted):
        return self

    def calibrated(self, outputs, targets):
        return self

    def label_vectors(self, targets):
        return np.log1p(targets)

    def loss(self, outputs, targets, smoothing):
        return (outputs.exp() - targets.to(outputs) * outputs).sum()

    def curvature(self, outputs, targets):
        return np.exp(outputs)

    def scores(self, outputs):
        return np.exp(outputs)

    def columns(self, scores):
        return {"prediction": scores[:, 0]}

    def evaluate(self, scores, targets):
        rates, counts = scores[:, 0], targets[:, 0]
        return Outcomes(counts, rates, rates, rates - counts * np.log(rates))

    def metric_value(self, outcomes):
        return float(abs(outcomes.label - outcomes.predicted).mean())

    def metrics(self, outcomes, ogb_name):
        return with_intervals(lambda some: {"mae": self.metric_value(some)}, outcomes)

    def diagnose(self, outcomes, degree):
        return {}

    def selection(self):
        return {"metric": self.metric}

    def explain(self, row):
        return 0, {"prediction": row["prediction"]}

    def emphasis(self, outputs, typical):
        return np.sign(outputs - typical)
