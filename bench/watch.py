"""The peak memory of this process and its children, and the peak size of a folder."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil


class Watch:
    """Samples while a `with` block runs. Memory is summed PSS, which counts a shared page once.

    `read` is what the processes have read from files and pipes, whether or not it was cached.
    """

    def __init__(
        self, folder: Path | None = None, interval: float = 1.0, children_only: bool = False
    ) -> None:
        self.memory = self.disk = 0
        self._folder = folder
        self._interval = interval
        self._children_only = children_only
        self._reads: dict[int, int] = {}
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._sample, daemon=True)

    def __enter__(self) -> Self:
        self._start = time.perf_counter()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds = time.perf_counter() - self._start
        self._over.set()
        self._thread.join()
        self.read = sum(self._reads.values())

    def _sample(self) -> None:
        while not self._over.wait(self._interval):
            processes = psutil.Process().children(recursive=True)
            if not self._children_only:
                processes.append(psutil.Process())
            total = 0
            for process in processes:
                with suppress(psutil.Error, OSError):
                    total += process.memory_full_info().pss
                    if process.name() != "raylet":  # It inherits the counts of ended workers.
                        self._reads[process.pid] = process.io_counters().read_chars
            self.memory = max(self.memory, total)
            if self._folder:
                self.disk = max(self.disk, _folder_bytes(self._folder))


def _folder_bytes(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += os.path.getsize(os.path.join(parent, name))
    return total
