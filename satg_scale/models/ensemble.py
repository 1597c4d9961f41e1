"""A weighted ensemble of any heads, and the fitting of its weights on validation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import Workspace
from satg_scale.models import head_class
from satg_scale.models.head import Head, Prediction, PredictOptions, TrainingSet
from satg_scale.models.validation import clearly_better, validation_outputs
from satg_scale.models.values import value_tokens
from satg_scale.settings import Settings
from satg_scale.tasks import Task
from satg_scale.tokens import Layout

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

    Its outputs are the members' weighted mean. All else is the first member's. A member's layout
    may lack the ensemble's last groups of tokens.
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
        head, shares = cls.combine(workspace, (first, *others), data, settings)
        return head, record | shares

    @classmethod
    def combine(
        cls,
        workspace: Workspace,
        members: tuple[Head, ...],
        data: TrainingSet,
        settings: Settings,
        reserved: float = 0.0,
    ) -> tuple[Head, dict[str, float]]:
        """Weigh fitted heads on validation. Return the result, and the later members' shares.

        The first member gets the `reserved` share at least.
        """
        call = partial(_weigh, members, data, settings.train.precision, reserved)
        ((weights, task),) = workspace.engine.map([call])
        named = zip(members[1:], weights[1:], strict=True)
        shares = {f"{member.kind}_share": weight for member, weight in named}
        if not any(weights[1:]):
            return members[0], shares
        common: dict[str, Any] = {"layout": data.layout, "task": task, "typical": data.typical}
        return cls(members=members, weights=weights, **common), shares

    def refit(self, workspace: Workspace, data: TrainingSet, settings: Settings) -> Head:
        members = (member.refit(workspace, data, settings) for member in self.members)
        return replace(self, members=tuple(members))

    def predict(self, rows: np.ndarray, options: PredictOptions) -> Prediction:
        predictions = [member.predict(rows, options) for member in self.members]
        return predictions[0]._replace(
            outputs=self._mean([each.outputs for each in predictions]),
            token_weights=_padded(predictions[0].token_weights, len(self.layout.tokens)),
        )

    def save(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        members, saved = [], dict[str, bytes]()
        for member in self.members:
            record, files = member.save()
            if member.layout != self.layout:
                record = record | {"groups": len(member.layout.groups)}
            members.append(record)
            assert not saved.keys() & files.keys(), "two members would write one file"
            saved |= files
        return {"kind": self.kind, "members": members, "weights": self.weights}, saved

    @classmethod
    def load(cls, record: dict[str, Any], saved: Mapping[str, bytes], **common: Any) -> Head:
        members = []
        for each in record["members"]:
            layout = Layout(common["layout"].groups[: each.get("groups")])
            own = {"layout": layout, "typical": common["typical"][: len(value_tokens(layout))]}
            members.append(head_class(each["kind"]).load(each, saved, **common | own))
        return cls(members=tuple(members), weights=tuple(record["weights"]), **common)

    def attribute(self, rows: np.ndarray, emphasis: np.ndarray) -> np.ndarray:
        shares = [member.attribute(rows, emphasis) for member in self.members]
        return self._mean([_padded(each, len(self.typical)) for each in shares])

    def ablate(self, row: np.ndarray) -> np.ndarray:
        by_member = []
        for member in self.members:
            unread = len(self.layout.tokens) - len(member.layout.tokens)
            whole = member.predict(row, PredictOptions()).outputs
            by_member.append(np.vstack([member.ablate(row), whole.repeat(unread, axis=0)]))
        return self._mean(by_member)

    def outputs_of(self, values: np.ndarray) -> np.ndarray:
        return self._mean(
            [each.outputs_of(values[:, : len(each.typical)]) for each in self.members]
        )

    @property
    def ignored(self) -> list[int]:
        read = (set(range(len(each.layout.tokens))) - set(each.ignored) for each in self.members)
        return sorted(set(range(len(self.layout.tokens))).difference(*read))

    @property
    def uses_device(self) -> bool:
        return any(member.uses_device for member in self.members)

    @property
    def embedding_width(self) -> int:
        return self.members[0].embedding_width

    def _mean(self, by_member: list[np.ndarray]) -> np.ndarray:
        return _weighted_sum(self.weights, by_member)


def _padded(values: np.ndarray, width: int) -> np.ndarray:
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, width - values.shape[-1])])


def _weighted_sum(weights: Any, by_member: Any) -> np.ndarray:
    terms = [np.float32(weight) * values for weight, values in zip(weights, by_member, strict=True)]
    return np.sum(terms, axis=0)


def _weigh(
    members: tuple[Head, ...], data: TrainingSet, precision: str, reserved: float
) -> tuple[tuple[float, ...], Task]:
    """Return the members' shares, and the task as calibrated for their weighted mean.

    The shares give the least loss, unless one member alone is clearly better by the metric.
    """
    most = _VALIDATION_OUTPUTS // data.task.outputs
    by_member, labels = validation_outputs(members, data, precision, most)
    alone = np.eye(len(members))
    weights = fit_weights(by_member, labels, data.task, alone[0])
    weights[weights < _LEAST_SHARE * weights.sum()] = 0
    shares = weights / weights.sum() if weights.any() else alone[0]
    if better := clearly_better(data.task, _weighted_sum(shares, by_member), by_member, labels):
        shares = alone[better[0]]
    if shares[0] < reserved:
        shares = np.r_[reserved, (1 - reserved) * shares[1:] / shares[1:].sum()]
    return tuple(shares.tolist()), data.task.calibrated(_weighted_sum(shares, by_member), labels)
