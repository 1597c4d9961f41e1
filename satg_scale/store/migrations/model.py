"""Upgrade the models of formats 1 to 4: their record, and the names of their weights."""

import re
from typing import Any

from satg_scale.store.migrations.metadata import upgrade_metadata
from satg_scale.store.migrations.tokens import describe_group, link_groups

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
_WEIGHTS, _TYPICAL = "weights.safetensors", "typical.bin"
# The first pattern that matches the start of a weight's name gives its new start.
_WEIGHT_NAMES = {
    r"(transformers\.)?members\.": "transformers.",
    r"transformers\.": "transformers.0.",
    r"ramps\.": "simple.mlp.",
    r"lines\.": "simple.linear.",
    r"levels": "simple.mean_encoding",
    r"blend": "member_weights",
    r"(?=additive|centre|scale|knots)": "simple.",
    r"": "transformers.0.",
}


def upgrade_model(record: dict[str, Any]) -> dict[str, Any]:
    recipe: dict[str, Any] = {"task": "classify", "labelled_type": None, "other_relations": []}
    recipe |= {"key_columns": None, "likeness": None}
    recipe |= upgrade_metadata(record["recipe"])
    recipe["settings"] = _OMITTED_SETTINGS | recipe["settings"]
    owner = record.get("architecture") or record.get("trees")
    groups = owner["layout"]["families"] if owner else record["layout"]
    layout = [describe_group(group, recipe) for group in groups]
    recipe["tokens"] = link_groups(recipe) if recipe["task"] == "link" else layout
    return {
        "recipe": recipe,
        "layout": layout,
        "head": _head(record) if owner else _centroids(layout, recipe),
        "calibration": record.get("calibration", {}),
        "checksums": record["checksums"],
        "has_old_files": True,
    }


def upgrade_model_files(record: dict[str, Any], saved: dict[str, bytes]) -> dict[str, bytes]:
    """Return the contents that a model's files would have had this release written them."""
    if not record.get("has_old_files"):
        return saved
    values = sum(len(g["tokens"]) * (g["width"] + g["counted"]) for g in record["layout"])
    saved = {_TYPICAL: bytes(4 * values)} | saved  # Without a typical row, reasons use zeros.
    for head in record["head"].get("members", [record["head"]]):
        if head["kind"] == "transformer":
            saved[_WEIGHTS] = _rename_weights(saved[_WEIGHTS], head["architecture"]["members"])
    return saved


def _head(record: dict[str, Any]) -> dict[str, Any]:
    members = []
    if architecture := dict(record.get("architecture", {})):
        del architecture["layout"]
        architecture["outputs"] = architecture.pop("classes")
        members.append({"kind": "transformer", "architecture": {"panel_width": 256} | architecture})
    if trees := record.get("trees"):
        members.append({"kind": "trees", "columns": trees["columns"], "start": trees["start"]})
    if len(members) == 1:
        return members[0]
    share = record["trees_share"]
    return {"kind": "ensemble", "members": members, "weights": [1 - share, share]}


def _centroids(layout: list[dict[str, Any]], recipe: dict[str, Any]) -> dict[str, Any]:
    """Clusters were of the last walk; or else of the node itself with its paths, or shell 1."""
    numbers, first = {}, 0
    for group in layout:
        numbers[group["name"]] = list(range(first, first + len(group["tokens"])))
        first += len(group["tokens"])
    first_shell = [1] if "shell 1" in layout[0]["tokens"] else []
    return {
        "kind": "centroids",
        "tokens": numbers.get("walks", [])[-1:] or [0, *numbers.get("paths", first_shell)],
        "type_columns": sorted({int(column) for column in recipe["statistics"].get("owner", ())}),
    }


def _rename_weights(data: bytes, members: int) -> bytes:
    import numpy as np
    from safetensors.numpy import load, save

    weights = {"member_weights": np.full(members, 1 / members, np.float32)}
    for name, values in load(data).items():
        pattern = next(pattern for pattern in _WEIGHT_NAMES if re.match(pattern, name))
        weights[re.sub(pattern, _WEIGHT_NAMES[pattern], name, count=1)] = values
    return save(weights)
