"""The training loop: warm-up and decay, weight averaging, early stopping, and checkpoints."""

import io
import math
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.swa_utils import AveragedModel

from satg_scale.engine.session import Session
from satg_scale.errors import SatgError
from satg_scale.models.transformer import pruning
from satg_scale.models.transformer.network import Architecture, Dropouts, Output, autocast
from satg_scale.models.transformer.optimiser import AdamW
from satg_scale.models.transformer.order import BUFFER_CHUNKS
from satg_scale.models.transformer.panel import Panel, build
from satg_scale.models.transformer.stream import Packed, Stream
from satg_scale.models.values import labels_of
from satg_scale.settings import TrainSettings
from satg_scale.tasks import Task
from satg_scale.tasks.metrics import LOWER_IS_BETTER, Outcomes

_WARM_UP = 0.05  # of the steps
_RECENCY = 5  # the averaged weights are, on the whole, a sixth of the steps old
_EVALUATION_BATCH = {"cpu": 256, "cuda": 8192}  # a worker
_SAMPLE_ROWS, _BLEND_VOTES = 4096, 2**19  # that a panel is calibrated on, and blended on
_CALIBRATION_LOGITS = 2**22  # validation rows are in random order, so the first are a sample


@dataclass
class Fit:
    """The best weights so far, and how training got there."""

    weights: dict[str, Tensor] = field(default_factory=dict)
    best_epoch: int = 0
    history: list[dict[str, float]] = field(default_factory=list)  # an entry an epoch
    ignored: list[int] = field(default_factory=list)  # the tokens that those weights do not read


