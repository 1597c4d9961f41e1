"""The engine that runs shards as Ray tasks, on the resources that the cluster really has."""

import shutil
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import ray
from ray import exceptions

from satg_scale.engine.base import MAX_CPU_TRAINERS, Engine, Shard, ShardResult
from satg_scale.engine.gpu import gpu_memory_guard, share_gpu
from satg_scale.engine.measure import cache_path, run_and_measure
from satg_scale.engine.ray_growth import available, grow, require
from satg_scale.engine.ray_nodes import KILLED, gpu_sizes, nodes, nodes_that_cannot_see, on_node
from satg_scale.engine.ray_session import is_embedded, restore_home
from satg_scale.errors import InputError, SatgError
from satg_scale.settings import Resources
from satg_scale.store import Checksums

if TYPE_CHECKING:
    from satg_scale.engine.session import Session

_WAIT_SECONDS = 30  # If no task finishes for this long, check that a node is left.
_LOST_NODES_ADVICE = "Run the same command again when its nodes are back"
_RETRIES = 5


# Given any retries, Ray repeats without end a task that its memory monitor kills.
@ray.remote(max_retries=0)
def _run_shard(call: Callable[[], Checksums], cache: str) -> ShardResult:
    restore_home()
    with gpu_memory_guard():
        return run_and_measure(call, ray.util.get_node_ip_address(), cache)


@ray.remote(num_cpus=0)
def _remove_cache(cache: str) -> None:
    shutil.rmtree(cache_path(cache), ignore_errors=True)


