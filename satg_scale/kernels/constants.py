"""Small constant tensors, each of which is copied to a device only once."""

from functools import lru_cache

import torch
from torch import Tensor


@lru_cache(maxsize=256)
def constant(values: tuple[float, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    with torch.inference_mode(False):  # Training may use what scoring made.
        return torch.tensor(values, dtype=dtype, device=device)


def constant_like(values: tuple[float, ...], other: Tensor) -> Tensor:
    return constant(values, other.dtype, other.device)
