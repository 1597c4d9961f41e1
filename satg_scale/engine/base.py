"""What the stages ask of an engine: run shards, and run the training job."""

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
MAX_CPU_TRAINERS = 4  # unless asked for: beyond this, exchanging gradients outweighs a small batch
_LEAST_TASK_MEMORY = 512 * 2**20  # unless --workers asks for more tasks


@dataclass(frozen=True)
class Budget:
    """What one task may use, over all its threads."""

    memory: int
    backend: str = "numba"
    threads: int = 1
    gpu_bytes: int = 0


class Receipt(NamedTuple):
    """What a finished task wrote, and what it cost."""

    written: Checksums
    host: str
    moved: dict[str, int]  # bytes "read" and "written"; and how many of those read were "edges"
    memory: int  # the process's peak resident bytes


@dataclass(frozen=True)
class Shard:
    """One task. It writes whole files that it alone owns, so it can safely run twice."""

    call: Callable[[], Checksums]
    done: Callable[[Receipt], None]  # runs in the driver
    pinned: bool = False  # it reads the source, which only the driver's machine may see
    uses_model: bool = False
    threads: int = 0  # if any, it has a machine and all of its working memory to itself


class Bar(Protocol):
    def show(self, share: float, note: str = "") -> None: ...
    def close(self, finished: bool) -> None: ...


class Progress(Protocol):
    def say(self, line: str) -> None: ...
    def bar(self, title: str) -> Bar: ...


class Engine(ABC):
    name: str  # "local" or "ray"
    workers: int  # tasks at a time
    together: int  # of them on one machine
    memory: int  # working memory a machine
    gpu_bytes = 0  # of the smallest GPU
    machines: int
    threads: int  # of a task that has a machine to itself
    cache: str = ""  # the name of a folder on each machine for its copy of the edges
    budget: Budget
    device: str  # where the model runs

    def __init__(self, resources: Resources, cpus: Sequence[int], smallest: int) -> None:
        """Share out machines that have these numbers of CPUs, and `smallest` bytes or more."""
        if resources.backend == "torch-sparse" and not find_spec("torch_sparse"):
            raise InputError("--backend torch-sparse needs the extra satg-scale[torch-sparse].")
        self.memory = resources.memory_bytes or smallest // 2
        fitting = min(max(cpus), max(self.memory // _LEAST_TASK_MEMORY, 1))
        self.workers = resources.workers or sum(min(count, fitting) for count in cpus)
        self.together = min(self.workers, max(cpus)) if resources.workers else fitting
        self.machines = min(len(cpus), self.workers)
        self.threads = min(self.workers // self.machines if resources.workers else 2**31, *cpus)
        self.budget = Budget(self.memory // self.together, resources.backend)

    def whole(self, threads: int) -> Budget:
        """The budget of a task that has a machine to itself."""
        gpu = self.gpu_bytes * (self.budget.backend == "cuda")
        return replace(self.budget, memory=self.memory, threads=threads, gpu_bytes=gpu)

    def map(self, calls: Sequence[Callable[[], T]]) -> list[T]:
        """The small results of calls that need not run in the driver."""
        results: dict[int, Any] = {}

        def keep(index: int, receipt: Receipt) -> None:
            results[index] = receipt.written

        shards = enumerate(cast(Any, calls))
        self.run([Shard(call, partial(keep, index)) for index, call in shards])
        return [results[index] for index in range(len(calls))]

    @abstractmethod
    def run(self, shards: Sequence[Shard]) -> None:
        """Run every shard, at most `workers` at a time, or one a machine if they have threads."""

    @abstractmethod
    def train(self, job: Callable[["Session"], None], checkpoints: str) -> None:
        """Run `job` on every training worker, resuming from the folder `checkpoints`."""

    def check_sees(self, url: str) -> None:  # noqa: B027
        """Refuse to go on unless every machine sees this file."""

    def clear_cache(self) -> None:  # noqa: B027
        """Remove every machine's copy of the edges."""