class RayEngine(Engine):
    name = "ray"

    def __init__(self, resources: Resources, say: Callable[[str], None]) -> None:
        if resources.backend == "cuda":  # GPUs come first, since their nodes bring CPUs too.
            require("GPU", 1, "Leave out --backend cuda")
        if resources.device == "cuda":
            require("GPU", 1, "Leave out --device cuda")
        require("CPU", resources.workers or 1, "Lower --workers")

        machines = [node["Resources"] for node in nodes()]
        cpus = [int(machine["CPU"]) for machine in machines]
        # Ray's "memory" is what is left of a machine beside its object store.
        machine_memory = int(min(machine["memory"] for machine in machines))
        super().__init__(resources, cpus, machine_memory)

        self._resources = resources
        self._say = say
        self._machine_memory = machine_memory
        # Where CPUs alone would let too many tasks onto a machine, each reserves memory as well.
        limited_by_memory = self.workers_per_machine < min(self.workers, max(cpus))
        self._reserved_memory = (
            machine_memory // self.workers_per_machine if limited_by_memory else 0
        )
        self._gpus = self._tasks_per_gpu = 0
        if gpu := self._usable_gpu_bytes():
            self._gpus = int(sum(machine.get("GPU", 0) for machine in machines))
            self._tasks_per_gpu, share = share_gpu(gpu, -(-self.workers // self._gpus))
            self.budget = replace(self.budget, gpu_bytes=share)
            self.gpu_bytes = gpu
        self.device = "cuda" if self._gpus and resources.device != "cpu" else "cpu"
        if not is_embedded():
            say(self._describe(len(machines)))

    def run(self, shards: Sequence[Shard]) -> None:
        if not shards:
            return
        running: dict[ray.ObjectRef, Shard] = {}
        try:
            self._schedule(shards, running)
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
            if is_embedded():  # Tasks end with it, and cancelling one as it ends can abort Ray.
                running.clear()
            raise
        finally:
            for reference in running:
                ray.cancel(reference, force=True)

    def train(self, job: Callable[["Session"], None], checkpoints: str) -> None:
        from satg_scale.engine.ray_train import train

        if self.device == "cuda":
            resource = "GPU"
            wanted = min(self._resources.workers or self._gpus, self._gpus)
        else:
            resource = "CPU"
            wanted = self._resources.workers or min(self.workers, MAX_CPU_TRAINERS)
        require(resource, 1, _LOST_NODES_ADVICE)
        # Since the start, nodes may have been lost, or let go by an autoscaler as idle.
        workers = min(wanted, grow(resource, wanted))
        asked = self._resources.workers or wanted
        if workers < asked:
            self._say(
                f"Training on {workers} worker(s), not {asked}: there are no more {resource}s"
            )
        train(job, checkpoints, workers, self.device)

    def check_visible(self, url: str) -> None:
        if addresses := nodes_that_cannot_see(url):
            raise InputError(
                f"The node {addresses[0]} cannot see {url.rpartition('/')[0]}. "
                "Use a folder that every node shares, or a URL such as s3://bucket/run."
            )

    def clear_cache(self) -> None:
        if not self.cache:
            return
        removals = [
            _remove_cache.options(scheduling_strategy=on_node(node["NodeID"])).remote(self.cache)
            for node in nodes()
        ]
        if removals:
            ray.wait(removals, num_returns=len(removals), timeout=_WAIT_SECONDS)

    def _schedule(self, shards: Sequence[Shard], running: dict[ray.ObjectRef, Shard]) -> None:
        """Run the shards and retry killed ones. After an error, `running` holds what is left."""
        waiting = deque(shards)
        kills = Counter[int]()
        limit = self.machines if shards[0].threads else self.workers
        if all(map(self._on_gpu, shards)):
            limit = min(limit, self._gpus * self._tasks_per_gpu)
        while waiting or running:
            while waiting and len(running) < limit:
                shard = waiting.popleft()
                reference = _run_shard.options(**self._options(shard)).remote(
                    shard.call, self.cache
                )
                running[reference] = shard
            finished, _ = ray.wait(list(running), timeout=_WAIT_SECONDS)
            for reference in finished:
                shard = running.pop(reference)
                try:
                    shard.on_done(ray.get(reference))
                except KILLED as error:
                    kills[id(shard)] += 1
                    if kills[id(shard)] > _RETRIES:
                        raise
                    waiting.appendleft(shard)  # It goes next, so that a hopeless run ends soon.
                    if isinstance(error, exceptions.OutOfMemoryError):
                        limit = max(limit * 3 // 4, 1)
                        self._say(f"Ray killed a task for memory; going on {limit} at a time")
            if not finished:
                resource = "GPU" if any(map(self._on_gpu, running.values())) else "CPU"
                require(resource, 1, _LOST_NODES_ADVICE)

    def _usable_gpu_bytes(self) -> int:
        """Return the memory of the smallest GPU, or 0 to stay on CPUs.

        A task may land on any GPU, so all of them have to work.
        """
        device, backend = self._resources.device, self._resources.backend
        sizes = [] if (device, backend) == ("cpu", "numba") else gpu_sizes()
        if smallest := min((size for _, size in sizes), default=0):
            return smallest
        broken = ", ".join(address for address, size in sizes if not size)
        problem = (
            f"PyTorch cannot use the GPU of {broken or 'any node that has CPUs'}. "
            "Install a CUDA build of PyTorch there, and a driver that suits it"
        )
        if "cuda" in (device, backend):
            raise InputError(f"{problem}, or leave out cuda.")
        if broken:
            self._say(f"warning: {problem}. This run stays on CPUs.")
        return 0

    def _describe(self, machines: int) -> str:
        """Describe what the run uses and how to ask for more, since a run is sized only once."""
        model = f"{self._gpus} GPU(s)" if self.device == "cuda" else "CPUs"
        suggestions = []
        if not self._resources.workers:
            suggestions.append("more CPUs with --workers")
        if self._resources.device == "auto" and not available("GPU"):
            suggestions.append("a GPU with --device cuda")
        line = (
            f"Cluster: {self.workers} task(s) at a time on {machines} node(s), the model on {model}"
        )
        return (
            f"{line}. If it can grow, ask for {' or '.join(suggestions)}" if suggestions else line
        )

    def _on_gpu(self, shard: Shard) -> bool:
        wants_gpu = self.device == "cuda" if shard.uses_model else self.budget.backend != "numba"
        return wants_gpu and self._gpus > 0 and not shard.pinned

    def _options(self, shard: Shard) -> dict[str, Any]:
        if shard.pinned:  # It reserves no CPU, as a head node often offers none.
            here = ray.get_runtime_context().get_node_id()
            return {"num_cpus": 0, "scheduling_strategy": on_node(here)}
        if shard.threads:
            tasks_per_gpu = 1
            # Reserving over half of a machine's memory keeps a second such task off it.
            memory = self._machine_memory // 2 + 1
        else:
            tasks_per_gpu = self._tasks_per_gpu
            memory = self._reserved_memory
        return {
            "num_cpus": shard.threads or 1,
            "num_gpus": 1 / tasks_per_gpu if self._on_gpu(shard) else 0,
            "memory": memory,
            "scheduling_strategy": "SPREAD",
        }
