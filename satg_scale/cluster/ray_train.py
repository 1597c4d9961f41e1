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
import torch
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.exceptions import RayActorError
from ray.train import Checkpoint, CheckpointConfig, RunConfig, ScalingConfig
from ray.train.v2._internal.exceptions import (
    WorkerGroupStartupTimeoutError,
    WorkerHealthCheckFailedError,
)
from ray.train.v2.api.config import FailureConfig

from satg_scale.cluster.connect import environment, restore_home
from satg_scale.cluster.gpu import gpu_memory
from satg_scale.errors import SatgError
from satg_scale.store import files
from satg_scale.training.session import Session

_RESTARTS = 3
_PLACEMENTS = 10  # further tries to place the workers, each of which waits a minute
_STATE = "state.pt"


class RaySession(Session):
    """Checkpoints lie at `checkpoints/ATTEMPT/NUMBER`, and the numbers run on across attempts.

    Ray's own list of them is rewritten in place, and Ray will not start from one that a kill or a
    full disk has cut short. So each attempt is a new run to Ray, and looks in the earlier ones.
    """

    def __init__(self, checkpoints: str) -> None:
        super().__init__(ray.train.torch.get_device())
        context = ray.train.get_context()
        self.rank, self.workers = context.get_world_rank(), context.get_world_size()
        self._url, self._number = checkpoints, 0

    def save(self, state: bytes | None) -> None:
        if state is None:
            ray.train.report({})
            return
        self._number += 1
        with files.reaching(self._url, expected=()), tempfile.TemporaryDirectory() as folder:
            Path(folder, _STATE).write_bytes(files.checksum(state).encode() + b"\n" + state)
            ray.train.report({}, Checkpoint.from_directory(folder), str(self._number))

    def restore(self) -> bytes | None:
        return self.gather(self._latest() if self.rank == 0 else None)[0]

    def _latest(self) -> bytes | None:
        """The newest checkpoint that is whole."""
        names = [name for name in files.names_under(self._url) if name.endswith(f"/{_STATE}")]
        found = sorted((int(name.split("/")[1]), name) for name in names)
        self._number = found[-1][0] if found else 0
        for _, name in reversed(found):
            checksum, _, state = files.read(f"{self._url}/{name}").partition(b"\n")
            if files.checksum(state).encode() == checksum:
                return state
        return None


class _Storage(FSSpecHandler):
    """Ray Train's controller gets a copy, and needs the credentials in the user's own home."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        restore_home()
        self.__dict__.update(state)


def train(job: Callable[[Session], None], checkpoints: str, workers: int, device: str) -> None:
    def work() -> None:
        restore_home()
        torch.set_num_threads(1)
        with gpu_memory():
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
        if isinstance(cause, WorkerHealthCheckFailedError | RayActorError):
            return SatgError(
                "Training was killed, by lost nodes or for want of memory. Run the same command "
                "again, perhaps with fewer --workers; it goes on from the last checkpoint."
            )
    return None
