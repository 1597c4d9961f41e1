"""Run the training job under Ray Train, with data parallelism, checkpoints and restarts."""

import signal
import tempfile
import threading
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray.train
import ray.train.torch
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.exceptions import OutOfMemoryError, RayActorError
from ray.train import Checkpoint, CheckpointConfig, RunConfig, ScalingConfig
from ray.train.v2._internal.exceptions import (
    WorkerGroupStartupTimeoutError,
    WorkerHealthCheckFailedError,
)
from ray.train.v2.api.config import FailureConfig

from satg_scale.engine.gpu import gpu_memory_guard
from satg_scale.engine.ray_session import environment, restore_home
from satg_scale.engine.session import STATE_FILE, Session, one_thread, with_checksum
from satg_scale.errors import SatgError
from satg_scale.store import files

_RESTARTS = 3
_PLACEMENT_RETRIES = 10  # Each attempt to place the workers waits for a minute.


class RaySession(Session):
    """A session whose checkpoints Ray Train stores.

    Each attempt is a new run to Ray, which would fail to resume from a half-written checkpoint.
    """

    def __init__(self, checkpoints: str) -> None:
        super().__init__(ray.train.torch.get_device(), checkpoints)
        context = ray.train.get_context()
        self.rank = context.get_world_rank()
        self.workers = context.get_world_size()

    def save(self, state: bytes | None) -> None:
        if state is None:
            ray.train.report({})
            return
        self.saves += 1
        with files.accessing(self.url, expected=()), tempfile.TemporaryDirectory() as folder:
            Path(folder, STATE_FILE).write_bytes(with_checksum(state))
            ray.train.report({}, Checkpoint.from_directory(folder), str(self.saves))


class _Storage(FSSpecHandler):
    """Ray Train's controller gets a copy, and needs the credentials in the user's own home."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        restore_home()
        self.__dict__.update(state)


def train(job: Callable[[Session], None], checkpoints: str, workers: int, device: str) -> None:
    def work() -> None:
        restore_home()
        with gpu_memory_guard(), one_thread():
            job(RaySession(checkpoints))

    filesystem, path = files.locate(checkpoints)
    storage = None if files.is_local(filesystem) else PyFileSystem(_Storage(filesystem))
    trainer = ray.train.torch.TorchTrainer(
        work,
        scaling_config=ScalingConfig(
            num_workers=workers,
            use_gpu=device == "cuda",
            resources_per_worker={"CPU": 1, "GPU": int(device == "cuda")},
        ),
        run_config=RunConfig(
            name=uuid.uuid4().hex[:8],
            storage_path=path,
            storage_filesystem=storage,
            failure_config=FailureConfig(
                max_failures=_RESTARTS, controller_failure_limit=_PLACEMENT_RETRIES
            ),
            checkpoint_config=CheckpointConfig(num_to_keep=2),
        ),
    )
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        # A checkpoint waits for the controller's next poll, which is every 2 s unless set.
        with environment({"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2"}):
            trainer.fit()
    except SystemExit:  # After Ctrl-C, Ray Train exits with status 0.
        raise KeyboardInterrupt from None
    except Exception as error:
        explained = _explain(error, checkpoints, workers)
        if explained is None:
            raise
        raise explained from None
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)


def _explain(error: Exception, checkpoints: str, workers: int) -> SatgError | None:
    """Return an error that the user can act on, if there is one.

    When one worker fails the others do too, so the cause may lie with any of them.
    """
    causes = list(getattr(error, "worker_failures", {}).values())
    causes = causes or [getattr(error, "controller_failure", getattr(error, "cause", error))]
    for cause in causes:
        if isinstance(cause, SatgError):
            return cause
    for cause in causes:
        if files.is_storage_error(cause):
            return files.storage_error(checkpoints, cause)
        if isinstance(cause, WorkerGroupStartupTimeoutError):
            return SatgError(
                f"The cluster has no room for {workers} training worker(s). Run the same command "
                "again with more nodes or fewer --workers; it goes on from the last checkpoint."
            )
        if isinstance(cause, WorkerHealthCheckFailedError | RayActorError | OutOfMemoryError):
            return SatgError(
                "Training was killed, by lost nodes or for want of memory. Run the same command "
                "again, perhaps with fewer --workers; it goes on from the last checkpoint."
            )
    return None
