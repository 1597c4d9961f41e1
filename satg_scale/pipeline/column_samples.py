"""Samples of the columns of a graph's nodes, edges and events, as a model's recipe encodes them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

from satg_scale.data.encoders.encode import Encoder, feature_names, full_name, width
from satg_scale.data.events.layout import EARLIER_WINDOWS
from satg_scale.graph import Dataset
from satg_scale.kernels.scaling import ByColumn, origin_shift
from satg_scale.pipeline.model import Recipe
from satg_scale.pipeline.shift_rules import Moments
from satg_scale.store import Table

_SAMPLE_CHUNKS, _SAMPLE_VALUES = 16, 2**18  # So many values are kept of each chunk.
_FEWEST_ROWS = 256
_FEWEST_KNOWN = 30  # So many of the model's nodes show whether a category is spelt as it was.


@dataclass(frozen=True)
class Column:
    """A sample of one column's features, beside what the model knows of each."""

    kind: str  # It is "node", "edge" or "history".
    name: str  # With several tables, it starts with the table's name.
    encoder: Encoder
    features: list[str]
    trained: list[Moments | None]
    suspect: np.ndarray  # This is a mask of the features that may have changed.
    values: np.ndarray
    blanks: int = 0  # So many further cells of the sample are left out, as they have no value.


def sample_columns(
    recipe: Recipe, dataset: Dataset, is_new: Table | None = None, since: float = -np.inf
) -> list[Column]:
    """With `is_new`, categories are those of the model's own nodes.

    Edges and events are those from the time `since`, if there are any.
    """
    return [
        *_node_columns(recipe, dataset, is_new),
        *_edge_columns(recipe, dataset, since),
        *_history_columns(recipe, dataset, since),
    ]


def chunks_across(table: Table, rows: slice) -> list[int]:
    """Return a few evenly spaced chunks of those that hold these rows."""
    if rows.start == rows.stop:
        return []
    first, last = rows.start // table.chunk_rows, (rows.stop - 1) // table.chunk_rows
    return np.unique(np.linspace(first, last, _SAMPLE_CHUNKS).astype(int)).tolist()


def rows_within(table: Table, chunk: int, rows: slice) -> slice:
    """Return the part of a chunk that lies among these rows of its table."""
    start = table.span(chunk).start
    return slice(max(rows.start - start, 0), rows.stop - start)


def _node_columns(recipe: Recipe, dataset: Dataset, is_new: Table | None) -> Iterator[Column]:
    if (table := dataset.features) is None:
        return
    before = recipe.statistics
    origin = origin_shift(before, dataset.statistics)
    suspect = _suspects(before, dataset.statistics)
    samples, first = {}, 0
    encoders = recipe.encoders
    if encoders is None:
        encoders = [{"column": "x", "type": "matrix", "missing_flag": False, "length": table.width}]
    for encoder in encoders:
        node_type = encoder.get("node_type")
        if node_type not in samples:
            samples[node_type] = _sample_nodes(table, is_new, dataset.metadata.rows_of(node_type))
        span = slice(first, first + width(encoder))
        rows, known = samples[node_type]
        values = rows[:, span] + origin[span]
        if "values" in encoder and np.count_nonzero(known) >= _FEWEST_KNOWN:
            values = values[known]  # New nodes may well bring new categories.
        moments = (before[name][span] for name in ("mean", "deviation", "density"))
        yield Column(
            kind="node",
            name=full_name(encoder),
            encoder=encoder,
            features=recipe.features[span],
            trained=list(map(Moments, *moments)),
            suspect=suspect[span],
            values=values,
        )
        first = span.stop


def _suspects(before: ByColumn, after: ByColumn) -> np.ndarray:
    """Mark the features whose statistics have changed, so that no sample is judged for its luck."""
    was, now = np.array(before["deviation"]), np.array(after["deviation"])
    moved = origin_shift(before, after) + after["mean"] - before["mean"]
    return (np.abs(moved) > was) | (now > 2 * was) | (2 * now < was)


