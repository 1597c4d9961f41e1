"""An output folder: who may write to it, and which of its stages can be trusted."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from satg_scale.cluster.base import Cluster, Receipt, Shard
from satg_scale.errors import DamageError, InputError
from satg_scale.report.terminal import Terminal
from satg_scale.store import files
from satg_scale.store.folder import Folder
from satg_scale.store.lease import LEASE, Lease
from satg_scale.store.manifest import Manifest
from satg_scale.store.sealed import read_sealed, write_sealed
from satg_scale.store.stage import SCRATCH, Stage, forget_scratch

INDEX = "satg.json"
STAGES = ("nodes", "graph", "features", "labels", "survey", "encodings", "shells", "walks")
RUN_STAGES = ("split", "label-shells", "label-walks")
RESULTS = ("metrics.json", "predictions.parquet", "report.html", "model")
SCRATCH_STAGES = ("scratch/rows", "scratch/fit", "scratch/scores")
_OURS = (*(f"{name}.zarr" for name in STAGES + RUN_STAGES), *RESULTS, INDEX, "repeats", "scratch")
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


def resolved(folder: str, recorded: str) -> str:
    """The URL that `Workspace.relative` recorded in a folder's index."""
    return folder + recorded[1:] if recorded.startswith(".") else recorded


def stored(url: str, name: str) -> tuple[Folder, Manifest]:
    """A finished stage, for reading."""
    url = f"{url}/{name}.zarr"
    manifest = Manifest.read(url)
    if manifest is None or not manifest.complete:
        raise DamageError(f"{url} is missing or unfinished. Run the command that made it again.")
    return Folder(url, manifest.checksums), manifest


@contextmanager
def claim(url: str, terminal: Terminal) -> Iterator[Lease]:
    """Hold a folder for one run. The user's other files in it are left alone."""
    filesystem, path = files.locate(url)
    if files.is_local(filesystem) and filesystem.isfile(path):
        raise InputError(f"{url} is a file. Give --out a folder.")
    try:
        index = read_sealed(f"{url}/{INDEX}")
        ours = index is not None
    except DamageError:  # the stages have records of their own, so little is lost
        index, ours = None, any(files.exists(f"{url}/{name}.zarr") for name in ("nodes", "split"))
    if not ours and (taken := [name for name in _OURS if files.exists(f"{url}/{name}")]):
        raise InputError(
            f"{url} already holds {', '.join(taken)}, which satg did not write and would replace. "
            "Choose another --out."
        )
    lease = Lease(url)
    lease.acquire(terminal.say)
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


class Workspace:
    """The stages of a claimed folder. Those of `store` are borrowed where they fit."""

    def __init__(
        self, url: str, lease: Lease, cluster: Cluster, terminal: Terminal, store: str | None = None
    ) -> None:
        self.url, self.lease, self.cluster, self.terminal = url, lease, cluster, terminal
        self.store = store
        self.used: dict[str, Stage] = {}  # by name, in order

    def below(self, name: str) -> "Workspace":
        """A workspace in a subfolder, under the same lease."""
        space = Workspace(f"{self.url}/{name}", self.lease, self.cluster, self.terminal)
        if not files.exists(f"{space.url}/{INDEX}"):
            write_sealed(f"{space.url}/{INDEX}", {})
        space.used = dict(self.used)
        return space

    def relative(self, url: str) -> str:
        """A URL as the index records it: from "." if it is inside, so that the folder can move."""
        return f".{url[len(self.url) :]}" if url.startswith(f"{self.url}/") else url

    def withdraw_results(self) -> None:
        """Remove results that no longer describe this folder. The model stands by itself."""
        self.note(run=None)
        for name in RESULTS[:-1]:
            files.remove(f"{self.url}/{name}")

    def remove_unlisted(self, stages: tuple[str, ...]) -> None:
        """Of these stages, remove those that neither the finished store nor the run lists."""
        index = read_index(self.url)
        parts = filter(None, [index.get("store"), index.get("run")])
        for name in set(stages).difference(*(part["stages"] for part in parts)):
            files.remove(f"{self.url}/{name}.zarr")
        if not files.names_under(f"{self.url}/scratch"):
            files.remove(f"{self.url}/scratch")

    def holds(self, name: str) -> bool:
        """Whether a stage was used and lies here, not in a store that it was borrowed from."""
        return name in self.used and self.used[name].url == f"{self.url}/{name}.zarr"

    def is_sound(self, name: str) -> bool:
        try:
            return not faults(stored(self.url, name)[0], self.cluster)
        except DamageError:
            return False

    def note(self, **changes: Any) -> None:
        """Change the folder's index."""
        self.lease.check()
        write_sealed(f"{self.url}/{INDEX}", read_index(self.url) | changes)

    def stage(self, name: str, title: str, **recipe: Any) -> Stage:
        """The stage that these inputs and settings make, with what is sound of it so far."""
        fingerprint = files.fingerprint(recipe)
        if self.store is not None and name in STAGES:
            manifest = Manifest.read(f"{self.store}/{name}.zarr")
            if manifest and manifest.complete and manifest.fingerprint == fingerprint:
                return self.borrow(name, title)

        url = f"{self.url}/{name}.zarr"
        try:
            manifest = Manifest.read(url)
        except DamageError:
            manifest = None
        if manifest is None or manifest.fingerprint != fingerprint:
            manifest = Manifest(fingerprint)
        elif found := faults(Folder(url, manifest.checksums), self.cluster):
            self.terminal.say(f"Rebuilding {_listed(url, found)}")
            manifest.complete = False
            for file in found:
                del manifest.checksums[file]
            if any(file.startswith(SCRATCH) for file in found):
                forget_scratch(manifest)  # a shuffle's files are only whole together
        return self._use(name, url, title, manifest)

    def borrow(self, name: str, title: str) -> Stage:
        """A finished stage of the store, refused if any file of it is not as it was written."""
        assert self.store is not None
        folder, manifest = stored(self.store, name)
        if found := faults(folder, self.cluster):
            raise DamageError(
                f"Cannot train on {_listed(folder.url, found)}. Run satg precompute again: it "
                "rebuilds only what is needed."
            )
        return self._use(name, folder.url, title, manifest)

    def _use(self, name: str, url: str, title: str, manifest: Manifest) -> Stage:
        stage = Stage(url, title, manifest, self.cluster, self.terminal, self.lease.check)
        self.used[name] = stage
        return stage


def faults(folder: Folder, cluster: Cluster) -> dict[str, str]:
    """The recorded files of a folder that are "missing" or "damaged"."""
    found: dict[str, str] = {}

    def collect(receipt: Receipt) -> None:
        found.update(receipt.written)

    names, parts = list(folder.checksums), min(cluster.workers, len(folder.checksums))
    cluster.run([Shard(partial(folder.faults, names[i::parts]), collect) for i in range(parts)])
    return found


def _listed(url: str, found: dict[str, str]) -> str:
    name = min(found)
    return f"{url}/{name} ({found[name]})" + (f" and {len(found) - 1} more" * (len(found) > 1))
