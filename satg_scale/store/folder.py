"""A folder whose files are read back only if they match their recorded checksums."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np

from satg_scale.errors import DamageError
from satg_scale.store import files

Checksums = dict[str, str]  # by file name within a folder
_READERS = 4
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
