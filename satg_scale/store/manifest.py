"""What a stage has finished, kept in its Zarr group's own metadata."""

from dataclasses import asdict, dataclass, field
from typing import Any

from satg_scale.store import files
from satg_scale.store.folder import Checksums
from satg_scale.store.sealed import read_sealed, seal

NAME = "zarr.json"


@dataclass
class Manifest:
    fingerprint: str  # of the stage's inputs and settings
    complete: bool = False
    checksums: Checksums = field(default_factory=dict)  # recorded after the data is written
    facts: dict[str, Any] = field(default_factory=dict)
    cost: dict[str, Any] = field(default_factory=lambda: {"seconds": 0, "memory": 0, "hosts": {}})

    @classmethod
    def read(cls, url: str) -> "Manifest | None":
        record = read_sealed(f"{url}/{NAME}", within="attributes")
        return None if record is None else cls(**record)

    def write(self, url: str) -> None:
        group = {"zarr_format": 3, "node_type": "group", "attributes": seal(asdict(self))}
        files.write_json(f"{url}/{NAME}", group)
