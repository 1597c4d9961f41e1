"""Rewrite the records of older formats into today's terms, as they are read.

No other code knows that older formats exist. The stored files themselves are never changed.
Formats 2 to 4 each only added optional keys, so one step leads from any of them to format 5.
"""

from typing import Any

from satg_scale.store.migrations.metadata import upgrade_metadata
from satg_scale.store.migrations.model import upgrade_model

FORMAT = 5


def upgrade(url: str, record: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the record that the file at `url` would hold had this release written it."""
    if version == FORMAT:
        return record
    if url.endswith("/model.json"):
        return upgrade_model(record)
    if url.endswith("/nodes.zarr/zarr.json") and record["facts"]:
        return record | {"facts": upgrade_metadata(record["facts"])}
    return record
