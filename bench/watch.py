"""The peak memory of a process tree, and the peak size of a folder, while a block runs."""

import os
import threading
import time
from contextlib import suppress

import psutil


class Watch:
    """Memory is summed PSS, which counts a shared page once. `below` leaves the root process out.

    `read` is what the processes have read from files and pipes, whether or not it was cached.
    """

    def __init__(self, pid=None, folder=None, interval=1.0, below=False):
        self.memory = self.disk = 0
        self._root, self._folder, self._interval = psutil.Process(pid), folder, interval
        self._below, self._reads = below, {}
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._sample, daemon=True)

    def __enter__(self):
        self._start = time.perf_counter()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.seconds = time.perf_counter() - self._start
        self._over.set()
        self._thread.join()
        self.read = sum(self._reads.values())

    def _sample(self):
        while not self._over.wait(self._interval):
            total = 0
            for process in [self._root, *self._root.children(recursive=True)][self._below :]:
                with suppress(psutil.Error, OSError):
                    total += process.memory_full_info().pss
                    if process.name() != "raylet":  # it inherits the counts of ended workers
                        self._reads[process.pid] = _bytes_read(process.pid)
            self.memory = max(self.memory, total)
            if self._folder:
                self.disk = max(self.disk, folder_bytes(self._folder))


def _bytes_read(pid):
    with open(f"/proc/{pid}/io") as file:
        return int(file.readline().split()[1])


def folder_bytes(folder):
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += os.path.getsize(os.path.join(parent, name))
    return total
