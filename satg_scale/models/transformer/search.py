"""Short trials on a sample, which choose between settings where no rule can."""

import json
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from satg_scale.engine import Workspace
from satg_scale.engine.session import Session, one_thread
from satg_scale.graph import Split
from satg_scale.models.base import Rows
from satg_scale.models.pack import pack
from satg_scale.models.transformer.head import architecture_for
from satg_scale.models.transformer.loop import Trainer, merit
from satg_scale.models.transformer.network import Architecture
from satg_scale.models.transformer.schedule import TRIAL_ROWS, for_trial, sized
from satg_scale.settings import TrainSettings
from satg_scale.store import Checksums, Folder, Table
from satg_scale.tasks import Task


def search(
    workspace: Workspace, rows: Rows, split: Split, task: Task, candidates: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Each candidate's changes to the settings and its figures on validation, the best first.

    There are none if there is nothing to choose, or nothing to choose on.
    """
    train, valid = pack(workspace, rows.dataset, rows.sequences, split, rows.settings.train.seed)
    if len(candidates) < 2 or not valid.rows:
        return []
    # Packed rows are in random order, so the first are a sample.
    sample, trials = [replace(t, rows=min(t.rows, TRIAL_ROWS)) for t in (train, valid)], {}
    for number, changes in enumerate(candidates):
        settings = sized(replace(rows.settings.train, **changes), train.rows)
        settings = for_trial(settings, sample[0].rows)
        trials[f"trial-{number}.json"] = architecture_for(rows, task, settings), settings
    recipe = [[architecture.encode(), asdict(each)] for architecture, each in trials.values()]
    digests = [train.digest, valid.digest]
    with workspace.stage("scratch/search", "search", recipe=[recipe, repr(task), digests]) as stage:
        run = partial(_trial, stage.folder, task, sample)
        # One to a process at a time, since torch's random state is the process's.
        workspace.engine.run(
            [
                stage.shard(partial(run, name, *trial), 1 / len(trials), threads=1)
                for name, trial in trials.items()
                if not stage.has(name)
            ]
        )
    tried = [
        {"changes": changes, **json.loads(stage.folder.read(name))}
        for changes, name in zip(candidates, trials, strict=True)
    ]
    return sorted(tried, key=partial(merit, task), reverse=True)


def _trial(
    folder: Folder,
    task: Task,
    sample: list[Table],
    name: str,
    architecture: Architecture,
    settings: TrainSettings,
) -> Checksums:
    with one_thread():
        trainer = Trainer(architecture, settings, task, sample[0], sample[1], Session("cpu"))
        trainer.run(lambda share, fit: None, float("inf"))
    best = trainer.fit.history[trainer.fit.best_epoch - 1]
    figures = {name: best[name] for name in ("valid_score", "valid_loss")}
    return folder.write(name, json.dumps(figures).encode())