def _sample_nodes(table: Table, is_new: Table | None, rows: slice) -> tuple[np.ndarray, np.ndarray]:
    """Return the features of some of these rows, and a mask of those that the model knows."""
    values, known = [np.empty((0, table.width), np.float32)], [np.empty(0, bool)]
    for chunk in chunks_across(table, rows):
        within = np.arange(table.size(chunk))[rows_within(table, chunk, rows)]
        within = _thinned(within, table.width)
        values.append(table.read(chunk)[within])
        known.append(~is_new.read(chunk)[within] if is_new else np.ones(len(within), bool))
    return np.concatenate(values), np.concatenate(known)


def _edge_columns(recipe: Recipe, dataset: Dataset, since: float) -> Iterator[Column]:
    """An edge's values are stored divided by their deviation, or by 1 if they have none."""
    if not (schema := recipe.edge_schema):
        return
    for name, fit in schema["tables"].items():
        if not fit["encoders"]:
            continue
        others = [each for each in schema["tables"].values() if each is not fit]
        scales = np.array(fit["scales"])
        own = slice(fit["first"], fit["first"] + len(scales))
        values = _sample_edges(dataset, fit, others, since)[:, own] * scales
        trained = [
            None if scale == 1 else Moments(centre * scale, scale, None)
            for centre, scale in zip(schema["centres"][own], scales, strict=True)
        ]
        prefix, first = f"{name}." if others else "", 0
        for encoder in fit["encoders"]:
            span = slice(first, first + width(encoder))
            features = [prefix + feature for feature in feature_names(encoder)]
            column = prefix + encoder["column"]
            suspect = np.ones(width(encoder), bool)
            yield Column("edge", column, encoder, features, trained[span], suspect, values[:, span])
            first = span.stop


def _history_columns(recipe: Recipe, dataset: Dataset, since: float) -> Iterator[Column]:
    """Sample one part of each table's events, less the columns that its edges carry too."""
    if not (recipe.event_schema and recipe.edge_schema and (store := dataset.events)):
        return
    for number, reference in dict(store.logs).items():
        table = store.tables[number]
        of_edges = recipe.edge_schema["tables"].get(table["name"], {"encoders": []})["encoders"]
        events = store.read(number, reference, 0)
        is_later = events.time >= since
        stored = events.values[is_later] if is_later.any() else events.values
        stored = stored[_thinned(np.arange(len(stored)), max(stored.shape[1], 1))]
        values, first = stored * table["scales"] + table["centres"], 0
        for encoder in table["encoders"]:
            span = slice(first, first + width(encoder))
            first, name = span.stop, f"{table['name']}.{encoder['column']}".lstrip(".")
            if table["name"] == EARLIER_WINDOWS or encoder["column"] in (
                e["column"] for e in of_edges
            ):
                continue
            # Rounding leaves a little of the centre in a value that was 0.
            known = values[~np.isnan(values[:, span.start]), span]
            known[np.abs(known) < 1e-5 * np.abs(table["centres"][span])] = 0
            trained = map(Moments, table["centres"][span], table["scales"][span], repeat(None))
            features = [f"{table['name']}.{each}".lstrip(".") for each in table["columns"][span]]
            suspect = np.ones(width(encoder), bool)
            # The latest outcomes are rightly blank.
            blanks = len(values) - len(known) if table["delay"] is None else 0
            yield Column("history", name, encoder, features, list(trained), suspect, known, blanks)


def _sample_edges(
    dataset: Dataset, fit: dict[str, Any], others: list[dict[str, Any]], since: float
) -> np.ndarray:
    """Return the values of some of one table's edges, which their types tell from the others'."""
    records = dataset.records
    assert records
    shared = {kind for other in others for kind in other["types"].values()}
    at_source = [2 * kind for kind in set(fit["types"].values()) - shared]
    parts, later = [np.empty((0, records.packing.columns))], []
    for chunk in chunks_across(records.keys, dataset.metadata.rows_of(fit["ends"][0])):
        edges = records.read(chunk)
        rows = np.flatnonzero(np.isin(edges.kind, at_source))
        parts.append(edges.values[_thinned(rows, records.packing.columns)])
        if since > -np.inf and len(rows := rows[edges.time[rows] >= since]):
            later.append(edges.values[_thinned(rows, records.packing.columns)])
    return np.concatenate(later or parts)


def _thinned(rows: np.ndarray, columns: int) -> np.ndarray:
    wanted = max(_SAMPLE_VALUES // columns, _FEWEST_ROWS)
    return np.random.default_rng(0).choice(rows, min(wanted, len(rows)), replace=False)
