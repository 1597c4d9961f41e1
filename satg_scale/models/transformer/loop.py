"""The training loop: warm-up and decay, weight averaging, early stopping, and checkpoints."""

import io
import math
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from satg_scale.engine.session import Session
from satg_scale.errors import SatgError
from satg_scale.models.ensemble import fit_weights
from satg_scale.models.head import TrainingSet
from satg_scale.models.transformer import pruning
from satg_scale.models.transformer.inputs import batch_targets, split_rows
from satg_scale.models.transformer.network import Network, NetworkOutput
from satg_scale.models.transformer.optimiser import AdamW
from satg_scale.models.transformer.order import BUFFER_CHUNKS
from satg_scale.models.transformer.satg import Architecture, Dropouts, autocast
from satg_scale.models.transformer.stream import Stream
from satg_scale.settings import TrainSettings
from satg_scale.tasks import Task
from satg_scale.tasks.metrics import Outcomes
from satg_scale.tokens.layout import POSITION
from satg_scale.tokens.unreached import is_blanked

_WARM_UP = 0.05  # The learning rate rises for this share of the steps.
_RECENCY = 5  # With this, the averaged weights are on the whole a sixth of the steps old.
_EVALUATION_BATCH = {"cpu": 256, "cuda": 8192}  # Each worker scores so many rows at once.
_ENCODING_ROWS = 4096  # The simple members' encoding is fitted on so many training rows.
_WEIGHING_LOGITS, _CALIBRATION_LOGITS = 2**19, 2**22  # These bound the samples of validation.


@dataclass
class TrainingState:
    """The best weights so far, and how training got there."""

    best_weights: dict[str, Tensor] = field(default_factory=dict)
    best_epoch: int = 0
    best_ignored: list[int] = field(default_factory=list)  # Those weights skip these tokens.
    ignored: list[int] = field(default_factory=list)  # The current weights skip these.
    history: list[dict[str, float]] = field(default_factory=list)  # Each epoch adds an entry.

    @property
    def best(self) -> dict[str, float]:
        return self.history[self.best_epoch - 1] if self.history else {}


