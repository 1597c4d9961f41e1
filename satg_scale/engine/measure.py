"""Running one task and measuring it."""

import resource
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from satg_scale.engine.base import Receipt
from satg_scale.store import Checksums
from satg_scale.store.folder import traffic


def measured(call: Callable[[], Checksums], host: str) -> Receipt:
    with suppress(OSError):  # Linux can forget a process's earlier peak
        Path("/proc/self/clear_refs").write_text("5")
    traffic.set(moved := Counter[str]())
    return Receipt(call(), host, moved["read"], moved["written"], peak_memory())


def peak_memory() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
