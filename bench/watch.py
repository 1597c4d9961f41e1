"""The peak memory of a process tree, and the peak size of a folder, while a block runs."""

import os
import threading
import time
from contextlib import suppress

import psutil


class Watch:
    """Memory is summed PSS, which counts a shared page once."""

    def __init__(self, pid=None, folder=None, interval=1.0):
        self.memory = self.disk = 0
        self._root, self._folder, self._interval = psutil.Process(pid), folder, interval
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

    def _sample(self):
        while not self._over.wait(self._interval):
            total = 0
            for process in [self._root, *self._root.children(recursive=True)]:
                with suppress(psutil.Error):
                    total += process.memory_full_info().pss
            self.memory = max(self.memory, total)
            if self._folder:
                self.disk = max(self.disk, folder_bytes(self._folder))


def folder_bytes(folder):
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += os.path.getsize(os.path.join(parent, name))
    return total
