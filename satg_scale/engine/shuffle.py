"""The shuffle: scatter records by bucket, then read back one bucket at a time.

A *spill* is one file of every bucket's records, end to end, and an index of where each ends and of
its checksum. So a stage records two files a spill, however many buckets there are.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

from satg_scale.store import Checksums, Folder, files
from satg_scale.store.folder import damage, traffic


@dataclass(frozen=True)
class Shuffle:
    """Records come back in no particular order: whoever reads a bucket sorts it."""

    folder: Folder
    name: str

    def scatter(self, part: int, pieces: Iterable[tuple[int, np.ndarray]], room: int) -> Checksums:
        """Write one writer's records, spilling each `room` bytes."""
        written: Checksums = {}
        held, size = defaultdict[int, list[np.ndarray]](list), 0
        for bucket, records in pieces:
            if len(records):
                held[bucket].append(records)
            if (size := size + records.nbytes) >= room:
                written |= self._spill(f"{self.name}/{part}-{len(written)}", held)
                size = 0
        return written | (self._spill(f"{self.name}/{part}-{len(written)}", held) if held else {})

    def gather(self, buckets: Iterable[int]) -> Iterator[np.ndarray]:
        """The bytes of each bucket's records."""
        wanted, found = list(buckets), defaultdict[int, list[Any]](list)
        for name in list(self.folder.checksums):
            if name.startswith(f"{self.name}/") and name.endswith(".index"):
                index = np.frombuffer(self.folder.read(name), "u8").reshape(-1, 4)
                for bucket, *run in index[np.isin(index[:, 0], wanted)].tolist():
                    found[bucket].append((name.removesuffix(".index"), *run))
        for bucket in wanted:
            runs = found.pop(bucket, [])
            records, at = np.empty(sum(stop - start for _, start, stop, _ in runs), np.uint8), 0
            for name, start, stop, checksum in runs:
                data = self._read(f"{self.folder.url}/{name}", start, stop, checksum)
                records[at : (at := at + len(data))] = np.frombuffer(data, np.uint8)
            yield records

    def _spill(self, name: str, held: dict[int, list[np.ndarray]]) -> Checksums:
        whole, index, at = xxhash.xxh3_64(), [], 0
        with files.writing(f"{self.folder.url}/{name}") as file:
            for bucket in sorted(held):
                data = np.concatenate(held.pop(bucket)).reshape(-1).view(np.uint8).data
                file.write(data)
                whole.update(data)
                index.append((bucket, at, at := at + len(data), xxhash.xxh3_64_intdigest(data)))
        traffic.get(Counter())["written"] += at
        listed = self.folder.write(f"{name}.index", np.array(index, np.uint64).tobytes())
        return {name: whole.hexdigest(), **listed}

    def _read(self, url: str, start: int, stop: int, checksum: int) -> bytes:
        try:
            with files.reaching(url) as (filesystem, path):
                data = filesystem.cat_file(path, start=start, end=stop)
        except FileNotFoundError:
            raise damage(url, "missing") from None
        traffic.get(Counter())["read"] += len(data)
        if xxhash.xxh3_64_intdigest(data) != checksum:
            raise damage(url, "damaged")
        return data
