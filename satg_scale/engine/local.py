"""An engine of one process, for work too small to start Ray for."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import psutil
from threadpoolctl import threadpool_limits

from satg_scale.engine.base import Engine, Shard
from satg_scale.engine.gpu import gpu_bytes, gpu_memory, share_gpu
from satg_scale.engine.measure import measured
from satg_scale.settings import Resources

if TYPE_CHECKING:
    from satg_scale.engine.session import Session


class LocalEngine(Engine):
    """Runs the same shards on threads, as the kernels release the GIL."""

    name = "local"

    def __init__(self, resources: Resources) -> None:
        cpus = resources.workers or psutil.cpu_count() or 1
        super().__init__(resources, [cpus], psutil.virtual_memory().total)
        self._device = resources.device
        self.gpu_bytes = gpu_bytes() if resources.backend == "cuda" else 0

    @cached_property
    def device(self) -> str:  # type: ignore[override]
        """Found on first use, as it imports torch. Only then is a GPU's memory shared out."""
        if self._device == "cpu" or not gpu_bytes():
            return "cpu"
        _, share = share_gpu(gpu_bytes(), 1)  # one process, whose threads divide it
        self.budget = replace(self.budget, gpu_bytes=share // self.workers)
        return "cuda"

    def run(self, shards: Sequence[Shard]) -> None:
        if not shards:
            return
        with gpu_memory(), threadpool_limits(1, "blas"), ThreadPoolExecutor(self.workers) as pool:
            each = map if shards[0].threads else pool.map
            receipts = each(lambda shard: measured(shard.call, "driver"), shards)
            for shard, receipt in zip(shards, receipts, strict=True):
                shard.done(receipt)

    def train(self, job: Callable[["Session"], None], checkpoints: str) -> None:
        from satg_scale.engine.session import Session, one_thread

        with gpu_memory(), one_thread():
            job(Session(self.device, checkpoints))
