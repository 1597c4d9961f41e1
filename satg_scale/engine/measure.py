"""Running one task and measuring it."""

import resource
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from satg_scale.engine.base import Receipt
from satg_scale.store import Checksums
from satg_scale.store.folder import cache_folder, traffic


def measured(call: Callable[[], Checksums], host: str, cache: str = "") -> Receipt:
    with suppress(OSError):  # Linux can forget a process's earlier peak
        Path("/proc/self/clear_refs").write_text("5")
    cache_folder.set(cache and cache_path(cache))
    traffic.set(moved := Counter[str]())
    return Receipt(call(), host, dict(moved), peak_memory())


def cache_path(name: str) -> str:
    return f"{tempfile.gettempdir()}/satg-edges-{name}"


def peak_memory() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
