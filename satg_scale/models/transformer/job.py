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
from satg_scale.models.head import TrainingSet
from satg_scale.models.transformer.loop import Trainer, TrainingState
from satg_scale.models.transformer.satg import Architecture
from satg_scale.settings import Settings
from satg_scale.store import Folder, files

WEIGHTS = "weights.safetensors"
_PROGRESS, _RESULT = f"{SCRATCH}progress.json", f"{SCRATCH}result.json"
_PROGRESS_SECONDS = 0.5


def train_network(
    workspace: Workspace, architecture: Architecture, data: TrainingSet, settings: Settings
) -> tuple[bytes, dict[str, Any]]:
    """Return the weights, and a record of the calibration, history, best epoch and workers."""
    recipe = [architecture.record, asdict(settings.train), data.digest]
    with workspace.stage(f"scratch/fit{data.tag}", "training", recipe=recipe) as stage:
        if not stage.has(WEIGHTS):
            bar, finished = stage.begin(), threading.Event()
            # A stage that records no file is cleared by a rerun, along with its checkpoints.
            stage.record(stage.folder.write(f"{SCRATCH}begun", b""))
            job = _Job(stage.folder, architecture, data, settings)
            follower = threading.Thread(
                target=_follow, args=(stage.url, bar, finished), daemon=True
            )
            follower.start()
            try:
                workspace.engine.train(job.run, f"{stage.url}/{SCRATCH}checkpoints")
            finally:
                finished.set()
                follower.join()
            stage.facts.update(json.loads(files.read(f"{stage.url}/{_RESULT}")))
            stage.manifest.cost["memory"] = stage.facts.pop("memory")
            stage.record(stage.facts.pop("written"))
    return stage.folder.read(WEIGHTS), dict(stage.facts)


@dataclass
class _Job:
    folder: Folder
    architecture: Architecture
    data: TrainingSet
    settings: Settings
    _last_report: float = 0.0

    def run(self, session: Session) -> None:
        trainer = Trainer(self.architecture, self.settings.train, self.data, session)
        report = self._report if session.rank == 0 else None
        task = trainer.run(report, self.settings.resources.checkpoint_seconds)
        if session.rank == 0:
            state = trainer.state
            weights = save({name: tensor.cpu() for name, tensor in state.best_weights.items()})
            result = {
                "written": self.folder.write(WEIGHTS, weights),
                "calibration": task.fitted,
                "history": state.history,
                "best_epoch": state.best_epoch,
                "ignored": state.best_ignored,
                "workers": session.workers,
                "device": session.device.type,
                "memory": peak_memory(),
            }
            files.write_json(f"{self.folder.url}/{_RESULT}", result)

    def _report(self, progress: float, state: TrainingState) -> None:
        if time.monotonic() - self._last_report < _PROGRESS_SECONDS:
            return
        note = f"epoch {len(state.history) + 1}"
        if score := state.best.get("valid_score"):
            note += f", best valid {self.data.task.metric} {score:.4f}"
        with suppress(StoreError):
            files.write_json(f"{self.folder.url}/{_PROGRESS}", [progress, note])
        self._last_report = time.monotonic()


def _follow(url: str, bar: Bar, finished: threading.Event) -> None:
    while not finished.wait(_PROGRESS_SECONDS):
        with suppress(FileNotFoundError, StoreError, ValueError):
            bar.show(*json.loads(files.read(f"{url}/{_PROGRESS}")))
