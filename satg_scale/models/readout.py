"""Heads that learn nothing, and read their outputs off one token."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from satg_scale.engine import Workspace
from satg_scale.kernels.half import to_float32
from satg_scale.models.head import Head, Prediction, PredictOptions, TrainingSet
from satg_scale.models.values import as_values, value_columns, value_tokens
from satg_scale.settings import Settings
from satg_scale.tasks import LabelTask

_CALIBRATION_OUTPUTS = 2**18


@dataclass(frozen=True, kw_only=True)
class Readout(Head):
    """Its outputs are the token that smooths another head's."""

    kind = "smoothing"
    token_name = "smoothed outputs"

    @classmethod
    def fit(
        cls, workspace: Workspace, data: TrainingSet, settings: Settings
    ) -> tuple[Head, dict[str, Any]]:
        """Only the calibration is fitted."""
        head = cls(layout=data.layout, task=data.task, typical=data.typical)
        outputs = [np.empty((0, data.task.outputs), np.float32)]
        targets = [data.task.no_targets]
        for rows, labels in data.sample(data.valid, _CALIBRATION_OUTPUTS // data.task.outputs):
            outputs.append(head.predict(rows, PredictOptions()).outputs)
            targets.append(labels)
        task = data.task.calibrated(np.concatenate(outputs), np.concatenate(targets))
        return replace(head, task=task), {}

    def refit(self, workspace: Workspace, data: TrainingSet, settings: Settings) -> Head:
        return self

    def predict(self, rows: np.ndarray, options: PredictOptions) -> Prediction:
        outputs = self._outputs(to_float32(self.layout.token(rows, self._token)))
        return Prediction(outputs, len(rows) * np.eye(len(self.layout.tokens))[self._token])

    def save(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        return {"kind": self.kind}, {}

    @classmethod
    def load(cls, record: dict[str, Any], saved: Mapping[str, bytes], **common: Any) -> Head:
        return cls(**common)

    def attribute(self, rows: np.ndarray, emphasis: np.ndarray) -> np.ndarray:
        """Credit it all to the token's column that lies farthest above its typical value."""
        values = as_values(rows, self.layout)
        change = self.outputs_of(values) - self.outputs_of(self.typical[None])
        leading = self._columns[(values - self.typical)[:, self._columns].argmax(axis=1)]
        shares = np.zeros_like(values)
        shares[np.arange(len(rows)), leading] = (emphasis * change).sum(axis=1)
        return shares

    def outputs_of(self, values: np.ndarray) -> np.ndarray:
        return self._outputs(values[:, self._columns])

    @property
    def ignored(self) -> list[int]:
        return [token for token in range(len(self.layout.tokens)) if token != self._token]

    def _outputs(self, means: np.ndarray) -> np.ndarray:
        return means

    @property
    def _token(self) -> int:
        return self.layout.tokens.index(self.token_name)

    @property
    def _columns(self) -> np.ndarray:
        of_token = value_tokens(self.layout) == self._token
        return np.flatnonzero(of_token & (value_columns(self.layout) >= 0))


@dataclass(frozen=True, kw_only=True)
class LabelPropagation(Readout):
    """It predicts the mean label that diffusion brings, and is a baseline of the report."""

    kind = "propagation"
    token_name = "label diffusion"

    @classmethod
    def suits(cls, data: TrainingSet) -> bool:
        task = data.task
        has_token = cls.token_name in data.layout.tokens
        return has_token and isinstance(task, LabelTask) and task.outputs_from_labels is not None

    def _outputs(self, means: np.ndarray) -> np.ndarray:
        """Where no label arrives, the typical one stands in."""
        task: Any = self.task
        labels = np.where(means.any(axis=1, keepdims=True), means, self.typical[self._columns])
        return task.outputs_from_labels(labels).astype(np.float32)
