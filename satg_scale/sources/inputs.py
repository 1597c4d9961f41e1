"""Finding, opening and fingerprinting input files, local or behind an fsspec URL."""

import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any
from zipfile import BadZipFile

import xxhash

from satg_scale.errors import InputError
from satg_scale.store.files import is_failure, is_local, locate

_DAMAGE = (OSError, EOFError, ValueError, BadZipFile, zlib.error)


def absolute(location: str | os.PathLike[str]) -> str:
    """A URL as it stands, or a path made absolute, so that a task can find it from anywhere."""
    text = os.fspath(location)
    return text.rstrip("/") if "://" in text else os.path.abspath(os.path.expanduser(text))


def exists(url: str) -> bool:
    with file_system(url) as (fs, path):
        return fs.exists(path)


def names_in(folder: str) -> list[str]:
    """The sorted names in a folder, hidden ones aside; none if it is not a folder."""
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


def fingerprint_files(urls: Iterable[str]) -> str:
    """A digest of the files' contents, in order. Their names and times play no part."""
    return xxhash.xxh3_128_hexdigest(" ".join(map(_digest, urls)).encode())


def _digest(url: str) -> str:
    with file_system(url) as (fs, path):
        if not is_local(fs):
            return str(fs.checksum(path))  # an object store's own tag saves a download
        digest = xxhash.xxh3_128()
        with fs.open(path, "rb") as file:
            while block := file.read(2**20):
                digest.update(block)
        return digest.hexdigest()


@contextmanager
def file_system(url: str) -> Iterator[tuple[Any, str]]:
    """The file system and path of a URL. Its failures in the block become errors that name it."""
    try:
        yield locate(url)
    except FileNotFoundError as error:
        raise InputError(f"{url} does not exist. Check the path.") from error
    except Exception as error:
        if not is_failure(error):
            raise
        raise InputError(
            f"{url} cannot be used ({error}). Check the path, its permissions and the free space."
        ) from error
