"""What heads and workflows ask of a task. A head's *outputs* become the task's *scores*."""

from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np

from satg_scale.errors import InputError
from satg_scale.tasks.metrics import Outcomes

if TYPE_CHECKING:
    from torch import Tensor


class Task(Protocol):
    name: ClassVar[str]

    @property
    def metric(self) -> str: ...

    @property
    def outputs(self) -> int: ...

    @property
    def target(self) -> np.dtype:
        """Of one case's label."""

    @property
    def label_columns(self) -> list[str]:
        """What the columns of a label token mean."""

    @property
    def fitted(self) -> dict[str, Any]: ...

    def restored(self, fitted: dict[str, Any]) -> Self: ...

    def label_vectors(self, targets: np.ndarray) -> np.ndarray:
        """Known labels as tokens pool them."""

    def loss(self, outputs: "Tensor", targets: "Tensor", smoothing: float) -> "Tensor": ...

    def curvature(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Of the loss in each output, or a stand-in. It scales the steps of the trees."""

    def calibrated(self, outputs: np.ndarray, targets: np.ndarray) -> Self: ...

    def scores(self, outputs: np.ndarray) -> np.ndarray: ...

    def columns(self, scores: np.ndarray) -> dict[str, Any]: ...

    def judge(self, scores: np.ndarray, targets: np.ndarray) -> Outcomes: ...

    def merit(self, outcomes: Outcomes) -> float:
        """The figure that `metric` names."""

    def figures(self, outcomes: Outcomes, ogb_name: str | None) -> dict[str, Any]: ...

    def diagnose(self, outcomes: Outcomes, degree: np.ndarray) -> dict[str, Any]: ...

    def selection(self) -> dict[str, Any]:
        """What was chosen on validation."""

    def explain(self, row: dict[str, Any]) -> tuple[int, dict[str, Any]]:
        """Which score a row of the predictions rests on, and what to say of it."""

    def in_units(self, scores: np.ndarray) -> np.ndarray:
        """Scores as the predictions give them."""

    def emphasis(self, outputs: np.ndarray, typical: np.ndarray) -> np.ndarray:
        """Weights on each row's outputs, whose sum is the evidence for what is predicted."""


def chosen_metric(task: str, given: str, allowed: tuple[str, ...]) -> str:
    """The first is the default."""
    if given not in ("auto", *allowed):
        raise InputError(
            f"--metric {given} does not suit --task {task}. Use {' or '.join(allowed)}."
        )
    return allowed[0] if given == "auto" else given
