"""A folder whose files are read back only if they match their recorded checksums."""

import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from satg_scale.errors import DamageError, StoreError
from satg_scale.store import files

Checksums = dict[str, str]  # by file name within a folder
_MARKS = ("size", "mtime", "ETag", "etag")
_READERS = 4
_SPARE_BYTES = 2**29  # of a disk, which the cache leaves free
cache_folder: ContextVar[str] = ContextVar("cache", default="")  # on a task's own machine
traffic: ContextVar[Counter[str]] = ContextVar("traffic")  # a task's bytes "read" and "written"


def damage(url: str, state: str) -> DamageError:
    return DamageError(f"{url} is {state}. Run the command that made it again, to rebuild it.")


@dataclass
class Folder:
    """Tasks get a copy. They return the checksums of what they wrote; the driver records them."""

    url: str
    checksums: Checksums = field(default_factory=dict)

    def write(self, name: str, data: files.Bytes) -> Checksums:
        files.write(f"{self.url}/{name}", data)
        traffic.get(Counter())["written"] += len(data)
        return {name: files.checksum(data)}

    def read(self, name: str) -> bytes:
        try:
            data = files.read(f"{self.url}/{name}")
        except FileNotFoundError:
            raise damage(f"{self.url}/{name}", "missing") from None
        self._check(name, data)
        return data

    def read_into(self, name: str, target: np.ndarray) -> None:
        """Fill a contiguous array with a file of the same size."""
        buffer = target.reshape(-1).view(np.uint8).data
        try:
            size = files.read_into(f"{self.url}/{name}", buffer)
        except FileNotFoundError:
            raise damage(f"{self.url}/{name}", "missing") from None
        self._check(name, buffer[:size])

    def read_edges(self, name: str, target: np.ndarray) -> None:
        """As `read_into`, through this machine's cache if it has one and the room for it."""
        buffer, cache = target.view(np.uint8).data, cache_folder.get()
        copy = f"{cache}/{self.checksums.get(name)}"
        if cache:
            with suppress(OSError, StoreError):
                if files.checksum(buffer[: files.read_into(copy, buffer)]) == self.checksums[name]:
                    return
        self.read_into(name, target)
        traffic.get(Counter())["edges"] += len(buffer)
        if cache:
            with suppress(OSError, StoreError):
                Path(cache).mkdir(0o700, exist_ok=True)
                if shutil.disk_usage(cache).free > len(buffer) + _SPARE_BYTES:
                    files.write(copy, buffer)

    def stamp(self) -> str:
        """Changes when any of the files is touched. It takes one listing and reads none."""
        with files.reaching(self.url) as (filesystem, path):
            listed = filesystem.find(path, detail=True)
        found = [listed.get(f"{path}/{name}", {}) for name in sorted(self.checksums)]
        marks = [[str(each[key]) for key in _MARKS if key in each] for each in found]
        return files.fingerprint(marks) if all(len(each) > 1 for each in marks) else ""

    def faults(self, names: list[str] | None = None) -> dict[str, str]:
        """Which of these files, or of all, are "missing" or "damaged"."""
        names = list(self.checksums) if names is None else names
        with ThreadPoolExecutor(_READERS) as pool:
            found = pool.map(files.checksum_of, [f"{self.url}/{name}" for name in names])
        return {
            name: "missing" if checksum is None else "damaged"
            for name, checksum in zip(names, found, strict=True)
            if checksum != self.checksums[name]
        }

    def _check(self, name: str, data: files.Bytes) -> None:
        traffic.get(Counter())["read"] += len(data)
        if files.checksum(data) != self.checksums.get(name):
            raise damage(f"{self.url}/{name}", "damaged")
