"""A claimed folder's stages, and how much of each can be trusted."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from satg_scale.engine.base import Engine, Progress
from satg_scale.engine.stage import Stage, forget_scratch
from satg_scale.errors import DamageError
from satg_scale.store import Folder, Manifest, files, read_index, stored
from satg_scale.store.lease import Lease
from satg_scale.store.ownership import INDEX, RESULTS, stage_kind
from satg_scale.store.sealed import write_sealed


@dataclass
class Workspace:
    """The stages of a claimed folder. Those of `store` are borrowed where they fit."""

    url: str
    lease: Lease
    engine: Engine
    progress: Progress
    store: str | None = None
    used: dict[str, Stage] = field(default_factory=dict)  # by name, in order

    def below(self, name: str) -> "Workspace":
        """A workspace in a subfolder, under the same lease."""
        workspace = replace(self, url=f"{self.url}/{name}", store=None, used=dict(self.used))
        if not files.exists(f"{workspace.url}/{INDEX}"):
            write_sealed(f"{workspace.url}/{INDEX}", {})
        return workspace

    def relative(self, url: str) -> str:
        """A URL as the index records it: from "." if it is inside, so that the folder can move."""
        return f".{url[len(self.url) :]}" if url.startswith(f"{self.url}/") else url

    def withdraw_results(self) -> None:
        """Remove results that no longer describe this folder. The model stands by itself."""
        self.note(run=None)
        for name in RESULTS[:-1]:
            files.remove(f"{self.url}/{name}")

    def remove_unlisted(self, stages: tuple[str, ...]) -> None:
        """Of these stages and their further parts, remove what neither store nor run lists."""
        index = read_index(self.url)
        parts = filter(None, [index.get("store"), index.get("run")])
        here = [name[:-5] for name in files.names_in(self.url) if name.endswith(".zarr")]
        further = [name for name in here if stage_kind(name) in stages]
        for name in {*stages, *further}.difference(*(part["stages"] for part in parts)):
            files.remove(f"{self.url}/{name}.zarr")
        if not files.names_under(f"{self.url}/scratch"):
            files.remove(f"{self.url}/scratch")

    def urls(self) -> Iterator[str]:
        """Of the stages used by the time that they are asked for."""
        yield from (stage.url for stage in self.used.values())

    def holds(self, name: str) -> bool:
        """Whether a stage was used and lies here, not in a store that it was borrowed from."""
        return name in self.used and self.used[name].url == f"{self.url}/{name}.zarr"

    def is_sound(self, name: str) -> bool:
        try:
            folder, manifest = stored(self.url, name)
            return not faults(folder.url, manifest, self.engine)[0]
        except DamageError:
            return False

    def note(self, **changes: Any) -> None:
        """Change the folder's index."""
        self.lease.check()
        write_sealed(f"{self.url}/{INDEX}", read_index(self.url) | changes)

    def finished(self, name: str, url: str | None = None) -> Manifest | None:
        """A finished stage's record, whatever state its files are in."""
        with suppress(DamageError):
            return stored(url or self.url, name)[1]
        return None

    def lends(self, name: str) -> bool:
        """Whether the store has a stage of this name, whatever it was made from."""
        return self.store is not None and name in read_index(self.store)["store"]["stages"]

    def stage(self, name: str, title: str, **recipe: Any) -> Stage:
        """The stage that these inputs and settings make, with what is sound of it so far."""
        fingerprint = files.fingerprint(recipe)
        if self.lends(name):
            manifest = Manifest.read(f"{self.store}/{name}.zarr")
            if manifest and manifest.complete and manifest.fingerprint == fingerprint:
                return self.borrow(name, title)

        url = f"{self.url}/{name}.zarr"
        try:
            manifest = Manifest.read(url)
        except DamageError:
            manifest = None
        if manifest is None or manifest.fingerprint != fingerprint:
            return self._use(name, url, title, Manifest(fingerprint))
        found, stamp = faults(url, manifest, self.engine)
        if found:
            self.progress.say(f"Rebuilding {_listed(url, found)}")
            manifest.complete = False
            for file in found:
                del manifest.checksums[file]
            forget_scratch(manifest)  # it is only whole together, and for the chunks then lacking
        elif stamp != manifest.stamp:
            self.lease.check()
            manifest.stamp = stamp  # every file was just read, and need not be again
            manifest.write(url)
        return self._use(name, url, title, manifest)

    def borrow(self, name: str, title: str) -> Stage:
        """A finished stage of the store, refused if any file of it is not as it was written."""
        assert self.store is not None
        folder, manifest = stored(self.store, name)
        if found := faults(folder.url, manifest, self.engine)[0]:
            raise DamageError(
                f"Cannot train on {_listed(folder.url, found)}. Run satg precompute again: it "
                "rebuilds only what is needed."
            )
        return self._use(name, folder.url, title, manifest)

    def _use(self, name: str, url: str, title: str, manifest: Manifest) -> Stage:
        self.used[name] = Stage(url, title, manifest, self.engine, self.progress, self.lease.check)
        return self.used[name]


def faults(url: str, manifest: Manifest, engine: Engine) -> tuple[dict[str, str], str]:
    """A stage's "missing" or "damaged" files, and its stamp. If none was touched, none is read."""
    folder = Folder(url, manifest.checksums)
    stamp = folder.stamp() if manifest.complete else manifest.stamp
    if manifest.complete and stamp and stamp == manifest.stamp:
        return {}, stamp
    names, parts = list(folder.checksums), min(engine.workers, len(folder.checksums))
    found = engine.map([partial(folder.faults, names[i::parts]) for i in range(parts)])
    return {name: state for part in found for name, state in part.items()}, stamp


def _listed(url: str, found: dict[str, str]) -> str:
    name = min(found)
    return f"{url}/{name} ({found[name]})" + (f" and {len(found) - 1} more" * (len(found) > 1))
