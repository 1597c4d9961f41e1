"""An engine of one process, for work too small to start Ray for."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from satg_scale.engine.base import Engine, Shard
from satg_scale.engine.gpu import gpu_bytes, gpu_memory_guard, share_gpu
from satg_scale.engine.machine import usable_cpus, usable_memory
from satg_scale.engine.measure import run_and_measure
from satg_scale.engine.threads import one_blas_thread
from satg_scale.settings import Resources

if TYPE_CHECKING:
    from satg_scale.engine.session import Session


class LocalEngine(Engine):
    """This engine runs shards on threads, which is parallel since the kernels release the GIL."""

    name = "local"

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources, [resources.workers or usable_cpus()], usable_memory())
        self._device = resources.device
        self.gpu_bytes = gpu_bytes() if resources.backend == "cuda" else 0

    @cached_property
    def device(self) -> str:  # type: ignore[override]
        """Find the device and divide a GPU's memory. This is lazy, because it imports torch."""
        if self._device == "cpu" or not gpu_bytes():
            return "cpu"
        _, share = share_gpu(gpu_bytes(), 1)  # There is one process, whose threads divide it.
        self.budget = replace(self.budget, gpu_bytes=share // self.workers)
        return "cuda"

    def run(self, shards: Sequence[Shard]) -> None:
        if not shards:
            return
        with gpu_memory_guard(), one_blas_thread(), ThreadPoolExecutor(self.workers) as pool:
            # Shards with threads of their own take the whole machine, and so run in turn.
            mapper = map if shards[0].threads else pool.map
            results = mapper(lambda shard: run_and_measure(shard.call, "driver"), shards)
            for shard, result in zip(shards, results, strict=True):
                shard.on_done(result)

    def train(self, job: Callable[["Session"], None], checkpoints: str) -> None:
        from satg_scale.engine.session import Session, one_thread

        with gpu_memory_guard(), one_thread():
            job(Session(self.device, checkpoints))
