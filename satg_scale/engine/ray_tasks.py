"""Shards as Ray tasks, on the resources that the cluster really has."""

import shutil
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import ray
from ray import exceptions

from satg_scale.engine.base import MAX_CPU_TRAINERS, Engine, Receipt, Shard
from satg_scale.engine.gpu import gpu_memory, share_gpu
from satg_scale.engine.measure import cache_path, measured
from satg_scale.engine.ray_growth import available, grow, require
from satg_scale.engine.ray_nodes import KILLED, blind_nodes, gpu_sizes, nodes, on_node
from satg_scale.engine.ray_session import is_embedded, restore_home
from satg_scale.errors import InputError, SatgError
from satg_scale.settings import Resources
from satg_scale.store import Checksums

if TYPE_CHECKING:
    from satg_scale.engine.session import Session

_PATIENCE_SECONDS = 30  # with no task finishing, before looking whether any node is left
_LOST = "Run the same command again when its nodes are back"
_RETRIES = 5


# Given any retries, Ray repeats without end a task that its memory monitor kills.
@ray.remote(max_retries=0)
def _task(call: Callable[[], Checksums], cache: str) -> Receipt:
    restore_home()
    with gpu_memory():
        return measured(call, ray.util.get_node_ip_address(), cache)


@ray.remote(num_cpus=0)
def _clear(cache: str) -> None:
    shutil.rmtree(cache_path(cache), ignore_errors=True)


