"""The engine that runs shards as Ray tasks, on the resources that the cluster really has."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import cache, partial
from typing import Any

import pyarrow as pa
import ray
from ray import exceptions

from satg_scale.engine.base import Engine, Shard, ShardResult, T, TrainingJob
from satg_scale.engine.gpu import Gpus, choose_devices, may_pool_on_gpu
from satg_scale.engine.machine import usable_cpus
from satg_scale.engine.measure import remove_temporary, run_and_measure
from satg_scale.engine.ray_gpus import GpuWorkers
from satg_scale.engine.ray_growth import available, grow, require
from satg_scale.engine.ray_nodes import (
    KILLED,
    check_gpus,
    file_versions,
    larger_node,
    nodes,
    on_node,
    other_nodes,
    see_same_files,
    this_node,
)
from satg_scale.engine.ray_session import is_embedded, prepare_worker
from satg_scale.engine.ray_trainers import WaitingTrainers, start_training
from satg_scale.engine.spread import lending
from satg_scale.errors import InputError, ReaderError, SatgError, StoreError
from satg_scale.settings import Resources
from satg_scale.store import Checksums

_WAIT_SECONDS = 30  # If a task has not finished for this long, check that a node is left.
_POLL_SECONDS = 0.2
_CANCEL_SECONDS = 5  # Ray can abort if it is shut down while it cancels a task.
_LOST_NODES_ADVICE = "Run the same command again when its nodes are back"
_RETRIES = 5


# Given any retries, Ray repeats without end a task that its memory monitor kills.
@ray.remote(max_retries=0)
def _run_shard(call: Callable[[], Checksums], cache: str) -> ShardResult:
    prepare_worker()
    result = run_and_measure(call, ray.util.get_node_ip_address(), cache)
    pa.default_memory_pool().release_unused()  # The worker lives on, and may be idle for long.
    pa.system_memory_pool().release_unused()  # This trims the C library's heap.
    return result


@ray.remote(num_cpus=0)
def _remove_cache(cache: str) -> None:
    """Remove a machine's copy of the edges, and any scratch that a killed run left there."""
    remove_temporary(f"satg-*-{cache}*")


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
        self._machine_memory = int(min(machine["memory"] for machine in machines))
        super().__init__(resources, cpus, self._machine_memory)
        self._say = say

        pools = may_pool_on_gpu(resources)
        checks = check_gpus(pools) if pools or resources.device != "cpu" else {}
        self.device, self.backend = choose_devices(resources, checks, say)
        self.gpus = Gpus()
        if "cuda" in (self.device, self.backend):
            counts = [int(machine.get("GPU", 0)) for machine in machines]
            count, memory = min(sum(counts), self.workers), min(c.memory for c in checks.values())
            self.gpus = Gpus(count, min(max(counts), count), memory)
        self._gpu_workers = GpuWorkers(self.gpus.count)
        self._waiting: WaitingTrainers | None = None
        self._reader: dict[str, Any] | None = None  # This is set if it is not the driver's node.
        self._failed_readers: set[str] = set()  # Ray goes on listing a lost node for a while.
        if not is_embedded():
            say(self._describe(len(machines)))

    def expect_training(self, workers: int, seconds: float, module: str) -> None:
        """Waiting trainers reserve nothing, which is fair only in a Ray of the run's own."""
        if workers > 1 and self.device == "cpu" and is_embedded():
            self._waiting = WaitingTrainers(workers, seconds, module)

    def train(self, job: TrainingJob, checkpoints: str, workers: int) -> None:
        resource, wanted = "GPU" if self.device == "cuda" else "CPU", workers
        require(resource, 1, _LOST_NODES_ADVICE)
        # Since the start, nodes may have been lost, or let go by an autoscaler as idle.
        workers = min(wanted, grow(resource, wanted))
        if workers < wanted:
            self._say(
                f"Training on {workers} worker(s), not {wanted}: there are no more {resource}s"
            )
        if workers == 1:  # A plain task starts at once, and is retried as any other is.
            call = partial(_train_alone, job, self.device, checkpoints)
            self.run([Shard(call, lambda result: None, on_gpu=self.device == "cuda")])
            return
        if self._waiting and self._waiting.workers == workers and not self._waiting.used:
            training = self._waiting.give(job, checkpoints)
        else:
            self._gpu_workers.release()
            training = start_training(job, checkpoints, workers, self.device)
        try:
            self._result(training, _patience(self._is_interrupted, resource), cancels=True)
        except KILLED as error:
            raise SatgError(
                "Training was killed, most likely for want of memory. Run the same command again, "
                "perhaps with fewer --workers; it goes on from the last checkpoint."
            ) from error

    def see_same_files(self, urls: Sequence[str]) -> bool:
        return see_same_files(urls, other_nodes())

    def choose_reader(self, urls: Sequence[str]) -> bool:
        self._reader = larger_node(urls, self._failed_readers)
        if self._reader:
            self._say(f"The node {self._reader['NodeManagerAddress']} reads the source")
        return self._reader is not None

    def on_reader(self, call: Callable[[], T]) -> T:
        if self._reader is None:
            return call()
        try:
            return self.map([partial(_read, call, self.resources)], pinned=True)[0]
        except StoreError as error:  # The other nodes are most likely set up in the same way.
            self._failed_readers.update(node["NodeID"] for node in nodes())
            raise ReaderError(f"That node cannot read the source: {error}") from error

    def check_visible(self, url: str) -> None:
        for address, version in file_versions([url], other_nodes()).items():
            if version is None:
                raise InputError(
                    f"The node {address} cannot see {url.rpartition('/')[0]}. "
                    "Use a folder that every node shares, or a URL such as s3://bucket/run."
                )

    def close(self) -> None:
        self._gpu_workers.release()
        if self._waiting:
            self._waiting.close()
        if not self.cache:
            return
        removals = [
            _remove_cache.options(scheduling_strategy=on_node(node["NodeID"])).remote(self.cache)
            for node in nodes()
        ]
        if removals:
            ray.wait(removals, num_returns=len(removals), timeout=_WAIT_SECONDS)

    def _finish(self, shard: Shard, stopped: Callable[[], bool]) -> ShardResult:
        """Try a killed shard again."""
        for retries_left in range(_RETRIES, -1, -1):
            try:
                return super()._finish(shard, stopped)
            except exceptions.TaskUnschedulableError as error:
                if not (shard.pinned and self._reader):
                    raise
                self._failed_readers.add(self._reader["NodeID"])
                raise ReaderError("The node that read the source was lost.") from error
            except KILLED as error:
                if retries_left and isinstance(error, exceptions.OutOfMemoryError):
                    limit = self._slots.shrink()
                    self._say(f"Ray killed a task for memory; going on {limit} at a time")
        raise SatgError(
            "A task was killed again and again, most likely for want of memory. Run the same "
            "command with a lower --memory or fewer --workers; finished work is kept."
        )

    def _execute(self, shard: Shard, stopped: Callable[[], bool]) -> ShardResult:
        if shard.on_gpu:
            keep_waiting = _patience(stopped, "GPU")
            with self._gpu_workers.borrowed(keep_waiting) as worker:
                return self._result(worker.run_shard.remote(shard.call, self.cache), keep_waiting)
        task = _run_shard.options(**self._options(shard)).remote(shard.call, self.cache)
        return self._result(task, _patience(stopped, "CPU"), cancels=True)

    def _result(self, task: Any, keep_waiting: Callable[[], None], cancels: bool = False) -> Any:
        try:
            while not ray.wait([task], timeout=_POLL_SECONDS)[0]:
                keep_waiting()
        except BaseException:
            if cancels:
                ray.cancel(task, force=True)
                ray.wait([task], timeout=_CANCEL_SECONDS)
            raise
        try:
            return ray.get(task)
        except exceptions.RayTaskError as error:
            if isinstance(error.cause, SatgError):
                raise error.cause from None
            raise

    def _describe(self, machines: int) -> str:
        """Describe what the run uses and how to ask for more, since a run is sized only once."""
        model = f"{self.gpus.count} GPU(s)" if self.device == "cuda" else "CPUs"
        suggestions = []
        if not self.resources.workers:
            suggestions.append("more CPUs with --workers")
        if self.resources.device == "auto" and not available("GPU"):
            suggestions.append("a GPU with --device cuda")
        line = (
            f"Cluster: {self.workers} task(s) at a time on {machines} node(s), the model on {model}"
        )
        return (
            f"{line}. If it can grow, ask for {' or '.join(suggestions)}" if suggestions else line
        )

    def _options(self, shard: Shard) -> dict[str, Any]:
        """Where there are several machines, reserving memory keeps each within its budget."""
        if shard.pinned:  # It reserves no CPU, as a head node often offers none.
            reader = self._reader["NodeID"] if self._reader else this_node()
            return {"num_cpus": 0, "scheduling_strategy": on_node(reader)}
        memory = self._machine_memory // self.workers_per_machine
        if shard.threads:  # What is left of its machine has no room for another shard.
            memory = max(self._machine_memory - memory, self._machine_memory // 2) + 1
        return {
            "num_cpus": shard.threads or 1,
            "memory": memory if self.machines > 1 else 0,
            "scheduling_strategy": "SPREAD",
        }


def _patience(stopped: Callable[[], bool], resource: str) -> Callable[[], None]:
    """Return a function that raises an error once it is no use waiting for a task."""
    checked = time.monotonic()

    def keep_waiting() -> None:
        nonlocal checked
        if stopped():
            raise CancelledError
        if time.monotonic() - checked > _WAIT_SECONDS:
            require(resource, 1, _LOST_NODES_ADVICE)
            checked = time.monotonic()

    return keep_waiting


def _read(call: Callable[[], T], resources: Resources) -> T:
    """A reader uses all of its machine's cores, and has an engine of its own for further tasks."""
    pa.set_cpu_count(usable_cpus())
    on_cpus = replace(resources, device="cpu", backend="numba")
    with lending(cache(partial(RayEngine, on_cpus, lambda line: None))):
        return call()


def _train_alone(job: TrainingJob, device: str, checkpoints: str) -> Checksums:
    from satg_scale.engine.session import train_alone

    train_alone(job, device, checkpoints)
    return {}
