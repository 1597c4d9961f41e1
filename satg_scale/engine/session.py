"""A training worker's link to the others. By itself, it is the only worker."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import distributed, nn

from satg_scale.store import files

T = TypeVar("T")
STATE = "state.pt"


class Session:
    """Checkpoints lie at `url/ATTEMPT/NUMBER`, and the numbers run on across attempts."""

    rank = 0
    workers = 1

    def __init__(self, device: torch.device | str, url: str = "") -> None:
        self.device, self.url, self.saves = torch.device(device), url, 0

    def parallel(self, model: nn.Module) -> nn.Module:
        """The model, with its gradients averaged over the workers."""
        if self.workers == 1:
            return model
        return nn.parallel.DistributedDataParallel(
            model, gradient_as_bucket_view=True, broadcast_buffers=False
        )

    def gather(self, value: T) -> list[T]:
        """Every worker's value, by rank."""
        values = [value] * self.workers
        if self.workers > 1:
            distributed.all_gather_object(values, value)
        return values

    def save(self, state: bytes | None) -> None:
        """Keep a checkpoint. Every worker calls this, and only the first has a state."""
        if self.url and state:
            self.saves += 1
            files.write(f"{self.url}/local/{self.saves}/{STATE}", signed(state))
            files.remove(f"{self.url}/local/{self.saves - 2}")

    def restore(self) -> bytes | None:
        """The newest checkpoint that is whole, if there is one."""
        return self.gather(self._latest() if self.url and self.rank == 0 else None)[0]

    def _latest(self) -> bytes | None:
        names = [name for name in files.names_under(self.url) if name.endswith(f"/{STATE}")]
        found = sorted((int(name.split("/")[1]), name) for name in names)
        self.saves = found[-1][0] if found else 0
        for _, name in reversed(found):
            checksum, _, state = files.read(f"{self.url}/{name}").partition(b"\n")
            if files.checksum(state).encode() == checksum:
                return state
        return None


def signed(state: bytes) -> bytes:
    return files.checksum(state).encode() + b"\n" + state


@contextmanager
def one_thread() -> Iterator[None]:
    """So that every engine reaches the same weights. The caller's threads and seeds come back."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng([]):
            yield
    finally:
        torch.set_num_threads(threads)
