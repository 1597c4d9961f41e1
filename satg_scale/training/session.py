"""A training worker's link to the others. By itself, it is the only worker."""

from typing import TypeVar

import torch
from torch import distributed, nn

T = TypeVar("T")


class Session:
    rank = 0
    workers = 1

    def __init__(self, device: torch.device | str) -> None:
        self.device = torch.device(device)

    def parallel(self, model: nn.Module) -> nn.Module:
        """The model, with its gradients averaged over the workers."""
        if self.workers == 1:
            return model
        return nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)

    def gather(self, value: T) -> list[T]:
        """Every worker's value, by rank."""
        values = [value] * self.workers
        if self.workers > 1:
            distributed.all_gather_object(values, value)
        return values

    def save(self, state: bytes | None) -> None:
        """Keep a checkpoint. Every worker calls this, and only the first has a state."""

    def restore(self) -> bytes | None:
        """The last checkpoint, if there is one."""
        return None
