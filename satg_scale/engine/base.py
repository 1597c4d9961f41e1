"""The interface of an engine, which runs shards and the training job."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar, cast

from satg_scale.engine.gpu import Gpus
from satg_scale.engine.slots import Slots
from satg_scale.engine.threads import one_blas_thread
from satg_scale.errors import InputError
from satg_scale.settings import Resources
from satg_scale.store import Checksums

if TYPE_CHECKING:
    from satg_scale.engine.session import Session

T = TypeVar("T")
TrainingJob = Callable[["Session"], None]

_MIN_SHARD_MEMORY = 512 * 2**20  # This limits the workers, unless --workers is given.


@dataclass(frozen=True)
class Budget:
    """The resources that one shard may use, over all its threads."""

    memory: int
    backend: str = "numba"
    threads: int = 1
    gpu_bytes: int = 0

    @property
    def per_thread(self) -> "Budget":
        return Budget(self.memory // self.threads, self.backend, 1, self.gpu_bytes // self.threads)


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
        pinned: Whether it must run on the machine that reads the source, which alone may see it.
        on_gpu: Whether it has a GPU to itself, with that GPU's share of its machine.
        threads: If this is not 0, the shard has a machine and all its working memory to itself.
    """

    call: Callable[[], Checksums]
    on_done: Callable[[ShardResult], None]
    pinned: bool = False
    on_gpu: bool = False
    threads: int = 0


class Bar(Protocol):
    def show(self, share: float, note: str = "") -> None: ...
    def close(self, finished: bool) -> None: ...


class Progress(Protocol):
    def say(self, line: str) -> None: ...
    def bar(self, title: str) -> Bar: ...


class Engine(ABC):
    """An engine divides some machines among its workers, each of which runs one shard at a time.

    Several threads of the driver may run shards at once, and they share the workers.

    Attributes:
        name: Either "local" or "ray".
        memory: The working memory of each machine, in bytes.
        threads: The threads of a shard that has a machine to itself.
        cache: The name of a folder on each machine that holds its copy of the edges, if any.
        budget: One worker's share of a machine.
        gpus: The GPUs that the run uses, if any.
        backend: What pools a slice: "numba", "cuda" or "torch-sparse".
        device: The device on which the model runs.
    """

    name: str
    machines: int
    workers: int
    workers_per_machine: int
    memory: int
    threads: int
    cache: str = ""
    budget: Budget
    gpus: Gpus
    backend: str
    device: str

    def __init__(self, resources: Resources, cpus: Sequence[int], machine_memory: int) -> None:
        """Divide machines that have these numbers of CPUs, and at least this memory each."""
        if resources.backend == "torch-sparse" and not find_spec("torch_sparse"):
            raise InputError(
                "--backend torch-sparse needs an extra, which is compiled against your PyTorch: "
                "pip install --no-build-isolation 'satg-scale[torch-sparse]'"
            )
        self.resources = resources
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
        self.budget = Budget(self.memory // self.workers_per_machine)
        self._slots = Slots(self.workers)
        self._pinned_slots = Slots(self.workers_per_machine)
        self._interruption: BaseException | None = None

    def machine_budget(self, threads: int, pools: bool = False) -> Budget:
        """Return the budget of a shard that has a machine to itself, or a GPU if it pools there."""
        backend = self.backend if pools else "numba"
        if backend == "cuda":
            return replace(self.gpu_budget(threads), backend=backend)
        return Budget(self.memory, backend, threads)

    def gpu_budget(self, threads: int) -> Budget:
        memory = self.memory // self.gpus.per_machine
        return Budget(memory, threads=threads, gpu_bytes=self.gpus.working_bytes)

    @property
    def threads_per_gpu(self) -> int:
        return max(self.threads // self.gpus.per_machine, 1)

    @property
    def most_trainers(self) -> int:
        return self.gpus.count if self.device == "cuda" else self.workers

    def run(self, shards: Sequence[Shard]) -> None:
        """Run the shards in order, each as soon as enough workers are free."""
        if not shards:
            return
        failed = threading.Event()

        def stopped() -> bool:
            return failed.is_set() or self._is_interrupted()

        with ThreadPoolExecutor(min(len(shards), self.workers)) as pool:
            try:
                futures = {pool.submit(self._finish, shard, stopped): shard for shard in shards}
                for future in as_completed(futures):
                    futures[future].on_done(future.result())
            finally:
                failed.set()

    def map(self, calls: Sequence[Callable[[], T]], pinned: bool = False) -> list[T]:
        """Run each call on a worker, and return their results, which should be small."""
        results: dict[int, Any] = {}

        def keep(index: int, result: ShardResult) -> None:
            results[index] = result.written  # This is whatever the call returned.

        shards = enumerate(cast(Any, calls))
        self.run([Shard(call, partial(keep, index), pinned) for index, call in shards])
        return [results[index] for index in range(len(calls))]

    def together(self, first: Callable[[], Any], *others: Callable[[], Any]) -> list[Any]:
        """Return the results of independent steps of the driver, whose shards share the workers.

        The first runs on this thread, which alone hears Ctrl-C. A lone worker takes them in turn.
        """
        if self.workers == 1 or not others:
            return [step() for step in (first, *others)]
        with one_blas_thread(), ThreadPoolExecutor(len(others)) as pool:
            try:
                futures = [pool.submit(copy_context().run, step) for step in others]
                return [first(), *(future.result() for future in futures)]
            except BaseException as error:  # The command is over, so no other step need finish.
                self._interruption = self._interruption or error
                if isinstance(error, CancelledError):
                    raise self._interruption from None
                raise

    @abstractmethod
    def train(self, job: TrainingJob, checkpoints: str, workers: int) -> None:
        """Run `job` on so many training workers, resuming from the folder `checkpoints`."""

    def expect_training(self, workers: int, seconds: float, module: str) -> None:  # noqa: B027
        """Start workers in time for a job that is this far off, and have them import its module."""

    def see_same_files(self, urls: Sequence[str]) -> bool:
        """Return whether every machine finds the driver's own files at these URLs."""
        return True

    def choose_reader(self, urls: Sequence[str]) -> bool:
        """Have a larger machine than the driver's read a source, if one sees all of its files."""
        return False

    def on_reader(self, call: Callable[[], T]) -> T:
        """Make a call on the machine that reads the source. It may `spread` work from there."""
        return call()

    def check_visible(self, url: str) -> None:  # noqa: B027
        """Raise an InputError unless every machine can see this file."""

    def close(self) -> None:  # noqa: B027
        """End any lasting workers, and remove every machine's copy of the edges."""

    @abstractmethod
    def _execute(self, shard: Shard, stopped: Callable[[], bool]) -> ShardResult:
        """Run one shard now. If it can, give up with a CancelledError once `stopped`."""

    def _is_interrupted(self) -> bool:
        return self._interruption is not None

    def _finish(self, shard: Shard, stopped: Callable[[], bool]) -> ShardResult:
        with self._pinned_slots.holding(int(shard.pinned)), self._slots.holding(self._size(shard)):
            if stopped():
                raise CancelledError
            return self._execute(shard, stopped)

    def _size(self, shard: Shard) -> int:
        """Return the number of workers whose place a shard takes."""
        sharers = self.gpus.per_machine if shard.on_gpu else 1
        return max(self.workers // self.machines // sharers, 1) if shard.threads else 1
