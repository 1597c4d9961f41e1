"""The training stage: send the loop to the workers, follow it, and collect the weights."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from safetensors.torch import save

from satg_scale.cluster.measure import peak_memory
from satg_scale.config import Settings, TrainSettings
from satg_scale.errors import StoreError
from satg_scale.model.calibration import Calibration
from satg_scale.model.saved import WEIGHTS, Trained
from satg_scale.model.transformer import Architecture
from satg_scale.report.terminal import Bar
from satg_scale.store import files
from satg_scale.store.folder import Folder
from satg_scale.store.stage import SCRATCH
from satg_scale.store.table import Table
from satg_scale.store.workspace import Workspace
from satg_scale.training.loop import Fit, Trainer
from satg_scale.training.objective import Objective
from satg_scale.training.session import Session

_PROGRESS, _RESULT = f"{SCRATCH}progress.json", f"{SCRATCH}result.json"
_PROGRESS_SECONDS = 0.5


def train_model(
    space: Workspace,
    architecture: Architecture,
    objective: Objective,
    settings: Settings,
    rows: tuple[Table, Table],
) -> tuple[Trained, dict[str, Any]]:
    """The model, and a record of its training: history, best epoch, workers and device."""
    recipe = [asdict(architecture), asdict(objective), asdict(settings.train)]
    digests = [table.digest for table in rows]
    with space.stage("scratch/fit", "training", recipe=recipe, rows=digests) as stage:
        if not stage.has(WEIGHTS):
            bar, seconds = stage.begin(), settings.resources.checkpoint_seconds
            stage.record(stage.folder.write(f"{SCRATCH}begun", b""))  # so a rerun keeps checkpoints
            job = _Job(stage.folder, architecture, objective, settings.train, rows, seconds)
            over = threading.Event()
            follower = threading.Thread(target=_follow, args=(stage.url, bar, over), daemon=True)
            follower.start()
            try:
                space.cluster.train(job.run, f"{stage.url}/{SCRATCH}checkpoints")
            finally:
                over.set()
                follower.join()
            stage.facts.update(json.loads(files.read(f"{stage.url}/{_RESULT}")))
            stage.manifest.cost["memory"] = stage.facts.pop("memory")
            stage.record(stage.facts.pop("written"))
    record = dict(stage.facts)
    calibration = Calibration(**record.pop("calibration"))
    return Trained(architecture, stage.folder.read(WEIGHTS), calibration), record


@dataclass
class _Job:
    folder: Folder
    architecture: Architecture
    objective: Objective
    settings: TrainSettings
    rows: tuple[Table, Table]
    checkpoint_seconds: float
    _told: float = 0.0

    def run(self, session: Session) -> None:
        trainer = Trainer(self.architecture, self.settings, self.objective, *self.rows, session)
        watch = self._tell if session.rank == 0 else lambda share, fit: None
        calibration = trainer.run(watch, self.checkpoint_seconds)
        if session.rank == 0:
            weights = save({name: each.cpu() for name, each in trainer.fit.weights.items()})
            result = {
                "written": self.folder.write(WEIGHTS, weights),
                "calibration": asdict(calibration),
                "history": trainer.fit.history,
                "best_epoch": trainer.fit.best_epoch,
                "workers": session.workers,
                "device": session.device.type,
                "memory": peak_memory(),
            }
            files.write_json(f"{self.folder.url}/{_RESULT}", result)

    def _tell(self, share: float, fit: Fit) -> None:
        if time.monotonic() - self._told < _PROGRESS_SECONDS:
            return
        note = f"epoch {len(fit.history) + 1}"
        if fit.history and (score := fit.history[fit.best_epoch - 1].get("valid_score")):
            note += f", best valid {self.objective.metric} {score:.4f}"
        with suppress(StoreError):
            files.write_json(f"{self.folder.url}/{_PROGRESS}", [share, note])
        self._told = time.monotonic()


def _follow(url: str, bar: Bar, over: threading.Event) -> None:
    while not over.wait(_PROGRESS_SECONDS):
        with suppress(FileNotFoundError, StoreError, ValueError):
            bar.show(*json.loads(files.read(f"{url}/{_PROGRESS}")))
