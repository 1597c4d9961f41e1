"""Regression: each node has a number, which is predicted with a 90% interval.

The outputs are the number and its 5% and 95% quantiles, on a scale where the training targets have
a deviation of 1. Validation then widens or narrows the interval until it covers 90% there.
"""

from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from satg_scale.errors import InputError
from satg_scale.settings import TrainSettings
from satg_scale.tasks.base import LabelTask, choose_metric
from satg_scale.tasks.diagnostics import by_degree
from satg_scale.tasks.jackknife import with_intervals
from satg_scale.tasks.metrics import Outcomes

if TYPE_CHECKING:
    from torch import Tensor

COVERAGE = 0.9
_HEAVY_TAIL = 20  # If a target lies so many typical distances out, all are compressed.
_BINS = 7  # A label token has so many, each with an equal share of the training targets.
_BEYOND = (0.5, 3, 3)  # Each score may lie so far outside the training targets.
_POINTS = 1000  # The report's scatter plot shows so many.


@dataclass(frozen=True, kw_only=True)
class Scale:
    """The map from the user's units to those of the outputs, which the last two fields are in."""

    centre: float = 0.0
    knee: float | None = None  # If asinh is used, it turns from linear to logarithmic here.
    middle: float = 0.0  # This is the median after that.
    deviation: float = 1.0
    edges: tuple[float, ...] = ()  # These bound the bins, from the least target to the greatest.
    widening: float = 0.0  # Each end of the interval moves out by this.

    def scaled(self, targets: Any, asinh: Any = np.arcsinh) -> Any:
        offsets = targets - self.centre
        if self.knee:
            offsets = asinh(offsets / self.knee)
        return (offsets - self.middle) / self.deviation

    def unscaled(self, scaled: np.ndarray) -> np.ndarray:
        offsets = scaled.astype(np.float64) * self.deviation + self.middle
        return self.centre + (self.knee * np.sinh(offsets) if self.knee else offsets)


