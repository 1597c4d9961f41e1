"""Reading the arrays of an .npz file whole or in batches, and never as pickles."""

import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from satg_scale.errors import InputError
from satg_scale.sources.base import BATCH_BYTES
from satg_scale.sources.centring import find_origin, head_rows, to_float32
from satg_scale.sources.inputs import reading


class Header(NamedTuple):
    shape: tuple[int, ...]
    by_columns: bool
    dtype: np.dtype


class Archive:
    """Holds only the file's address and the names of its arrays."""

    def __init__(self, url: str) -> None:
        self.url = url
        with reading(url) as file, ZipFile(file) as members:
            self.names = [name[:-4] for name in members.namelist() if name.endswith(".npy")]

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def where(self, name: str) -> str:
        return f"'{name}' in {self.url}"

    def header(self, name: str) -> Header:
        with self._values(name) as (_, header):
            return header

    def holds_objects(self, name: str) -> bool:
        with self._member(name) as (_, header):
            return header.dtype.hasobject

    def load(self, name: str) -> np.ndarray:
        with self._values(name) as (stream, (shape, by_columns, dtype)):
            values = _read(stream, dtype, math.prod(shape))
            return values.reshape(shape, order="F" if by_columns else "C")

    def flat(self, name: str, step: int, start: int = 0) -> Iterator[np.ndarray]:
        """The values in stored order from `start` on, `step` at a time."""
        with self._values(name) as (stream, (shape, _, dtype)):
            stream.seek(start * dtype.itemsize, 1)
            for left in range(math.prod(shape) - start, 0, -step):
                yield _read(stream, dtype, min(step, left))

    def pairs(self, name: str, axis: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Both ends of the edges that an array lists along `axis`."""
        shape, by_columns, _ = self.header(name)
        step = BATCH_BYTES // 16
        if by_columns == (axis == 1):
            for values in self.flat(name, 2 * step):
                yield values[::2], values[1::2]
        else:
            targets = self.flat(name, step, start=shape[axis])
            for target, source in zip(targets, self.flat(name, step), strict=False):
                yield source[: len(target)], target

    def origin(self, name: str) -> list[float] | None:
        """What a matrix's columns must be centred on before float32 can hold them."""
        with self._values(name) as (stream, (shape, by_columns, dtype)):
            if len(shape) != 2 or not (rows := min(head_rows(shape[1], dtype), shape[0])):
                return None
            if not by_columns:
                return find_origin(_read(stream, dtype, rows * shape[1]).reshape(rows, -1))
            columns = []
            for column in range(shape[1]):
                stream.seek((shape[0] - rows) * dtype.itemsize if column else 0, 1)
                columns.append(_read(stream, dtype, rows))
            return find_origin(np.stack(columns, axis=1))

    def rows(
        self, name: str, scratch: Path, origin: list[float] | None = None
    ) -> Iterator[np.ndarray]:
        """A matrix in float32 batches. One stored by columns is first unpacked into `scratch`."""
        (rows, columns), by_columns, dtype = self.header(name)
        if not columns:
            return
        step = max(1, BATCH_BYTES // (columns * max(4, dtype.itemsize)))
        if not by_columns:
            for values in self.flat(name, step * columns):
                yield to_float32(values.reshape(-1, columns), origin)
            return
        with TemporaryFile(dir=scratch) as copy:
            with self._values(name) as (stream, _):
                shutil.copyfileobj(stream, copy)
            copy.flush()
            for start in range(0, rows, step):  # mapped anew, so that pages do not pile up
                matrix = np.memmap(copy, dtype, "r", shape=(rows, columns), order="F")
                yield to_float32(matrix[start : start + step], origin)

    @contextmanager
    def _values(self, name: str) -> Iterator[tuple[IO[bytes], Header]]:
        with self._member(name) as (data, header):
            if header.dtype.hasobject:
                raise InputError(
                    f"{self.where(name)} is an object array, and loading one could run code. "
                    "Save it as numbers, or as text with .astype(str)."
                )
            yield data, header

    @contextmanager
    def _member(self, name: str) -> Iterator[tuple[IO[bytes], Header]]:
        if name not in self:
            raise InputError(
                f"{self.url} has no array '{name}'; it holds {', '.join(self.names) or 'none'}. "
                "Save it with that array."
            )
        with reading(self.url) as file, ZipFile(file) as zipped, zipped.open(f"{name}.npy") as data:
            first = npy.read_magic(data) == (1, 0)
            header = Header(
                *(npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(data)
            )
            yield data, header


def _read(stream: IO[bytes], dtype: np.dtype, count: int) -> np.ndarray:
    return np.frombuffer(stream.read(count * dtype.itemsize), dtype, count)
