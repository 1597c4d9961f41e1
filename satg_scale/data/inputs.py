"""Finding, opening and fingerprinting input files, local or behind an fsspec URL."""

import glob
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import IO, TYPE_CHECKING, Any
from zipfile import BadZipFile

import xxhash

from satg_scale.errors import InputError
from satg_scale.store.files import is_local, is_storage_error, locate

if TYPE_CHECKING:
    from satg_scale.engine import Progress

_DAMAGE = (OSError, EOFError, ValueError, BadZipFile, zlib.error)
_LARGE = 2**30  # bytes, from which hashing a file shows its progress
_hashed: "ContextVar[tuple[dict[str, str], Progress | None]]" = ContextVar("hashed")


def absolute(location: str | os.PathLike[str]) -> str:
    """A URL as it stands, or a path made absolute, so that a task can find it from anywhere."""
    text = os.fspath(location)
    return text.rstrip("/") if "://" in text else os.path.abspath(os.path.expanduser(text))


def exists(url: str) -> bool:
    with file_system(url) as (fs, path):
        return fs.exists(path)


def size_of(url: str) -> int:
    with file_system(url) as (fs, path):
        return fs.size(path)


def names_in(folder: str) -> list[str]:
    """The sorted names in a folder, hidden ones aside; none if it is not a folder."""
    with file_system(folder) as (fs, path):
        listed = fs.ls(path, detail=False) if fs.isdir(path) else []
    names = (entry.rstrip("/").rpartition("/")[2] for entry in listed)
    return sorted(name for name in names if not name.startswith("."))


def matches(url: str) -> list[str]:
    """The paths that a pattern names. A folder that exists as it is written is no pattern."""
    with file_system(url) as (fs, path):
        folder = path
        while glob.has_magic(folder) and not fs.isdir(folder):
            folder = folder.rpartition("/")[0]
        return fs.glob(glob.escape(folder) + path[len(folder) :])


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


@contextmanager
def hashing(progress: "Progress") -> Iterator[None]:
    """Within the block a file is hashed once, however many parts of a graph it holds."""
    token = _hashed.set(({}, progress))
    try:
        yield
    finally:
        _hashed.reset(token)


def _digest(url: str) -> str:
    known, progress = _hashed.get(({}, None))
    if url not in known:
        with file_system(url) as (fs, path):  # an object store's own tag saves a download
            known[url] = _hash(path, progress) if is_local(fs) else str(fs.checksum(path))
    return known[url]


def _hash(path: str, progress: "Progress | None") -> str:
    digest, size, finished = xxhash.xxh3_128(), os.path.getsize(path), False
    name = os.path.basename(path)
    bar = progress.bar(f"checking {name} ") if progress and size >= _LARGE else None
    try:
        with open(path, "rb") as file:
            while block := file.read(2**20):
                digest.update(block)
                if bar:
                    bar.show(file.tell() / size)
        finished = True
    finally:
        if bar:
            bar.close(finished)
    return digest.hexdigest()


@contextmanager
def file_system(url: str) -> Iterator[tuple[Any, str]]:
    """The file system and path of a URL. Its failures in the block become errors that name it."""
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
