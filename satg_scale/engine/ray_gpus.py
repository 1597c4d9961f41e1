"""One lasting Ray actor for each GPU, which keeps its CUDA context, its kernels and some edges."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray

from satg_scale.engine.base import ShardResult
from satg_scale.engine.gpu import gpu_memory_guard
from satg_scale.engine.measure import run_and_measure
from satg_scale.engine.ray_session import prepare_worker
from satg_scale.store import Checksums

_POLL_SECONDS = 0.02


# It reserves no CPU, since it is often idle. The engine counts its shards' threads itself.
@ray.remote(num_gpus=1, num_cpus=0)
class _GpuWorker:
    def start(self) -> None:
        prepare_worker()

    def run_shard(self, call: Callable[[], Checksums], cache: str) -> ShardResult:
        with gpu_memory_guard():
            return run_and_measure(call, ray.util.get_node_ip_address(), cache)


class GpuWorkers:
    """Actors start when they are first needed, and again after they have been lost.

    Only one that has started is lent, since the GPU of another may be gone or in other hands.
    """

    def __init__(self, count: int) -> None:
        self._count, self._lent = count, 0
        self._idle: dict[Any, Any] = {}  # Each actor is listed by a call that ends once it is up.
        self._lock = threading.Lock()

    @contextmanager
    def borrowed(self, keep_waiting: Callable[[], None]) -> Iterator[Any]:
        while (taken := self._take()) is None:
            keep_waiting()
            time.sleep(_POLL_SECONDS)
        is_up, worker = taken
        try:
            yield worker
        except BaseException:  # It may be dead, still at work, or in any state.
            ray.kill(worker)
            worker = None
            raise
        finally:
            with self._lock:
                self._lent -= 1
                if worker is not None:
                    self._idle[is_up] = worker

    def release(self) -> None:
        """Give the GPUs back to the cluster."""
        with self._lock:
            while self._idle:
                ray.kill(self._idle.popitem()[1])

    def _take(self) -> tuple[Any, Any] | None:
        with self._lock:
            while len(self._idle) + self._lent < self._count:
                worker = _GpuWorker.remote()  # type: ignore[attr-defined]
                self._idle[worker.start.remote()] = worker
            ready = ray.wait(list(self._idle), timeout=0)[0] if self._idle else []
            if not ready:
                return None
            self._lent += 1
            return ready[0], self._idle.pop(ready[0])
