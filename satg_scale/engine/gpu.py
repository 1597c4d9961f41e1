"""Find out whether a GPU works, and divide its memory among processes."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from satg_scale.errors import SatgError

_MIN_SHARE = 3 * 2**30  # Processes share a GPU only if each gets this much of it.
_CONTEXT_BYTES = 768 * 2**20  # CUDA and its libraries take this much in each process.


@contextmanager
def gpu_memory_guard() -> Iterator[None]:
    """Explain an out-of-memory error, and free the GPU, since a worker outlives its shard."""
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
    """Return the memory of this process's first GPU, or 0 unless PyTorch can compute on it."""
    import torch

    if not torch.cuda.is_available():
        return 0
    try:
        torch.ones(1, device="cuda").item()  # A build may have no code for this model of GPU.
    except RuntimeError as error:
        warnings.warn(f"The GPU is left unused, since it fails: {error}", stacklevel=1)
        return 0
    return torch.cuda.get_device_properties(0).total_memory


def share_gpu(memory: int, wanted: int) -> tuple[int, int]:
    """Return how many of `wanted` processes fit on a GPU, and how many bytes each may use."""
    processes = max(min(wanted, memory // _MIN_SHARE), 1)
    share = memory // processes
    return processes, max(share * 9 // 10 - _CONTEXT_BYTES, share // 4)
