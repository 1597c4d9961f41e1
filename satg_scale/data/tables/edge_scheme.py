"""Fitting the edges' scheme: their types, and the encoders of their columns.

It is fitted on the edges that it is given, or on a sample that their order cannot change.
"""

from typing import Any

import numpy as np
import pyarrow.parquet as pq

from satg_scale.data.records import (
    MAX_EDGE_COLUMNS,
    MAX_EDGE_TYPES,
    EdgeSchema,
    EdgeType,
    bounded_types,
    scheme_of,
)
from satg_scale.data.tables.cells import Cells
from satg_scale.data.tables.columns import Columns, chosen_types, plain_cell
from satg_scale.data.tables.duck import shown
from satg_scale.data.tables.edges import EdgeView
from satg_scale.data.tables.encoders import describe, encode, feature_names, width
from satg_scale.data.tables.features import fit_encoders
from satg_scale.data.tables.names import listed
from satg_scale.data.tables.summary import Summary
from satg_scale.errors import InputError

_SAMPLE = 2**18
MOST_TYPE_VALUES = 10_000
BLANK_TYPE = "(blank)"


def fit_scheme(tables: list[EdgeView], summary: Summary) -> EdgeSchema:
    """All but what concerns time."""
    found = [(each, value, size) for each in tables for value, size in _type_sizes(each).items()]
    types = [
        EdgeType(
            name=f"{each.table.name} {value}".strip() if tables[1:] or not value else value,
            source=each.table.source,
            target=each.table.target,
        )
        for each, value, _ in found
    ]
    kept, places = bounded_types(types, [size for *_, size in found])
    edge_schema = scheme_of(kept)
    edge_schema["weighted"] = any(each.weight is not None for each in tables)
    if types[1:]:
        shared = len(types) - MAX_EDGE_TYPES + 1
        rest = f", which the {shared:,} rarest share" if len(types) > MAX_EDGE_TYPES else ""
        summary.note(f"Edge types: {listed([each['name'] for each in kept])}{rest}")
    for table in tables:
        own = {v: place for (each, v, _), place in zip(found, places, strict=True) if each is table}
        encoders, scales, centres = _fit_columns(table)
        prefix = f"{table.table.name}." if tables[1:] else ""
        edge_schema["tables"][table.table.name] = {
            "uses": table.uses,
            "ends": [table.table.source, table.table.target],
            "types": own,
            "encoders": encoders,
            "scales": scales,
            "first": len(edge_schema["columns"]),
        }
        edge_schema["columns"] += [
            prefix + name for each in encoders for name in feature_names(each)
        ]
        edge_schema["centres"] += centres
        for each in encoders:
            summary.note(f"Edge column {shown(prefix + each['column'])}: {describe(each)}")
    if (count := len(edge_schema["columns"])) > MAX_EDGE_COLUMNS:
        raise InputError(
            f"The edge columns make {count:,} values, and the limit is {MAX_EDGE_COLUMNS}. A "
            "category makes one for each of its values: leave one out, or merge rare values."
        )
    return edge_schema


def type_sql(table: EdgeView) -> str:
    return (
        "''" if table.kind is None else f"coalesce({table.view.text(table.kind)}, '{BLANK_TYPE}')"
    )


def _type_sizes(table: EdgeView) -> dict[str, int]:
    view = table.view
    if table.kind is None:
        return {"": view.db.count(view.sql)}
    sizes = view.db.run(
        f"SELECT {type_sql(table)} AS kind, count(*) FROM {view.sql} GROUP BY kind ORDER BY kind "
        f"LIMIT {MOST_TYPE_VALUES + 1}"
    )
    if len(sizes) > MOST_TYPE_VALUES:
        raise InputError(
            f"{view.name}: {shown(view.names[table.kind])} has over {MOST_TYPE_VALUES:,} values, "
            "the limit for edge types. Check --edge-type-column."
        )
    return dict(sizes) or {BLANK_TYPE: 0}


def _fit_columns(table: EdgeView) -> tuple[list[dict[str, Any]], list[float], list[float]]:
    """The encoders; what each encoded value is divided by; and its mean after that."""
    view, options = table.view, table.table.options
    if not table.columns:
        return [], [], []
    if not (rows := view.db.count(view.sql)):
        raise InputError(
            f"{view.name} has no edge to fit its columns on. With times, those are the edges from "
            "before validation begins: check --split and --as-of."
        )
    source, target = (each.key for each in table.ends)
    cells = ", ".join(plain_cell(view, column) for column in table.columns)
    drawn = ", ".join([source, target, *(f"c{column}" for column in table.columns)])
    sampled = f" WHERE hash({drawn}) % {rows // _SAMPLE} = 0" if rows >= 2 * _SAMPLE else ""
    path = view.db.folder / "edge-sample.parquet"
    if not view.db.save(f"SELECT {source} AS id, {cells} FROM {view.sql}{sampled}", path):
        view.db.save(f"SELECT DISTINCT {source} AS id, {cells} FROM {view.sql}", path)
    columns, reading = Columns(view, pq.ParquetFile(path)), Cells(view.db, options)
    stated = chosen_types(view, options) | (
        {} if table.weight is None else {table.weight: "number"}
    )
    encoders = fit_encoders(reading, columns, {i: stated.get(i) for i in table.columns})
    scales, centres = list[float](), list[float]()
    for column, encoder in zip(table.columns, encoders, strict=True):
        if encoder["type"] == "category" or width(encoder) > MAX_EDGE_COLUMNS:
            scales, centres = scales + [1.0] * width(encoder), centres + [0.0] * width(encoder)
            continue
        values = np.zeros((columns.file.metadata.num_rows, width(encoder)), np.float32)
        encode(encoder, reading, columns.file.read([f"c{column}"])[0].combine_chunks(), values)
        ordered = np.sort(values, axis=0).astype(np.float64)
        spread = np.where(ordered[0] < ordered[-1], ordered.std(axis=0), 1)
        scales += spread.tolist()
        centres += (ordered.mean(axis=0) / spread).tolist()
    return encoders, scales, centres
