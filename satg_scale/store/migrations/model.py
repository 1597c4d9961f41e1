"""Upgrade the `model.json` of formats 1 to 4."""

from typing import Any

from satg_scale.store.migrations.metadata import upgrade_metadata

# These were recorded only where they differed from the values here.
_OMITTED_SETTINGS = {
    "directed": False,
    "snapshots": 24,
    "head": "transformer",
    "search": False,
    "length_token": False,
    "prune_tokens": False,
    "label_rounds": 0,
    "panel_width": 256,
    "blend_trees": False,
}


def upgrade_model(record: dict[str, Any]) -> dict[str, Any]:
    recipe = upgrade_metadata(record["recipe"])
    recipe["settings"] = _OMITTED_SETTINGS | recipe["settings"]
    if "architecture" in record:
        architecture = dict(record["architecture"])
        architecture["outputs"] = architecture.pop("classes")
        record = record | {"architecture": architecture}
    return record | {"recipe": recipe}
