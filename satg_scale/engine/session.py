"""A training worker's link to the other workers and to its checkpoints."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import distributed, nn

from satg_scale.store import files

T = TypeVar("T")
STATE_FILE = "state.pt"


class Session:
    """The session of a lone worker, which `RaySession` extends to several.

    Checkpoints lie at `url/ATTEMPT/NUMBER`, and the numbers run on across attempts.
    """

    rank = 0
    workers = 1

    def __init__(self, device: torch.device | str, url: str = "") -> None:
        self.device = torch.device(device)
        self.url = url
        self.saves = 0

    def parallel(self, model: nn.Module) -> nn.Module:
        """Wrap the model so that its gradients are averaged over the workers."""
        if self.workers == 1:
            return model
        return nn.parallel.DistributedDataParallel(
            model, gradient_as_bucket_view=True, broadcast_buffers=False
        )

    def gather(self, value: T) -> list[T]:
        """Return every worker's value, in order of rank."""
        values = [value] * self.workers
        if self.workers > 1:
            distributed.all_gather_object(values, value)
        return values

    def save(self, state: bytes | None) -> None:
        """Keep a checkpoint. Every worker calls this, and only the first has a state."""
        if self.url and state:
            self.saves += 1
            files.write(f"{self.url}/local/{self.saves}/{STATE_FILE}", with_checksum(state))
            files.remove(f"{self.url}/local/{self.saves - 2}")

    def restore(self) -> bytes | None:
        """Return the newest intact checkpoint, if there is one. Every worker calls this."""
        state = self._latest() if self.url and self.rank == 0 else None
        return self.gather(state)[0]

    def _latest(self) -> bytes | None:
        names = [name for name in files.names_under(self.url) if name.endswith(f"/{STATE_FILE}")]
        found = sorted((int(name.split("/")[1]), name) for name in names)
        self.saves = found[-1][0] if found else 0
        for _, name in reversed(found):
            checksum, _, state = files.read(f"{self.url}/{name}").partition(b"\n")
            if files.checksum(state).encode() == checksum:
                return state
        return None


def with_checksum(state: bytes) -> bytes:
    return files.checksum(state).encode() + b"\n" + state


@contextmanager
def one_thread() -> Iterator[None]:
    """Run torch on one thread, so that every engine reaches the same weights.

    The caller's number of threads and random state are restored afterwards.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng([]):
            yield
    finally:
        torch.set_num_threads(threads)
