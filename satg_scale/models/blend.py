"""The transformer and the trees together, each with the weight that validation gives it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from satg_scale.engine import Budget, Workspace
from satg_scale.graph import Split
from satg_scale.models.base import Rows
from satg_scale.models.pack import pack
from satg_scale.models.reader import Answer, Answers, Reader
from satg_scale.models.transformer.head import Transformer
from satg_scale.models.trees import Trees
from satg_scale.models.values import labels_of
from satg_scale.settings import TrainSettings
from satg_scale.store import Table
from satg_scale.tasks import Task
from satg_scale.tokens.layout import Layout

_SHARES = np.arange(9) / 10  # that are tried for the trees
_OUTPUTS = 2**20  # of validation, about, that they are tried on


@dataclass(frozen=True)
class Blend(Reader):
    transformer: Transformer
    trees: Trees
    share: float  # the trees'
    task: Task
    typical: bytes | None

    @classmethod
    def fit(
        cls, workspace: Workspace, rows: Rows, split: Split, task: Task
    ) -> tuple[Reader, dict[str, Any]]:
        """The transformer alone, if the trees add nothing to it."""
        transformer, record = Transformer.fit(workspace, rows, split, task)
        settings = rows.settings.train
        if not (
            valid := pack(workspace, rows.dataset, rows.sequences, split, settings.seed)[1]
        ).rows:
            return transformer, record
        both = cls(
            transformer, Trees.fit(workspace, rows, split, task)[0], 0, task, transformer.typical
        )
        ((share, task),) = workspace.engine.map([partial(both._weigh, valid, settings)])
        head = replace(both, share=share, task=task) if share else transformer
        return head, record | {"trees_share": share}

    def _weigh(self, valid: Table, settings: TrainSettings) -> tuple[float, Task]:
        """The share with the least loss after calibration, and that calibration."""
        task, parts = self.task, []
        answers = [each.answering(settings, "cpu", Budget(0)) for each in self._members]
        for chunk in valid.chunks[: -(-_OUTPUTS // (task.outputs * valid.chunk_rows))]:
            labels = labels_of(torch.from_numpy(rows := valid.read(chunk)), task).numpy()
            parts.append([*(answer(rows).outputs for answer in answers), labels])
        ours, theirs, labels = map(np.concatenate, zip(*parts, strict=True))

        def tried(share: float) -> tuple[float, float, Task]:
            fitted = task.calibrated(outputs := ours + share * (theirs - ours), labels)
            return float(fitted.judge(fitted.scores(outputs), labels).loss.mean()), share, fitted

        return min(map(tried, _SHARES.tolist()))[1:]

    @property
    def _members(self) -> tuple[Reader, Reader]:
        return self.transformer, self.trees

    @property
    def layout(self) -> Layout:
        return self.transformer.layout

    @property
    def record(self) -> dict[str, Any]:
        return self.transformer.record | self.trees.record | {"trees_share": self.share}

    @property
    def held(self) -> dict[str, bytes]:
        return self.transformer.held | self.trees.held

    @property
    def embedding_width(self) -> int:
        return self.transformer.embedding_width

    def answering(self, settings: TrainSettings, device: str, budget: Budget) -> Answer:
        ours, theirs = (each.answering(settings, device, budget) for each in self._members)
        return lambda rows: self._mixed(ours(rows), theirs(rows))

    def answer(self, values: Tensor, keep: Tensor | None = None) -> Answers:
        return self._mixed(*(each.answer(values, keep) for each in self._members))

    def attribute(self, values: Tensor, emphasis: np.ndarray) -> Tensor:
        ours, theirs = (each.attribute(values, emphasis) for each in self._members)
        return ours.lerp(theirs, self.share)

    def _mixed(self, ours: Answers, theirs: Answers) -> Answers:
        return ours._replace(outputs=ours.outputs + self.share * (theirs.outputs - ours.outputs))
