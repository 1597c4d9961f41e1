"""What the stages ask of a cluster: run shards, and run the training job."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from satg_scale.store.folder import Checksums

if TYPE_CHECKING:
    from satg_scale.training.session import Session

MAX_CPU_TRAINERS = 4  # unless asked for: beyond this, exchanging gradients outweighs a small batch


class Budget(NamedTuple):
    """What one task may use."""

    memory: int
    backend: str = "numba"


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


class Cluster(ABC):
    workers: int  # tasks at a time
    memory: int  # working memory a machine
    budget: Budget
    device: str  # where the model runs

    @abstractmethod
    def run(self, shards: Sequence[Shard]) -> None:
        """Run every shard, at most `workers` at a time."""

    @abstractmethod
    def train(self, job: Callable[["Session"], None], checkpoints: str) -> None:
        """Run `job` on every training worker, resuming from the folder `checkpoints`."""

    @abstractmethod
    def check_sees(self, url: str) -> None:
        """Refuse to go on unless every machine sees this file."""
