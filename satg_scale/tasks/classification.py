"""Classification: each node has one class."""

from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
from scipy.special import softmax

from satg_scale.data.variants import canonical
from satg_scale.data.wording import listed, shown
from satg_scale.errors import InputError
from satg_scale.settings import TrainSettings
from satg_scale.tasks.base import LabelTask, choose_metric
from satg_scale.tasks.calibration import Calibration, calibrate
from satg_scale.tasks.diagnostics import diagnose
from satg_scale.tasks.metrics import Outcomes, class_metrics, selection_score

if TYPE_CHECKING:
    from torch import Tensor

RARE = 0.1  # With one of two classes below this share, validation selects on their ranking.
RARE_IN_TIME = 1 / 3  # In a backtest the share drifts, and accuracy with it.
_POSITIVE_NAMES = ("1", "true", "yes", "t", "y", "positive", "pos", "+", "+1")


@dataclass(frozen=True)
class Classification(LabelTask):
    name = label_format = "classify"

    metric: str = "accuracy"
    weights: tuple[float, ...] = ()  # Each class has one in the loss.
    calibration: Calibration = field(default_factory=Calibration)

    @classmethod
    def of(
        cls, classes: list[Any], counts: np.ndarray, settings: TrainSettings, rare: float = RARE
    ) -> Self:
        """Choose the metric and the weights, given the training nodes in each class."""
        rows, metric = int(counts.sum()), str(settings.metric)
        positive = positive_class(classes, counts, settings.positive_class)
        choose_metric(cls.name, metric, ("accuracy", "macro_f1", "roc_auc", "average_precision"))
        if metric == "auto":
            metric = "accuracy"
            if positive is not None and counts.min() < rare * rows:
                # The average precision of a common class is near 1 for any model.
                metric = "average_precision" if counts.argmin() == positive else "roc_auc"
        elif metric in ("roc_auc", "average_precision") and positive is None:
            raise InputError(
                f"--metric {metric} needs two classes, and there are {len(counts)}. "
                "Use accuracy or macro_f1."
            )
        balanced = rows / np.count_nonzero(counts) / np.maximum(counts, 1)
        weights = balanced.tolist() if settings.class_weights else [1.0] * len(counts)
        return cls(classes, metric, tuple(weights), Calibration(positive=positive))

    @property
    def outputs(self) -> int:
        return len(self.classes)

    @property
    def target(self) -> np.dtype:
        return np.dtype(np.int32)

    def label_vectors(self, targets: np.ndarray) -> np.ndarray:
        return targets[:, None] == np.arange(self.outputs)

    def outputs_from_labels(self, means: np.ndarray) -> np.ndarray:
        return np.log(means + 1e-3)

    @property
    def fitted(self) -> dict[str, Any]:
        return asdict(self.calibration)

    def restored(self, fitted: dict[str, Any]) -> Self:
        return replace(self, calibration=Calibration(**fitted))

    def loss(self, outputs: "Tensor", targets: "Tensor", smoothing: float) -> "Tensor":
        from torch.nn.functional import cross_entropy

        from satg_scale.kernels.constants import constant_like

        losses = cross_entropy(outputs, targets, reduction="none", label_smoothing=smoothing)
        if len(set(self.weights)) > 1:
            return losses @ constant_like(self.weights, outputs)[targets]
        return losses.sum()

    def curvature(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The last factor allows for moving every logit at once."""
        chances, weights = softmax(outputs, axis=1), np.array(self.weights)[targets, None]
        return chances * (1 - chances) * weights * (self.outputs / (self.outputs - 1))

    def calibrated(self, outputs: np.ndarray, targets: np.ndarray) -> Self:
        fitted = calibrate(outputs, targets, self.calibration.positive, self.metric != "accuracy")
        return replace(self, calibration=fitted)

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        return self.calibration.probabilities(outputs)

    def columns(self, scores: np.ndarray) -> dict[str, Any]:
        by_class = zip(self.classes, np.ascontiguousarray(scores.T), strict=True)
        prediction = pa.array(self.classes).take(self.calibration.decide(scores))
        return {"prediction": prediction, **{f"p_{name}": column for name, column in by_class}}

    def evaluate(self, scores: np.ndarray, targets: np.ndarray) -> Outcomes:
        calibration = self.calibration
        return Outcomes.of(scores, targets, calibration.positive, calibration.decide(scores))

    def metric_value(self, outcomes: Outcomes) -> float:
        return selection_score(outcomes, self.metric, self.calibration.positive)

    def metrics(self, outcomes: Outcomes, ogb_name: str | None) -> dict[str, Any]:
        return class_metrics(outcomes, self.classes, self.calibration.positive, ogb_name)

    def diagnose(self, outcomes: Outcomes, degree: np.ndarray) -> dict[str, Any]:
        return diagnose(outcomes, degree, self.calibration.positive)

    def selection(self) -> dict[str, Any]:
        chosen = {"metric": self.metric, **self.fitted}
        if (positive := chosen.pop("positive")) is None:
            return {name: chosen[name] for name in ("metric", "temperature")}
        return chosen | {"positive_class": self.classes[positive]}

    def explain(self, row: dict[str, Any]) -> tuple[int, dict[str, Any]]:
        positive, threshold = self.calibration.positive, None
        if positive is not None:
            threshold = {"class": self.classes[positive], "probability": self.calibration.threshold}
        return self.classes.index(row["prediction"]), {
            "prediction": row["prediction"],
            "probability": row[f"p_{row['prediction']}"],
            "threshold": threshold,
            "classes": [{"class": name, "probability": row[f"p_{name}"]} for name in self.classes],
        }

    def emphasis(self, outputs: np.ndarray, typical: np.ndarray) -> np.ndarray:
        """Weigh the predicted class against its rivals."""
        scores = self.scores(outputs)
        predicted = self.label_vectors(self.calibration.decide(scores))
        rivals = (scores + 1e-30) * ~predicted
        return predicted - rivals / rivals.sum(axis=1, keepdims=True)


def positive_class(classes: list[Any], counts: np.ndarray, chosen: str | None) -> int | None:
    """Of two classes, return the `chosen` one; or else 1, true or yes; or else the rarer."""
    if len(classes) != 2:
        if chosen is not None:
            raise InputError(
                f"--positive-class needs two classes, and there are {len(classes)}. Leave it out."
            )
        return None
    texts = list(map(str, classes))
    if chosen in texts:
        return texts.index(chosen)
    words = [canonical(text) for text in texts]
    if chosen is not None:
        if (word := canonical(chosen).removesuffix(".0")) not in words:
            raise InputError(
                f"--positive-class {shown(chosen)} is not a class. Name one of {listed(classes)}."
            )
        return words.index(word)
    for name in _POSITIVE_NAMES:
        if name in words:
            return words.index(name)
    return int(counts[1] <= counts[0])
