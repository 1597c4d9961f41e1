"""Running one task and measuring it."""

import resource
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from satg_scale.cluster.base import Receipt
from satg_scale.store.folder import Checksums, traffic


def measured(call: Callable[[], Checksums], host: str) -> Receipt:
    with suppress(OSError):  # Linux can forget a process's earlier peak
        Path("/proc/self/clear_refs").write_text("5")
    before = traffic.copy()
    written = call()
    moved = traffic - before
    return Receipt(written, host, moved["read"], moved["written"], peak_memory())


def peak_memory() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
