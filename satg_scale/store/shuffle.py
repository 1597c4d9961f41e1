"""The shuffle: scatter records into bucket files, then read back one bucket at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from satg_scale.store.folder import Checksums, Folder


@dataclass(frozen=True)
class Shuffle:
    """Records come back in no particular order: whoever reads a bucket sorts it."""

    folder: Folder
    name: str

    def scatter(
        self,
        part: int,
        batches: Iterable[np.ndarray],
        buckets: Callable[[np.ndarray], Iterator[tuple[int, np.ndarray]]],
        room: int,
    ) -> Checksums:
        """Write one writer's records, spilling each `room` bytes. `buckets` sorts a batch out."""
        written: Checksums = {}
        held: dict[int, list[np.ndarray]] = {}

        def spill() -> None:
            while held:
                bucket, pieces = held.popitem()
                data = np.concatenate(pieces).reshape(-1).view(np.uint8).data
                name = f"{self.name}/{bucket}/{part}-{len(written)}"
                written.update(self.folder.write(name, data))

        size = 0
        for batch in batches:
            for bucket, records in buckets(batch):
                held.setdefault(bucket, []).append(records)
            size += batch.nbytes
            if size >= room:
                spill()
                size = 0
        spill()
        return written

    def gather(self, bucket: int) -> np.ndarray:
        """The bytes of a bucket's records."""
        data = bytearray()
        for name in sorted(self.folder.checksums):
            if name.startswith(f"{self.name}/{bucket}/"):
                data += self.folder.read(name)
        return np.frombuffer(data, np.uint8)


def runs(sorted_buckets: np.ndarray) -> Iterator[tuple[int, slice]]:
    """Each bucket that occurs in a sorted array, with where it lies."""
    if len(sorted_buckets):
        starts = [0, *np.flatnonzero(sorted_buckets[1:] != sorted_buckets[:-1]) + 1]
        for start, stop in zip(starts, [*starts[1:], len(sorted_buckets)], strict=True):
            yield int(sorted_buckets[start]), slice(start, stop)