class RayEngine(Engine):
    name = "ray"

    def __init__(self, resources: Resources, say: Callable[[str], None]) -> None:
        if resources.backend == "cuda":  # first, since a node with a GPU brings CPUs too
            require("GPU", 1, "Leave out --backend cuda")
        if resources.device == "cuda":
            require("GPU", 1, "Leave out --device cuda")
        require("CPU", resources.workers or 1, "Lower --workers")

        machines = [node["Resources"] for node in nodes()]
        cpus = [int(machine["CPU"]) for machine in machines]
        # Ray's "memory" is what is left of a machine beside its object store.
        smallest = int(min(machine["memory"] for machine in machines))
        super().__init__(resources, cpus, smallest)

        self._resources, self._say, self._smallest = resources, say, smallest
        # A task reserves a share of Ray's count that lets only `together` onto one machine.
        crowded = self.together < min(self.workers, max(cpus))
        self._reserved = smallest // self.together if crowded else 0
        self._gpus = self._per_gpu = 0
        if gpu := self._smallest_gpu():
            self._gpus = int(sum(machine.get("GPU", 0) for machine in machines))
            self._per_gpu, share = share_gpu(gpu, -(-self.workers // self._gpus))
            self.budget = replace(self.budget, gpu_bytes=share)
            self.gpu_bytes = gpu
        self.device = "cuda" if self._gpus and resources.device != "cpu" else "cpu"
        if not is_embedded():
            say(self._describe(len(machines)))

    def run(self, shards: Sequence[Shard]) -> None:
        waiting, running = deque(shards), dict[ray.ObjectRef, Shard]()
        kills = Counter[int]()
        most = self.machines if shards and shards[0].threads else self.workers
        if shards and all(map(self._on_gpu, shards)):
            most = min(most, self._gpus * self._per_gpu)
        try:
            while waiting or running:
                while waiting and len(running) < most:
                    shard = waiting.popleft()
                    running[
                        _task.options(**self._options(shard)).remote(shard.call, self.cache)
                    ] = shard
                finished, _ = ray.wait(list(running), timeout=_PATIENCE_SECONDS)
                for reference in finished:
                    shard = running.pop(reference)
                    try:
                        shard.done(ray.get(reference))
                    except KILLED as error:
                        kills[id(shard)] += 1
                        if kills[id(shard)] > _RETRIES:
                            raise
                        waiting.appendleft(shard)  # next, so that a hopeless run ends soon
                        if isinstance(error, exceptions.OutOfMemoryError):
                            most = max(most * 3 // 4, 1)
                            self._say(f"Ray killed a task for memory; going on {most} at a time")
                if not finished:
                    require("GPU" if any(map(self._on_gpu, running.values())) else "CPU", 1, _LOST)
        except exceptions.RayTaskError as error:
            if isinstance(error.cause, SatgError):
                raise error.cause from None
            raise
        except KILLED as error:
            raise SatgError(
                "A task was killed again and again, most likely for want of memory. Run the same "
                "command with a lower --memory or fewer --workers; finished work is kept."
            ) from error
        except KeyboardInterrupt:
            if is_embedded():  # they end with it; and cancelling one as it ends can abort Ray
                running.clear()
            raise
        finally:
            for reference in running:
                ray.cancel(reference, force=True)

    def train(self, job: Callable[["Session"], None], checkpoints: str) -> None:
        from satg_scale.engine.ray_train import train

        if self.device == "cuda":
            resource, wanted = "GPU", min(self._resources.workers or self._gpus, self._gpus)
        else:
            resource, wanted = "CPU", self._resources.workers or min(self.workers, MAX_CPU_TRAINERS)
        require(resource, 1, _LOST)
        # Since the start, nodes may have been lost, or let go by an autoscaler as idle.
        workers = min(wanted, grow(resource, wanted))
        if workers < (asked := self._resources.workers or wanted):
            self._say(
                f"Training on {workers} worker(s), not {asked}: there are no more {resource}s"
            )
        train(job, checkpoints, workers, self.device)

    def check_sees(self, url: str) -> None:
        if blind := blind_nodes(url):
            raise InputError(
                f"The node {blind[0]} cannot see {url.rpartition('/')[0]}. "
                "Use a folder that every node shares, or a URL such as s3://bucket/run."
            )

    def clear_cache(self) -> None:
        places = [on_node(node["NodeID"]) for node in nodes() if self.cache]
        if asked := [_clear.options(scheduling_strategy=on).remote(self.cache) for on in places]:
            ray.wait(asked, num_returns=len(asked), timeout=_PATIENCE_SECONDS)

    def _smallest_gpu(self) -> int:
        """Its bytes, or 0 to stay on CPUs. A task may land on any GPU, so all have to work."""
        device, backend = self._resources.device, self._resources.backend
        sizes = [] if (device, backend) == ("cpu", "numba") else gpu_sizes()
        if least := min((size for _, size in sizes), default=0):
            return least
        broken = ", ".join(address for address, size in sizes if not size)
        fault = (
            f"PyTorch cannot use the GPU of {broken or 'any node that has CPUs'}. "
            "Install a CUDA build of PyTorch there, and a driver that suits it"
        )
        if "cuda" in (device, backend):
            raise InputError(f"{fault}, or leave out cuda.")
        if broken:
            self._say(f"warning: {fault}. This run stays on CPUs.")
        return 0

    def _describe(self, machines: int) -> str:
        """A run is sized once, and Ray does not say what an autoscaler could add."""
        model = f"{self._gpus} GPU(s)" if self.device == "cuda" else "CPUs"
        asks = ["more CPUs with --workers"] * (not self._resources.workers)
        asks += ["a GPU with --device cuda"] * (
            self._resources.device == "auto" and not available("GPU")
        )
        line = (
            f"Cluster: {self.workers} task(s) at a time on {machines} node(s), the model on {model}"
        )
        return f"{line}. If it can grow, ask for {' or '.join(asks)}" if asks else line

    def _on_gpu(self, shard: Shard) -> bool:
        wants = self.device == "cuda" if shard.uses_model else self.budget.backend != "numba"
        return wants and self._gpus > 0 and not shard.pinned

    def _options(self, shard: Shard) -> dict[str, Any]:
        if shard.pinned:  # a head node often offers no CPUs
            here = ray.get_runtime_context().get_node_id()
            return {"num_cpus": 0, "scheduling_strategy": on_node(here)}
        return {
            "num_cpus": shard.threads or 1,
            "num_gpus": 1 / (1 if shard.threads else self._per_gpu) if self._on_gpu(shard) else 0,
            # Over half of Ray's count of memory keeps two such tasks off one machine.
            "memory": self._smallest // 2 + 1 if shard.threads else self._reserved,
            "scheduling_strategy": "SPREAD",
        }
