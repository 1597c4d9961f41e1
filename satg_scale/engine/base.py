"""What the stages ask of an engine: run shards, and run the training job."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple, Protocol

from satg_scale.errors import InputError
from satg_scale.settings import Resources
from satg_scale.store import Checksums

if TYPE_CHECKING:
    from satg_scale.engine.session import Session

MAX_CPU_TRAINERS = 4  # unless asked for: beyond this, exchanging gradients outweighs a small batch
_LEAST_TASK_MEMORY = 512 * 2**20  # unless --workers asks for more tasks


class Budget(NamedTuple):
    """What one task may use."""

    memory: int
    backend: str = "numba"
    gpu_bytes: int = 0


class Receipt(NamedTuple):
    """What a finished task wrote, and what it cost."""

    written: Checksums
    host: str
    bytes_read: int
    bytes_written: int
    memory: int  # the process's peak resident bytes


@dataclass(frozen=True)
class Shard:
    """One task. It writes whole files that it alone owns, so it can safely run twice."""

    call: Callable[[], Checksums]
    done: Callable[[Receipt], None]  # runs in the driver
    pinned: bool = False  # it reads the source, which only the driver's machine may see
    uses_model: bool = False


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
        self.budget = Budget(self.memory // self.together, resources.backend)

    @abstractmethod
    def run(self, shards: Sequence[Shard]) -> None:
        """Run every shard, at most `workers` at a time."""

    @abstractmethod
    def train(self, job: Callable[["Session"], None], checkpoints: str) -> None:
        """Run `job` on every training worker, resuming from the folder `checkpoints`."""

    def check_sees(self, url: str) -> None:  # noqa: B027
        """Refuse to go on unless every machine sees this file."""
