"""Find out what the GPUs can do, and decide what a run leaves to them."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from satg_scale.errors import InputError, SatgError
from satg_scale.settings import Resources

# The rest of a GPU's memory is for CUDA itself, the edges that stay there, and chunks in passing.
_WORKING_SHARE = 0.6


@dataclass(frozen=True)
class Gpus:
    count: int = 0
    per_machine: int = 1  # No machine has more.
    memory: int = 0  # The smallest has this much.

    @property
    def working_bytes(self) -> int:
        """The memory of a GPU that a shard may fill."""
        return int(_WORKING_SHARE * self.memory)


class GpuCheck(NamedTuple):
    memory: int  # It is 0 if PyTorch cannot compute on the GPU.
    pooling_fault: str = ""  # This says why the GPU cannot be trusted to pool, if it cannot.


@cache
def check_gpu(pools: bool) -> GpuCheck:
    """Try this process's first GPU. If it is to pool, compare a sample with the CPU's result."""
    import torch

    try:
        torch.ones(1, device="cuda").item()  # A build may have no code for this model of GPU.
    except (RuntimeError, AssertionError):  # A build without CUDA raises the second.
        return GpuCheck(0)
    return GpuCheck(
        torch.cuda.get_device_properties(0).total_memory, pooling_fault() if pools else ""
    )


def pooling_fault() -> str:
    try:
        from satg_scale.kernels.gpu_check import compare_with_cpu

        compare_with_cpu()
    except Exception as error:  # Triton may lack anything, from a C compiler to itself.
        return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
    return ""


def choose_devices(
    resources: Resources, checks: Mapping[str, GpuCheck], say: Callable[[str], None]
) -> tuple[str, str]:
    """Return the model's device and the pooling backend, given the check of each GPU's machine.

    A shard may land on any GPU, so all of them have to pass.
    """
    device, backend = resources.device, resources.backend
    on_cpu = "torch-sparse" if backend == "torch-sparse" else "numba"
    if (broken := [name for name, check in checks.items() if not check.memory]) or not checks:
        problem = (
            f"PyTorch cannot use the GPU of {', '.join(broken) or 'any machine'}. "
            "Install a CUDA build of PyTorch there, and a driver that suits it"
        )
        if "cuda" in (device, backend):
            raise InputError(f"{problem}, or leave out cuda.")
        if broken:
            say(f"warning: {problem}. This run stays on CPUs.")
        return "cpu", on_cpu
    device = "cpu" if device == "cpu" else "cuda"
    if not may_pool_on_gpu(resources):
        return device, on_cpu
    for name, check in checks.items():
        problem = f"The GPU of {name} failed its check of pooling ({check.pooling_fault})"
        if check.pooling_fault and backend == "cuda":
            raise InputError(f"{problem}. Mend that, or leave out --backend cuda.")
        if check.pooling_fault:
            say(f"warning: {problem}. The tokens are computed on CPUs.")
            return device, on_cpu
    return device, "cuda"


def may_pool_on_gpu(resources: Resources) -> bool:
    """Unless the backend is named, --device cpu keeps the whole run off the GPUs."""
    return resources.backend == "cuda" or (resources.backend, resources.device) in (
        ("auto", "auto"),
        ("auto", "cuda"),
    )


@contextmanager
def gpu_memory_guard() -> Iterator[None]:
    """Explain an out-of-memory error, and free the GPU, since a worker outlives its shard."""
    try:
        yield
    except RuntimeError as error:
        if "torch" not in sys.modules or type(error) is not sys.modules["torch"].OutOfMemoryError:
            raise
        raise SatgError(
            "The GPU ran out of memory. Run the same command with a lower setting batch_size, or "
            "with --backend numba; finished work is kept."
        ) from None
    finally:
        # Another thread may be midway through importing torch.
        if cuda := getattr(sys.modules.get("torch.cuda"), "empty_cache", None):
            cuda()
