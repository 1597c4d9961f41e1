"""Several labels for each node, each with a sigmoid and a threshold. An unknown label is NaN."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit

from satg_scale.settings import TrainSettings
from satg_scale.tasks.base import LabelTask, choose_metric
from satg_scale.tasks.calibration import best_threshold
from satg_scale.tasks.diagnostics import by_degree
from satg_scale.tasks.jackknife import with_intervals
from satg_scale.tasks.metrics import Outcomes, Ranks, roc_auc

if TYPE_CHECKING:
    from torch import Tensor

_ENOUGH_POSITIVES = 30  # A label with fewer in validation shares a threshold with the others.
_LEAST_PROBABILITY = 1e-7


@dataclass(frozen=True)
class Multilabel(LabelTask):
    name = label_format = "multilabel"

    metric: str = "micro_f1"
    priors: tuple[float, ...] = ()  # The outputs add to these log odds from training.
    thresholds: tuple[float, ...] = ()

    @classmethod
    def of(cls, classes: list[Any], targets: np.ndarray, settings: TrainSettings) -> Self:
        """Fit the priors to the training nodes' targets, or to a sample of them."""
        metric = choose_metric(cls.name, settings.metric, ("micro_f1", "macro_f1", "roc_auc"))
        odds = ((targets == 1).sum(axis=0) + 0.5) / ((targets == 0).sum(axis=0) + 0.5)
        return cls(classes, metric, tuple(np.log(odds).tolist()))

    @property
    def outputs(self) -> int:
        return len(self.classes)

    @property
    def target(self) -> np.dtype:
        return np.dtype((np.float16, (self.outputs,)))

    @property
    def fitted(self) -> dict[str, Any]:
        return {"priors": list(self.priors), "thresholds": list(self.thresholds)}

    def restored(self, fitted: dict[str, Any]) -> Self:
        return replace(self, priors=tuple(fitted["priors"]), thresholds=tuple(fitted["thresholds"]))

    def label_vectors(self, targets: np.ndarray) -> np.ndarray:
        """An unknown label counts as its share in training."""
        return np.where(np.isnan(targets), expit(self.priors), targets)

    def outputs_from_labels(self, means: np.ndarray) -> np.ndarray:
        return logit(means.clip(1e-3, 1 - 1e-3)) - self.priors

    def loss(self, outputs: "Tensor", targets: "Tensor", smoothing: float) -> "Tensor":
        from torch.nn.functional import binary_cross_entropy_with_logits as entropy

        from satg_scale.kernels.constants import constant_like

        logits, known = outputs + constant_like(tuple(self.priors), outputs), ~targets.isnan()
        return entropy(logits, targets.to(logits).nan_to_num(), known.to(logits), reduction="sum")

    def curvature(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        chances = self.scores(outputs)
        return chances * (1 - chances) * ~np.isnan(targets)

    def calibrated(self, outputs: np.ndarray, targets: np.ndarray) -> Self:
        scores, known, positive = self.scores(outputs), ~np.isnan(targets), targets == 1
        if not positive.any():
            return self
        shared = best_threshold(scores[known], positive[known])
        thresholds = [
            best_threshold(score[seen], truth[seen]) if truth.sum() >= _ENOUGH_POSITIVES else shared
            for score, seen, truth in zip(scores.T, known.T, positive.T, strict=True)
        ]
        return replace(self, thresholds=tuple(thresholds))

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        return expit(outputs + np.array(self.priors, np.float32))

    def columns(self, scores: np.ndarray) -> dict[str, Any]:
        called = self._decide(scores)
        ends = np.r_[0, called.sum(axis=1).cumsum()].astype(np.int32)
        lists = pa.ListArray.from_arrays(ends, pa.array(self.classes).take(called.nonzero()[1]))
        by_label = zip(self.classes, np.ascontiguousarray(scores.T), strict=True)
        return {"prediction": lists, **{f"p_{name}": column for name, column in by_label}}

    def evaluate(self, scores: np.ndarray, targets: np.ndarray) -> Outcomes:
        chances = np.where(targets == 1, scores, np.where(targets == 0, 1 - scores, 1))
        loss = -np.log(np.maximum(chances, _LEAST_PROBABILITY)).sum(axis=1)
        return Outcomes(targets, self._decide(scores), scores, loss)

    def metric_value(self, outcomes: Outcomes) -> float:
        """Before there are thresholds, the best shared one is assumed."""
        known, positive = ~np.isnan(outcomes.label), outcomes.label == 1
        if self.metric == "roc_auc" or not positive.any():
            return _metrics(outcomes).get(self.metric, 0.0)
        if not self.thresholds:
            cut = best_threshold(outcomes.score[known], positive[known])
            outcomes = outcomes._replace(predicted=outcomes.score >= cut)
        return _decisions(outcomes)[self.metric]

    def metrics(self, outcomes: Outcomes, ogb_name: str | None) -> dict[str, Any]:
        if not len(outcomes.loss):
            return {"nodes": 0}
        labels = [
            {
                "class": name,
                "nodes": nodes,
                "predicted": called,
                "precision": right / max(called, 1),
                "recall": right / max(nodes, 1),
                "f1": 2 * right / max(nodes + called, 1),
            }
            for name, (right, nodes, called) in zip(
                self.classes, _counts(outcomes, 0).T.tolist(), strict=True
            )
        ]
        return with_intervals(_metrics, outcomes) | {"classes": labels}

    def diagnose(self, outcomes: Outcomes, degree: np.ndarray) -> dict[str, Any]:
        right, has, called = _counts(outcomes, 1)
        f1 = np.where(has + called, 2 * right / np.maximum(has + called, 1), 1)
        return {"by_degree": by_degree(degree, f1)}

    def selection(self) -> dict[str, Any]:
        names = map(str, self.classes)
        return {
            "metric": self.metric,
            "thresholds": dict(zip(names, self.thresholds, strict=False)),
        }

    def explain(self, row: dict[str, Any]) -> tuple[int, dict[str, Any]]:
        chances = [row[f"p_{name}"] for name in self.classes]
        likeliest = int(np.argmax(chances))
        return likeliest, {
            "prediction": row["prediction"],
            "probability": chances[likeliest],
            "classes": [
                {"class": n, "probability": p} for n, p in zip(self.classes, chances, strict=True)
            ],
        }

    def emphasis(self, outputs: np.ndarray, typical: np.ndarray) -> np.ndarray:
        """Weigh the predicted labels, and the likeliest."""
        scores = self.scores(outputs)
        return 1.0 * (self._decide(scores) | (scores == scores.max(axis=1, keepdims=True)))

    def _decide(self, scores: np.ndarray) -> np.ndarray:
        return scores >= (np.array(self.thresholds) if self.thresholds else 0.5)


def _counts(outcomes: Outcomes, axis: int) -> np.ndarray:
    """Count the known labels that are rightly predicted, that are true, and that are predicted."""
    true, called = outcomes.label == 1, outcomes.predicted & ~np.isnan(outcomes.label)
    return np.array([each.sum(axis=axis) for each in (true & called, true, called)])


def _decisions(outcomes: Outcomes) -> dict[str, float]:
    """Macro-F1 is over the labels that some node has or is given."""
    right, true, called = _counts(outcomes, 0)
    mentions = true + called
    each = 2 * right[mentions > 0] / mentions[mentions > 0]
    return {
        "micro_f1": float(2 * right.sum() / max(mentions.sum(), 1)),
        "macro_f1": float(each.mean()) if len(each) else 0.0,
    }


def _metrics(outcomes: Outcomes) -> dict[str, float]:
    """ROC-AUC is the mean over the labels that some nodes have and some lack, as OGB takes it."""
    areas = [
        roc_auc(Ranks.of(truth[known] == 1, scores[known])).value
        for truth, scores, known in zip(
            outcomes.label.T, outcomes.score.T, ~np.isnan(outcomes.label.T), strict=True
        )
        if (truth == 1).any() and (truth == 0).any()
    ]
    return _decisions(outcomes) | ({"roc_auc": float(np.mean(areas))} if areas else {})
