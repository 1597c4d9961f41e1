"""Upgrade what formats 1 to 4 recorded of a graph, and of how its tables were read."""

from typing import Any


def upgrade_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    """Upgrade the description of a graph that its stage of nodes holds."""
    metadata = dict(metadata)
    metadata["edge_schema"] = metadata.pop("scheme", None)
    return metadata
