"""The interface of an engine, which runs shards and the training job."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar, cast

from satg_scale.errors import InputError
from satg_scale.settings import Resources
from satg_scale.store import Checksums

if TYPE_CHECKING:
    from satg_scale.engine.session import Session

T = TypeVar("T")

# These two limits hold unless --workers is given.
MAX_CPU_TRAINERS = 4  # With more, exchanging gradients takes longer than a small batch does.
_MIN_SHARD_MEMORY = 512 * 2**20


@dataclass(frozen=True)
class Budget:
    """The resources that one shard may use, over all its threads."""

    memory: int
    backend: str = "numba"
    threads: int = 1
    gpu_bytes: int = 0


class ShardResult(NamedTuple):
    """The files that a finished shard wrote, and what it cost."""

    written: Checksums
    host: str
    traffic: dict[str, int]  # This counts bytes "read" and "written", and those read of "edges".
    peak_memory: int


@dataclass(frozen=True)
class Shard:
    """A unit of work. It writes whole files that it alone owns, so it can safely run twice.

    Attributes:
        call: The work, which runs on a worker and returns the checksums of what it wrote.
        on_done: A callback, which runs in the driver.
        pinned: Whether it must run on the driver's machine, which alone may see the input.
        uses_model: Whether it belongs on the model's device.
        threads: If this is not 0, the shard has a machine and all its working memory to itself.
    """

    call: Callable[[], Checksums]
    on_done: Callable[[ShardResult], None]
    pinned: bool = False
    uses_model: bool = False
    threads: int = 0


class Bar(Protocol):
    def show(self, share: float, note: str = "") -> None: ...
    def close(self, finished: bool) -> None: ...


class Progress(Protocol):
    def say(self, line: str) -> None: ...
    def bar(self, title: str) -> Bar: ...


class Engine(ABC):
    """An engine divides some machines among its workers, each of which runs one shard at a time.

    Attributes:
        name: Either "local" or "ray".
        memory: The working memory of each machine, in bytes.
        gpu_bytes: The memory of the smallest GPU.
        threads: The threads of a shard that has a machine to itself.
        cache: The name of a folder on each machine that holds its copy of the edges, if any.
        budget: One worker's share of a machine.
        device: The device on which the model runs.
    """

    name: str
    machines: int
    workers: int
    workers_per_machine: int
    memory: int
    gpu_bytes = 0
    threads: int
    cache: str = ""
    budget: Budget
    device: str

    def __init__(self, resources: Resources, cpus: Sequence[int], machine_memory: int) -> None:
        """Divide machines that have these numbers of CPUs, and at least this memory each."""
        if resources.backend == "torch-sparse" and not find_spec("torch_sparse"):
            raise InputError(
                "--backend torch-sparse needs an extra, which is compiled against your PyTorch: "
                "pip install --no-build-isolation 'satg-scale[torch-sparse]'"
            )
        self.memory = resources.memory_bytes or machine_memory // 2
        if resources.workers:
            self.workers = resources.workers
            self.workers_per_machine = min(self.workers, max(cpus))
        else:
            self.workers_per_machine = min(max(cpus), max(self.memory // _MIN_SHARD_MEMORY, 1))
            self.workers = sum(min(count, self.workers_per_machine) for count in cpus)
        self.machines = min(len(cpus), self.workers)
        self.threads = min(cpus)
        if resources.workers:
            self.threads = min(self.threads, self.workers // self.machines)
        self.budget = Budget(self.memory // self.workers_per_machine, resources.backend)

    def machine_budget(self, threads: int) -> Budget:
        """Return the budget of a shard that has a machine to itself."""
        gpu = self.gpu_bytes if self.budget.backend == "cuda" else 0
        return replace(self.budget, memory=self.memory, threads=threads, gpu_bytes=gpu)

    def map(self, calls: Sequence[Callable[[], T]]) -> list[T]:
        """Run each call on a worker, and return their results, which should be small."""
        results: dict[int, Any] = {}

        def keep(index: int, result: ShardResult) -> None:
            results[index] = result.written  # This is whatever the call returned.

        shards = enumerate(cast(Any, calls))
        self.run([Shard(call, partial(keep, index)) for index, call in shards])
        return [results[index] for index in range(len(calls))]

    @abstractmethod
    def run(self, shards: Sequence[Shard]) -> None:
        """Run every shard, `workers` at a time, or one on each machine if they have threads."""

    @abstractmethod
    def train(self, job: Callable[["Session"], None], checkpoints: str) -> None:
        """Run `job` on every training worker, resuming from the folder `checkpoints`."""

    def check_visible(self, url: str) -> None:  # noqa: B027
        """Raise an InputError unless every machine can see this file."""

    def clear_cache(self) -> None:  # noqa: B027
        """Remove every machine's copy of the edges."""
