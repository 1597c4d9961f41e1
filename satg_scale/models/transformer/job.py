"""The training stage: send the loop to the workers, follow it, and collect the weights."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from safetensors.torch import save

from satg_scale.engine import SCRATCH, Bar, Workspace
from satg_scale.engine.measure import peak_memory
from satg_scale.engine.session import Session
from satg_scale.errors import StoreError
from satg_scale.models.transformer.loop import Fit, Trainer
from satg_scale.models.transformer.network import Architecture
from satg_scale.settings import Settings, TrainSettings
from satg_scale.store import Folder, Table, files
from satg_scale.tasks import Task

WEIGHTS = "weights.safetensors"
_PROGRESS, _RESULT = f"{SCRATCH}progress.json", f"{SCRATCH}result.json"
_PROGRESS_SECONDS = 0.5


def train_model(
    workspace: Workspace,
    architecture: Architecture,
    task: Task,
    settings: Settings,
    rows: tuple[Table, Table],
) -> tuple[bytes, dict[str, Any]]:
    """The weights, and a record: calibration, history, best epoch, workers and device."""
    recipe = [architecture.encode(), repr(task), asdict(settings.train)]
    digests = [table.digest for table in rows]
    with workspace.stage("scratch/fit", "training", recipe=recipe, rows=digests) as stage:
        if not stage.has(WEIGHTS):
            bar, seconds = stage.begin(), settings.resources.checkpoint_seconds
            stage.record(stage.folder.write(f"{SCRATCH}begun", b""))  # so a rerun keeps checkpoints
            job = _Job(stage.folder, architecture, task, settings.train, rows, seconds)
            over = threading.Event()
            follower = threading.Thread(target=_follow, args=(stage.url, bar, over), daemon=True)
            follower.start()
            try:
                workspace.engine.train(job.run, f"{stage.url}/{SCRATCH}checkpoints")
            finally:
                over.set()
                follower.join()
            stage.facts.update(json.loads(files.read(f"{stage.url}/{_RESULT}")))
            stage.manifest.cost["memory"] = stage.facts.pop("memory")
            stage.record(stage.facts.pop("written"))
    return stage.folder.read(WEIGHTS), dict(stage.facts)


@dataclass
class _Job:
    folder: Folder
    architecture: Architecture
    task: Task
    settings: TrainSettings
    rows: tuple[Table, Table]
    checkpoint_seconds: float
    _told: float = 0.0

    def run(self, session: Session) -> None:
        trainer = Trainer(self.architecture, self.settings, self.task, *self.rows, session)
        watch = self._tell if session.rank == 0 else lambda share, fit: None
        task = trainer.run(watch, self.checkpoint_seconds)
        if session.rank == 0:
            weights = save({name: each.cpu() for name, each in trainer.fit.weights.items()})
            result = {
                "written": self.folder.write(WEIGHTS, weights),
                "calibration": task.fitted,
                "history": trainer.fit.history,
                "best_epoch": trainer.fit.best_epoch,
                **({"ignored": trainer.fit.ignored} if trainer.fit.ignored else {}),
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
            note += f", best valid {self.task.metric} {score:.4f}"
        with suppress(StoreError):
            files.write_json(f"{self.folder.url}/{_PROGRESS}", [share, note])
        self._told = time.monotonic()


def _follow(url: str, bar: Bar, over: threading.Event) -> None:
    while not over.wait(_PROGRESS_SECONDS):
        with suppress(FileNotFoundError, StoreError, ValueError):
            bar.show(*json.loads(files.read(f"{url}/{_PROGRESS}")))
