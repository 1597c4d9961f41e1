"""A linear model of a node's own features. It is every report's weak baseline."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from satg_scale.engine import Workspace
from satg_scale.graph.statistics import scaler_for
from satg_scale.kernels.half import to_float32
from satg_scale.models.head import Head, Prediction, PredictOptions, TrainingSet
from satg_scale.models.values import as_values
from satg_scale.settings import Settings
from satg_scale.store import Table
from satg_scale.tasks import Task
from satg_scale.tasks.metrics import LOWER_IS_BETTER

_WEIGHTS = "linear.safetensors"
_SAMPLE_VALUES = 2**23  # This bounds a sample's features, and its few arrays of outputs.
_MOST_WEIGHTS = 2**18  # Past this, the columns that are most often zero are left out.
_PENALTIES = (30.0, 3.0, 0.3)  # Each weighs half the squared weights against the summed loss.
_ITERATIONS = 25  # Each penalty gets so many, starting from the last one's weights.


@dataclass(frozen=True, kw_only=True)
class Linear(Head):
    kind = "linear"

    columns: np.ndarray  # It reads these columns of the first token.
    weights: np.ndarray  # They are (columns + 1, outputs), and the last row is the intercepts.

    @classmethod
    def fit(
        cls, workspace: Workspace, data: TrainingSet, settings: Settings
    ) -> tuple[Head, dict[str, Any]]:
        return workspace.engine.map([partial(cls._fit, data, settings.tokens.scale_features)])[0]

    def refit(self, workspace: Workspace, data: TrainingSet, settings: Settings) -> Head:
        call = partial(self._fit, data, settings.tokens.scale_features, self.weights)
        return replace(workspace.engine.map([call])[0][0], task=self.task)

    @classmethod
    def _fit(
        cls, data: TrainingSet, standardised: bool, earlier: np.ndarray | None = None
    ) -> tuple[Head, dict[str, Any]]:
        """Validation chooses the penalty, or else nearness to any `earlier` weights does."""
        task = data.task
        by_density = np.argsort(np.negative(data.statistics["density"]), kind="stable")
        columns = np.sort(by_density[: _MOST_WEIGHTS // task.outputs])
        most = _SAMPLE_VALUES // (len(columns) + 4 * task.outputs)
        inputs, targets = _sample(data, data.train, columns, most)
        valid_inputs, valid_targets = _sample(data, data.valid, columns, most // 2)
        centre, scale = _standardisation(data.statistics, columns, standardised)
        inputs -= centre
        inputs /= scale

        standard, candidates = np.zeros((len(columns) + 1, task.outputs), np.float32), []
        for penalty in _PENALTIES:
            standard = _minimise(inputs, targets, task, penalty, standard)
            slopes = standard[:-1] / scale[:, None]
            candidates.append(np.vstack([slopes, standard[-1] - centre @ slopes]))

        def validation_score(weights: np.ndarray) -> float:
            scores = task.scores(_outputs(valid_inputs, weights))
            score = task.metric_value(task.evaluate(scores, valid_targets))
            return -score if task.metric in LOWER_IS_BETTER else score

        weights = max(candidates, key=validation_score) if len(valid_inputs) else candidates[1]
        if earlier is not None:
            weights = min(candidates, key=lambda each: np.square(each - earlier)[:-1].sum())
        head = cls(
            layout=data.layout,
            task=task.calibrated(_outputs(valid_inputs, weights), valid_targets),
            typical=data.typical,
            columns=columns,
            weights=weights,
        )
        return head, {"train_nodes": len(targets), "features": len(columns)}

    def predict(self, rows: np.ndarray, options: PredictOptions) -> Prediction:
        inputs = to_float32(self.layout.token(rows, 0).take(self.columns, axis=1))
        token_weights = len(rows) * np.eye(len(self.layout.tokens))[0]
        return Prediction(_outputs(inputs, self.weights), token_weights)

    def save(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        arrays = {"columns": self.columns, "weights": self.weights}
        return {"kind": self.kind}, {_WEIGHTS: save(arrays)}

    @classmethod
    def load(cls, record: dict[str, Any], saved: Mapping[str, bytes], **common: Any) -> Head:
        arrays = load(saved[_WEIGHTS])
        return cls(columns=arrays["columns"], weights=arrays["weights"], **common)

    def attribute(self, rows: np.ndarray, emphasis: np.ndarray) -> np.ndarray:
        changes = as_values(rows, self.layout) - self.typical
        slopes = np.zeros_like(changes)
        slopes[:, self.columns] = emphasis @ self.weights[:-1].T
        return changes * slopes

    def outputs_of(self, values: np.ndarray) -> np.ndarray:
        return _outputs(values[:, self.columns], self.weights)

    @property
    def ignored(self) -> list[int]:
        return list(range(1, len(self.layout.tokens)))


def _sample(
    data: TrainingSet, table: Table, columns: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    inputs, targets = [np.empty((0, len(columns)), np.float32)], [data.task.no_targets]
    for rows, labels in data.sample(table, most):
        inputs.append(to_float32(data.layout.token(rows, 0).take(columns, axis=1)))
        targets.append(labels)
    return np.concatenate(inputs), np.concatenate(targets)


def _standardisation(
    statistics: dict[str, list[float]], columns: np.ndarray, standardised: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and scale that take the tokens' columns to the default scaling."""
    wanted = scaler_for(statistics, True)
    applied = scaler_for(statistics, standardised)
    centre = np.subtract(wanted["centre"], applied["centre"]) / applied["scale"]
    scale = np.divide(wanted["scale"], applied["scale"])
    return centre[columns].astype(np.float32), scale[columns].astype(np.float32)


def _minimise(
    inputs: np.ndarray, targets: np.ndarray, task: Task, penalty: float, start: np.ndarray
) -> np.ndarray:
    from scipy.optimize import minimize

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(start.shape).astype(np.float32)
        loss, errors = task.loss_and_gradient(_outputs(inputs, weights).astype(np.float64), targets)
        errors = errors.astype(np.float32)
        gradient = np.vstack([inputs.T @ errors + penalty * weights[:-1], errors.sum(axis=0)])
        return loss + penalty * np.square(weights[:-1]).sum() / 2, gradient.ravel().astype(float)

    options = {"maxiter": _ITERATIONS}
    fitted = minimize(objective, start.ravel(), method="L-BFGS-B", jac=True, options=options)
    return fitted.x.reshape(start.shape).astype(np.float32)


def _outputs(inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return inputs @ weights[:-1] + weights[-1]
