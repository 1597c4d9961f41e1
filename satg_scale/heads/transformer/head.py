"""The transformer as a head: fitting it, and the stage that scores every example."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from safetensors.torch import load

from satg_scale.engine import Budget, LocalEngine, Workspace
from satg_scale.graph import Split
from satg_scale.heads.base import Rows, Scores
from satg_scale.heads.transformer.job import train_model
from satg_scale.heads.transformer.network import Architecture, Ensemble, Satg, autocast
from satg_scale.heads.transformer.pack import pack
from satg_scale.heads.transformer.panel import Panel, build, numeric_values
from satg_scale.heads.transformer.schedule import HIDDEN, RAMPS, sized
from satg_scale.heads.transformer.values import values_of
from satg_scale.settings import Resources, TrainSettings
from satg_scale.sources.base import TRAIN
from satg_scale.store import files
from satg_scale.tasks import Task
from satg_scale.tokens.sequences import Sequences

_BATCH_ROWS = {"cpu": 512, "cuda": 16_384}
_DRIVER_BYTES = 64 * 2**20  # so few tokens are scored before a new worker could import torch


def batch_rows(architecture: Architecture, device: str, budget: Budget) -> int:
    """Rows to score at once. Layers and members run in turn, so only one's values count."""
    if device == "cpu":
        return _BATCH_ROWS[device]
    tokens, width = len(architecture.layout.tokens), architecture.width
    floats = tokens * (12 * width + 3 * tokens * architecture.heads)
    floats += 2 * architecture.members * (width + tokens + architecture.outputs)
    if architecture.numeric is not None:
        floats += (
            4 * RAMPS * len(architecture.numeric) + 2 * tokens * architecture.outputs + 2 * HIDDEN
        )
        floats += 4 * architecture.layout.row_bytes
    row = 5 * architecture.layout.row_bytes + 4 * floats
    # Half is left for the weights, a chunk's results and the gaps between blocks.
    return min(max(budget.gpu_bytes // 2 // row, 64), _BATCH_ROWS[device])


@dataclass(frozen=True)
class Transformer:
    architecture: Architecture
    weights: bytes  # safetensors
    task: Task
    typical: bytes | None = None  # float32: the mean values of some training rows, for reasons

    @classmethod
    def fit(
        cls, space: Workspace, rows: Rows, split: Split, task: Task
    ) -> tuple["Transformer", dict[str, Any]]:
        dataset, layout = rows.dataset, rows.sequences.layout
        train = sized(rows.settings.train, int(split.counts[TRAIN].sum()))
        architecture = Architecture.of(layout, task.outputs, train)
        if train.panel:
            numeric = numeric_values(
                layout, dataset, rows.settings.tokens.pe_dim, layout.sections[0].width
            )
            architecture = replace(architecture, numeric=numeric)
        packed = pack(space, rows.dataset, rows.sequences, split, train.seed)
        weights, record = train_model(
            space, architecture, task, replace(rows.settings, train=train), packed
        )
        typical = values_of(packed[0].read(0), architecture.layout).double().mean(dim=0)
        task = task.restored(record.pop("calibration"))
        return cls(architecture, weights, task, typical.float().numpy().tobytes()), record

    def module(self, device: str = "cpu") -> Satg | Ensemble | Panel:
        with torch.random.fork_rng([]):
            model = build(self.architecture)
        model.load_state_dict(load(self.weights))
        return model.to(device).eval().requires_grad_(False)

    def score(self, space: Workspace, rows: Rows) -> Scores:
        architecture, sequences, settings = self.architecture, rows.sequences, rows.settings.train
        like = rows.examples.like
        with space.stage(
            "scratch/scores",
            "scores",
            tokens=sequences.digest,
            model=[files.checksum(self.weights), self.task.fitted],
            settings=[settings.precision, settings.embeddings],
        ) as stage:
            tokens = len(architecture.layout.tokens)
            outputs = [
                stage.table("probabilities", like, np.float32, architecture.outputs),
                stage.array("attention", len(like.chunks), 1, np.float64, tokens),
            ]
            if settings.embeddings:
                columns = architecture.members * architecture.width
                outputs.append(stage.table("embeddings", like, np.float32, columns))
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
    ) -> Iterator[list[np.ndarray]]:
        model, batch = self.module(device), batch_rows(self.architecture, device, budget)
        for chunk in chunks:
            logits, embeddings, attention = [], [], torch.zeros((), device=device)
            with torch.inference_mode(), autocast(torch.device(device), settings.precision):
                for rows in torch.from_numpy(sequences.read(chunk)).split(batch):
                    output = model(rows.to(device))
                    logits.append(output.logits)
                    attention = attention + output.attention.sum(dim=0)
                    embeddings += [output.embedding] * settings.embeddings
            probabilities = self.task.scores(torch.cat(logits).cpu().numpy())
            values = [probabilities, np.array([[len(probabilities), *attention.tolist()]])]
            yield values + ([torch.cat(embeddings).float().cpu().numpy()] if embeddings else [])
