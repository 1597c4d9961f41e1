"""The checks that every numbered source applies. `where` names the input in their messages."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from satg_scale.errors import InputError
from satg_scale.sources.base import MAX_CLASSES, MAX_FEATURES, MAX_NODES, UNLABELLED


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
    """The node count of an adjacency matrix."""
    sides = tuple(map(int, shape))
    if len(sides) != 2 or sides[0] != sides[1]:
        raise InputError(
            f"{where} has shape {sides}, but an adjacency matrix is square. "
            "Number all nodes in one range, and give it a row and a column for each."
        )
    return node_count(sides[0], where)


def edge_axis(shape: tuple[int, ...], dtype: np.dtype, where: str) -> int:
    """The axis along which an array lists its edges. A 2 by 2 array is read as (2, edges)."""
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


def rows_within(rows: np.ndarray, nodes: int, where: str) -> np.ndarray:
    """Row numbers as int64, once it is sure that each is a node."""
    if rows.size and (rows.min() < 0 or rows.max() >= nodes):
        raise InputError(
            f"{where} names nodes that do not exist, such as "
            f"{examples(rows[(rows < 0) | (rows >= nodes)])}. "
            f"The graph has {nodes:,} nodes: number them from 0 to {nodes - 1}."
        )
    return rows.astype(np.int64, copy=False)


def counted(batches: Iterable[np.ndarray], declared: int, where: str) -> Iterator[np.ndarray]:
    """The same batches, provided that they hold exactly the declared number of rows."""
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


def feature_names(shape: tuple[int, ...], dtype: np.dtype, nodes: int, where: str) -> list[str]:
    """Names for the columns of a feature matrix."""
    if len(shape) != 2 or shape[0] != nodes:
        raise InputError(
            f"{where} has shape {shape}, but the graph has {nodes:,} nodes. "
            "Give a matrix with one row for each node."
        )
    if dtype.kind not in "biuf":
        raise InputError(f"{where} holds {dtype} values. Convert the features to real numbers.")
    if shape[1] > MAX_FEATURES:
        raise InputError(
            f"{where} has {shape[1]:,} columns and the limit is {MAX_FEATURES:,}. "
            "Drop or project some."
        )
    return [f"x{column}" for column in range(shape[1])]


def one_label_a_node(shape: tuple[int, ...], nodes: int, where: str) -> None:
    if len(shape) > 1 and shape[0] == nodes and shape[1:] != (1,):
        raise InputError(
            f"{where} is a label matrix of shape {shape}: multi-label and multi-task data are "
            "not supported. Give one column, or its argmax if the rows are one-hot."
        )
    if shape not in ((nodes,), (nodes, 1)):
        raise InputError(
            f"{where} has shape {shape}, but the graph has {nodes:,} nodes. "
            "Give one label for each node, with -1 or NaN where it is unknown."
        )


def class_codes(labels: np.ndarray | None, nodes: int, where: str) -> tuple[np.ndarray, list[Any]]:
    """Each node's index into the sorted classes. NaN, None, -1 and empty text are unlabelled."""
    codes = np.full(nodes, UNLABELLED, np.int32)
    if labels is None:
        return codes, []
    one_label_a_node(labels.shape, nodes, where)
    values, known = _known_labels(labels.reshape(nodes), where)
    classes = np.unique(values)
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{where} has {len(classes):,} distinct labels and the limit is {MAX_CLASSES:,}. "
            "Check that they are classes, not ids or amounts."
        )
    codes[known] = np.searchsorted(classes, values)
    return codes, [int(c) for c in classes] if classes.dtype.kind == "f" else classes.tolist()


def _known_labels(labels: np.ndarray, where: str) -> tuple[np.ndarray, np.ndarray]:
    """The labels that are not missing, and a mask of whose they are."""
    known = np.ones(len(labels), bool)
    if labels.dtype.kind in "OST":
        labels, known = _without_nulls(labels, where)
    if labels.dtype.kind not in "biufU":
        raise InputError(f"{where} holds {labels.dtype} values. Give whole numbers or text.")
    given = labels != "" if labels.dtype.kind == "U" else (labels != -1) & ~np.isnan(labels)
    known[known.copy()] = given
    values = labels[given]
    if values.dtype.kind == "f" and (odd := np.isinf(values) | (values != values.round())).any():
        raise InputError(
            f"{where} holds values such as {examples(values[odd])}, which are not classes: "
            "regression is not supported. Give whole numbers or text."
        )
    return values, known


def _without_nulls(labels: np.ndarray, where: str) -> tuple[np.ndarray, np.ndarray]:
    """Python objects as an array of one type, less None and NaN, and a mask of those kept."""
    try:
        column = pa.array(labels, from_pandas=True)
        kept = column.drop_null()
        if kept.type in (pa.string(), pa.binary(), pa.null()):
            values = kept.cast(pa.string()).to_numpy(zero_copy_only=False).astype(str)
        else:
            values = kept.to_numpy(zero_copy_only=False)
    except pa.ArrowException as error:
        raise InputError(
            f"{where} cannot be read as labels ({error}). Give all whole numbers or all text."
        ) from error
    return values, column.is_valid().to_numpy(zero_copy_only=False)


def examples(values: np.ndarray) -> str:
    return ", ".join(map(str, np.unique(values[:100])[:5]))
