"""What heads and the pipeline ask of a task. A head's *outputs* become the task's *scores*."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from satg_scale.errors import InputError
from satg_scale.tasks.metrics import LOWER_IS_BETTER, Outcomes

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Task(ABC):
    """A task that heads learn by a loss."""

    name: ClassVar[str]
    examples: ClassVar[str]  # This names the kind of its examples in the pipeline.
    label_format: ClassVar[str]  # A source's labels are read as for the task of this name.

    classes: list[Any] = field(default_factory=list)
    metric: str = ""  # Validation selects on this one.

    @property
    @abstractmethod
    def outputs(self) -> int:
        """The number of a head's outputs for one example."""

    @property
    @abstractmethod
    def target(self) -> np.dtype:
        """The type and shape of one example's target."""

    @property
    def label_columns(self) -> list[str]:
        """These name the columns of a label token."""
        return list(map(repr, self.classes))

    @property
    @abstractmethod
    def fitted(self) -> dict[str, Any]:
        """What the task has fitted to the data, as JSON for the saved model."""

    @abstractmethod
    def restored(self, fitted: dict[str, Any]) -> Self: ...

    @abstractmethod
    def label_vectors(self, targets: np.ndarray) -> np.ndarray:
        """Encode labels as the vectors that tokens pool."""

    @abstractmethod
    def loss(self, outputs: "Tensor", targets: "Tensor", smoothing: float) -> "Tensor":
        """Return the loss, summed over the rows."""

    @abstractmethod
    def curvature(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the loss's second derivative in each output, which scales the trees' steps."""

    @abstractmethod
    def calibrated(self, outputs: np.ndarray, targets: np.ndarray) -> Self:
        """Return the task with its calibration fitted to these validation outputs."""

    @abstractmethod
    def scores(self, outputs: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def columns(self, scores: np.ndarray) -> dict[str, Any]:
        """Return the columns that these scores become in the file of predictions."""

    @abstractmethod
    def evaluate(self, scores: np.ndarray, targets: np.ndarray) -> Outcomes: ...

    @abstractmethod
    def metric_value(self, outcomes: Outcomes) -> float: ...

    @abstractmethod
    def emphasis(self, outputs: np.ndarray, typical: np.ndarray) -> np.ndarray:
        """Return weights on each row's outputs whose sum is the evidence for its prediction."""

    def in_units(self, scores: np.ndarray) -> np.ndarray:
        """Convert scores to what the predictions show."""
        return scores

    @property
    def no_targets(self) -> np.ndarray:
        return np.empty(0, self.target)

    def loss_and_gradient(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[float, Any]:
        import torch

        leaf, labels = torch.tensor(outputs, requires_grad=True), torch.from_numpy(targets)
        total = self.loss(leaf, labels if self.target.shape else labels.long(), 0.0)
        return total.item(), torch.autograd.grad(total, leaf)[0].numpy()

    def validation(self, outcomes: Outcomes) -> dict[str, float]:
        """Return what an epoch's entry in the history says of validation."""
        loss = float(outcomes.loss.mean(dtype=np.float64))
        return {"valid_loss": loss, "valid_score": self.metric_value(outcomes)}

    def rank(self, entry: dict[str, Any]) -> tuple[float, float]:
        """Return a key that ranks such entries by score, then by loss. The greatest is best."""
        sign = -1 if self.metric in LOWER_IS_BETTER else 1
        return sign * entry["valid_score"], -entry["valid_loss"]


@dataclass(frozen=True)
class LabelTask(Task):
    """A task that learns from the labels of nodes."""

    examples = "labelled nodes"
    # A task may have this method, which turns means of label vectors into outputs.
    outputs_from_labels: ClassVar[Callable[..., np.ndarray] | None] = None

    @abstractmethod
    def metrics(self, outcomes: Outcomes, ogb_name: str | None) -> dict[str, Any]:
        """Return one split's entry in metrics.json."""

    @abstractmethod
    def diagnose(self, outcomes: Outcomes, degree: np.ndarray) -> dict[str, Any]:
        """Return what the report's charts are drawn from."""

    @abstractmethod
    def selection(self) -> dict[str, Any]:
        """Describe what was chosen on validation."""

    @abstractmethod
    def explain(self, row: dict[str, Any]) -> tuple[int, dict[str, Any]]:
        """Return which score a row of the predictions rests on, and what to say of it."""


def choose_metric(task: str, given: str, allowed: tuple[str, ...]) -> str:
    """Check the setting `metric`. The first that is allowed is the default."""
    if given not in ("auto", *allowed):
        raise InputError(
            f"--metric {given} does not suit --task {task}. Use {' or '.join(allowed)}."
        )
    return allowed[0] if given == "auto" else given
