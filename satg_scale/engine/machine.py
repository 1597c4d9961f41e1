"""The CPUs and memory that this process may use: the lesser of the host's and its container's."""

import math
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")


def usable_cpus() -> int:
    cpus = psutil.cpu_count() or 1
    with suppress(AttributeError):  # macOS has no affinity.
        cpus = len(psutil.Process().cpu_affinity())
    quota = _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(cpus, math.ceil(quota[0] / quota[1])) if quota else cpus


def usable_memory() -> int:
    limits = _numbers("memory.max") or _numbers("memory/memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *limits])


def _numbers(*names: str) -> list[int]:
    """Return the numbers in some files of cgroup v2 or v1, or none where they set no limit."""
    try:
        words = [word for name in names for word in (_CGROUP / name).read_text().split()]
    except OSError:
        return []
    return list(map(int, words)) if all(map(str.isdigit, words)) else []
