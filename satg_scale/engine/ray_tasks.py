"""Shards as Ray tasks, on the resources that the cluster really has."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import ray
from ray import exceptions
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from satg_scale.engine.base import MAX_CPU_TRAINERS, Engine, Receipt, Shard
from satg_scale.engine.gpu import gpu_memory
from satg_scale.engine.measure import measured
from satg_scale.engine.ray_growth import available, require
from satg_scale.engine.ray_session import restore_home
from satg_scale.errors import InputError, SatgError
from satg_scale.settings import Resources
from satg_scale.store import Checksums, files

if TYPE_CHECKING:
    from satg_scale.engine.session import Session

_PATIENCE_SECONDS = 30  # with no task finishing, before looking whether any node is left
_LOST = "Run the same command again when its nodes are back"
_KILLED = (exceptions.OutOfMemoryError, exceptions.WorkerCrashedError, exceptions.NodeDiedError)


@ray.remote(max_retries=5)
def _task(call: Callable[[], Checksums]) -> Receipt:
    restore_home()
    with gpu_memory():
        return measured(call, ray.util.get_node_ip_address())


@ray.remote(num_cpus=0)
def _sees(url: str) -> bool:
    restore_home()
    try:
        return files.exists(url)
    except SatgError:
        return False


class RayEngine(Engine):
    name = "ray"

    def __init__(self, resources: Resources) -> None:
        require("CPU", resources.workers or 1, "Lower --workers")
        if resources.backend == "cuda":
            require("GPU", 1, "Leave out --backend cuda")
        if resources.device == "cuda":
            require("GPU", 1, "Leave out --device cuda")

        machines = [node["Resources"] for node in _nodes()]
        cpus = [int(machine["CPU"]) for machine in machines]
        # Ray's "memory" is what is left of a machine beside its object store.
        smallest = int(min(machine["memory"] for machine in machines))
        super().__init__(resources, cpus, smallest)

        self._resources = resources
        # A task reserves a share of Ray's count that lets only `together` onto one machine.
        crowded = self.together < min(self.workers, max(cpus))
        self._reserved = smallest // self.together if crowded else 0
        self._gpus = available("GPU")
        if self._gpus and not _torch_has_cuda():
            if "cuda" in (resources.device, resources.backend):
                raise InputError("This build of PyTorch has no CUDA. Install one that has.")
            self._gpus = 0
        self.device = "cuda" if self._gpus and resources.device != "cpu" else "cpu"

    def run(self, shards: Sequence[Shard]) -> None:
        waiting, running = deque(shards), dict[ray.ObjectRef, Shard]()
        try:
            while waiting or running:
                while waiting and len(running) < self.workers:
                    shard = waiting.popleft()
                    running[_task.options(**self._options(shard)).remote(shard.call)] = shard
                finished, _ = ray.wait(list(running), timeout=_PATIENCE_SECONDS)
                for reference in finished:
                    running.pop(reference).done(ray.get(reference))
                if not finished:
                    on_gpu = any(self._options(shard).get("num_gpus") for shard in running.values())
                    require("GPU" if on_gpu else "CPU", 1, _LOST)
        except exceptions.RayTaskError as error:
            if isinstance(error.cause, SatgError):
                raise error.cause from None
            raise
        except _KILLED as error:
            raise SatgError(
                "A task was killed again and again, most likely for want of memory. Run the same "
                "command with a lower --memory or fewer --workers; finished work is kept."
            ) from error
        finally:
            for reference in running:
                ray.cancel(reference, force=True)

    def train(self, job: Callable[["Session"], None], checkpoints: str) -> None:
        from satg_scale.engine.ray_train import train

        resource = "GPU" if self.device == "cuda" else "CPU"
        require(resource, 1, _LOST)
        usual = self._gpus if self.device == "cuda" else min(self.workers, MAX_CPU_TRAINERS)
        workers = min(self._resources.workers or usual, available(resource))  # some may be lost
        train(job, checkpoints, workers, self.device)

    def check_sees(self, url: str) -> None:
        here = ray.get_runtime_context().get_node_id()
        others = [node for node in _nodes() if node["NodeID"] != here]
        asked = [
            _sees.options(scheduling_strategy=_on(node["NodeID"])).remote(url) for node in others
        ]
        for node, answer in zip(others, asked, strict=True):
            try:
                sees = ray.get(answer)
            except (
                exceptions.TaskUnschedulableError,
                *_KILLED,
            ):  # Ray lists a lost node for a while
                continue
            if not sees:
                raise InputError(
                    f"The node {node['NodeManagerAddress']} cannot see {url.rpartition('/')[0]}. "
                    "Use a folder that every node shares, or a URL such as s3://bucket/run."
                )

    def _options(self, shard: Shard) -> dict[str, Any]:
        if shard.pinned:  # a head node often offers no CPUs
            here = ray.get_runtime_context().get_node_id()
            return {"num_cpus": 0, "scheduling_strategy": _on(here)}
        on_gpu = self.device == "cuda" if shard.uses_model else self.budget.backend != "numba"
        gpus = 1 / -(-self.workers // self._gpus) if on_gpu and self._gpus else 0
        return {
            "num_cpus": 1,
            "num_gpus": gpus,
            "memory": self._reserved,
            "scheduling_strategy": "SPREAD",
        }


def _torch_has_cuda() -> bool:
    """Ray counts every make of GPU, whatever torch is installed."""
    import torch

    return torch.backends.cuda.is_built()


def _on(node: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node, soft=False)


def _nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
