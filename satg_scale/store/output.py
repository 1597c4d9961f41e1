"""An output folder: its index, and who may write to it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from satg_scale.errors import DamageError, InputError
from satg_scale.store import files
from satg_scale.store.lease import LEASE, Lease
from satg_scale.store.sealed import read_sealed, write_sealed

INDEX = "satg.json"
METRICS, PREDICTIONS, REPORT = "metrics.json", "predictions.parquet", "report.html"
RESULTS = (METRICS, PREDICTIONS, REPORT, "model")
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
    """Hold a folder for one run. The user's other files in it are left alone."""
    filesystem, path = files.locate(url)
    if files.is_local(filesystem) and filesystem.isfile(path):
        raise InputError(f"{url} is a file. Give --out a folder.")
    try:
        index = read_sealed(f"{url}/{INDEX}")
        ours = index is not None
    except DamageError:  # the stages have records of their own, so little is lost
        index, ours = None, any(files.exists(f"{url}/{name}.zarr") for name in ("nodes", "split"))
    names = *(f"{name}.zarr" for name in stages), *RESULTS, INDEX, "repeats", "scratch"
    if not ours and (taken := [name for name in names if files.exists(f"{url}/{name}")]):
        raise InputError(
            f"{url} already holds {', '.join(taken)}, which satg did not write and would replace. "
            "Choose another --out."
        )
    lease = Lease(url)
    lease.acquire(say)
    try:
        for name in (INDEX, LEASE, *RESULTS[:-1], "model/model.json", "model/weights.safetensors"):
            files.remove_partial(f"{url}/{name}")
        if index is None:
            write_sealed(f"{url}/{INDEX}", {})
        yield lease
    finally:
        lease.release()


@contextmanager
def temporary(url: str) -> Iterator[str]:
    """A folder to work in. It outlasts an interruption, until a rerun has finished."""
    try:
        ours = (read_sealed(f"{url}/{INDEX}") or {}).get("temporary")
    except DamageError:
        ours = False
    if not ours:
        if any(not name.startswith(f"{INDEX}.") for name in files.names_under(url)):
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
    if not files.exists(f"{url}/{LEASE}"):  # or it is another run's by now
        for name in {name.partition("/")[0] for name in files.names_under(url)} - {INDEX}:
            files.remove(f"{url}/{name}")
        files.remove(url)
