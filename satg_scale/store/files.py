"""Read and write whole files at a path or an fsspec URL. A file appears complete or not at all."""

import errno
import glob
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import fsspec
import xxhash
from fsspec.implementations.local import LocalFileSystem, make_path_posix

from satg_scale.errors import InputError, StoreError

PARTIAL = ".partial"
Bytes = bytes | memoryview
# The errors of these packages come through s3fs and gcsfs. They are optional, so we go by name.
_CLIENT_PACKAGES = (
    "gcsfs.",
    "aiobotocore.",
    "aiohttp.",
    "botocore.",
    "google.auth.",
    "google.api_core.",
)
_ARCHIVES = ("zip", "tar")  # Their URLs name the archive after a "::".


def absolute(url: str | os.PathLike[str]) -> str:
    """Return a form of `url` that means the same in every process."""
    filesystem, path = locate(os.fspath(url))
    return (path if is_local(filesystem) else filesystem.unstrip_protocol(path)).rstrip("/")


def locate(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """Return the file system of a URL, and the path within it.

    A path is taken literally, whereas fsspec would chain two file systems at any "::" in it.
    """
    protocol, is_url, rest = url.partition("://")
    try:
        if not is_url:
            return LocalFileSystem(), make_path_posix(url).rstrip("/") or "/"
        if "::" in rest and "://" not in rest and protocol not in _ARCHIVES:
            filesystem = fsspec.filesystem(protocol, use_listings_cache=False)
            return filesystem, filesystem._strip_protocol(url)
        return fsspec.core.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise InputError(
            f"{url} cannot be opened: {error}. For S3, install satg-scale[s3]."
        ) from None


def is_local(filesystem: fsspec.AbstractFileSystem) -> bool:
    return isinstance(filesystem, LocalFileSystem)


def is_storage_error(error: BaseException) -> bool:
    """Return whether storage raised this error. Not all of an object store's are OSErrors."""
    return isinstance(error, OSError) or f"{type(error).__module__}.".startswith(_CLIENT_PACKAGES)


def storage_error(url: str, error: BaseException) -> StoreError:
    """Turn an error from storage into one that tells the user what to do."""
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        message = f"The disk is full at {url}. Make room"
    else:
        reason = getattr(error, "strerror", None) or error
        message = f"Storage failed ({reason}) at {url}. Mend that"
    return StoreError(f"{message} and run the same command again; finished work is kept.")


@contextmanager
def accessing(
    url: str, expected: type[OSError] | tuple[()] = FileNotFoundError
) -> Iterator[tuple[fsspec.AbstractFileSystem, str]]:
    """Yield a file system and a path. Storage errors become StoreErrors, unless `expected`."""
    try:
        yield locate(url)
    except Exception as error:
        if isinstance(error, expected) or not is_storage_error(error):
            raise
        raise storage_error(url, error) from error


@contextmanager
def reading(url: str) -> Iterator[IO[bytes]]:
    with (
        accessing(url) as (filesystem, path),
        filesystem.open(path, "rb", cache_type="none") as file,
    ):
        yield file


@contextmanager
def writing(url: str) -> Iterator[IO[bytes]]:
    """Yield a file that takes its name only once the block has ended without an error."""
    with accessing(url, expected=()) as (filesystem, path):
        if not is_local(filesystem):
            file = filesystem.open(path, "wb", autocommit=False)
            try:
                with file:
                    yield file
            except BaseException:
                file.discard()
                raise
            file.commit()
            return
        os.makedirs(os.path.dirname(path), exist_ok=True)
        partial = f"{path}.{uuid.uuid4().hex[:8]}{PARTIAL}"
        try:
            with open(partial, "wb") as file:
                yield file
            os.replace(partial, path)
        finally:
            with suppress(FileNotFoundError):
                os.remove(partial)


def read(url: str) -> bytes:
    with accessing(url) as (filesystem, path):
        return filesystem.cat_file(path)


def read_into(url: str, buffer: memoryview) -> int:
    """Fill a buffer from the start of a file, and return the number of bytes read."""
    with accessing(url) as (filesystem, path):
        if is_local(filesystem):
            with open(path, "rb") as file:
                return file.readinto(buffer)
        data = filesystem.cat_file(path)[: len(buffer)]  # Opening it would take two requests.
    buffer[: len(data)] = data
    return len(data)


def write(url: str, data: Bytes) -> None:
    with accessing(url, expected=()) as (filesystem, path):
        if is_local(filesystem):
            with writing(url) as file:
                file.write(data)
        else:  # This is one request, where an upload in parts takes three.
            filesystem.pipe_file(path, bytes(data))


def create(url: str, data: bytes) -> None:
    """Write a file, failing if it is there already."""
    with accessing(url, expected=()) as (filesystem, path):
        if is_local(filesystem):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            # fsspec would check and then write, which two processes could both do.
            with open(path, "xb") as file:
                file.write(data)
        else:
            filesystem.pipe_file(path, data, mode="create")


def write_json(url: str, value: Any) -> None:
    write(url, json.dumps(value, indent=1, allow_nan=False).encode() + b"\n")


def exists(url: str) -> bool:
    with accessing(url) as (filesystem, path):
        return filesystem.exists(path)


def is_file(url: str) -> bool:
    """Return whether a file is there. Unlike fsspec's `isfile`, this raises in an outage."""
    with accessing(url) as (filesystem, path), suppress(FileNotFoundError, NotADirectoryError):
        return filesystem.info(path)["type"] == "file"
    return False


def names_in(url: str) -> list[str]:
    """Return the sorted names directly in a folder, or none if `url` is not a folder."""
    with accessing(url) as (filesystem, path), suppress(FileNotFoundError, NotADirectoryError):
        listed = {name.rstrip("/") for name in filesystem.ls(path, detail=False)}
        return sorted(name.rpartition("/")[2] for name in listed - {path})
    return []


def names_under(url: str) -> list[str]:
    """Return the path of every file below a folder, relative to it."""
    with accessing(url) as (filesystem, path):
        # Some servers list an emptied folder as a file of its own name.
        return [name[len(path) + 1 :] for name in filesystem.find(path) if name != path]


def remove(url: str) -> None:
    """Remove a file or a whole folder, if it is there."""
    with accessing(url) as (filesystem, path), suppress(FileNotFoundError):
        if is_local(filesystem):
            filesystem.rm(path, recursive=True)
        elif found := filesystem.find(path):
            filesystem.rm([glob.escape(name) for name in found])
            # s3fs does not raise for the files that a server declined to delete.
            remaining = sorted(set(filesystem.find(path)).intersection(found))
            if survivor := next(filter(filesystem.isfile, remaining), None):
                raise PermissionError(f"{survivor} was not deleted; check the right to delete it")


def replace(folder: str, url: str) -> None:
    """Give a folder a new name, in place of whatever had that."""
    remove(url)
    with accessing(folder, expected=()) as (filesystem, path):
        if is_local(filesystem):
            os.rename(path, locate(url)[1])
            return
        for name in names_in(folder):
            filesystem.cp_file(f"{path}/{name}", f"{locate(url)[1]}/{name}")
    remove(folder)


def remove_partial(url: str) -> None:
    """Remove what killed writers of this file have left beside it."""
    with accessing(url) as (filesystem, path):
        if is_local(filesystem):
            for remaining in glob.glob(f"{glob.escape(path)}.{'[0-9a-f]' * 8}{PARTIAL}"):
                remove(remaining)


def checksum(data: Bytes) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def checksum_of(url: str) -> str | None:
    """Return a stored file's checksum, or None if it is missing."""
    hasher = xxhash.xxh3_64()
    try:
        with reading(url) as file:
            while piece := file.read(8 * 2**20):
                hasher.update(piece)
    except FileNotFoundError:
        return None
    return hasher.hexdigest()


def fingerprint(value: Any) -> str:
    """Return a short hash of a JSON value."""
    return checksum(json.dumps(value, sort_keys=True).encode())
