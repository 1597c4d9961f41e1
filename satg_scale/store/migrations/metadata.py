"""Upgrade what formats 1 to 4 recorded of a graph, and of how its tables were read."""

from ast import literal_eval
from typing import Any


def upgrade_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    """Upgrade the description of a graph that its stage of nodes holds, or a model's recipe."""
    metadata = dict(metadata)
    edge_schema = metadata["edge_schema"] = metadata.pop("scheme", None)
    if edge_schema:
        edge_schema = metadata["edge_schema"] = edge_schema | _of_times(edge_schema)
    if edge_schema and any("width" in table for table in edge_schema["tables"].values()):
        metadata |= _of_typed_arrays(edge_schema)
    return metadata


def upgrade_stored_graph(metadata: dict[str, Any]) -> dict[str, Any]:
    """A model that is trained on a store from now on has today's rules for time."""
    metadata = upgrade_metadata(metadata)
    edge_schema = metadata["edge_schema"]
    if edge_schema and edge_schema["delay"] is not None:
        edge_schema["delay_stated"] = edge_schema["delay"] > 0
        faults = ["an earlier release stored the graph, and did not check its undated inputs"]
        metadata["backtest"] = {"static": [], "faults": faults, "label_window": 0}
    return metadata


def _of_times(edge_schema: dict[str, Any]) -> dict[str, Any]:
    """Earlier labels were always inputs, and only a column of bare dates counted as whole days."""
    whole_days = None if edge_schema["clock"] == "number" else 1.0
    return {"delay_stated": True, "span": None, "whole_days": whole_days, "intervals": {}}


def _of_typed_arrays(edge_schema: dict[str, Any]) -> dict[str, Any]:
    """PyG's and OGB's typed graphs kept shorter entries, those of their node types among them."""
    encoders: list[dict[str, Any]] = []
    tables = {}
    for key, entry in edge_schema["tables"].items():
        if "width" in entry:
            encoder = {"column": "x", "type": "matrix", "missing_flag": False}
            encoder |= {"length": entry["width"], "origin": entry["origin"]}
            encoders.append(encoder | {"node_type": literal_eval(key)})
    encoders.sort(key=lambda encoder: encoder["node_type"])
    node_types = sorted((encoder["node_type"] for encoder in encoders), key=len, reverse=True)
    for key, entry in edge_schema["tables"].items():
        if "place" in entry:  # its key is "(source, relation, target)"
            source = next(name for name in node_types if key.startswith(f"({name}, "))
            target = next(name for name in node_types if key.endswith(f", {name})"))
            tables[key] = {
                "uses": dict.fromkeys(("time_column", "edge_type_column", "weight_column"), False),
                "ends": [source, target],
                "types": {"": entry["place"]},
                "encoders": [],
                "scales": [],
                "first": 0,
            }
    return {"encoders": encoders, "edge_schema": edge_schema | {"tables": tables}}
