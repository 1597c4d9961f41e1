"""A head that reads rows of tokens: what it offers, and the stage that scores every example."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from satg_scale.engine import Budget, LocalEngine, Workspace
from satg_scale.models.base import Rows, Scores
from satg_scale.models.values import places
from satg_scale.settings import Resources, TrainSettings
from satg_scale.store import files
from satg_scale.tasks import Task
from satg_scale.tokens.layout import Layout
from satg_scale.tokens.sequences import Sequences

_DRIVER_BYTES = 64 * 2**20  # so few tokens are scored before a new worker could import torch


class Answers(NamedTuple):
    outputs: np.ndarray
    weights: np.ndarray  # of each token after the node's own, summed over the rows
    embeddings: np.ndarray | None = None


Answer = Callable[[np.ndarray], Answers]


class Reader(ABC):
    task: Task  # as calibrated on validation
    typical: bytes | None  # float32: the mean values of some training rows, for reasons

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @property
    @abstractmethod
    def record(self) -> dict[str, Any]:
        """Its keys in the model's record."""

    @property
    @abstractmethod
    def held(self) -> dict[str, bytes]:
        """Its files in the model's folder."""

    @abstractmethod
    def answering(self, settings: TrainSettings, device: str, budget: Budget) -> Answer:
        """A function of many rows of bytes."""

    @abstractmethod
    def answer(self, values: Tensor, keep: Tensor | None = None) -> Answers:
        """For a few rows, in float32. Tokens are blanked where `keep` is false."""

    @abstractmethod
    def attribute(self, values: Tensor, emphasis: np.ndarray) -> Tensor:
        """What each value adds to its row's outputs, weighed by `emphasis`."""

    @property
    def embedding_width(self) -> int:
        return 0

    @property
    def ignored(self) -> list[int]:
        """The tokens that change no answer, and so need not be read."""
        return []

    @property
    def usual(self) -> Tensor:
        """A model that was saved without a typical row is compared with a blank one."""
        blank = bytes(4 * len(places(self.layout)[0]))
        return torch.tensor(np.frombuffer(self.typical or blank, np.float32))

    @property
    def digest(self) -> list[Any]:
        return [*map(files.checksum, self.held.values()), self.record, self.task.fitted]

    def shares(self, values: Tensor) -> Tensor:
        """Each value's share of the evidence for what its row is predicted, over a typical row."""
        outputs, usual = (self.answer(each).outputs for each in (values, self.usual[None]))
        return self.attribute(values, self.task.emphasis(outputs, usual[0]))

    def score(self, workspace: Workspace, rows: Rows) -> Scores:
        sequences, settings, like = rows.sequences, rows.settings.train, rows.examples.like
        with workspace.stage(
            "scratch/scores",
            "scores",
            tokens=sequences.digest,
            model=self.digest,
            settings=[settings.precision, settings.embeddings],
        ) as stage:
            outputs = [
                stage.table("probabilities", like, np.float32, self.task.outputs),
                stage.array("attention", len(like.chunks), 1, np.float64, len(self.layout.tokens)),
            ]
            if settings.embeddings:
                outputs.append(stage.table("embeddings", like, np.float32, self.embedding_width))
            if like.rows * sequences.layout.row_bytes < _DRIVER_BYTES:
                stage.engine = LocalEngine(Resources(workers=1, device="cpu"))
            task = partial(self._score, sequences, settings, stage.engine.device)
            stage.fill(outputs, task, per_worker=4, uses_model=True)
        return Scores(lambda chunk, index: outputs[0].read(chunk)[index], *outputs[1:])

    def _score(
        self,
        sequences: Sequences,
        settings: TrainSettings,
        device: str,
        chunks: Sequence[int],
        budget: Budget,
    ) -> Iterator[list[Any]]:
        answer = self.answering(settings, device, budget)
        for chunk in chunks:
            outputs, weights, embeddings = answer(sequences.read(chunk, skipped=self.ignored))
            values = [self.task.scores(outputs), np.array([[len(outputs), *weights]])]
            yield values + [embeddings] * settings.embeddings
