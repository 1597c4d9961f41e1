"""What a stage has finished, kept in its Zarr group's own metadata."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from satg_scale.errors import DamageError, SatgError
from satg_scale.store import files
from satg_scale.store.folder import Checksums, Folder
from satg_scale.store.sealed import read_sealed, seal

NAME = "zarr.json"


@dataclass
class Manifest:
    fingerprint: str  # of the stage's inputs and settings
    complete: bool = False
    checksums: Checksums = field(default_factory=dict)  # recorded after the data is written
    facts: dict[str, Any] = field(default_factory=dict)
    cost: dict[str, Any] = field(default_factory=lambda: {"seconds": 0, "memory": 0, "hosts": {}})
    stamp: str = ""  # of the files, when they were last known to be sound

    @classmethod
    def read(cls, url: str) -> "Manifest | None":
        record = read_sealed(f"{url}/{NAME}", within="attributes")
        return None if record is None else cls(**record)

    def write(self, url: str) -> None:
        group = {"zarr_format": 3, "node_type": "group", "attributes": seal(asdict(self))}
        files.write_json(f"{url}/{NAME}", group)


def stored(url: str, name: str) -> tuple[Folder, Manifest]:
    """A finished stage, for reading."""
    url = f"{url}/{name}.zarr"
    manifest = Manifest.read(url)
    if manifest is None or not manifest.complete:
        raise DamageError(f"{url} is missing or unfinished. Run the command that made it again.")
    return Folder(url, manifest.checksums), manifest


def distrust(url: str) -> None:
    """Have the next run read all of a stage: a disk can alter a file and leave its stamp."""
    with suppress(SatgError):
        if (manifest := Manifest.read(url)) and manifest.stamp:
            replace(manifest, stamp="").write(url)


@contextmanager
def distrusting(stages: Iterable[str]) -> Iterator[None]:
    """Distrust these stages if a read in the block finds damage."""
    try:
        yield
    except DamageError:
        for url in stages:
            distrust(url)
        raise
