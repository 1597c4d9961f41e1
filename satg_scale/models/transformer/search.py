"""Short trials on a sample, which choose between settings where no rule can."""

import json
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import torch

from satg_scale.engine import Workspace
from satg_scale.engine.session import Session, one_thread
from satg_scale.models.head import TrainingSet
from satg_scale.models.transformer import TRIAL_ROWS_SEEN
from satg_scale.models.transformer.loop import Trainer
from satg_scale.models.transformer.satg import Architecture
from satg_scale.settings import TrainSettings
from satg_scale.store import Checksums, Folder

_TRIAL_ROWS = 4096  # A trial trains on at most so many rows, and validates on as many.
_TRIAL_BATCH = 128


def run_trials(
    workspace: Workspace, data: TrainingSet, candidates: list[TrainSettings]
) -> list[dict[str, Any]]:
    """Return the validation score and loss that each candidate reaches in a short trial."""
    train, valid = (replace(t, rows=min(t.rows, _TRIAL_ROWS)) for t in (data.train, data.valid))
    sample = replace(data, train=train, valid=valid)
    trials = {
        f"trial-{number}.json": _shortened(settings, train.rows)
        for number, settings in enumerate(candidates)
    }
    recipe = [list(map(asdict, trials.values())), data.digest]
    with workspace.stage("scratch/search", "search", recipe=recipe) as stage:
        run = partial(_run_trial, stage.folder, sample)
        # A process runs one trial at a time, since torch's random state is the process's.
        shards = [
            stage.shard(partial(run, name, settings), 1 / len(trials), threads=1)
            for name, settings in trials.items()
            if not stage.has(name)
        ]
        workspace.engine.run(shards)
    return [json.loads(stage.folder.read(name)) for name in trials]


def _shortened(settings: TrainSettings, rows: int) -> TrainSettings:
    assert settings.epochs and settings.batch_size
    return replace(
        settings,
        epochs=min(settings.epochs, max(TRIAL_ROWS_SEEN // rows, 1)),
        batch_size=min(settings.batch_size, _TRIAL_BATCH),
        members=1,
        prune_tokens=False,
    )


def _run_trial(folder: Folder, data: TrainingSet, name: str, settings: TrainSettings) -> Checksums:
    with one_thread(), torch.random.fork_rng([]):
        trainer = Trainer(Architecture.of(data, settings), settings, data, Session("cpu"))
        trainer.run()
    result = {key: trainer.state.best[key] for key in ("valid_score", "valid_loss")}
    return folder.write(name, json.dumps(result).encode())
