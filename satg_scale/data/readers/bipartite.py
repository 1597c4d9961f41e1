"""Arrays that join two types of node: a matrix that is not square, or ends that share no node."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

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
        return _has_two_types(saved)
    choice = settings.tables.bipartite
    return choice == "yes" or (choice == "auto" and sides[0] != sides[1])


def has_distinct_ends(ends: np.ndarray, settings: Settings, saved: Schema | None) -> bool:
    """Return whether links lead from users to items, though the two are numbered in one range."""
    if saved:
        return _has_two_types(saved)
    if settings.train.task != "link" or settings.tables.bipartite == "no" or not ends.size:
        return False
    return not np.isin(ends[1], ends[0]).any()


def _has_two_types(saved: Schema) -> bool:
    return saved.edge_schema is not None and saved.edge_schema["types"][0]["source"] == _TYPES[0]


def database_of_ends(
    ends: np.ndarray, edges: EdgeArray, features: Any, summary: Summary
) -> Database:
    """Make a type of each end's nodes. They keep their numbers, as ids."""
    nodes, rows = [], []
    for node_type, numbers in zip(_TYPES, ends, strict=True):
        ids, places = np.unique(numbers, return_inverse=True)
        matrix = None if features is None else NodeArray.held(features[ids], "The feature matrix")
        table = node_table(len(ids), matrix, node_type)
        nodes.append(replace(table, ids=partial(_id_cells, ids), listed=False))
        rows.append(places)
    summary.note(
        f"The edges join two types of node: their {nodes[0].rows:,} sources are 'left', and their "
        f"{nodes[1].rows:,} targets are 'right'. For one type, pass --bipartite no"
    )
    table = EdgeArray.held(np.stack(rows), edges.where, edges.times).table("", *_TYPES)
    return Database(name="graph", tables=[*nodes, table], summary=summary, binary=True)


def _id_cells(ids: np.ndarray) -> Iterator[pa.Array]:
    yield pa.array(ids, pa.int64())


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
        labels=label_table(labels, counts[labelled], labelled) if labels else None,
        splits=mask_tables(masks, counts[labelled], edges.where, labelled) if labels else [],
        summary=summary,
        binary=True,
    )
