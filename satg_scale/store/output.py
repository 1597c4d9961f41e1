"""An output folder: its index, and who may write to it."""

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
from satg_scale.store.ownership import INDEX as INDEX
from satg_scale.store.ownership import METRICS as METRICS
from satg_scale.store.ownership import PREDICTIONS as PREDICTIONS
from satg_scale.store.ownership import REPORT as REPORT
from satg_scale.store.ownership import RESULTS as RESULTS
from satg_scale.store.ownership import foreign, is_stage, looks_written, reserved, sound_record
from satg_scale.store.sealed import read_sealed, write_sealed

_READING = {
    f"{name}.zarr" for name in ("nodes", "graph", "features", "labels", "records", "survey")
}
_WORTH_KEEPING = 60.0  # seconds of reading, which a refusal does not throw away
_JOB_COPY = "/runtime_resources/working_dir_files/"


def output_url(out: Any) -> str:
    url = files.absolute(out)
    if _JOB_COPY in url:
        raise InputError(
            f"--out {out} lies in Ray's temporary copy of the job's working directory, and would "
            "be lost with it. Give an absolute path or a URL."
        )
    return url


def read_index(url: str) -> dict[str, Any]:
    """What a folder holds: its finished "store" and "run", where it has them."""
    index = read_sealed(f"{url}/{INDEX}")
    if index is None:
        raise InputError(f"{url} has no {INDEX}. Give the --out folder of satg precompute or run.")
    return index


def store_settings(url: str) -> dict[str, Any]:
    """The settings that a folder's finished tokens were given."""
    if not (store := read_index(url).get("store")):
        raise InputError(f"{url} holds no finished tokens. Run satg precompute to its end.")
    return store["settings"]


def resolved(folder: str, recorded: str) -> str:
    """The URL that `Workspace.relative` recorded in a folder's index."""
    return folder + recorded[1:] if recorded.startswith(".") else recorded


@contextmanager
def claim(url: str, stages: Iterable[str], say: Callable[[str], None]) -> Iterator[Lease]:
    """Hold a folder for one run, unless the run could replace something that satg did not write."""
    filesystem, path = files.locate(url)
    if files.is_local(filesystem) and filesystem.isfile(path):
        raise InputError(f"{url} is a file. Give --out a folder.")
    places = [Path(path), *Path(path).parents] if files.is_local(filesystem) else []
    made = [place for place in places if not os.path.lexists(place)]
    stages = list(stages)
    found, index = reserved(url, stages), sound_record(f"{url}/{INDEX}")
    if index is None and not _has_damaged_index(url, found):
        _refuse(url, found)
    lease = Lease(url)
    lease.acquire(say)
    started, fresh = time.monotonic(), False
    try:
        fresh = not reserved(url, stages)  # another run may have ended while this one waited
        _refuse(url, list(foreign(url, stages)))
        for name in (
            INDEX,
            LEASE,
            *RESULTS[:-1],
            "model/model.json",
            "model/weights.safetensors",
            "model/typical.bin",
        ):
            files.remove_partial(f"{url}/{name}")
        if sound_record(f"{url}/{INDEX}") is None:
            write_sealed(f"{url}/{INDEX}", {})
        yield lease
    except InputError:
        if fresh and time.monotonic() - started < _WORTH_KEEPING:
            with suppress(StoreError):  # the refusal says more
                lease.check()
                _undo_reading(url, stages)
        raise
    finally:
        lease.release()
        for place in made:
            with suppress(OSError):  # as it is for any that holds something
                place.rmdir()


def _has_damaged_index(url: str, names: list[str]) -> bool:
    """The stages have records of their own, so little is lost with it."""
    return files.is_file(f"{url}/{INDEX}") and (
        looks_written(f"{url}/{INDEX}")
        or any(is_stage(f"{url}/{name}") for name in names if name.endswith(".zarr"))
    )


def _refuse(url: str, taken: list[str]) -> None:
    if taken:
        raise InputError(
            f"{url} already holds {', '.join(taken)}, which satg did not write and would replace. "
            "Move that away, or choose another --out."
        )


def _undo_reading(url: str, stages: list[str]) -> None:
    """Empty a folder whose first run was refused before it began on tokens."""
    names = set(reserved(url, stages)) - {INDEX}
    if names <= _READING and not list(foreign(url, stages)):
        for name in (*names, INDEX):
            files.remove(f"{url}/{name}")


@contextmanager
def temporary(url: str) -> Iterator[str]:
    """A folder to work in. It outlasts an interruption, until a rerun has finished."""
    ours = (sound_record(f"{url}/{INDEX}") or {}).get("temporary")
    if not ours:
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
        if not ours:
            _clear(url)
        raise
    _clear(url)


def _clear(url: str) -> None:
    """The index goes last, so that a half-removed folder is still known as ours."""
    if files.exists(f"{url}/{LEASE}"):  # it is another run's by now
        return
    for folder in (f"{url}/scratch", url):
        for name in files.names_in(folder):
            if name.endswith(".zarr") and is_stage(f"{folder}/{name}"):
                files.remove(f"{folder}/{name}")
    files.remove_partial(f"{url}/{INDEX}")
    if files.names_under(url) == [INDEX]:  # or the user has put something there
        files.remove(url)
