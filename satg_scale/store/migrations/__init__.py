"""Rewrite what older formats stored into today's terms, as it is read.

No other code knows that older formats exist. The stored files themselves are never changed.
Formats 2 to 4 each only added optional keys, so one step leads from any of them to format 5.
"""

from typing import Any

from satg_scale.store.migrations.metadata import upgrade_stored_graph
from satg_scale.store.migrations.model import upgrade_model, upgrade_model_files

__all__ = ["FORMAT", "upgrade", "upgrade_model_files"]

FORMAT = 5


def upgrade(url: str, record: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the record that the file at `url` would hold had this release written it."""
    if version == FORMAT:
        return record
    if url.endswith("/model.json"):
        return upgrade_model(record)
    if url.endswith("/nodes.zarr/zarr.json") and record["facts"]:
        return record | {"facts": upgrade_stored_graph(record["facts"])}
    if url.endswith("/zarr.json"):
        return _list_token_arrays(record)
    return _upgrade_index(record)


def _list_token_arrays(manifest: dict[str, Any]) -> dict[str, Any]:
    """Tokens lay in the array `mean`, except those of links, which had an array for each hop."""
    names = ["mean", *(f"hop{hop}" for hop in range(1, 33))]
    arrays = [name for name in names if f"{name}/zarr.json" in manifest["checksums"]]
    return manifest | {"facts": manifest["facts"] | {"arrays": arrays}} if arrays else manifest


def _upgrade_index(index: dict[str, Any]) -> dict[str, Any]:
    """Encodings had 12 rounds on a graph of any size, unless others were chosen.

    A run of links listed the fingerprint of its sequences as the last of its inputs.
    """
    if store := index.get("store"):
        index = index | {"store": store | {"settings": {"pe_rounds": 12} | store["settings"]}}
    run = index.get("run")
    if not run or "sequences" in run:
        return index
    dataset, sequences = run["inputs"]
    return index | {"run": run | {"inputs": [dataset], "sequences": sequences}}