class Trainer:
    def __init__(
        self,
        architecture: Architecture,
        settings: TrainSettings,
        task: Task,
        train: Packed,
        valid: Packed,
        session: Session,
    ) -> None:
        self.settings, self.task, self.session = settings, task, session
        assert settings.epochs and settings.batch_size
        self.epochs = settings.epochs
        torch.manual_seed(settings.seed)
        dropouts = Dropouts(settings.input_dropout, settings.token_dropout, settings.dropout)
        self.model = build(architecture, dropouts).to(session.device)
        if isinstance(self.model, Panel):
            chunks = min(-(-min(train.rows, _SAMPLE_ROWS) // train.chunk_rows), BUFFER_CHUNKS)
            self.model.calibrate(train.read_many([*range(chunks)])[:_SAMPLE_ROWS])
        self.average = AveragedModel(self.model, multi_avg_fn=_blend)
        self.averaged = self.average.module if settings.weight_averaging else self.model
        self.parallel = session.parallel(self.model)
        self.optimiser = AdamW(self.model.parameters(), settings.weight_decay)
        self.train = Stream(train, settings.batch_size, session)
        self.valid = Stream(
            valid, _EVALUATION_BATCH[session.device.type] * session.workers, session
        )
        self.fit, self.ignored = Fit(), list[int]()
        self.tokens, self.validation = len(architecture.layout.tokens), valid

    def run(self, watch: Callable[[float, Fit], None], checkpoint_seconds: float) -> Task:
        """Train to the end, leaving the best weights in `fit`. `watch` is told the progress."""
        if (state := self.session.restore()) is not None:
            self._load(state)
        saved = time.monotonic()
        while not self._finished():
            self._review(self.train_epoch(len(self.fit.history), watch))
            if self.session.gather(time.monotonic() - saved >= checkpoint_seconds)[0]:
                self.session.save(self._state() if self.session.rank == 0 else None)
                saved = time.monotonic()
        self.averaged.load_state_dict(self.fit.weights)
        self._ignore(self.fit.ignored)
        return self.task.calibrated(
            *self._sample(self._logits, self.task.outputs, _CALIBRATION_LOGITS)
        )

    def train_epoch(self, epoch: int, watch: Callable[[float, Fit], None]) -> float:
        """One pass over the training rows. Returns the mean loss."""
        seed, session, steps = self.settings.seed, self.session, self.train.steps
        # Dropout's draws follow from the epoch, so a resumed run repeats an unbroken one.
        torch.manual_seed(int(np.random.default_rng([seed, epoch, session.rank]).integers(2**62)))
        self.model.train()
        total = torch.zeros((), device=session.device)
        for step, (rows, size) in enumerate(self.train.batches((seed, epoch)), epoch * steps):
            progress = (step + 0.5) / (steps * self.epochs)
            total += self.step(rows, size, self.settings.learning_rate * schedule(progress))
            if self.settings.weight_averaging:
                self.average.update_parameters(self.model)
            if self.settings.prune_tokens and step == int(pruning.AFTER * steps * self.epochs):
                self._prune()
            watch(progress, self.fit)
        return sum(session.gather(total.item())) / self.train.rows

    def step(self, rows: Tensor, size: int, rate: float) -> Tensor:
        """One update from this worker's slice of a batch of `size` rows."""
        with autocast(self.session.device, self.settings.precision):
            votes = self.parallel(rows).votes
        labels = torch.cat([labels_of(rows, self.task)] * len(votes))
        smoothing = self.settings.label_smoothing
        loss = self.task.loss(votes.flatten(0, 1), labels, smoothing) / len(votes)
        (loss * (self.session.workers / size)).backward()
        self.optimiser.step(rate)
        return loss.detach()

    def _prune(self) -> None:
        """The batch is fixed, so that any workers on any device judge the same rows."""
        mine, seen = [], 0
        for rows, size in Stream(self.validation, pruning.BATCH, self.session).batches():
            mine.append(rows)
            if (seen := seen + size) >= pruning.ROWS:
                break

        def loss(blanked: list[int]) -> float:
            keep = torch.ones(1, self.tokens, dtype=torch.bool, device=self.session.device)
            keep[:, blanked] = False
            total = sum(
                self.task.loss(self._output(rows, keep).logits, labels_of(rows, self.task), 0.0)
                for rows in mine
            )
            return sum(self.session.gather(float(total)))

        if seen >= pruning.LEAST_ROWS:
            self._ignore(pruning.needless(self.tokens, loss))
        self.model.train()

    def _ignore(self, tokens: list[int]) -> None:
        self.ignored = tokens
        for model in (self.model, self.average):
            pruning.ignore(model, tokens)

    def _finished(self) -> bool:
        epochs = len(self.fit.history)
        stalled = epochs - self.fit.best_epoch >= self.settings.patience
        return epochs >= self.epochs or stalled

    def _review(self, train_loss: float) -> None:
        """Score the epoch on validation, and keep its weights if they are the best."""
        fit, entry = self.fit, {"train_loss": train_loss}
        if not math.isfinite(train_loss):
            raise SatgError("Training diverged. Lower the setting learning_rate.")
        better = True
        if self.valid.rows:
            model = self.model
            outcomes = self._blend_votes(model) if isinstance(model, Panel) else self._validate()
            entry["valid_loss"] = float(outcomes.loss.mean(dtype=np.float64))
            entry["valid_score"] = self.task.merit(outcomes)
            best = fit.history[fit.best_epoch - 1] if fit.history else None
            better = best is None or merit(self.task, entry) > merit(self.task, best)
        fit.history.append(entry)
        if better:
            fit.best_epoch, fit.ignored = len(fit.history), self.ignored
            fit.weights = deepcopy(dict(self.averaged.state_dict()))

    def _validate(self) -> Outcomes:
        mine = [
            self.task.judge(self.task.scores(self._logits(rows)), self._labels(rows))
            for rows, _ in self.valid.batches()
        ]
        return Outcomes.join(self.session.gather(Outcomes.join(mine)))

    def _blend_votes(self, panel: Panel) -> Outcomes:
        """Weigh the members on a sample of validation, and then judge the blend on all of it."""

        def votes(rows: Tensor) -> np.ndarray:
            return self._output(rows).votes.transpose(0, 1).flatten(1).cpu().numpy()

        shape = len(panel.blend), self.task.outputs
        sample, labels = map(torch.from_numpy, self._sample(votes, math.prod(shape), _BLEND_VOTES))
        targets = labels if self.task.target.shape else labels.long()
        sample = sample.unflatten(1, shape).transpose(0, 1)
        blend = panel.best_blend(sample, lambda out: self.task.loss(out, targets, 0.0))
        for model in (panel, self.averaged):
            model.get_buffer("blend")[:] = blend
        if len(labels) < self.valid.rows:
            return self._validate()
        logits = (blend[:, None, None] * sample).sum(dim=0).numpy()
        return self.task.judge(self.task.scores(logits), labels.numpy())

    def _sample(
        self, read: Callable[[Tensor], np.ndarray], width: int, most: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """What is `read` of the first validation rows, up to `most` values; and their labels."""
        mine, seen = [(np.zeros((0, width), np.float32), np.zeros(0, self.task.target))], 0
        for rows, size in self.valid.batches():
            mine.append((read(rows), self._labels(rows)))
            if (seen := seen + size) * width >= most:
                break
        found, labels = zip(
            *(each for part in self.session.gather(mine) for each in part), strict=True
        )
        return np.concatenate(found), np.concatenate(labels)

    def _output(self, rows: Tensor, keep: Tensor | None = None) -> Output:
        with torch.no_grad(), autocast(self.session.device, self.settings.precision):
            return self.averaged.eval()(rows, keep)

    def _logits(self, rows: Tensor) -> np.ndarray:
        return self._output(rows).logits.cpu().numpy()

    def _labels(self, rows: Tensor) -> np.ndarray:
        return labels_of(rows, self.task).cpu().numpy()

    def _state(self) -> bytes:
        """The schedule and the place in the stream both follow from the number of epochs done."""
        buffer = io.BytesIO()
        weights = self.model.state_dict(), self.average.state_dict()
        torch.save([*weights, self.optimiser.state, vars(self.fit), self.ignored], buffer)
        return buffer.getvalue()

    def _load(self, state: bytes) -> None:
        saved: Any = torch.load(io.BytesIO(state), self.session.device, weights_only=True)
        self.model.load_state_dict(saved[0])
        self.average.load_state_dict(saved[1])
        self.optimiser.state = saved[2]
        self.fit = Fit(**saved[3])
        self._ignore(saved[4])


def merit(task: Task, entry: dict[str, Any]) -> tuple[float, float]:
    """Of an epoch's entry in a history. The greater is better."""
    sign = -1 if task.metric in LOWER_IS_BETTER else 1
    return sign * entry["valid_score"], -entry["valid_loss"]


def _blend(means: Any, latest: Any, before: Any) -> None:
    """The average forgets at the pace of training, so it suits a run of any length."""
    torch._foreach_lerp_(means, latest, min(_RECENCY / (int(before) + 1), 1))


def schedule(progress: float) -> float:
    """The learning rate's factor: a linear warm-up, then a cosine decay to 0."""
    return min(progress / _WARM_UP, 1) * (1 + math.cos(math.pi * progress)) / 2
