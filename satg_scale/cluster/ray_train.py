"""The training job under Ray Train: data parallelism, checkpoints and restarts."""

import os
import signal
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

import ray.train
import ray.train.torch
import torch
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.train import Checkpoint, CheckpointConfig, FailureConfig, RunConfig, ScalingConfig

from satg_scale.cluster.connect import environment, restore_home
from satg_scale.errors import SatgError
from satg_scale.store import files
from satg_scale.training.session import Session

_RESTARTS = 3
_STATE = "state.pt"


class RaySession(Session):
    def __init__(self) -> None:
        super().__init__(ray.train.torch.get_device())
        context = ray.train.get_context()
        self.rank, self.workers = context.get_world_rank(), context.get_world_size()

    def save(self, state: bytes | None) -> None:
        if state is None:
            ray.train.report({})
            return
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, _STATE).write_bytes(files.checksum(state).encode() + b"\n" + state)
            ray.train.report({}, checkpoint=Checkpoint.from_directory(folder))

    def restore(self) -> bytes | None:
        """A checkpoint that is gone or damaged counts as none."""
        if (checkpoint := ray.train.get_checkpoint()) is None:
            return None
        try:
            with checkpoint.filesystem.open_input_stream(f"{checkpoint.path}/{_STATE}") as file:
                checksum, _, state = file.read().partition(b"\n")
        except FileNotFoundError:
            return None
        return state if files.checksum(state).encode() == checksum else None


def train(job: Callable[[Session], None], checkpoints: str, workers: int, device: str) -> None:
    def work() -> None:
        restore_home()
        torch.set_num_threads(1)
        job(RaySession())

    filesystem, path = files.locate(checkpoints)
    trainer = ray.train.torch.TorchTrainer(
        work,
        scaling_config=ScalingConfig(
            num_workers=workers,
            use_gpu=device == "cuda",
            resources_per_worker={"CPU": 1, "GPU": int(device == "cuda")},
        ),
        run_config=RunConfig(
            name=os.path.basename(path),
            storage_path=os.path.dirname(path),
            storage_filesystem=(
                None if files.is_local(filesystem) else PyFileSystem(FSSpecHandler(filesystem))
            ),
            failure_config=FailureConfig(max_failures=_RESTARTS),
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
    except ray.train.TrainingFailedError as error:
        for cause in getattr(error, "worker_failures", {}).values():
            if isinstance(cause, SatgError):
                raise cause from None
        raise
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)
