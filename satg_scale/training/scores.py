"""The scoring stage: the trained model over every node."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
import torch

from satg_scale.cluster.base import Budget
from satg_scale.cluster.local import LocalCluster
from satg_scale.config import Resources, TrainSettings
from satg_scale.model.saved import Trained
from satg_scale.model.transformer import autocast
from satg_scale.store import files
from satg_scale.store.table import Table
from satg_scale.store.workspace import Workspace
from satg_scale.training.sequences import Sequences

_BATCH_ROWS = {"cpu": 512, "cuda": 16_384}
_DRIVER_BYTES = 64 * 2**20  # so few tokens are scored before a new worker could import torch


@dataclass(frozen=True)
class Scores:
    probabilities: Table
    attention: Table  # a row a chunk: the readout's weight on each token, summed over its nodes
    embeddings: Table | None


def score_nodes(
    space: Workspace, sequences: Sequences, trained: Trained, settings: TrainSettings
) -> Scores:
    architecture, like = trained.architecture, sequences.arrays[0].mean
    with space.stage(
        "scratch/scores",
        "scores",
        tokens=sequences.digest,
        model=[files.checksum(trained.weights), asdict(trained.calibration)],
        settings=[settings.precision, settings.embeddings],
    ) as stage:
        tokens = len(architecture.layout.tokens)
        outputs = [
            stage.table("probabilities", like, np.float32, architecture.classes),
            stage.array("attention", len(like.chunks), 1, np.float64, tokens),
        ]
        if settings.embeddings:
            columns = architecture.members * architecture.width
            outputs.append(stage.table("embeddings", like, np.float32, columns))
        if like.rows * sequences.layout.row_bytes < _DRIVER_BYTES:
            stage.cluster = LocalCluster(Resources(workers=1))
        task = partial(_score, sequences, trained, settings, stage.cluster.device)
        stage.fill(outputs, task, per_worker=4, uses_model=True)
    return Scores(outputs[0], outputs[1], outputs[2] if settings.embeddings else None)


def _score(
    sequences: Sequences,
    trained: Trained,
    settings: TrainSettings,
    device: str,
    chunks: Sequence[int],
    _: Budget,
) -> Iterator[list[np.ndarray]]:
    model = trained.module(device)
    for chunk in chunks:
        logits, embeddings, attention = [], [], torch.zeros((), device=device)
        with torch.inference_mode(), autocast(torch.device(device), settings.precision):
            for rows in torch.from_numpy(sequences.read(chunk)).split(_BATCH_ROWS[device]):
                output = model(rows.to(device))
                logits.append(output.logits)
                attention = attention + output.attention.sum(dim=0)
                embeddings += [output.embedding] * settings.embeddings
        probabilities = trained.calibration.probabilities(torch.cat(logits).cpu().numpy())
        values = [probabilities, np.array([[len(probabilities), *attention.tolist()]])]
        yield values + ([torch.cat(embeddings).float().cpu().numpy()] if embeddings else [])
