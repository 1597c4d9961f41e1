"""The training stage: send the loop to the workers, follow it, and collect the weights."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from safetensors.torch import save

from satg_scale.engine import SCRATCH, Bar, Workspace
from satg_scale.engine.measure import peak_memory
from satg_scale.engine.session import Session
from satg_scale.errors import StoreError
from satg_scale.models.head import TrainingSet
from satg_scale.models.transformer.loop import Trainer
from satg_scale.models.transformer.parallel import for_workers, trainer_count
from satg_scale.models.transformer.satg import Architecture
from satg_scale.settings import Settings
from satg_scale.store import Folder, files

WEIGHTS = "weights.safetensors"
_PROGRESS, _RESULT = f"{SCRATCH}progress.json", f"{SCRATCH}result.json"
_LOCAL_SECONDS, _REMOTE_SECONDS = 0.25, 3  # Some object stores allow one write a second to a name.


def train_network(
    workspace: Workspace, architecture: Architecture, data: TrainingSet, settings: Settings
) -> tuple[bytes, dict[str, Any]]:
    """Return the weights, and a record of the calibration, history, best epoch and workers."""
    recipe = [architecture.record, asdict(settings.train), data.digest]
    with workspace.stage(f"scratch/fit{data.tag}", "training", recipe=recipe) as stage:
        if not stage.has(WEIGHTS):
            bar, engine, rows = stage.begin(), workspace.engine, data.train.rows
            # A stage that records no file is cleared by a rerun, along with its checkpoints.
            stage.record(stage.folder.write(f"{SCRATCH}begun", b""))
            job = _Job(stage.folder, architecture, data, settings)
            with _repeating(partial(_show_progress, stage.url, bar), stage.url):
                workers = trainer_count(settings, rows, engine)
                engine.train(job.run, f"{stage.url}/{SCRATCH}checkpoints", workers)
            stage.facts.update(json.loads(files.read(f"{stage.url}/{_RESULT}")))
            stage.manifest.cost["memory"] = stage.facts.pop("memory")
            stage.record(stage.facts.pop("written"))
    return stage.folder.read(WEIGHTS), dict(stage.facts)


@dataclass(frozen=True)
class _Job:
    folder: Folder
    architecture: Architecture
    data: TrainingSet
    settings: Settings

    def run(self, session: Session) -> None:
        device, seconds = session.device.type, self.settings.resources.checkpoint_seconds
        settings = for_workers(self.settings, self.data.train.rows, session.workers, device)
        trainer = Trainer(self.architecture, settings, self.data, session)
        if session.rank:
            trainer.run(seconds)
            return
        with _repeating(partial(self._write_progress, trainer), self.folder.url):
            task = trainer.run(seconds)
        state = trainer.state
        weights = save({name: tensor.cpu() for name, tensor in state.best_weights.items()})
        result = {
            "written": self.folder.write(WEIGHTS, weights),
            "calibration": task.fitted,
            "history": state.history,
            "best_epoch": state.best_epoch,
            "ignored": state.best_ignored,
            "workers": session.workers,
            "batch_size": settings.batch_size,
            "device": device,
            "memory": peak_memory(),
        }
        files.write_json(f"{self.folder.url}/{_RESULT}", result)

    def _write_progress(self, trainer: Trainer) -> None:
        if not (progress := trainer.progress):
            return
        note = f"epoch {int(progress * trainer.epochs) + 1}"
        if score := trainer.state.best.get("valid_score"):
            note += f", best valid {self.data.task.metric} {score:.4f}"
        files.write_json(f"{self.folder.url}/{_PROGRESS}", [progress, note])


def _show_progress(url: str, bar: Bar) -> None:
    with suppress(FileNotFoundError, ValueError):
        bar.show(*json.loads(files.read(f"{url}/{_PROGRESS}")))


@contextmanager
def _repeating(call: Callable[[], None], url: str) -> Iterator[None]:
    """Repeat a call on a thread of its own, at a pace that suits the storage at `url`."""
    seconds = _LOCAL_SECONDS if files.is_local(files.locate(url)[0]) else _REMOTE_SECONDS
    finished = threading.Event()

    def repeat() -> None:
        while not finished.wait(seconds):
            with suppress(StoreError):
                call()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
