"""Run one shard, and measure its traffic and its peak memory."""

import resource
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from satg_scale.engine.base import ShardResult
from satg_scale.store import Checksums
from satg_scale.store.folder import cache_folder, traffic


def run_and_measure(call: Callable[[], Checksums], host: str, cache: str = "") -> ShardResult:
    with suppress(OSError):  # On Linux, this resets the process's peak memory.
        Path("/proc/self/clear_refs").write_text("5")
    cache_folder.set(cache_path(cache) if cache else "")
    counts = Counter[str]()
    traffic.set(counts)
    written = call()
    return ShardResult(written, host, dict(counts), peak_memory())


def cache_path(name: str) -> str:
    return f"{tempfile.gettempdir()}/satg-edges-{name}"


def remove_temporary(pattern: str) -> None:
    for folder in Path(tempfile.gettempdir()).glob(pattern):
        shutil.rmtree(folder, ignore_errors=True)


def peak_memory() -> int:
    """Return the most bytes that this process has had resident."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
