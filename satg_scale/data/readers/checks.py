"""The checks that every reader of numbered nodes applies. `where` names the input."""

from collections.abc import Iterable, Iterator

import numpy as np

from satg_scale.data.base import MAX_NODES
from satg_scale.errors import InputError


def node_count(nodes: int, where: str) -> int:
    if nodes < 1:
        raise InputError(f"{where} has no nodes. Give a graph with at least one.")
    if nodes > MAX_NODES:
        raise InputError(
            f"{where} has {nodes:,} nodes and the limit is {MAX_NODES:,}. If its numbers are ids "
            "rather than rows, save the edges as a table and use --edges."
        )
    return int(nodes)


def square(shape: Iterable[int], where: str) -> int:
    """Return the node count of an adjacency matrix."""
    sides = tuple(map(int, shape))
    if len(sides) != 2 or sides[0] != sides[1]:
        raise InputError(
            f"{where} has shape {sides}, but an adjacency matrix is square. "
            "Number all nodes in one range, and give it a row and a column for each."
        )
    return node_count(sides[0], where)


def edge_axis(shape: tuple[int, ...], dtype: np.dtype, where: str) -> int:
    """Return the axis along which an array lists its edges. 2 by 2 is read as (2, edges)."""
    if len(shape) != 2 or 2 not in shape:
        raise InputError(
            f"{where} has shape {shape}. Give edges as (2, edges) or (edges, 2), "
            "or an adjacency matrix as a SciPy sparse matrix."
        )
    if dtype.kind not in "iu" and 0 not in shape:
        raise InputError(
            f"{where} holds {dtype} values, but endpoints are row numbers. Convert them to "
            "integers, or save edges between named nodes as a table and use --edges."
        )
    return 1 if shape[0] == 2 else 0


def rows_within(rows: np.ndarray, nodes: int, where: str, kind: str | None = None) -> np.ndarray:
    """Return row numbers as int64, once it is sure that each is a node, or one of this `kind`."""
    if rows.size and (rows.min() < 0 or rows.max() >= nodes):
        holder = "The graph" if kind is None else f"The type {kind!r}"
        raise InputError(
            f"{where} names nodes that do not exist, such as "
            f"{_examples(rows[(rows < 0) | (rows >= nodes)])}. "
            f"{holder} has {nodes:,} nodes: number them from 0 to {nodes - 1}."
        )
    return rows.astype(np.int64, copy=False)


def counted(batches: Iterable[np.ndarray], declared: int, where: str) -> Iterator[np.ndarray]:
    """Yield the same batches, provided that they hold exactly the declared number of rows."""
    seen = 0
    for batch in batches:
        seen += len(batch)
        if seen <= declared:
            yield batch
    if seen != declared:
        raise InputError(
            f"{where} has {seen:,} rows where {declared:,} are declared. "
            "Download or export the graph again, so that its files agree."
        )


def _examples(values: np.ndarray) -> str:
    return ", ".join(map(str, np.unique(values[:100])[:5]))
