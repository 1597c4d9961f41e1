"""The edges that a graph in memory holds, and their times."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from satg_scale.data.base import Period
from satg_scale.data.database import Database
from satg_scale.data.readers import checks
from satg_scale.data.readers.arrays import EdgeArray
from satg_scale.data.readers.tensors import convert, shape_of
from satg_scale.errors import InputError

Attributes = Mapping[str, Any]  # of a Data, or of one node or edge type of a HeteroData
_TIMES = ("edge_time", "time", "t", "timestamp")


class HeldEdges(NamedTuple):
    """What the attributes of a Data, or of one edge type, say of its edges."""

    array: EdgeArray
    ends: np.ndarray  # (2, edges)
    sides: tuple[int, ...]  # of their matrix, if they come as one
    keys: list[str | None]  # the attributes that were read
    unread: list[str]  # the others that have a value for each edge

    @classmethod
    def of(cls, attributes: Attributes, where: str, reads_times: bool) -> "HeldEdges":
        ends, sides = _edges_of(attributes, where)
        keys, times = [_edges_key(attributes)], None
        unread = other_arrays(attributes, *keys)
        of_edges = [name for name in unread if shape_of(attributes[name])[0] == ends.shape[1]]
        if reads_times and not sides:  # a matrix does not keep the order of its edges
            for key in (name for name in _TIMES if name in of_edges):
                if (times := _as_times(attributes[key], f"{where}: {key}")) is not None:
                    keys.append(key)
                    break
        unread = [name for name in of_edges if name not in keys]
        return cls(EdgeArray.held(ends, where, times), ends, sides, keys, unread)


def _as_times(given: Any, where: str) -> np.ndarray | None:
    times = convert(given)
    if times.ndim != 1 or times.dtype.kind not in "iuf":
        return None
    if not np.isfinite(times).all():
        raise InputError(f"{where} has NaN or infinity. Give each edge a time, or remove the edge.")
    return times.astype(np.float64)


def with_period(database: Database, edges: Iterable[EdgeArray]) -> Database:
    times = [each.times for each in edges if each.times is not None and each.rows]
    if not times:
        return database
    now = math.nextafter(max(each.max() for each in times), math.inf)
    period = Period(first=float(min(each.min() for each in times)), now=now, fitted=now)
    return replace(database, clock="number", period=period)


def _edges_key(attributes: Attributes) -> str | None:
    keys = ("edge_index", "adj_t", "adj")
    return next((key for key in keys if attributes.get(key) is not None), None)


def _edges_of(attributes: Attributes, where: str) -> tuple[np.ndarray, tuple[int, ...]]:
    """Return the edges as (2, edges), and the sides of their matrix if they come as one."""
    key = _edges_key(attributes)
    given = convert(attributes[key]) if key else np.empty((2, 0), np.int64)
    step = -1 if key == "adj_t" else 1
    if not isinstance(given, np.ndarray):
        return np.stack(given.nonzero())[::step], given.shape[::step]
    if given.dtype == object and given.shape[1:] != (2,):
        raise InputError(
            "The source is not a graph that can be read. Pass a path, a data set's name, an edge "
            "array, a SciPy matrix, a SparseTensor, or a PyG Data or HeteroData."
        )
    edges = given if checks.edge_axis(given.shape, given.dtype, where) else given.T
    return edges[::step], ()


def least_sides(edges: np.ndarray) -> list[int]:
    return [int(ends.max()) + 1 if ends.size else 0 for ends in edges]


def other_arrays(attributes: Attributes, *used: str | None) -> list[str]:
    return [name for name, value in attributes.items() if name not in used and shape_of(value)]
