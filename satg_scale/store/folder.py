"""A folder whose files are read back only if they match their recorded checksums."""

import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from satg_scale.errors import DamageError, StoreError
from satg_scale.store import files

Checksums = dict[str, str]  # The keys are the names of files within a folder.
_STAMP_FIELDS = ("size", "mtime", "ETag", "etag")
_READ_THREADS = 4
_SPARE_BYTES = 2**29  # The cache of edges leaves this much of a disk free.

# The engine sets these for each shard: its machine's cache of edges, and its count of bytes moved.
cache_folder: ContextVar[str] = ContextVar("cache", default="")
traffic: ContextVar[Counter[str]] = ContextVar("traffic")


def count_traffic(kind: str, size: int) -> None:
    """Add to the bytes that the current shard has moved. Outside a shard, do nothing."""
    traffic.get(Counter())[kind] += size


def file_stamp(info: dict[str, Any]) -> list[str]:
    """Return what a listing says of a file's size and version."""
    return [str(info[key]) for key in _STAMP_FIELDS if key in info]


def damage_error(url: str, state: str) -> DamageError:
    return DamageError(f"{url} is {state}. Run the command that made it again, to rebuild it.")


@dataclass
class Folder:
    """Each shard gets a copy, and returns checksums of what it wrote for the driver to record."""

    url: str
    checksums: Checksums = field(default_factory=dict)

    def write(self, name: str, data: files.Bytes) -> Checksums:
        files.write(f"{self.url}/{name}", data)
        count_traffic("written", len(data))
        return {name: files.checksum(data)}

    def read(self, name: str) -> bytes:
        try:
            data = files.read(f"{self.url}/{name}")
        except FileNotFoundError:
            raise damage_error(f"{self.url}/{name}", "missing") from None
        self._check(name, data)
        return data

    def read_into(self, name: str, target: np.ndarray) -> None:
        """Fill a contiguous array with a file of the same size."""
        buffer = target.reshape(-1).view(np.uint8).data
        try:
            size = files.read_into(f"{self.url}/{name}", buffer)
        except FileNotFoundError:
            raise damage_error(f"{self.url}/{name}", "missing") from None
        self._check(name, buffer[:size])

    def read_edges(self, name: str, target: np.ndarray) -> None:
        """Do as `read_into` does, through this machine's cache if it has one."""
        buffer = target.view(np.uint8).data
        cache = cache_folder.get()
        copy = f"{cache}/{self.checksums.get(name)}"
        if cache:
            with suppress(OSError, StoreError):
                size = files.read_into(copy, buffer)
                if files.checksum(buffer[:size]) == self.checksums[name]:
                    return
        self.read_into(name, target)
        count_traffic("edges", len(buffer))
        if cache:
            with suppress(OSError, StoreError):
                Path(cache).mkdir(0o700, exist_ok=True)
                if shutil.disk_usage(cache).free > len(buffer) + _SPARE_BYTES:
                    files.write(copy, buffer)

    def stamp(self) -> str:
        """Return a hash of the files' sizes and modification times, from one listing.

        It is empty if a file is missing, or if storage reports too little to detect a change.
        """
        with files.accessing(self.url) as (filesystem, path):
            listed = filesystem.find(path, detail=True)
        infos = [listed.get(f"{path}/{name}", {}) for name in sorted(self.checksums)]
        stamps = list(map(file_stamp, infos))
        return files.fingerprint(stamps) if all(len(stamp) > 1 for stamp in stamps) else ""

    def faults(self, names: list[str] | None = None) -> dict[str, str]:
        """Read these files, or all of them, and return those that are "missing" or "damaged"."""
        names = list(self.checksums) if names is None else names
        with ThreadPoolExecutor(_READ_THREADS) as pool:
            found = pool.map(files.checksum_of, [f"{self.url}/{name}" for name in names])
        return {
            name: "missing" if checksum is None else "damaged"
            for name, checksum in zip(names, found, strict=True)
            if checksum != self.checksums[name]
        }

    def _check(self, name: str, data: files.Bytes) -> None:
        count_traffic("read", len(data))
        if files.checksum(data) != self.checksums.get(name):
            raise damage_error(f"{self.url}/{name}", "damaged")
