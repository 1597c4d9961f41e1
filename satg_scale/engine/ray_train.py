"""The training job under Ray Train: data parallelism, checkpoints and restarts."""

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

from satg_scale.engine.gpu import gpu_memory
from satg_scale.engine.ray_session import environment, restore_home
from satg_scale.engine.session import STATE, Session, one_thread, signed
from satg_scale.errors import SatgError
from satg_scale.store import files

_RESTARTS = 3
_PLACEMENTS = 10  # further tries to place the workers, each of which waits a minute


class RaySession(Session):
    """Each attempt is a new run to Ray, which will not start from a checkpoint cut short."""

    def __init__(self, checkpoints: str) -> None:
        super().__init__(ray.train.torch.get_device(), checkpoints)
        context = ray.train.get_context()
        self.rank, self.workers = context.get_world_rank(), context.get_world_size()

    def save(self, state: bytes | None) -> None:
        if state is None:
            ray.train.report({})
            return
        self.saves += 1
        with files.reaching(self.url, expected=()), tempfile.TemporaryDirectory() as folder:
            Path(folder, STATE).write_bytes(signed(state))
            ray.train.report({}, Checkpoint.from_directory(folder), str(self.saves))


class _Storage(FSSpecHandler):
    """Ray Train's controller gets a copy, and needs the credentials in the user's own home."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        restore_home()
        self.__dict__.update(state)


def train(job: Callable[[Session], None], checkpoints: str, workers: int, device: str) -> None:
    def work() -> None:
        restore_home()
        with gpu_memory(), one_thread():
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
                max_failures=_RESTARTS, controller_failure_limit=_PLACEMENTS
            ),
            checkpoint_config=CheckpointConfig(num_to_keep=2),
        ),
    )
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        # A checkpoint waits for the controller's next poll, which is every 2 s unless set.
        with environment({"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2"}):
            trainer.fit()
    except SystemExit:  # how Ray Train ends after Ctrl-C, and with status 0
        raise KeyboardInterrupt from None
    except Exception as error:
        if (explained := _explain(error, checkpoints, workers)) is None:
            raise
        raise explained from None
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)


def _explain(error: Exception, checkpoints: str, workers: int) -> SatgError | None:
    """What the user can mend. When one worker fails the others do too, so look at them all."""
    causes = list(getattr(error, "worker_failures", {}).values())
    causes = causes or [getattr(error, "controller_failure", getattr(error, "cause", error))]
    for cause in causes:
        if isinstance(cause, SatgError):
            return cause
    for cause in causes:
        if files.is_failure(cause):
            return files.failure(checkpoints, cause)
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
