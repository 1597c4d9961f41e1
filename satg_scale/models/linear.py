"""The baseline: a linear model of a node's own features, fitted on a bounded sample."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from satg_scale.data.base import TRAIN, VALID
from satg_scale.engine import Workspace
from satg_scale.graph import Dataset, Split
from satg_scale.graph.statistics import scaled, scaler_for
from satg_scale.models.base import Rows, Scores
from satg_scale.tasks import Task
from satg_scale.tasks.metrics import LOWER_IS_BETTER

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
        return cls(chosen, scaler_for(dataset.statistics, standardise=True))

    def of_nodes(self, dataset: Dataset, nodes: np.ndarray) -> np.ndarray:
        if dataset.features is None:
            return np.empty((len(nodes), 0), np.float32)
        return scaled(dataset.features.take(nodes), self.scaler).take(self.chosen, axis=1)


@dataclass(frozen=True)
class Linear:
    columns: Features
    weights: np.ndarray  # (columns + 1, classes); the last row is the intercepts
    task: Task

    @classmethod
    def fit(
        cls, workspace: Workspace, rows: Rows, split: Split, task: Task
    ) -> tuple["Linear", dict[str, Any]]:
        return workspace.engine.map([partial(cls._fit, rows.dataset, split, task)])[0]

    @classmethod
    def _fit(cls, dataset: Dataset, split: Split, task: Task) -> tuple["Linear", dict[str, Any]]:
        """Validation chooses the penalty and the threshold. Without it, the second is used."""
        columns = Features.of(dataset)
        (inputs, labels), (valid, targets) = _samples(dataset, split, columns)
        weights, path = np.zeros((len(columns.chosen) + 1, task.outputs), np.float32), []
        for penalty in _PENALTIES:
            path.append(weights := _descend(inputs, labels, task, penalty, weights))

        def merit(weights: np.ndarray) -> float:
            figure = task.merit(task.judge(task.scores(_logits(valid, weights)), targets))
            return -figure if task.metric in LOWER_IS_BETTER else figure

        weights = max(path, key=merit) if len(valid) else path[1]
        head = cls(columns, weights, task.calibrated(_logits(valid, weights), targets))
        return head, {"train_nodes": len(labels), "features": len(columns.chosen)}

    def score(self, _: Workspace, rows: Rows) -> Scores:
        def read(chunk: int, index: Any) -> np.ndarray:
            inputs = self.columns.of_nodes(rows.dataset, rows.nodes(chunk)[index])
            return self.task.scores(_logits(inputs, self.weights))

        return Scores(read)


def _samples(dataset: Dataset, split: Split, columns: Features) -> list[list[np.ndarray]]:
    """The inputs and labels of a uniform sample of the training nodes, and of the validation."""
    most = _SAMPLE_VALUES // (len(columns.chosen) + 4 * len(dataset.classes))
    random, totals = np.random.default_rng(0), split.counts.sum(axis=1)
    places = {  # among the split's nodes that are still to come
        code: np.sort(random.choice(totals[code], min(totals[code], limit), replace=False))
        for code, limit in ((TRAIN, most), (VALID, most // 2))
    }
    nothing = np.empty((0, len(columns.chosen)), np.float32), dataset.targets.take(np.empty(0, int))
    parts = {code: [nothing] for code in places}
    for chunk in split.codes.chunks:
        codes, wanted = split.codes.read(chunk), {}
        for code, ahead in places.items():
            rows = np.flatnonzero(codes == code)
            here = ahead < len(rows)
            wanted[code], places[code] = rows[ahead[here]], ahead[~here] - len(rows)
        if any(map(len, wanted.values())):
            cases = np.concatenate(list(wanted.values())) + split.codes.span(chunk).start
            both = columns.of_nodes(dataset, dataset.nodes_of(cases)), dataset.targets.take(cases)
            for code, part in (
                (TRAIN, slice(len(wanted[TRAIN]))),
                (VALID, slice(len(wanted[TRAIN]), None)),
            ):
                parts[code].append((both[0][part], both[1][part]))
    return [list(map(np.concatenate, zip(*each, strict=True))) for each in parts.values()]


def _descend(
    inputs: np.ndarray,
    labels: np.ndarray,
    task: Task,
    penalty: float,
    start: np.ndarray,
) -> np.ndarray:
    import torch
    from scipy.optimize import minimize

    targets = torch.from_numpy(labels.astype(np.int64) if labels.ndim == 1 else labels)

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(start.shape).astype(np.float32)
        outputs = torch.from_numpy(_logits(inputs, weights)).double().requires_grad_()
        total = task.loss(outputs, targets, 0.0)
        loss, errors = total.item(), torch.autograd.grad(total, outputs)[0].float().numpy()
        gradient = np.vstack([inputs.T @ errors + penalty * weights[:-1], errors.sum(axis=0)])
        return loss + penalty * np.square(weights[:-1]).sum() / 2, gradient.ravel().astype(float)

    options = {"maxiter": _ITERATIONS}
    fitted = minimize(
        loss_and_gradient, start.ravel(), method="L-BFGS-B", jac=True, options=options
    )
    return fitted.x.reshape(start.shape).astype(np.float32)


def _logits(inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return inputs @ weights[:-1] + weights[-1]
