"""Reading the arrays of an .npz file whole or in batches, and never as pickles."""

import math
import shutil
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from isal import isal_zlib
from numpy.lib import format as npy

from satg_scale.data.base import BATCH_BYTES, EdgeStream, Pairs
from satg_scale.data.inputs import reading
from satg_scale.errors import InputError

_STREAM_EDGES = 2**22
_MANY_STREAMS = 128  # past this many, streams grow to four times as long before there are more
_ENTRY_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the two fields that follow


class ArrayHeader(NamedTuple):
    shape: tuple[int, ...]
    by_columns: bool
    dtype: np.dtype


class Archive:
    """An .npz file. Only its address and the names of its arrays are held."""

    def __init__(self, url: str) -> None:
        self.url = url
        with reading(url) as file, ZipFile(file) as members:
            self.names = [name[:-4] for name in members.namelist() if name.endswith(".npy")]

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def where(self, name: str) -> str:
        return f"'{name}' in {self.url}"

    def header(self, name: str) -> ArrayHeader:
        with self._values(name) as (_, header):
            return header

    def holds_objects(self, name: str) -> bool:
        with self._member(name) as (_, header):
            return header.dtype.hasobject

    def load(self, name: str) -> np.ndarray:
        with self._values(name) as (stream, (shape, by_columns, dtype)):
            values = _read(stream, dtype, math.prod(shape))
            return values.reshape(shape, order="F" if by_columns else "C")

    def flat(
        self, name: str, step: int, start: int = 0, stop: int | None = None
    ) -> Iterator[np.ndarray]:
        """Yield the values in stored order from `start` on, `step` at a time.

        With `stop`, it is a part of an uncompressed array, and nothing else of that is read.
        """
        with self._values(name, direct=stop is not None) as (stream, (shape, _, dtype)):
            stream.seek(start * dtype.itemsize, 1)
            for left in range((math.prod(shape) if stop is None else stop) - start, 0, -step):
                yield _read(stream, dtype, min(step, left))

    def pairs(self, name: str, axis: int, start: int = 0, stop: int | None = None) -> Pairs:
        """Yield both ends of the edges that an array lists along `axis`, or of a part of them."""
        shape, by_columns, _ = self.header(name)
        step, count = BATCH_BYTES // 16, shape[axis]
        if by_columns == (axis == 1):
            for values in self.flat(name, 2 * step, 2 * start, stop and 2 * stop):
                yield values[::2], values[1::2]
        else:
            targets = self.flat(name, step, count + start, stop and count + stop)
            for target, source in zip(targets, self.flat(name, step, start, stop), strict=False):
                yield source[: len(target)], target

    def streams(
        self, names: Sequence[str], count: int, read: Callable[..., Pairs]
    ) -> list[EdgeStream]:
        """Return `read(start, stop)` for each part of these arrays' edges, or `read()` for all.

        A compressed array cannot be entered midway. No part can check an array's CRC, so a further
        stream does, and gives no edges.
        """
        parts = -(-count // _STREAM_EDGES)
        parts = min(parts, max(_MANY_STREAMS, parts // 4))
        if parts < 2 or not self.is_stored(names):
            return [read]
        ends = pairwise(count * part // parts for part in range(parts + 1))
        return [partial(self.check, names), *(partial(read, *each) for each in ends)]

    def rows(self, name: str, scratch: Path, span: range | None = None) -> Iterator[np.ndarray]:
        """Yield batches of rows. An array stored by columns is first unpacked into `scratch`.

        A `span` is for an uncompressed array that is stored by rows.
        """
        shape, by_columns, dtype = self.header(name)
        columns = math.prod(shape[1:])
        step = max(1, BATCH_BYTES // (columns * max(4, dtype.itemsize)))
        if not by_columns:
            ends = (span.start * columns, span.stop * columns) if span else ()
            for values in self.flat(name, step * columns, *ends):
                yield values.reshape(-1, *shape[1:])
            return
        with TemporaryFile(dir=scratch) as copy:
            with self._values(name) as (stream, _):
                shutil.copyfileobj(stream, copy)
            copy.flush()
            for start in range(0, shape[0], step):  # mapped anew, so that pages do not pile up
                matrix = np.memmap(copy, dtype, "r", shape=shape, order="F")
                yield np.array(matrix[start : start + step], order="C")

    def is_stored(self, names: Sequence[str]) -> bool:
        """Return whether these arrays are uncompressed, and so can be entered midway."""
        with reading(self.url) as file, ZipFile(file) as zipped:
            return all(zipped.getinfo(f"{n}.npy").compress_type == ZIP_STORED for n in names)

    def check(self, names: Sequence[str]) -> Pairs:
        """Verify the CRCs of uncompressed arrays, as a stream that yields nothing."""
        with reading(self.url) as file, ZipFile(file) as zipped:
            for entry in (zipped.getinfo(f"{name}.npy") for name in names):
                _enter(file, entry)
                crc = 0
                for left in range(entry.file_size, 0, -BATCH_BYTES):
                    crc = isal_zlib.crc32(file.read(min(left, BATCH_BYTES)), crc)
                if crc != entry.CRC:
                    raise BadZipFile(f"Bad CRC-32 for file {entry.filename!r}")
        yield from ()

    @contextmanager
    def _values(self, name: str, direct: bool = False) -> Iterator[tuple[IO[bytes], ArrayHeader]]:
        with self._member(name, direct) as (data, header):
            if header.dtype.hasobject:
                raise InputError(
                    f"{self.where(name)} is an object array, and loading one could run code. "
                    "Save it as numbers, or as text with .astype(str)."
                )
            yield data, header

    @contextmanager
    def _member(self, name: str, direct: bool = False) -> Iterator[tuple[IO[bytes], ArrayHeader]]:
        """`direct` gives the file itself: ZipFile's stream seeks by reading all on the way."""
        if name not in self:
            raise InputError(
                f"{self.url} has no array '{name}'; it holds {', '.join(self.names) or 'none'}. "
                "Save it with that array."
            )
        with reading(self.url) as file, ZipFile(file) as zipped, zipped.open(f"{name}.npy") as data:
            first = npy.read_magic(data) == (1, 0)
            header = ArrayHeader(
                *(npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(data)
            )
            if direct:
                _enter(file, zipped.getinfo(f"{name}.npy"), data.tell())
            yield file if direct else data, header


def _enter(file: IO[bytes], entry: ZipInfo, offset: int = 0) -> None:
    """Go to this offset in an uncompressed member."""
    file.seek(entry.header_offset)
    fields = _ENTRY_HEADER.unpack(file.read(_ENTRY_HEADER.size))
    file.seek(sum(fields) + offset, 1)


def _read(stream: IO[bytes], dtype: np.dtype, count: int) -> np.ndarray:
    return np.frombuffer(stream.read(count * dtype.itemsize), dtype, count)
