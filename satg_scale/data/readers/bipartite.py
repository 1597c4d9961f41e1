"""A matrix that is not square joins two types of node: those of its rows and of its columns."""

from collections.abc import Sequence

import numpy as np

from satg_scale.data.base import Schema
from satg_scale.data.database import Database
from satg_scale.data.readers import checks
from satg_scale.data.readers.arrays import (
    EdgeArray,
    NodeArray,
    label_table,
    mask_tables,
    node_table,
)
from satg_scale.data.summary import Summary
from satg_scale.settings import Settings

_TYPES = "left", "right"  # as those of a bipartite file are called


def is_bipartite(sides: Sequence[int], settings: Settings, saved: Schema | None) -> bool:
    """A model reads every matrix as it read its own, even one that has grown to be square."""
    if len(sides) != 2:
        return False
    if saved:
        return saved.edge_schema is not None and saved.edge_schema["types"][0]["source"] == "left"
    choice = settings.tables.bipartite
    return choice == "yes" or (choice == "auto" and sides[0] != sides[1])


def bipartite_database(
    name: str,
    edges: EdgeArray,
    sides: Sequence[int],
    features: NodeArray | None,
    labels: NodeArray | None,
    masks: Sequence[np.ndarray | None],
    summary: Summary,
) -> Database:
    """Features and labels are those of the rows, unless they are as many as the columns."""
    counts = {
        node_type: checks.node_count(side, edges.where)
        for node_type, side in zip(_TYPES, sides, strict=True)
    }

    def type_of(array: NodeArray | None) -> str:
        return "right" if array and array.shape[:1] == (sides[1],) != (sides[0],) else "left"

    summary.note(
        f"The matrix joins two types of node: its {sides[0]:,} rows are 'left', and its "
        f"{sides[1]:,} columns are 'right'"
    )
    nodes = [
        node_table(count, features if node_type == type_of(features) else None, node_type)
        for node_type, count in counts.items()
    ]
    labelled = type_of(labels)
    return Database(
        name=name,
        tables=[*nodes, edges.table("", *_TYPES)],
        labels=labels and label_table(labels, counts[labelled], labelled),
        splits=mask_tables(masks, counts[labelled], edges.where, labelled) if labels else [],
        summary=summary,
        binary=True,
    )
