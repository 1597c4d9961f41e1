"""Whether a GPU works, and how tasks share its memory."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from satg_scale.errors import SatgError

_LEAST_SHARE = 3 * 2**30  # of a GPU that several processes use
_CONTEXT_BYTES = 768 * 2**20  # what CUDA and its libraries take in each process


@contextmanager
def gpu_memory() -> Iterator[None]:
    """Put running out into words, and give the memory back: the worker outlives its task."""
    try:
        yield
    except RuntimeError as error:
        if "torch" not in sys.modules or type(error) is not sys.modules["torch"].OutOfMemoryError:
            raise
        raise SatgError(
            "The GPU ran out of memory. Run the same command with a lower --memory, fewer "
            "--workers or a lower setting batch_size; finished work is kept."
        ) from None
    finally:
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()


@cache
def gpu_bytes() -> int:
    """The memory of this process's first GPU, or 0 unless PyTorch can compute on it."""
    import torch

    if not torch.cuda.is_available():
        return 0
    try:
        torch.ones(1, device="cuda").item()  # a build may have no code for this model of GPU
    except RuntimeError as error:
        warnings.warn(f"The GPU is left unused, since it fails: {error}", stacklevel=1)
        return 0
    return torch.cuda.get_device_properties(0).total_memory


def has_cuda() -> bool:
    return gpu_bytes() > 0


def share_gpu(memory: int, wanted: int) -> tuple[int, int]:
    """How many of `wanted` processes fit on a GPU of `memory` bytes, and what each may use."""
    tasks = max(min(wanted, memory // _LEAST_SHARE), 1)
    share = memory // tasks
    return tasks, max(share * 9 // 10 - _CONTEXT_BYTES, share // 4)
