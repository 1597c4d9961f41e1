"""Open the stages of an output folder, reusing whatever is intact and up to date."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from satg_scale.engine.base import Engine, Progress
from satg_scale.engine.stage import Stage, forget_scratch
from satg_scale.errors import DamageError
from satg_scale.store import Folder, Manifest, files, open_stage, read_index
from satg_scale.store.lease import Lease
from satg_scale.store.ownership import INDEX, RESULT_FILES, stage_kind
from satg_scale.store.sealed import write_sealed


@dataclass
class Workspace:
    """The stages of an output folder that this run holds the lease of.

    Attributes:
        store: Another folder of precomputed stages, which are read in place where they match.
        used: The stages that have been opened, by name and in order.
    """

    url: str
    lease: Lease
    engine: Engine
    progress: Progress
    store: str | None = None
    used: dict[str, Stage] = field(default_factory=dict)

    def subfolder(self, name: str) -> "Workspace":
        """Return a workspace in a subfolder, under the same lease."""
        workspace = replace(self, url=f"{self.url}/{name}", store=None, used=dict(self.used))
        if not files.exists(f"{workspace.url}/{INDEX}"):
            write_sealed(f"{workspace.url}/{INDEX}", {})
        return workspace

    def relative_url(self, url: str) -> str:
        """Make a URL inside this folder start from ".", so that the folder can be moved."""
        return f".{url[len(self.url) :]}" if url.startswith(f"{self.url}/") else url

    def remove_results(self) -> None:
        """Remove results that no longer describe this folder. The model is kept."""
        self.update_index(run=None)
        for name in RESULT_FILES:
            files.remove(f"{self.url}/{name}")

    def remove_unlisted(self, stages: tuple[str, ...]) -> None:
        """Remove these stages and their numbered parts, except for those that the index lists."""
        unlisted = set(stages)
        for entry in files.names_in(self.url):
            name = entry.removesuffix(".zarr")
            if entry.endswith(".zarr") and stage_kind(name) in stages:
                unlisted.add(name)
        index = read_index(self.url)
        for section in ("store", "run"):
            if index.get(section):
                unlisted -= set(index[section]["stages"])
        for name in unlisted:
            files.remove(f"{self.url}/{name}.zarr")
        if not files.names_under(f"{self.url}/scratch"):
            files.remove(f"{self.url}/scratch")

    def stage_urls(self) -> Iterator[str]:
        """Lazily yield the URL of each stage that has been opened by the time of iteration."""
        yield from (stage.url for stage in self.used.values())

    def owns(self, name: str) -> bool:
        """Return whether a stage has been opened, and lies in this folder and not in `store`."""
        return name in self.used and self.used[name].url == f"{self.url}/{name}.zarr"

    def is_intact(self, name: str) -> bool:
        """Return whether a stage is complete and none of its files is missing or damaged."""
        try:
            folder, manifest = open_stage(self.url, name)
            faults, _ = _check_files(folder.url, manifest, self.engine)
            return not faults
        except DamageError:
            return False

    def update_index(self, **changes: Any) -> None:
        """Set keys of the folder's index."""
        self.lease.check()
        write_sealed(f"{self.url}/{INDEX}", read_index(self.url) | changes)

    def complete_manifest(self, name: str, url: str | None = None) -> Manifest | None:
        """Return a complete stage's manifest, whatever state its files are in."""
        with suppress(DamageError):
            return open_stage(url or self.url, name)[1]
        return None

    def store_has(self, name: str) -> bool:
        """Return whether the store has a stage of this name, whatever it was made from."""
        return self.store is not None and name in read_index(self.store)["store"]["stages"]

    def stage(self, name: str, title: str, **recipe: Any) -> Stage:
        """Open the stage that the inputs and settings in `recipe` make.

        Intact files are kept from an earlier run with the same recipe, and all else is made anew.
        """
        fingerprint = files.fingerprint(recipe)
        if self.store_has(name):
            manifest = Manifest.read(f"{self.store}/{name}.zarr")
            if manifest and manifest.complete and manifest.fingerprint == fingerprint:
                return self.open_from_store(name, title)

        url = f"{self.url}/{name}.zarr"
        try:
            manifest = Manifest.read(url)
        except DamageError:
            manifest = None
        if manifest is None or manifest.fingerprint != fingerprint:
            return self._use(name, url, title, Manifest(fingerprint))
        faults, stamp = _check_files(url, manifest, self.engine)
        if faults:
            self.progress.say(f"Rebuilding {_describe(url, faults)}")
            manifest.complete = False
            for file in faults:
                del manifest.checksums[file]
            # Scratch files are valid only as a set, and for the chunks that were missing then.
            forget_scratch(manifest)
        elif stamp != manifest.stamp:
            self.lease.check()
            manifest.stamp = stamp  # Every file has just been checked, and need not be again.
            manifest.write(url)
        return self._use(name, url, title, manifest)

    def open_from_store(self, name: str, title: str) -> Stage:
        """Open a complete stage of the store. Raise a DamageError if any file of it has changed."""
        assert self.store is not None
        folder, manifest = open_stage(self.store, name)
        faults, _ = _check_files(folder.url, manifest, self.engine)
        if faults:
            raise DamageError(
                f"Cannot train on {_describe(folder.url, faults)}. Run satg precompute again: it "
                "rebuilds only what is needed."
            )
        return self._use(name, folder.url, title, manifest)

    def _use(self, name: str, url: str, title: str, manifest: Manifest) -> Stage:
        self.used[name] = Stage(url, title, manifest, self.engine, self.progress, self.lease.check)
        return self.used[name]


def _check_files(url: str, manifest: Manifest, engine: Engine) -> tuple[dict[str, str], str]:
    """Return a stage's "missing" or "damaged" files, and its current stamp.

    No file is read if the stamp shows that none has been touched.
    """
    folder = Folder(url, manifest.checksums)
    stamp = folder.stamp() if manifest.complete else manifest.stamp
    if manifest.complete and stamp and stamp == manifest.stamp:
        return {}, stamp
    names = list(folder.checksums)
    parts = min(engine.workers, len(names))
    faults = engine.map([partial(folder.faults, names[i::parts]) for i in range(parts)])
    return {name: state for part in faults for name, state in part.items()}, stamp


def _describe(url: str, faults: dict[str, str]) -> str:
    name = min(faults)
    first = f"{url}/{name} ({faults[name]})"
    return first if len(faults) == 1 else f"{first} and {len(faults) - 1} more"
