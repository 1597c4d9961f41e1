"""A cluster of one process, for work too small to start Ray for."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import psutil
from threadpoolctl import threadpool_limits

from satg_scale.cluster.base import Cluster, Shard
from satg_scale.cluster.measure import measured
from satg_scale.config import Resources

if TYPE_CHECKING:
    from satg_scale.training.session import Session


class LocalCluster(Cluster):
    """Runs the same shards on threads, as the kernels release the GIL. Keeps no checkpoints."""

    def __init__(self, resources: Resources) -> None:
        cpus = resources.workers or psutil.cpu_count() or 1
        super().__init__(resources, [cpus], psutil.virtual_memory().total)
        self.device = "cuda" if resources.device == "cuda" else "cpu"

    def run(self, shards: Sequence[Shard]) -> None:
        if not shards:
            return
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(self.workers) as pool:
            receipts = pool.map(lambda shard: measured(shard.call, "driver"), shards)
            for shard, receipt in zip(shards, receipts, strict=True):
                shard.done(receipt)

    def train(self, job: Callable[["Session"], None], checkpoints: str) -> None:
        import torch

        from satg_scale.training.session import Session

        torch.set_num_threads(1)  # as in a Ray worker, so that both reach the same weights
        job(Session(self.device))

    def check_sees(self, url: str) -> None:
        """One machine sees what it wrote."""
