"""A training worker's link to the other workers and to its checkpoints."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor, distributed

from satg_scale.engine.threads import one_blas_thread
from satg_scale.store import files

T = TypeVar("T")
_KEPT_CHECKPOINTS = 2


class Session:
    """Checkpoints lie at `url/NUMBER`, and the numbers run on across attempts."""

    def __init__(
        self, device: torch.device | str, url: str = "", rank: int = 0, workers: int = 1
    ) -> None:
        self.device = torch.device(device)
        self.url, self.rank, self.workers = url, rank, workers
        self.saves = 0

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor with its sum over the workers, in one exchange."""
        if self.workers == 1:
            return
        flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
        distributed.all_reduce(flat)
        parts = flat.split([tensor.numel() for tensor in tensors])
        sums = [part.view_as(tensor) for part, tensor in zip(parts, tensors, strict=True)]
        torch._foreach_copy_(list(tensors), sums)

    def follow_first(self, tensors: Sequence[Tensor]) -> None:
        """Give every worker the first one's values."""
        if self.workers > 1:
            for tensor in tensors:
                distributed.broadcast(tensor, 0)

    def gather(self, value: T) -> list[T]:
        """Return every worker's value, in order of rank."""
        values = [value] * self.workers
        if self.workers > 1:
            distributed.all_gather_object(values, value)
        return values

    def save(self, state: bytes) -> None:
        """Keep a checkpoint. Only the first worker calls this."""
        if self.url:
            self.saves += 1
            files.write(f"{self.url}/{self.saves}", files.checksum(state).encode() + b"\n" + state)
            files.remove(f"{self.url}/{self.saves - _KEPT_CHECKPOINTS}")

    def restore(self) -> bytes | None:
        """Return the newest intact checkpoint, if there is one. Every worker calls this."""
        state = self._latest() if self.url and self.rank == 0 else None
        return self.gather(state)[0]

    def _latest(self) -> bytes | None:
        numbers = sorted(int(name) for name in files.names_in(self.url) if name.isdecimal())
        self.saves = max(numbers, default=0)
        for number in reversed(numbers):
            checksum, _, state = files.read(f"{self.url}/{number}").partition(b"\n")
            if files.checksum(state).encode() == checksum:
                return state
        return None


def train_alone(job: Callable[[Session], None], device: str, checkpoints: str) -> None:
    """Train in this process, and leave its random state as it was."""
    with one_thread(), torch.random.fork_rng([]):
        job(Session(device, checkpoints))


@contextmanager
def one_thread() -> Iterator[None]:
    """Run torch and BLAS on one thread meanwhile, so that every engine reaches the same weights."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with one_blas_thread():
            yield
    finally:
        torch.set_num_threads(threads)
