"""How good the predictions are, with 95% intervals."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from satg_scale.training.objective import Objective

_RESAMPLES = 200
_SCORE_BINS = 2048  # scores are pooled into so many for resampling


class Outcomes(NamedTuple):
    """What the metrics need of each labelled node."""

    label: np.ndarray
    predicted: np.ndarray
    score: np.ndarray  # the probability of the positive class, or else of the likeliest
    loss: np.ndarray

    @classmethod
    def of(
        cls,
        probabilities: np.ndarray,
        labels: np.ndarray,
        objective: Objective,
        predicted: np.ndarray | None = None,
    ) -> "Outcomes":
        positive = objective.positive
        return cls(
            labels.astype(np.int16),
            (probabilities.argmax(axis=1) if predicted is None else predicted).astype(np.int16),
            probabilities.max(axis=1) if positive is None else probabilities[:, positive].copy(),
            -np.log(np.maximum(probabilities[np.arange(len(labels)), labels], 1e-30)),
        )

    @classmethod
    def join(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def selection_score(outcomes: Outcomes, objective: Objective) -> float:
    """The objective's metric; 0 where it is undefined, which leaves the choice to the loss."""
    if objective.metric in ("accuracy", "macro_f1"):
        return _decisions(*_pairs(outcomes))[objective.metric]
    return _ranking(outcomes.label == objective.positive, outcomes.score).get(objective.metric, 0)


def evaluate(
    outcomes: Outcomes, classes: list[Any], positive: int | None, ogb_name: str | None = None
) -> dict[str, Any]:
    """One split's entry in metrics.json."""
    if not len(outcomes.label):
        return {"nodes": 0}
    label, predicted, counts = _pairs(outcomes)
    figures = _decisions(label, predicted, counts)
    resampled = [_decisions(label, predicted, each) for each in _resamples(counts)]
    if positive is not None:
        figures |= _ranking(outcomes.label == positive, outcomes.score)
        truth, bins, pooled = _pooled(outcomes.label == positive, outcomes.score)
        resampled += [_ranking(truth, bins, each) for each in _resamples(pooled)]
    intervals = {
        name: np.quantile([r[name] for r in resampled if name in r], [0.025, 0.975]).tolist()
        for name in figures
    }
    intervals["accuracy"] = _wilson(figures["accuracy"], len(outcomes.label))
    if ogb_name:
        figures["accuracy"] = _ogb_accuracy(ogb_name, outcomes)

    by_class = _by_class(label, predicted, counts, len(classes))
    return {
        **figures,
        "loss": float(outcomes.loss.mean(dtype=np.float64)),
        "nodes": len(outcomes.label),
        "intervals": intervals,
        "classes": [
            {"class": name, **{key: column[code].item() for key, column in by_class.items()}}
            for code, name in enumerate(classes)
        ],
    }


def _pairs(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The confusion matrix's filled cells: label, prediction and count."""
    cells, counts = np.unique(
        outcomes.label.astype(np.int32) << 16 | outcomes.predicted, return_counts=True
    )
    return cells >> 16, cells & 0xFFFF, counts


def _by_class(
    label: np.ndarray, predicted: np.ndarray, counts: np.ndarray, classes: int
) -> dict[str, np.ndarray]:
    nodes, called, right = (
        np.bincount(codes, weights, classes).astype(np.int64)
        for codes, weights in (
            (label, counts),
            (predicted, counts),
            (label, counts * (label == predicted)),
        )
    )
    return {
        "nodes": nodes,
        "predicted": called,
        "precision": right / np.maximum(called, 1),
        "recall": right / np.maximum(nodes, 1),
        "f1": 2 * right / np.maximum(nodes + called, 1),
    }


def _decisions(label: np.ndarray, predicted: np.ndarray, counts: np.ndarray) -> dict[str, float]:
    by_class = _by_class(label, predicted, counts, max(label.max(), predicted.max()) + 1)
    return {
        "accuracy": float(counts[label == predicted].sum() / counts.sum()),
        "macro_f1": float(by_class["f1"][by_class["nodes"] + by_class["predicted"] > 0].mean()),
    }


def _ranking(
    truth: np.ndarray, score: np.ndarray, counts: np.ndarray | None = None
) -> dict[str, float]:
    """Nothing, unless both classes are present."""
    from sklearn.metrics import average_precision_score, roc_auc_score

    if len(np.unique(truth if counts is None else truth[counts > 0])) < 2:
        return {}
    return {
        "roc_auc": float(roc_auc_score(truth, score, sample_weight=counts)),
        "average_precision": float(average_precision_score(truth, score, sample_weight=counts)),
    }


def _pooled(truth: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Counts by class and score, with bins cut at the positives' scores, where precision moves."""
    cuts = np.unique(score[truth])
    bins = np.searchsorted(cuts[:: len(cuts) // _SCORE_BINS + 1], score, side="right")
    bins = 2 * bins - np.isin(score, cuts) * (len(cuts) < _SCORE_BINS)  # a tie is not a loss
    cells, counts = np.unique(2 * bins + truth, return_counts=True)
    return cells % 2 == 1, cells // 2, counts


def _resamples(counts: np.ndarray) -> np.ndarray:
    """Bootstrap samples of the nodes, as counts of the same cells."""
    return np.random.default_rng(0).multinomial(counts.sum(), counts / counts.sum(), _RESAMPLES)


def _wilson(share: float, count: int) -> list[float]:
    pull = 1.96**2 / count
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return [float((share + pull / 2 + side * half) / (1 + pull)) for side in (-1, 1)]


def _ogb_accuracy(name: str, outcomes: Outcomes) -> float:
    # On import, ogb asks the network for updates unless `outdated` cannot be imported.
    sys.modules.setdefault("outdated", None)  # type: ignore[arg-type]
    from ogb.nodeproppred import Evaluator

    columns = {"y_true": outcomes.label[:, None], "y_pred": outcomes.predicted[:, None]}
    return float(Evaluator(name).eval(columns)["acc"])
