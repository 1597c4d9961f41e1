"""A sealed record is a JSON object that carries its format version and its own checksum."""

import json
from typing import Any

from satg_scale.errors import InputError
from satg_scale.store import files
from satg_scale.store.folder import damage_error
from satg_scale.store.migrations import FORMAT, upgrade


def seal(record: dict[str, Any]) -> dict[str, Any]:
    record = {"format": FORMAT, **record}
    return {**record, "checksum": files.fingerprint(record)}


def write_sealed(url: str, record: dict[str, Any]) -> None:
    files.write_json(url, seal(record))


def read_sealed(url: str, within: str | None = None) -> dict[str, Any] | None:
    """Return the record in a file, or under its key `within`, in today's format.

    Return None if there is no such file, and raise a DamageError if the checksum is wrong.
    """
    try:
        document = json.loads(files.read(url))
        record = document[within] if within else document
        version = record["format"]
        checksum = record.pop("checksum", None)
        newer = version > FORMAT
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        raise damage_error(url, "damaged") from None
    if newer:
        raise InputError(
            f"{url} has format {version}, and this satg-scale reads up to format {FORMAT}. "
            "Upgrade satg-scale."
        )
    if checksum != files.fingerprint(record):
        raise damage_error(url, "damaged")
    del record["format"]
    return upgrade(url, record, version)
