"""How good the predictions are, with 95% intervals.

Each metric's variance is the sum over the nodes of their squared influence on it (the delta
method). Nodes with one outcome have one influence, so the cost is that of the metric itself.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

LOWER_IS_BETTER = ("mae", "rmse")


class Outcomes(NamedTuple):
    """What the metrics need of each labelled node."""

    label: np.ndarray
    predicted: np.ndarray
    score: np.ndarray  # For classes, it is the positive one's probability, or else the likeliest's.
    loss: np.ndarray

    @classmethod
    def of(
        cls,
        probabilities: np.ndarray,
        labels: np.ndarray,
        positive: int | None,
        predicted: np.ndarray,
    ) -> "Outcomes":
        return cls(
            labels.astype(np.int16),
            predicted.astype(np.int16),
            probabilities.max(axis=1) if positive is None else probabilities[:, positive].copy(),
            -np.log(np.maximum(probabilities[np.arange(len(labels)), labels], 1e-30)),
        )

    @classmethod
    def join(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def where(self, index: np.ndarray) -> "Outcomes":
        return Outcomes(*(column[index] for column in self))


class Ranks(NamedTuple):
    """Each distinct score from the highest down, and how many nodes of either class have it."""

    score: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray

    @classmethod
    def of(cls, truth: np.ndarray, scores: np.ndarray) -> "Ranks":
        score, nodes = np.unique(scores, return_counts=True)
        positives = np.bincount(np.searchsorted(score, scores[truth]), minlength=len(score))
        return cls(score[::-1], positives[::-1], (nodes - positives)[::-1])

    def at_thresholds(self) -> tuple[np.ndarray, np.ndarray]:
        """With each score as the threshold, count the true positives and all predicted ones."""
        return self.positives.cumsum(), (self.positives + self.negatives).cumsum()


class Estimate(NamedTuple):
    """A metric between 0 and 1."""

    value: float
    variance: float
    nodes: float  # One node's outcome moves it by about the inverse of this.

    @property
    def interval(self) -> list[float]:
        """This is Wilson's interval, for as many trials as give this variance.

        A pseudocount of one node keeps a perfect value on few nodes from looking certain.
        """
        value, pseudocount = self.value, 1 / self.nodes
        shrinkage = 1.96**2 * (self.variance + pseudocount**2) / (value * (1 - value) + pseudocount)
        half = np.sqrt(shrinkage * value * (1 - value) + shrinkage**2 / 4)
        ends = (value + shrinkage / 2 + np.array([-half, half])) / (1 + shrinkage)
        return np.clip(ends, [0, value], [value, 1]).tolist()  # Rounding can cross 0 or 1.


def selection_score(outcomes: Outcomes, metric: str, positive: int | None) -> float:
    """Return the metric, or 0 where it is undefined, which leaves the choice to the loss."""
    ranks = metric in ("roc_auc", "average_precision")
    estimates = _ranking(outcomes, positive) if ranks else _decisions(outcomes)
    return estimates[metric].value if estimates else 0.0


def class_metrics(
    outcomes: Outcomes, classes: list[Any], positive: int | None, ogb_name: str | None = None
) -> dict[str, Any]:
    """Return one split's entry in metrics.json."""
    if not len(outcomes.label):
        return {"nodes": 0}
    estimates = _decisions(outcomes) | _ranking(outcomes, positive)
    metrics = {name: estimate.value for name, estimate in estimates.items()}
    if positive is not None:
        metrics["positive_class"] = classes[positive]
    if ogb_name:
        metrics["accuracy"] = _ogb_accuracy(ogb_name, outcomes)
    by_class = _by_class(*confusions(outcomes), len(classes))
    return {
        **metrics,
        "loss": float(outcomes.loss.mean(dtype=np.float64)),
        "nodes": len(outcomes.label),
        "intervals": {name: estimate.interval for name, estimate in estimates.items()},
        "classes": [
            {"class": name, **{key: column[code].item() for key, column in by_class.items()}}
            for code, name in enumerate(classes)
        ],
    }


