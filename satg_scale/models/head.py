"""What the pipeline asks of a model: `fit`, `predict`, `save` and `load`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from satg_scale.engine import Workspace
from satg_scale.models.values import as_values, row_positions, row_targets, value_tokens
from satg_scale.settings import Settings
from satg_scale.store import Table, files
from satg_scale.tasks import Task
from satg_scale.tokens import Layout
from satg_scale.tokens.unreached import Unreached, is_blanked


@dataclass(frozen=True, kw_only=True)
class TrainingSet:
    """The rows that a head is fitted on. They are in random order, so the first are a sample."""

    layout: Layout
    task: Task
    train: Table
    valid: Table
    typical: np.ndarray  # Reasons compare an example with these mean values.
    numeric: list[int] = field(default_factory=list)  # These values are quantities, not vectors.
    statistics: dict[str, list[float]] = field(default_factory=dict)  # They describe the features.
    unreached: Unreached | None = None  # With this, some training rows are seen without labels.
    tag: str = ""  # It ends the names of the stages that fit to these rows.
    last_epoch: int | None = None  # Without validation rows, this may say when to stop.

    @property
    def digest(self) -> list[Any]:
        return [
            self.train.digest,
            self.valid.digest,
            repr(self.task),
            self.numeric,
            self.last_epoch,
        ]

    def relevance(self, most: int) -> np.ndarray:
        """Return how strongly each value correlates with any label, in the first training rows."""
        width = len(self.typical)
        rows, sums, squares = 0, np.zeros(width), np.zeros(width)
        products, label_sums = np.zeros((width, 1)), np.zeros(1)
        for chunk, targets in self.sample(self.train, most):
            values = as_values(chunk, self.layout)
            labels = self.task.label_vectors(targets).astype(np.float32)
            rows += len(values)
            sums += values.sum(axis=0)
            squares += np.square(values).sum(axis=0)
            label_sums = label_sums + labels.sum(axis=0)
            products = products + values.T @ labels
        covariances = products - sums[:, None] * label_sums / rows
        variances = abs(squares - sums**2 / rows + 1e-6 * rows)[:, None] * (abs(label_sums) + 1)
        return (covariances**2 / variances).max(axis=1)

    def sample(self, table: Table, most: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield a table's first rows and their targets, a chunk at a time."""
        for chunk in table.chunks:
            if (room := most - chunk * table.chunk_rows) > 0:
                rows = table.read(chunk)[:room]
                if self.unreached and table is self.train:
                    self.unreached.blank(rows, is_blanked(row_positions(rows)))
                yield rows, row_targets(rows, self.task)


class PredictOptions(NamedTuple):
    device: str = "cpu"
    precision: str = "float32"
    embeddings: bool = False
    gpu_bytes: int = 0


class Prediction(NamedTuple):
    outputs: np.ndarray  # The task turns these into scores.
    token_weights: np.ndarray  # They say how much each token counted, summed over the rows.
    embeddings: np.ndarray | None = None


@dataclass(frozen=True, kw_only=True)
class Head(ABC):
    kind: ClassVar[str]  # A saved model names its head by this.

    layout: Layout
    task: Task  # It is calibrated on validation.
    typical: np.ndarray

    @classmethod
    @abstractmethod
    def fit(
        cls, workspace: Workspace, data: TrainingSet, settings: Settings
    ) -> tuple["Head", dict[str, Any]]:
        """Return the fitted head, and a record of its training for metrics.json."""

    def refit(self, workspace: Workspace, data: TrainingSet, settings: Settings) -> "Head":
        """Fit again, to rows that have no validation. What validation chose for this head stays."""
        return replace(self.fit(workspace, data, settings)[0], task=self.task)

    @abstractmethod
    def predict(self, rows: np.ndarray, options: PredictOptions) -> Prediction:
        """Predict for any number of rows of bytes."""

    @abstractmethod
    def save(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        """Return a JSON record and some named files, which together restore the head."""

    @classmethod
    @abstractmethod
    def load(cls, record: dict[str, Any], saved: Mapping[str, bytes], **common: Any) -> "Head":
        """Restore a head from what `save` gave. `common` holds the fields that every head has."""

    @abstractmethod
    def attribute(self, rows: np.ndarray, emphasis: np.ndarray) -> np.ndarray:
        """Return what each value adds to its row's outputs, which are weighted by `emphasis`."""

    def ablate(self, row: np.ndarray) -> np.ndarray:
        """Return one row's outputs with each token blanked in turn. Here a blank one is typical."""
        tokens = value_tokens(self.layout)
        blanked = np.arange(len(self.layout.tokens))[:, None] == tokens
        values = np.where(blanked, self.typical, as_values(row, self.layout))
        return self.outputs_of(values)

    @abstractmethod
    def outputs_of(self, values: np.ndarray) -> np.ndarray:
        """Predict for a few rows of float32 values, which need not be those of any example."""

    @property
    def uses_device(self) -> bool:
        """Whether it would predict on a GPU, if it were given one."""
        return False

    @property
    def embedding_width(self) -> int:
        return 0

    @property
    def ignored(self) -> list[int]:
        """These tokens change no prediction, and so need not be read."""
        return []

    @property
    def digest(self) -> list[Any]:
        record, saved = self.save()
        return [*map(files.checksum, saved.values()), record, self.task.fitted]

    def evidence(self, rows: np.ndarray) -> np.ndarray:
        """Return each value's share of the evidence for its row's prediction."""
        outputs = self.predict(rows, PredictOptions()).outputs
        (typical,) = self.outputs_of(self.typical[None])
        return self.attribute(rows, self.task.emphasis(outputs, typical))
