"""Starting a job under Ray Train, which takes a while and so may begin before the job is known.

Ray Train is called from a task. So the driver stops it as it does any other work, by cancelling.
"""

import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import ray
from ray import cloudpickle

from satg_scale.engine.base import TrainingJob
from satg_scale.engine.ray_nodes import on_node, this_node
from satg_scale.engine.ray_session import prepare_worker
from satg_scale.store import files

START_SECONDS = 30  # Workers are started so long before their job is expected.


@ray.remote(num_cpus=0, max_retries=0, max_calls=1)
def _train(receive: Callable[[], bytes], workers: int, device: str, reserves: bool) -> None:
    prepare_worker()
    from satg_scale.engine.ray_train import train

    train(receive, workers, device, reserves)


def start_training(job: TrainingJob, checkpoints: str, workers: int, device: str) -> Any:
    """Return the task that ends with the job. Only the workers unpickle the job."""
    receive = partial(bytes, cloudpickle.dumps((job, checkpoints)))
    return _train.options(scheduling_strategy=on_node(this_node())).remote(
        receive, workers, device, True
    )


class WaitingTrainers:
    """CPU workers on this machine, which wait for a file that holds their job."""

    def __init__(self, workers: int, seconds: float, module: str) -> None:
        self.workers, self.used = workers, False
        self._folder = tempfile.TemporaryDirectory(prefix="satg-job-")
        self._path = f"{self._folder.name}/job"
        self._receive = partial(_wait_for_job, self._path, module)
        self._task: Any = None
        self._timer = threading.Timer(max(seconds - START_SECONDS, 0), self._start)
        self._timer.daemon = True
        self._timer.start()

    def give(self, job: TrainingJob, checkpoints: str) -> Any:
        """Return the task that ends with the job."""
        self._stop_timer()
        self.used = True
        files.write(self._path, cloudpickle.dumps((job, checkpoints)))
        return self._task or self._start()

    def close(self) -> None:
        self._stop_timer()
        if self._task and not self.used:
            ray.cancel(self._task, force=True)
            ray.wait([self._task], timeout=START_SECONDS)
        self._folder.cleanup()

    def _start(self) -> Any:
        self._task = _train.remote(self._receive, self.workers, "cpu", False)
        return self._task

    def _stop_timer(self) -> None:
        self._timer.cancel()
        self._timer.join()


def _wait_for_job(path: str, module: str) -> bytes:
    import_module(module)
    while not Path(path).exists():
        time.sleep(0.02)
    return Path(path).read_bytes()
