"""A weighted ensemble of any heads, and the fitting of its weights on validation."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import Workspace
from satg_scale.models import head_class
from satg_scale.models.head import Head, Prediction, PredictOptions, TrainingSet
from satg_scale.settings import Settings
from satg_scale.tasks import Task

MEMBERS = ("transformer", "trees")  # The first stands alone if the others add nothing.
_L2_PENALTY = 2.0  # This weighs the squared distance from the prior against the summed loss.
_LEAST_SHARE = 0.05  # A member with less is not worth its time in scoring.
_VALIDATION_OUTPUTS = 2**20


def fit_weights(
    outputs: np.ndarray, targets: np.ndarray, task: Task, prior: np.ndarray
) -> np.ndarray:
    """Find the weights near `prior` that give (members, rows, outputs) the least loss.

    No weight is negative. Their sum is free, and so acts as a temperature.
    """
    from scipy.optimize import minimize

    precise = outputs.astype(np.float64)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = task.loss_and_gradient(np.tensordot(weights, precise, 1), targets)
        distance = weights - prior
        penalty = _L2_PENALTY * np.square(distance).sum()
        return loss + penalty, np.tensordot(precise, gradient, 2) + 2 * _L2_PENALTY * distance

    bounds = [(0, None)] * len(prior)
    return minimize(objective, prior, jac=True, bounds=bounds, options={"maxiter": 30}).x


@dataclass(frozen=True, kw_only=True)
class Ensemble(Head):
    """A head that is made of other heads.

    Its outputs are the members' weighted mean. All else is the first member's.
    """

    kind = "ensemble"

    members: tuple[Head, ...]
    weights: tuple[float, ...]

    @classmethod
    def fit(
        cls, workspace: Workspace, data: TrainingSet, settings: Settings
    ) -> tuple[Head, dict[str, Any]]:
        first, record = head_class(MEMBERS[0]).fit(workspace, data, settings)
        if not data.valid.rows:
            return first, record
        others = [head_class(kind).fit(workspace, data, settings)[0] for kind in MEMBERS[1:]]
        call = partial(_weigh, (first, *others), data, settings.train.precision)
        ((weights, task),) = workspace.engine.map([call])
        record |= {f"{kind}_share": w for kind, w in zip(MEMBERS[1:], weights[1:], strict=True)}
        if not any(weights[1:]):
            return first, record
        common: dict[str, Any] = {"layout": data.layout, "task": task, "typical": data.typical}
        return cls(members=(first, *others), weights=weights, **common), record

    def predict(self, rows: np.ndarray, options: PredictOptions) -> Prediction:
        predictions = [member.predict(rows, options) for member in self.members]
        return predictions[0]._replace(outputs=self._mean([each.outputs for each in predictions]))

    def save(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        members, saved = [], dict[str, bytes]()
        for member in self.members:
            record, files = member.save()
            members.append(record)
            saved |= files
        return {"kind": self.kind, "members": members, "weights": self.weights}, saved

    @classmethod
    def load(cls, record: dict[str, Any], saved: Mapping[str, bytes], **common: Any) -> Head:
        members = [
            head_class(each["kind"]).load(each, saved, **common) for each in record["members"]
        ]
        return cls(members=tuple(members), weights=tuple(record["weights"]), **common)

    def attribute(self, rows: np.ndarray, emphasis: np.ndarray) -> np.ndarray:
        return self._mean([member.attribute(rows, emphasis) for member in self.members])

    def ablate(self, row: np.ndarray) -> np.ndarray:
        return self._mean([member.ablate(row) for member in self.members])

    def outputs_of(self, values: np.ndarray) -> np.ndarray:
        return self._mean([member.outputs_of(values) for member in self.members])

    @property
    def embedding_width(self) -> int:
        return self.members[0].embedding_width

    def _mean(self, by_member: list[np.ndarray]) -> np.ndarray:
        return _weighted_sum(self.weights, by_member)


def _weighted_sum(weights: Any, by_member: Any) -> np.ndarray:
    terms = [np.float32(weight) * values for weight, values in zip(weights, by_member, strict=True)]
    return np.sum(terms, axis=0)


def _weigh(
    members: tuple[Head, ...], data: TrainingSet, precision: str
) -> tuple[tuple[float, ...], Task]:
    """Return the members' shares, and the task as calibrated for their weighted mean."""
    options, outputs, targets = PredictOptions(precision=precision), [], []
    for rows, labels in data.sample(data.valid, _VALIDATION_OUTPUTS // data.task.outputs):
        outputs.append([member.predict(rows, options).outputs for member in members])
        targets.append(labels)
    by_member, labels = np.concatenate(outputs, axis=1), np.concatenate(targets)
    alone = np.eye(len(members))[0]
    weights = fit_weights(by_member, labels, data.task, alone)
    weights[weights < _LEAST_SHARE * weights.sum()] = 0
    shares = weights / weights.sum() if weights.any() else alone
    return tuple(shares.tolist()), data.task.calibrated(_weighted_sum(shares, by_member), labels)