@dataclass(frozen=True)
class Regression(LabelTask):
    """The task of predicting a number.

    Its one class is the name of the label column.
    """

    name = label_format = "regress"
    outputs = 3
    target = np.dtype((np.float64, (1,)))

    metric: str = "rmse"
    scale: Scale = Scale()

    @classmethod
    def of(cls, classes: list[Any], targets: np.ndarray, settings: TrainSettings) -> Self:
        """Fit the scale to the training nodes' targets."""
        centre = float(np.median(targets))
        distances = abs(targets - centre)
        if not distances.any():
            raise InputError(f"Every training label is {centre:g}, so there is nothing to learn.")
        typical = float(np.median(distances[distances > 0]))
        heavy = distances.max() > _HEAVY_TAIL * typical
        scale, sizes = Scale(centre=centre, knee=typical if heavy else None), abs(targets)
        if heavy and targets.min() * targets.max() >= 0 and sizes.min() < typical:
            scale = Scale(knee=float(np.quantile(sizes[sizes > 0], 0.1)))  # Amounts become logs.
        compressed = scale.scaled(targets)
        scale = replace(
            scale, middle=float(np.median(compressed)), deviation=float(compressed.std())
        )
        edges = np.quantile(scale.scaled(targets), np.linspace(0, 1, _BINS + 1))
        allowed = ("mae", "rmse", "r2") if heavy else ("rmse", "mae", "r2")
        metric = choose_metric(cls.name, settings.metric, allowed)
        return cls(classes, metric, replace(scale, edges=tuple(edges.tolist())))

    @property
    def label_columns(self) -> list[str]:
        edges = self.scale.unscaled(np.array(self.scale.edges or range(_BINS + 1)))
        return ["their mean", *(f"share from {a:,.4g} to {b:,.4g}" for a, b in pairwise(edges))]

    @property
    def fitted(self) -> dict[str, Any]:
        return asdict(self.scale)

    def restored(self, fitted: dict[str, Any]) -> Self:
        return replace(self, scale=replace(Scale(**fitted), edges=tuple(fitted["edges"])))

    def label_vectors(self, targets: np.ndarray) -> np.ndarray:
        scaled, edges = self.scale.scaled(targets), self.scale.edges
        bins = np.searchsorted(edges[1:-1], scaled) == np.arange(_BINS)
        return np.hstack([np.clip(scaled, edges[0] - 1, edges[-1] + 1), bins])

    def outputs_from_labels(self, means: np.ndarray) -> np.ndarray:
        return means[:, :1].repeat(self.outputs, axis=1)

    def loss(self, outputs: "Tensor", targets: "Tensor", smoothing: float) -> "Tensor":
        import torch

        from satg_scale.kernels.constants import constant_like

        errors = self.scale.scaled(targets, torch.asinh).float() - outputs
        huber = torch.nn.functional.huber_loss(
            errors[:, 0], 0 * errors[:, 0].detach(), reduction="sum"
        )
        levels = constant_like(((1 - COVERAGE) / 2, (1 + COVERAGE) / 2), outputs)
        return huber + torch.maximum(levels * errors[:, 1:], (levels - 1) * errors[:, 1:]).sum()

    def curvature(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """A quantile's loss has none; in the mean it has the errors' density there."""
        return np.tile([1, 0.2, 0.2], (len(outputs), 1))

    def calibrated(self, outputs: np.ndarray, targets: np.ndarray) -> Self:
        if not len(targets):
            return self
        truth, (middle, low, high) = self.scale.scaled(targets[:, 0]), outputs.T
        outside = np.maximum(np.minimum(low, middle) - truth, truth - np.maximum(high, middle))
        share = min(COVERAGE * (1 + 1 / len(truth)), 1)
        widening = float(np.quantile(outside, share, method="higher"))
        return replace(self, scale=replace(self.scale, widening=widening))

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        """They stay scaled, since float32 may not hold the user's units."""
        (middle, low, high), scale = outputs.T, self.scale
        low = np.minimum(low, middle) - scale.widening
        high = np.maximum(high, middle) + scale.widening
        beyond = np.array(_BEYOND)
        scores = np.clip(
            np.c_[middle, low, high], scale.edges[0] - beyond, scale.edges[-1] + beyond
        )
        scores[:, 1], scores[:, 2] = scores[:, :2].min(axis=1), scores[:, ::2].max(axis=1)
        return scores.astype(np.float32)

    def in_units(self, scores: np.ndarray) -> np.ndarray:
        return self.scale.unscaled(scores)

    def columns(self, scores: np.ndarray) -> dict[str, Any]:
        values = np.ascontiguousarray(self.in_units(scores).T)
        return dict(zip(("prediction", "lower", "upper"), values, strict=True))

    def evaluate(self, scores: np.ndarray, targets: np.ndarray) -> Outcomes:
        """The outcomes' scores are the interval."""
        values = self.in_units(scores)
        errors = abs(self.scale.scaled(targets[:, 0]) - scores[:, 0])
        huber = np.where(errors < 1, errors**2 / 2, errors - 0.5)
        return Outcomes(targets[:, 0], values[:, 0], values[:, 1:], huber)

    def metric_value(self, outcomes: Outcomes) -> float:
        return _metrics(outcomes)[self.metric]

    def metrics(self, outcomes: Outcomes, ogb_name: str | None) -> dict[str, Any]:
        return with_intervals(_metrics, outcomes)

    def diagnose(self, outcomes: Outcomes, degree: np.ndarray) -> dict[str, Any]:
        some = outcomes.where(np.random.default_rng(0).permutation(len(degree))[:_POINTS])
        return {
            "by_degree": by_degree(degree, abs(outcomes.label - outcomes.predicted)),
            "fit": (some.label, some.predicted, _covered(some), self.scale.knee),
        }

    def selection(self) -> dict[str, Any]:
        return {"metric": self.metric, "compressed": self.scale.knee is not None}

    def explain(self, row: dict[str, Any]) -> tuple[int, dict[str, Any]]:
        return 0, {name: row[name] for name in ("prediction", "lower", "upper")}

    def emphasis(self, outputs: np.ndarray, typical: np.ndarray) -> np.ndarray:
        """Weigh the distance from what a typical node gets."""
        return np.where(outputs[:, :1] < typical[0], -1, 1) * np.eye(self.outputs)[0]


def _covered(outcomes: Outcomes) -> np.ndarray:
    return (outcomes.score[:, 0] <= outcomes.label) & (outcomes.label <= outcomes.score[:, 1])


def _metrics(outcomes: Outcomes) -> dict[str, float]:
    errors, variance = outcomes.label - outcomes.predicted, outcomes.label.var()
    squared = float(np.mean(errors**2))
    return {
        "mae": float(abs(errors).mean()),
        "rmse": squared**0.5,
        "r2": float(1 - squared / variance) if variance else 0.0,
        "coverage": float(_covered(outcomes).mean()),
    }
