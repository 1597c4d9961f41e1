"""The shuffle: scatter records into bucket files, then read back one bucket at a time."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from satg_scale.store import Checksums, Folder


@dataclass(frozen=True)
class Shuffle:
    """Records come back in no particular order: whoever reads a bucket sorts it."""

    folder: Folder
    name: str

    def scatter(self, part: int, pieces: Iterable[tuple[int, np.ndarray]], room: int) -> Checksums:
        """Write one writer's records to their buckets, spilling each `room` bytes."""
        written: Checksums = {}
        held: dict[int, list[np.ndarray]] = defaultdict(list)

        def spill() -> None:
            while held:
                bucket, records = held.popitem()
                data = np.concatenate(records).reshape(-1).view(np.uint8).data
                name = f"{self.name}/{bucket}/{part}-{len(written)}"
                written.update(self.folder.write(name, data))

        size = 0
        for bucket, records in pieces:
            if len(records):
                held[bucket].append(records)
            if (size := size + records.nbytes) >= room:
                spill()
                size = 0
        spill()
        return written

    def gather(self, bucket: int) -> np.ndarray:
        """The bytes of a bucket's records."""
        names = [n for n in list(self.folder.checksums) if n.startswith(f"{self.name}/{bucket}/")]
        parts = [np.frombuffer(self.folder.read(name), np.uint8) for name in names]
        return np.concatenate([np.empty(0, np.uint8), *parts])