def confusions(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the label, prediction and count of each filled cell of the confusion matrix."""
    cells, counts = np.unique(
        outcomes.label.astype(np.int32) << 16 | outcomes.predicted, return_counts=True
    )
    return cells >> 16, cells & 0xFFFF, counts


def _by_class(
    label: np.ndarray, predicted: np.ndarray, counts: np.ndarray, classes: int
) -> dict[str, np.ndarray]:
    nodes, predictions, right = (
        np.bincount(codes, weights, classes).astype(np.int64)
        for codes, weights in (
            (label, counts),
            (predicted, counts),
            (label, counts * (label == predicted)),
        )
    )
    return {
        "nodes": nodes,
        "predicted": predictions,
        "precision": right / np.maximum(predictions, 1),
        "recall": right / np.maximum(nodes, 1),
        "f1": 2 * right / np.maximum(nodes + predictions, 1),
    }


def _decisions(outcomes: Outcomes) -> dict[str, Estimate]:
    """Macro-F1 is over the classes that are some node's label or prediction."""
    label, predicted, counts = confusions(outcomes)
    by_class = _by_class(label, predicted, counts, max(label.max(), predicted.max()) + 1)
    f1, f1_denominators = by_class["f1"], by_class["nodes"] + by_class["predicted"]
    right, nodes, present = label == predicted, counts.sum(), f1_denominators > 0
    accuracy = float(counts[right].sum() / nodes)
    influence = (2 * right - f1[label]) / f1_denominators[label] - f1[predicted] / f1_denominators[
        predicted
    ]
    return {
        "accuracy": Estimate(accuracy, accuracy * (1 - accuracy) / nodes, nodes),
        "macro_f1": Estimate(
            float(f1[present].mean()),
            counts @ (influence / present.sum()) ** 2,
            present.sum() ** 2 / (2 / f1_denominators[present]).sum(),
        ),
    }


def _ranking(outcomes: Outcomes, positive: int | None) -> dict[str, Estimate]:
    """These exist only where there are two classes and both are present."""
    if positive is None or (truth := outcomes.label == positive).all() or not truth.any():
        return {}
    ranks = Ranks.of(truth, outcomes.score)
    return {"roc_auc": roc_auc(ranks), "average_precision": _average_precision(ranks)}


def roc_auc(ranks: Ranks) -> Estimate:
    """Return the chance that a positive outranks a negative, with DeLong's variance."""
    _, positives, negatives = ranks
    sizes = positives.sum(), negatives.sum()
    beats = 1 - (negatives.cumsum() - negatives / 2) / sizes[1]
    beaten = (positives.cumsum() - positives / 2) / sizes[0]
    value = float(positives @ beats / sizes[0])
    variance = positives @ ((beats - value) / sizes[0]) ** 2
    variance += negatives @ ((beaten - value) / sizes[1]) ** 2
    return Estimate(value, variance, 2 * min(sizes))  # A stray node loses about half its pairs.


def _average_precision(ranks: Ranks) -> Estimate:
    """A node bears on the precision at every positive that it is not ranked below."""
    _, positives, negatives = ranks
    true_positives, predictions = ranks.at_thresholds()
    precision, total = true_positives / predictions, true_positives[-1]
    value = float(positives @ precision / total)
    raises, lowers = (
        (positives * share / predictions)[::-1].cumsum()[::-1]
        for share in (1 - precision, precision)
    )
    variance = positives @ (precision - value + raises) ** 2 + negatives @ lowers**2
    return Estimate(value, variance / total**2, total)


def ogb_evaluator(module: str, name: str) -> Any:
    # On import, ogb asks the network for updates unless `outdated` cannot be imported.
    sys.modules.setdefault("outdated", None)  # type: ignore[arg-type]
    return import_module(f"ogb.{module}").Evaluator(name)


def _ogb_accuracy(name: str, outcomes: Outcomes) -> float:
    columns = {"y_true": outcomes.label[:, None], "y_pred": outcomes.predicted[:, None]}
    return float(ogb_evaluator("nodeproppred", name).eval(columns)["acc"])
