"""One lasting Ray actor for each GPU, which keeps its CUDA context, its kernels and some edges."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray

from satg_scale.engine.base import ShardResult
from satg_scale.engine.gpu import gpu_memory_guard
from satg_scale.engine.measure import run_and_measure
from satg_scale.engine.ray_session import prepare_worker
from satg_scale.store import Checksums


# It reserves no CPU, since it is often idle. The engine counts its shards' threads itself.
@ray.remote(num_gpus=1, num_cpus=0)
class _GpuWorker:
    def run_shard(self, call: Callable[[], Checksums], cache: str) -> ShardResult:
        prepare_worker()
        with gpu_memory_guard():
            return run_and_measure(call, ray.util.get_node_ip_address(), cache)


class GpuWorkers:
    """Actors start when they are first needed, and again after they have been lost."""

    def __init__(self, count: int) -> None:
        self._free = threading.Semaphore(count)
        self._idle: list[Any] = []

    @contextmanager
    def borrowed(self) -> Iterator[Any]:
        with self._free:
            try:
                worker = self._idle.pop()
            except IndexError:
                worker = _GpuWorker.remote()  # type: ignore[attr-defined]
            try:
                yield worker
            except BaseException:  # It may be dead, still at work, or in any state.
                ray.kill(worker)
                raise
            self._idle.append(worker)

    def release(self) -> None:
        """Give the GPUs back to the cluster."""
        while self._idle:
            ray.kill(self._idle.pop())
