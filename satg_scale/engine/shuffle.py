"""A shuffle through storage: scatter records into buckets, then read one bucket at a time.

A *spill* is a file of every bucket's records, end to end. Its index has a row of (bucket, start,
stop, checksum) for each bucket. So a spill takes two files, however many buckets there are.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xxhash

from satg_scale.store import Checksums, Folder, files
from satg_scale.store.folder import count_traffic, damage_error

Pieces = Iterable[tuple[int, np.ndarray]]  # Each is a bucket, and some of its records.


class _Segment(NamedTuple):
    """The bytes of one bucket within one spill."""

    spill: str
    start: int
    stop: int
    checksum: int


def by_bucket(buckets: np.ndarray, records: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Group records by their buckets, leaving out those whose bucket is negative."""
    narrow = (
        buckets.astype(np.int16) if buckets.max(initial=0) < 2**15 else buckets
    )  # for radix sort
    order = np.argsort(narrow, kind="stable")[np.count_nonzero(buckets < 0) :]
    ordered = buckets[order]
    starts = np.flatnonzero(np.diff(ordered, prepend=-1))
    return zip(ordered[starts].tolist(), np.split(records.take(order, 0), starts[1:]), strict=False)


@dataclass(frozen=True)
class Shuffle:
    """Records come back in no particular order, so whoever reads a bucket sorts it."""

    folder: Folder
    name: str

    def scatter(self, part: int, pieces: Pieces, buffer_bytes: int) -> Checksums:
        """Write the (bucket, records) pieces of writer `part`, spilling when the buffer is full."""
        written: Checksums = {}
        buffered = defaultdict[int, list[np.ndarray]](list)
        size = 0
        for bucket, records in pieces:
            if len(records):
                buffered[bucket].append(records)
            size += records.nbytes
            if size >= buffer_bytes:
                written |= self._spill(f"{self.name}/{part}-{len(written)}", buffered)
                size = 0
        if buffered:
            written |= self._spill(f"{self.name}/{part}-{len(written)}", buffered)
        return written

    def gather(self, buckets: Iterable[int]) -> Iterator[np.ndarray]:
        """Yield the bytes of each bucket's records."""
        wanted = list(buckets)
        found = defaultdict[int, list[_Segment]](list)
        for name in list(self.folder.checksums):
            if name.startswith(f"{self.name}/") and name.endswith(".index"):
                index = np.frombuffer(self.folder.read(name), np.uint64).reshape(-1, 4)
                for bucket, *entry in index[np.isin(index[:, 0], wanted)].tolist():
                    found[bucket].append(_Segment(name.removesuffix(".index"), *entry))
        for bucket in wanted:
            segments = found.pop(bucket, [])
            records = np.empty(sum(segment.stop - segment.start for segment in segments), np.uint8)
            offset = 0
            for segment in segments:
                data = self._read(segment)
                records[offset : offset + len(data)] = np.frombuffer(data, np.uint8)
                offset += len(data)
            yield records

    def _spill(self, name: str, buffered: dict[int, list[np.ndarray]]) -> Checksums:
        """Write a spill and its index, and leave the buffer empty."""
        hasher = xxhash.xxh3_64()
        index = []
        offset = 0
        with files.writing(f"{self.folder.url}/{name}") as file:
            for bucket in sorted(buffered):
                data = np.concatenate(buffered.pop(bucket)).reshape(-1).view(np.uint8).data
                file.write(data)
                hasher.update(data)
                index.append((bucket, offset, offset + len(data), xxhash.xxh3_64_intdigest(data)))
                offset += len(data)
        count_traffic("written", offset)
        written = self.folder.write(f"{name}.index", np.array(index, np.uint64).tobytes())
        return {name: hasher.hexdigest(), **written}

    def _read(self, segment: _Segment) -> bytes:
        url = f"{self.folder.url}/{segment.spill}"
        try:
            with files.accessing(url) as (filesystem, path):
                data = filesystem.cat_file(path, start=segment.start, end=segment.stop)
        except FileNotFoundError:
            raise damage_error(url, "missing") from None
        count_traffic("read", len(data))
        if xxhash.xxh3_64_intdigest(data) != segment.checksum:
            raise damage_error(url, "damaged")
        return data