class Trainer:
    def __init__(
        self,
        architecture: Architecture,
        settings: TrainSettings,
        data: TrainingSet,
        session: Session,
    ) -> None:
        assert settings.epochs and settings.batch_size
        self.settings, self.data, self.session = settings, data, session
        self.task, self.epochs = data.task, settings.epochs
        torch.manual_seed(settings.seed)
        dropouts = Dropouts(settings.input_dropout, settings.token_dropout, settings.dropout)
        self.network = Network(architecture, dropouts).to(session.device)
        if self.network.simple:
            most = min(_ENCODING_ROWS, BUFFER_CHUNKS * data.train.chunk_rows)
            sample = np.vstack([rows for rows, _ in data.sample(data.train, most)])
            self.network.simple.fit_encoding(split_rows(torch.from_numpy(sample), data.layout))
        session.follow_first(list(self.network.state_dict().values()))
        self.evaluated = deepcopy(self.network) if settings.weight_averaging else self.network
        self.optimiser = AdamW(self.network.parameters(), settings.weight_decay)
        self._averages: list[Tensor] = list(self.evaluated.parameters())
        self.train = Stream(data.train, settings.batch_size, session)
        valid_batch = _EVALUATION_BATCH[session.device.type] * session.workers
        self.valid = Stream(data.valid, valid_batch, session)
        self.state = TrainingState()
        self.progress = 0.0  # This is the share of the steps that are done.
        self._kept: Tensor | None = None
        if data.unreached:
            self._kept = torch.from_numpy(data.unreached.kept(data.train.width)).to(session.device)

    def run(self, checkpoint_seconds: float = math.inf) -> Task:
        """Train to the end, leave the best weights in `state`, and return the calibrated task."""
        if (checkpoint := self.session.restore()) is not None:
            self._restore(checkpoint)
        saved = time.monotonic()
        while not self._finished():
            self._end_epoch(self.train_epoch(len(self.state.history)))
            if self.session.rank == 0 and time.monotonic() - saved >= checkpoint_seconds:
                self.session.save(self._checkpoint())
                saved = time.monotonic()
        self.evaluated.load_state_dict(self.state.best_weights)
        self._ignore(self.state.best_ignored)
        logits, targets = self._sample(self._logits, self.task.outputs, _CALIBRATION_LOGITS)
        return self.task.calibrated(logits, targets)

    def train_epoch(self, epoch: int) -> float:
        """Pass once over the training rows, and return the mean loss."""
        settings, session, steps = self.settings, self.session, self.train.steps
        # Dropout's draws follow from the epoch, so a resumed run repeats an unbroken one.
        random = np.random.default_rng([settings.seed, epoch, session.rank])
        torch.manual_seed(int(random.integers(2**62)))
        self.network.train()
        total = torch.zeros((), device=session.device)
        batches = self.train.batches((settings.seed, epoch))
        for step, (rows, size) in enumerate(batches, epoch * steps):
            total += self.step(rows, size, step)
            if settings.prune_tokens and step == int(pruning.AFTER * steps * self.epochs):
                self._prune()
        return sum(session.gather(total.item())) / self.train.rows

    def step(self, rows: Tensor, size: int, number: int) -> Tensor:
        """Make one update from this worker's slice of a batch of `size` rows.

        It reads no value back from the device, so the host can run ahead of it.
        """
        settings, parameters = self.settings, self.optimiser.parameters
        self.progress = (number + 0.5) / (self.train.steps * self.epochs)
        rows = self._some_unreached(rows, number // self.train.steps)
        with autocast(self.session.device, settings.precision):
            logits = self.network(rows).member_logits
        targets = torch.cat([batch_targets(rows, self.task)] * len(logits))
        loss = self.task.loss(logits.flatten(0, 1), targets, settings.label_smoothing) / len(logits)
        (loss * (1 / size)).backward()
        self.session.add_up([each.grad for each in parameters if each.grad is not None])
        self.optimiser.step(settings.learning_rate * schedule(self.progress))
        if settings.weight_averaging:
            # The average forgets at the pace of training, so it suits a run of any length.
            with torch.no_grad():
                torch._foreach_lerp_(self._averages, parameters, min(_RECENCY / (number + 1), 1))
        return loss.detach()

    def _some_unreached(self, rows: Tensor, epoch: int) -> Tensor:
        if self._kept is None:
            return rows
        chosen = is_blanked(rows[:, POSITION].view(torch.int32), epoch)
        return torch.where(chosen, rows & self._kept, rows)

    def _prune(self) -> None:
        """The batch size is fixed, so that any workers on any device look at the same rows."""
        batches, seen, tokens = [], 0, len(self.data.layout.tokens)
        for rows, size in Stream(self.data.valid, pruning.BATCH, self.session).batches():
            batches.append(rows)
            seen += size
            if seen >= pruning.ROWS:
                break

        def loss(blanked: list[int]) -> float:
            keep = torch.ones(1, tokens, dtype=torch.bool, device=self.session.device)
            keep[:, blanked] = False
            total = sum(
                self.task.loss(
                    self._forward(rows, keep).logits, batch_targets(rows, self.task), 0.0
                )
                for rows in batches
            )
            return sum(self.session.gather(float(total)))

        if seen >= pruning.LEAST_ROWS:
            self._ignore(pruning.needless_tokens(tokens, loss))
        self.network.train()

    def _ignore(self, tokens: list[int]) -> None:
        self.state.ignored = tokens
        self.network.ignore(tokens)
        self.evaluated.ignore(tokens)

    def _finished(self) -> bool:
        epochs = len(self.state.history)
        stalled = epochs - self.state.best_epoch >= self.settings.patience
        return epochs >= (self.data.last_epoch or self.epochs) or stalled

    def _end_epoch(self, train_loss: float) -> None:
        """Score the epoch on validation, and keep its weights if they are the best."""
        if not math.isfinite(train_loss):
            raise SatgError("Training diverged. Lower the setting learning_rate.")
        state, entry, better = self.state, {"train_loss": train_loss}, True
        if self.valid.rows:
            outcomes = self._weigh_members() if self.network.simple else self._validate()
            entry |= self.task.validation(outcomes)
            better = not state.history or self.task.rank(entry) > self.task.rank(state.best)
        state.history.append(entry)
        if better:
            state.best_epoch, state.best_ignored = len(state.history), state.ignored
            state.best_weights = deepcopy(dict(self.evaluated.state_dict()))

    def _validate(self) -> Outcomes:
        parts = [
            self.task.evaluate(self.task.scores(self._logits(rows)), self._targets(rows))
            for rows, _ in self.valid.batches()
        ]
        return Outcomes.join(self.session.gather(Outcomes.join(parts)))

    def _weigh_members(self) -> Outcomes:
        """Fit the members' weights on a sample of validation, and then evaluate on all of it."""

        def member_logits(rows: Tensor) -> np.ndarray:
            return self._forward(rows).member_logits.transpose(0, 1).flatten(1).cpu().numpy()

        prior, outputs = self.network.prior_weights().double().numpy(), self.task.outputs
        sample, targets = self._sample(member_logits, len(prior) * outputs, _WEIGHING_LOGITS)
        logits = sample.reshape(len(sample), len(prior), outputs).swapaxes(0, 1)
        weights = fit_weights(logits, targets, self.task, prior).astype(np.float32)
        for network in (self.network, self.evaluated):
            network.member_weights[:] = torch.from_numpy(weights)
        if len(targets) < self.valid.rows:
            return self._validate()
        return self.task.evaluate(self.task.scores(np.tensordot(weights, logits, 1)), targets)

    def _sample(
        self, read: Callable[[Tensor], np.ndarray], width: int, most: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Apply `read` to the first validation rows, up to `most` values. Add their targets."""
        parts, seen = [(np.zeros((0, width), np.float32), self.task.no_targets)], 0
        for rows, size in self.valid.batches():
            parts.append((read(rows), self._targets(rows)))
            seen += size
            if seen * width >= most:
                break
        gathered = [part for of_worker in self.session.gather(parts) for part in of_worker]
        values, targets = zip(*gathered, strict=True)
        return np.concatenate(values), np.concatenate(targets)

    def _forward(self, rows: Tensor, keep: Tensor | None = None) -> NetworkOutput:
        with torch.no_grad(), autocast(self.session.device, self.settings.precision):
            return self.evaluated.eval()(rows, keep)

    def _logits(self, rows: Tensor) -> np.ndarray:
        return self._forward(rows).logits.cpu().numpy()

    def _targets(self, rows: Tensor) -> np.ndarray:
        return batch_targets(rows, self.task).cpu().numpy()

    def _checkpoint(self) -> bytes:
        """The schedule and the place in the stream both follow from the number of epochs done."""
        buffer = io.BytesIO()
        weights = self.network.state_dict(), self.evaluated.state_dict()
        torch.save([*weights, self.optimiser.state, vars(self.state)], buffer)
        return buffer.getvalue()

    def _restore(self, checkpoint: bytes) -> None:
        saved = torch.load(io.BytesIO(checkpoint), self.session.device, weights_only=True)
        network, average, self.optimiser.state, state = saved
        self.network.load_state_dict(network)
        self.evaluated.load_state_dict(average)
        self.state = TrainingState(**state)
        self._ignore(self.state.ignored)


def schedule(progress: float) -> float:
    """Return the learning rate's factor: a linear warm-up, then a cosine decay to 0."""
    return min(progress / _WARM_UP, 1) * (1 + math.cos(math.pi * progress)) / 2
