"""An engine of one process, for work too small to start Ray for."""

from collections.abc import Callable, Sequence
from functools import cached_property

from satg_scale.engine.base import Engine, Shard, ShardResult, TrainingJob
from satg_scale.engine.gpu import (
    GpuCheck,
    Gpus,
    check_gpu,
    choose_devices,
    gpu_memory_guard,
    may_pool_on_gpu,
)
from satg_scale.engine.machine import usable_cpus, usable_memory
from satg_scale.engine.measure import run_and_measure
from satg_scale.engine.threads import one_blas_thread
from satg_scale.settings import Resources


class LocalEngine(Engine):
    """This engine runs shards on threads, which is parallel since the kernels release the GIL.

    It uses the first GPU alone, and looks for one only when it must, since that imports torch.
    """

    name = "local"

    def __init__(
        self, resources: Resources, say: Callable[[str], None] = lambda line: None
    ) -> None:
        super().__init__(resources, [resources.workers or usable_cpus()], usable_memory())
        self._say = say

    @cached_property
    def gpus(self) -> Gpus:  # type: ignore[override]
        return Gpus(1, 1, self._check.memory) if self._check.memory else Gpus()

    @property
    def device(self) -> str:  # type: ignore[override]
        return self._devices[0]

    @property
    def backend(self) -> str:  # type: ignore[override]
        return "numba" if self.resources.backend == "numba" else self._devices[1]

    @property
    def most_trainers(self) -> int:
        return 1

    def run(self, shards: Sequence[Shard]) -> None:
        if shards:
            with gpu_memory_guard(), one_blas_thread():
                super().run(shards)

    def train(self, job: TrainingJob, checkpoints: str, workers: int) -> None:
        from satg_scale.engine.session import train_alone

        with gpu_memory_guard():
            train_alone(job, self.device, checkpoints)

    def close(self) -> None:
        if self.__dict__.get("_devices", ("", ""))[1] == "cuda":
            from satg_scale.kernels.backend import backend_named

            with gpu_memory_guard():
                backend_named.cache_clear()  # This frees the edges that the GPU holds.

    def _execute(self, shard: Shard, stopped: Callable[[], bool]) -> ShardResult:
        return run_and_measure(shard.call, "driver")

    @cached_property
    def _check(self) -> GpuCheck:
        pools = may_pool_on_gpu(self.resources)
        return check_gpu(pools) if pools or self.resources.device != "cpu" else GpuCheck(0)

    @cached_property
    def _devices(self) -> tuple[str, str]:
        checks = {"this machine": self._check} if self._check.memory else {}
        return choose_devices(self.resources, checks, self._say)
