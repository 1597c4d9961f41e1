"""Read an output folder's index, and claim the folder for a run."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from satg_scale.errors import InputError, StoreError
from satg_scale.store import files
from satg_scale.store.lease import LEASE, Lease
from satg_scale.store.ownership import (
    EVALUATED_MODEL,
    INDEX,
    MODEL,
    RESULT_FILES,
    is_stage,
    looks_like_ours,
    read_if_intact,
    reserved_names,
    user_files,
)
from satg_scale.store.sealed import read_sealed, write_sealed

_INGEST_STAGES = {
    f"{name}.zarr"
    for name in ("nodes", "graph", "features", "labels", "records", "events", "survey")
}
_MODEL_FILES = [
    f"{folder}/{name}"
    for folder in (MODEL, EVALUATED_MODEL)
    for name in ("model.json", "weights.safetensors", "linear.safetensors", "typical.bin")
]
_KEEP_AFTER_SECONDS = 60.0  # A refused run keeps its ingested graph if it ran for this long.
_RAY_WORKING_DIR = "/runtime_resources/working_dir_files/"


def output_url(out: Any) -> str:
    """Return the absolute form of --out, unless it would be lost when a Ray job ends."""
    url = files.absolute(out)
    if _RAY_WORKING_DIR in url:
        raise InputError(
            f"--out {out} lies in Ray's temporary copy of the job's working directory, and would "
            "be lost with it. Give an absolute path or a URL."
        )
    return url


def read_index(url: str) -> dict[str, Any]:
    """Return a folder's index, which describes its finished "store" and "run" if it has them."""
    index = read_sealed(f"{url}/{INDEX}")
    if index is None:
        raise InputError(f"{url} has no {INDEX}. Give the --out folder of satg precompute or run.")
    return index


def store_settings(url: str) -> dict[str, Any]:
    """Return the settings with which a folder's finished tokens were made."""
    store = read_index(url).get("store")
    if not store:
        raise InputError(f"{url} holds no finished tokens. Run satg precompute to its end.")
    return store["settings"]


def resolve_url(folder: str, recorded: str) -> str:
    """Return the absolute form of a URL in a folder's index, which may start from "."."""
    return folder + recorded[1:] if recorded.startswith(".") else recorded


@contextmanager
def claim_folder(url: str, stages: Iterable[str], say: Callable[[str], None]) -> Iterator[Lease]:
    """Hold a folder for one run, unless the run could replace something that satg did not write."""
    filesystem, path = files.locate(url)
    if files.is_local(filesystem) and filesystem.isfile(path):
        raise InputError(f"{url} is a file. Give --out a folder.")
    folders = [Path(path), *Path(path).parents] if files.is_local(filesystem) else []
    new_folders = [folder for folder in folders if not os.path.lexists(folder)]
    stages = list(stages)
    found = reserved_names(url, stages)
    if read_if_intact(f"{url}/{INDEX}") is None and not _has_damaged_index(url, found):
        _refuse_to_replace(url, found)
    lease = Lease(url)
    lease.acquire(say)
    started = time.monotonic()
    was_empty = False
    try:
        was_empty = not reserved_names(
            url, stages
        )  # Another run may have ended while this one waited.
        _refuse_to_replace(url, list(user_files(url, stages)))
        for name in (INDEX, LEASE, *RESULT_FILES, *_MODEL_FILES):
            files.remove_partial(f"{url}/{name}")
        if read_if_intact(f"{url}/{INDEX}") is None:
            write_sealed(f"{url}/{INDEX}", {})
        yield lease
    except InputError:
        if was_empty and time.monotonic() - started < _KEEP_AFTER_SECONDS:
            with suppress(StoreError):  # The refusal is the more useful error.
                lease.check()
                _undo_ingest(url, stages)
        raise
    finally:
        lease.release()
        for folder in new_folders:
            with suppress(OSError):  # This fails for any folder that is not empty.
                folder.rmdir()


def _has_damaged_index(url: str, names: list[str]) -> bool:
    """Return whether an unreadable index is ours. Stages have manifests, so it can be redone."""
    return files.is_file(f"{url}/{INDEX}") and (
        looks_like_ours(f"{url}/{INDEX}")
        or any(is_stage(f"{url}/{name}") for name in names if name.endswith(".zarr"))
    )


def _refuse_to_replace(url: str, names: list[str]) -> None:
    if names:
        raise InputError(
            f"{url} already holds {', '.join(names)}, which satg did not write and would replace. "
            "Move that away, or choose another --out."
        )


def _undo_ingest(url: str, stages: list[str]) -> None:
    """Empty a folder whose first run was refused before it began on tokens."""
    names = set(reserved_names(url, stages)) - {INDEX}
    begun = names - {"scratch"} | set(files.names_in(f"{url}/scratch")) - {"distances.zarr"}
    if begun <= _INGEST_STAGES and not list(user_files(url, stages)):
        for name in (*names, INDEX):
            files.remove(f"{url}/{name}")


@contextmanager
def temporary_folder(url: str) -> Iterator[str]:
    """Yield a folder to work in, and then remove it. After an interruption it is kept."""
    resumed = (read_if_intact(f"{url}/{INDEX}") or {}).get("temporary")
    if not resumed:
        half_written = re.compile(rf"{INDEX}\.\w+{files.PARTIAL}")
        if files.is_file(url) or not all(map(half_written.fullmatch, files.names_under(url))):
            raise InputError(
                f"satg works in {url} and then removes it, but it holds other files. "
                "Move them, or choose another --out."
            )
        write_sealed(f"{url}/{INDEX}", {"temporary": True})
    try:
        yield url
    except InputError:
        if not resumed:
            _remove_temporary(url)
        raise
    _remove_temporary(url)


def _remove_temporary(url: str) -> None:
    """Remove a temporary folder. The index goes last, so that what is left is known as ours."""
    if files.exists(f"{url}/{LEASE}"):  # Another run has claimed it by now.
        return
    for folder in (f"{url}/scratch", url):
        for name in files.names_in(folder):
            if name.endswith(".zarr") and is_stage(f"{folder}/{name}"):
                files.remove(f"{folder}/{name}")
    files.remove_partial(f"{url}/{INDEX}")
    if files.names_under(url) == [INDEX]:  # Otherwise the user has put something there.
        files.remove(url)
