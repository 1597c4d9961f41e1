"""Links: whether a pair of nodes is joined, and how well scores rank the pairs that are."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import expit

from satg_scale.tasks.base import Task, choose_metric
from satg_scale.tasks.jackknife import with_intervals
from satg_scale.tasks.metrics import Outcomes, ogb_evaluator

if TYPE_CHECKING:
    from torch import Tensor

GAIN = 4  # This takes a head's output to log odds, which span far more than those of classes.
_HITS = (20, 100)


@dataclass(frozen=True)
class Link(Task):
    """The head learns a pair's *lift*: the log of its odds, over those of a random pair.

    A target is whether the pair is a link, and the log of how much likelier than a random pair it
    was to be drawn. Taking that off in the loss keeps hard negatives from bending the lift.
    """

    name = label_format = "link"
    examples = "pairs"
    outputs = 1
    target = np.dtype((np.float32, (2,)))

    metric: str = "roc_auc"
    prior: float = 0.0  # Adding this to a lift gives the log odds.

    @classmethod
    def of(cls, metric: str) -> "Link":
        return cls(metric=choose_metric(cls.name, metric, ("roc_auc", "mrr")))

    @property
    def fitted(self) -> dict[str, Any]:
        return {"prior": self.prior}

    def restored(self, fitted: dict[str, Any]) -> Self:
        return replace(self, prior=fitted["prior"])

    def loss(self, outputs: "Tensor", targets: "Tensor", smoothing: float) -> "Tensor":
        from torch.nn.functional import binary_cross_entropy_with_logits as entropy

        return entropy(GAIN * outputs[:, 0] - targets[:, 1], targets[:, 0], reduction="sum")

    def curvature(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        chances = expit(GAIN * outputs - targets[:, 1:])
        return GAIN**2 * chances * (1 - chances)

    def label_vectors(self, targets: np.ndarray) -> np.ndarray:
        return targets[:, :1]

    def calibrated(self, outputs: np.ndarray, targets: np.ndarray) -> Self:
        return self

    def scores(self, outputs: np.ndarray) -> np.ndarray:
        return GAIN * outputs[:, 0]

    def in_units(self, scores: np.ndarray) -> np.ndarray:
        return expit(scores.astype(np.float64) + self.prior)

    def columns(self, scores: np.ndarray) -> dict[str, Any]:
        return {"score": self.in_units(scores)}

    def emphasis(self, outputs: np.ndarray, typical: np.ndarray) -> np.ndarray:
        return np.full_like(outputs, GAIN)

    def evaluate(self, scores: np.ndarray, targets: np.ndarray) -> Outcomes:
        true, odds = targets[:, 0] > 0, scores - targets[:, 1]
        return Outcomes(true, odds > 0, scores, np.logaddexp(0, np.where(true, -odds, odds)))

    def metric_value(self, outcomes: Outcomes) -> float:
        return _pooled(outcomes).get(self.metric, 0.0)


def ranking_metrics(true: np.ndarray, false: np.ndarray) -> dict[str, Any]:
    """Rank the links' scores among the negatives', which all share or each has a row of."""
    if false.ndim == 2:
        above = (false > true[:, None]).sum(axis=1)
        level = (false == true[:, None]).sum(axis=1)
        return mean_metrics(_by_rank(above, level, false.shape[1])) | _counts(true, false)
    labels = np.arange(len(true) + len(false)) < len(true)
    outcomes = Outcomes(labels, labels, np.r_[true, false], np.zeros(len(labels)))
    return _without_nodes(with_intervals(_pooled, outcomes)) | _counts(true, false)


def mean_metrics(values: dict[str, np.ndarray]) -> dict[str, Any]:
    """Return the mean of each array, with its interval."""
    table = np.column_stack([*values.values()])

    def means(outcomes: Outcomes) -> dict[str, float]:
        return dict(zip(values, outcomes.label.mean(axis=0).tolist(), strict=True))

    return _without_nodes(with_intervals(means, Outcomes(table, *[np.zeros(len(table))] * 3)))


def ogb_metrics(name: str, true: np.ndarray, false: np.ndarray) -> dict[str, Any]:
    """Return the data set's own metric, if the negatives are laid out as OGB's are."""
    import torch

    evaluator = ogb_evaluator("linkproppred", name)
    metric = evaluator.eval_metric
    if (metric == "mrr") != (false.ndim == 2):
        return {}
    result = evaluator.eval({"y_pred_pos": torch.tensor(true), "y_pred_neg": torch.tensor(false)})
    value = result["mrr_list"].mean() if metric == "mrr" else result[metric]
    return {"ogb": {"name": name, "metric": metric, "value": float(value)}}


def _by_rank(above: np.ndarray, level: np.ndarray, negatives: int) -> dict[str, np.ndarray]:
    """Score each link by the negatives above it and level with it. Ties count as in OGB."""
    return {
        "roc_auc": 1 - (above + level / 2) / negatives,
        "mrr": 1 / (1 + above + level / 2),
        **{f"hits_at_{count}": above + level < count for count in _HITS},
    }


def _pooled(outcomes: Outcomes) -> dict[str, float]:
    true = outcomes.score[outcomes.label]
    false = np.sort(outcomes.score[~outcomes.label])
    if not (len(true) and len(false)):
        return {}
    below = np.searchsorted(false, true, "left")
    up_to = np.searchsorted(false, true, "right")
    each = _by_rank(len(false) - up_to, up_to - below, len(false))
    return {name: float(values.mean()) for name, values in each.items()}


def _counts(true: np.ndarray, false: np.ndarray) -> dict[str, int]:
    return {"links": len(true), "negatives": false.size}


def _without_nodes(metrics: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in metrics.items() if name not in ("nodes", "loss")}
