"""Run the training job under Ray Train, which places the workers, joins them and restarts them."""

import pickle
import tempfile
from collections.abc import Callable

import ray.train
from ray.exceptions import OutOfMemoryError, RayActorError
from ray.train import RunConfig, ScalingConfig
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2._internal.exceptions import (
    WorkerGroupStartupTimeoutError,
    WorkerHealthCheckFailedError,
)
from ray.train.v2.api.config import FailureConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from satg_scale.engine.gpu import gpu_memory_guard
from satg_scale.engine.ray_session import environment, prepare_worker
from satg_scale.errors import SatgError

_RESTARTS = 3
_PLACEMENT_RETRIES = 10  # Each attempt to place the workers waits for a minute.


class _SharedGpus(Backend):
    share_cuda_visible_devices = True  # NCCL reaches a machine's other GPUs directly.


class _PlainConfig(BackendConfig):
    """With Ray's own for torch, this process and the controller would each wait to import it."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedGpus


def train(receive: Callable[[], bytes], workers: int, device: str, reserves: bool) -> None:
    """Each worker calls `receive` for its pickled job. Unless it `reserves`, it takes no CPU."""
    gpus = int(device == "cuda")
    resources = {"CPU": 1.0, "GPU": gpus} if reserves else {"CPU": 0.0, "memory": 1}
    failures = FailureConfig(max_failures=_RESTARTS, controller_failure_limit=_PLACEMENT_RETRIES)
    # The session keeps the checkpoints, so nothing in Ray Train's own folder is needed again.
    with tempfile.TemporaryDirectory(prefix="satg-train-") as folder:
        trainer = DataParallelTrainer(
            lambda: _work(receive, device),
            backend_config=_PlainConfig(),
            scaling_config=ScalingConfig(
                num_workers=workers, use_gpu=bool(gpus), resources_per_worker=resources
            ),
            run_config=RunConfig(storage_path=folder, failure_config=failures),
        )
        try:
            # The job's end waits for the controller's next poll, which is every 2 s unless set.
            with environment({"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.3"}):
                trainer.fit()
        except Exception as error:
            explained = _explain(error, workers)
            if explained is None:
                raise
            raise explained from None


def _work(receive: Callable[[], bytes], device: str) -> None:
    """Join the other workers, at a port that the first one opens, and do the job."""
    prepare_worker()
    import torch
    from torch import distributed

    from satg_scale.engine.session import Session, one_thread

    context = ray.train.get_context()
    rank, workers = context.get_world_rank(), context.get_world_size()
    if device == "cuda":
        from ray.train.torch import get_device

        torch.cuda.set_device(device := str(get_device()))
    host = ray.util.get_node_ip_address()
    store = None if rank else distributed.TCPStore(host, 0, workers, True, wait_for_workers=False)
    host, port = broadcast_from_rank_zero((host, store.port) if store else None)
    store = store or distributed.TCPStore(host, port, workers)
    backend = "gloo" if device == "cpu" else "nccl"
    distributed.init_process_group(backend, store=store, rank=rank, world_size=workers)
    job, checkpoints = pickle.loads(receive())
    with gpu_memory_guard(), one_thread():
        job(Session(device, checkpoints, rank, workers))
    distributed.destroy_process_group()


def _explain(error: Exception, workers: int) -> SatgError | None:
    """Return an error that the user can act on, if there is one.

    When one worker fails the others do too, so the cause may lie with any of them.
    """
    causes = list(getattr(error, "worker_failures", {}).values())
    causes = causes or [getattr(error, "controller_failure", getattr(error, "cause", error))]
    for cause in causes:
        if isinstance(cause, SatgError):
            return cause
    for cause in causes:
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
