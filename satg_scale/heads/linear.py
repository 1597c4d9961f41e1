"""The baseline: logistic regression on a node's own features, fitted on a bounded sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from satg_scale.engine import Workspace
from satg_scale.graph import Dataset, Split
from satg_scale.heads.base import Rows, Scores
from satg_scale.kernels.scaling import apply_scaler, fit_scaler
from satg_scale.sources.base import TRAIN, VALID
from satg_scale.tasks import Classification, Task

_SAMPLE_VALUES = 2**23  # in a sample's features, and in the few arrays that have a column a class
_MOST_WEIGHTS = 2**18  # past this, the columns that are most often zero are left out
_PENALTIES = (30.0, 3.0, 0.3)  # on half the squared weights, beside the summed loss
_ITERATIONS = 25  # for each penalty, starting from the last one's weights


@dataclass(frozen=True)
class Features:
    """The feature columns that the baseline reads, scaled as the model's are by default."""

    chosen: np.ndarray
    scaler: dict[str, list[float]]

    @classmethod
    def of(cls, dataset: Dataset) -> "Features":
        fullest = np.argsort(np.negative(dataset.statistics["density"]), kind="stable")
        chosen = np.sort(fullest[: _MOST_WEIGHTS // len(dataset.classes)])
        scaler = fit_scaler(dataset.statistics, standardise=True)
        return cls(chosen, {key: [each[i] for i in chosen] for key, each in scaler.items()})

    def scaled(self, features: np.ndarray) -> np.ndarray:
        return apply_scaler(features.take(self.chosen, axis=1), self.scaler)


@dataclass(frozen=True)
class Linear:
    columns: Features
    weights: np.ndarray  # (columns + 1, classes); the last row is the intercepts
    task: Task

    @classmethod
    def fit(
        cls, space: Workspace, rows: Rows, split: Split, task: Task
    ) -> tuple["Linear", dict[str, Any]]:
        assert isinstance(task, Classification)
        return space.engine.map([partial(cls._fit, rows.dataset, split, task)])[0]

    @classmethod
    def _fit(
        cls, dataset: Dataset, split: Split, task: Classification
    ) -> tuple["Linear", dict[str, Any]]:
        """Validation chooses the penalty and the threshold. Without it, the second is used."""
        columns = Features.of(dataset)
        (inputs, labels), (valid, targets) = _samples(dataset, split, columns)
        weights, path = np.zeros((len(columns.chosen) + 1, task.outputs), np.float32), []
        for penalty in _PENALTIES:
            path.append(weights := _descend(inputs, labels, task.weights, penalty, weights))

        def merit(weights: np.ndarray) -> float:
            return task.merit(task.judge(task.scores(_logits(valid, weights)), targets))

        weights = max(path, key=merit) if len(valid) else path[1]
        head = cls(columns, weights, task.calibrated(_logits(valid, weights), targets))
        return head, {"train_nodes": len(labels), "features": len(columns.chosen)}

    def score(self, _: Workspace, rows: Rows) -> Scores:
        def read(chunk: int, index: Any) -> np.ndarray:
            assert rows.dataset.features is not None
            features = rows.dataset.features.take(rows.examples.rows(chunk)[index])
            return self.task.scores(_logits(self.columns.scaled(features), self.weights))

        return Scores(read)


def _samples(dataset: Dataset, split: Split, columns: Features) -> list[list[np.ndarray]]:
    """The inputs and labels of a uniform sample of the training nodes, and of the validation."""
    assert dataset.features is not None
    most = _SAMPLE_VALUES // (len(columns.chosen) + 4 * len(dataset.classes))
    random, totals = np.random.default_rng(0), split.counts.sum(axis=1)
    places = {  # among the split's nodes that are still to come
        code: np.sort(random.choice(totals[code], min(totals[code], limit), replace=False))
        for code, limit in ((TRAIN, most), (VALID, most // 2))
    }
    nothing = np.empty((0, len(columns.chosen)), np.float32), np.empty(0, np.int32)
    parts = {code: [nothing] for code in places}
    for chunk in split.codes.chunks:
        codes, wanted = split.codes.read(chunk), {}
        for code, ahead in places.items():
            rows = np.flatnonzero(codes == code)
            here = ahead < len(rows)
            wanted[code], places[code] = rows[ahead[here]], ahead[~here] - len(rows)
        if any(map(len, wanted.values())):
            features, labels = dataset.features.read(chunk), dataset.labels.read(chunk)
            for code, rows in wanted.items():
                parts[code].append((columns.scaled(features[rows]), labels[rows]))
    return [list(map(np.concatenate, zip(*each, strict=True))) for each in parts.values()]


def _descend(
    inputs: np.ndarray,
    labels: np.ndarray,
    by_class: Sequence[float],
    penalty: float,
    start: np.ndarray,
) -> np.ndarray:
    from scipy.optimize import minimize

    own = np.arange(len(labels)), labels
    importance = np.array(by_class, np.float32)[labels]

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(start.shape).astype(np.float32)
        errors = softmax(_logits(inputs, weights), axis=1)
        loss = -importance @ np.log(np.maximum(errors[own], 1e-30), dtype=np.float64)
        errors[own] -= 1
        errors *= importance[:, None]
        gradient = np.vstack([inputs.T @ errors + penalty * weights[:-1], errors.sum(axis=0)])
        return loss + penalty * np.square(weights[:-1]).sum() / 2, gradient.ravel().astype(float)

    options = {"maxiter": _ITERATIONS}
    fitted = minimize(
        loss_and_gradient, start.ravel(), method="L-BFGS-B", jac=True, options=options
    )
    return fitted.x.reshape(start.shape).astype(np.float32)


def _logits(inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return inputs @ weights[:-1] + weights[-1]
