"""What a view keeps of dated links: each node's latest neighbours, and the history of its links."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from satg_scale.data.edges.records import Edges
from satg_scale.graph.relation import Relation
from satg_scale.graph.relations import Relations
from satg_scale.graph.summaries import recency
from satg_scale.kernels.half import to_float16
from satg_scale.kernels.history import AGE, COUNT, histories, running_sums
from satg_scale.store import Table

LATEST = 32  # A node keeps so many of its latest neighbours.
_LASTS = (1, 4, 16)
_MOST_COLUMNS = 4  # So many of the links' own columns have a history.


class LinkHistory(NamedTuple):
    latest: Relation
    recent: Table  # It counts each node's links in the middle window.
    values: Table

    @property
    def digest(self) -> list[Any]:
        return [self.latest.digest, self.recent.digest, self.values.digest]


def history_columns(relations: Relations, edge_type: int) -> slice:
    """Return those of the edges' columns that a link of this type has, or the first few."""
    assert relations.edge_schema
    tables = relations.edge_schema["tables"].values()
    table = next(table for table in tables if edge_type in table["types"].values())
    return slice(table["first"], table["first"] + min(len(table["scales"]), _MOST_COLUMNS))


def history_width(relations: Relations, columns: slice) -> int:
    return (len(_LASTS) + len(relations.windows) + 1) * (2 + columns.stop - columns.start)


def history_arrays(
    edges: Edges, nodes: int, relations: Relations, columns: slice, now: float
) -> Iterator[np.ndarray]:
    """Yield a chunk's `LinkHistory` from its visible links, whose rows count from 0."""
    order = np.lexsort((edges.time, edges.row))
    rows, others = edges.row[order].astype(np.int64), edges.other[order]
    pairs, newest = np.unique((rows << 32 | others)[::-1], return_index=True)
    by_age = np.argsort(-newest)  # The nodes ascend, and each one's newest neighbour comes last.
    owners = pairs[by_age] >> 32
    is_kept = np.searchsorted(owners, owners, "right") - np.arange(len(owners)) <= LATEST
    pairs = np.sort(pairs[by_age[is_kept]])
    yield np.bincount(pairs >> 32, minlength=nodes).astype(np.int32)
    yield (pairs & 0xFFFFFFFF).astype(np.int32)

    assert relations.edge_schema
    centres = np.array(relations.edge_schema["centres"][columns], np.float32)
    values = edges.values[order, columns] - centres
    runs = running_sums(rows, edges.time[order], values, np.empty(0, np.int64))
    lasts, windows = np.array(_LASTS), np.array(relations.windows, float)
    spans, _ = histories(runs, np.arange(nodes), np.full(nodes, now), False, lasts, windows)
    yield spans[:, len(_LASTS) + 1, COUNT].astype(np.int32)
    spans[..., AGE] = np.where(spans[..., COUNT] > 0, recency(spans[..., AGE], relations), 0)
    spans[..., COUNT] = np.log1p(spans[..., COUNT]) / 2
    yield to_float16(spans.reshape(nodes, -1))
