"""A manifest records what a stage has finished, in the attributes of its Zarr group."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from satg_scale.errors import DamageError, SatgError
from satg_scale.store import files
from satg_scale.store.folder import Checksums, Folder
from satg_scale.store.sealed import read_sealed, seal

MANIFEST = "zarr.json"


@dataclass
class Manifest:
    """The names of these fields are part of the stored format.

    Attributes:
        fingerprint: A hash of the stage's inputs and settings.
        checksums: The stage's files. Each is recorded only after it has been written.
        facts: Small JSON results of the stage, such as counts and statistics.
        cost: The seconds, peak memory and traffic that the stage has taken so far.
        stamp: The folder's stamp when its files were last known to be intact.
    """

    fingerprint: str
    complete: bool = False
    checksums: Checksums = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    cost: dict[str, Any] = field(default_factory=lambda: {"seconds": 0, "memory": 0, "hosts": {}})
    stamp: str = ""

    @classmethod
    def read(cls, url: str) -> "Manifest | None":
        record = read_sealed(f"{url}/{MANIFEST}", within="attributes")
        return None if record is None else cls(**record)

    def write(self, url: str) -> None:
        group = {"zarr_format": 3, "node_type": "group", "attributes": seal(asdict(self))}
        files.write_json(f"{url}/{MANIFEST}", group)


def open_stage(url: str, name: str) -> tuple[Folder, Manifest]:
    """Open a complete stage for reading, or raise a DamageError."""
    url = f"{url}/{name}.zarr"
    manifest = Manifest.read(url)
    if manifest is None or not manifest.complete:
        raise DamageError(f"{url} is missing or unfinished. Run the command that made it again.")
    return Folder(url, manifest.checksums), manifest


def mark_for_recheck(url: str) -> None:
    """Clear a stage's stamp, so that the next run checks every file of it.

    A disk can corrupt a file without changing its size or its modification time.
    """
    with suppress(SatgError):
        manifest = Manifest.read(url)
        if manifest and manifest.stamp:
            replace(manifest, stamp="").write(url)


@contextmanager
def recheck_on_damage(stages: Iterable[str]) -> Iterator[None]:
    """Have the next run check every file of these stages, if the block finds damage."""
    try:
        yield
    except DamageError:
        for url in stages:
            mark_for_recheck(url)
        raise
