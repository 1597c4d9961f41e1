"""Finding and opening input files, local or behind an fsspec URL."""

import bz2
import gzip
import lzma
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from satg_scale.errors import InputError
from satg_scale.store.files import is_local, is_storage_error, locate

PACKED = r"\.(gz|bz2|xz|zst|zip)$"

_DAMAGE = (OSError, EOFError, ValueError, BadZipFile, zlib.error, lzma.LZMAError)


def absolute(location: str | os.PathLike[str]) -> str:
    """Return a URL as it stands, or a path made absolute, so that any task can find it."""
    text = os.fspath(location)
    return text.rstrip("/") if "://" in text else os.path.abspath(os.path.expanduser(text))


def exists(url: str) -> bool:
    with file_system(url) as (fs, path):
        return fs.exists(path)


def size_of(url: str) -> int:
    with file_system(url) as (fs, path):
        return fs.size(path)


def bytes_in(url: str, span: range) -> bytes:
    with file_system(url) as (fs, path):
        return fs.cat_file(path, start=span.start, end=span.stop)


def names_in(folder: str) -> list[str]:
    """Return the sorted names in a folder, less hidden ones, or none if it is not a folder."""
    with file_system(folder) as (fs, path):
        listed = fs.ls(path, detail=False) if fs.isdir(path) else []
    names = (entry.rstrip("/").rpartition("/")[2] for entry in listed)
    return sorted(name for name in names if not name.startswith("."))


@contextmanager
def reading(url: str) -> Iterator[IO[bytes]]:
    """Open a file. Damage found while the block runs becomes an error that names it."""
    with file_system(url) as (fs, path):
        file = fs.open(path, "rb")
        try:
            with file:
                yield file
        except _DAMAGE as error:
            if getattr(error, "errno", None) and not is_local(fs):  # an outage
                raise
            raise InputError(
                f"{url} is cut short, damaged or in another format ({error}). "
                "Download or export it again."
            ) from error


@contextmanager
def unpacked(url: str, stored: IO[bytes] | None = None) -> Iterator[IO[bytes]]:
    """Open a file, decompressed as its suffix says. It may be open already, as `stored`."""
    openers: dict[str, Any] = {
        "gz": gzip.open,
        "bz2": bz2.open,
        "xz": lzma.open,
        "zst": lambda file: pa.CompressedInputStream(file, "zstd"),
        "zip": lambda file: _only_member(url, ZipFile(file)),
    }
    packed = re.search(PACKED, url.lower())
    with nullcontext(stored) if stored else reading(url) as file:
        yield openers[packed[1]](file) if packed else file


def _only_member(url: str, archive: ZipFile) -> IO[bytes]:
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)[._]", name)]
    if len(names) != 1:
        raise InputError(
            f"{url} is a zip archive of {len(names)} files. Unpack it, and name the table."
        )
    return archive.open(names[0])


@contextmanager
def file_system(url: str) -> Iterator[tuple[Any, str]]:
    """Yield the file system and path of a URL. Failures in the block are put into words."""
    try:
        yield locate(url)
    except FileNotFoundError as error:
        raise InputError(f"{url} does not exist. Check the path.") from error
    except Exception as error:
        if not is_storage_error(error):
            raise
        raise InputError(
            f"{url} cannot be used ({error}). Check the path, its permissions and the free space."
        ) from error
