"""JSON records that carry a format version and their own checksum."""

import json
from typing import Any

from satg_scale.errors import InputError
from satg_scale.store import files
from satg_scale.store.folder import damage
from satg_scale.store.migrations import FORMAT, upgrade


def seal(record: dict[str, Any]) -> dict[str, Any]:
    record = {"format": FORMAT, **record}
    return {**record, "checksum": files.fingerprint(record)}


def write_sealed(url: str, record: dict[str, Any]) -> None:
    files.write_json(url, seal(record))


def read_sealed(url: str, within: str | None = None) -> dict[str, Any] | None:
    """The record in a file, or under its key `within`. None if there is no such file."""
    try:
        document = json.loads(files.read(url))
        record = document[within] if within else document
        version, checksum = record["format"], record.pop("checksum", None)
        newer = version > FORMAT
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        raise damage(url, "damaged") from None
    if newer:
        raise InputError(
            f"{url} has format {version}, and this satg-scale reads up to format {FORMAT}. "
            "Upgrade satg-scale."
        )
    if checksum != files.fingerprint(record):
        raise damage(url, "damaged")
    del record["format"]
    return upgrade(url, record, version)
