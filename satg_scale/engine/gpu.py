"""A worker's use of GPU memory."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from satg_scale.errors import SatgError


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


def has_cuda() -> bool:
    import torch

    return torch.cuda.is_available()
