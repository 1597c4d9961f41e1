"""Fitting the edges' types, encoders and windows, or checking edge tables against saved ones."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.base import Period
from satg_scale.data.database import SAMPLE_HASH, SOURCE, TARGET, TIME, Batches, Database, DataTable
from satg_scale.data.duck import open_duckdb
from satg_scale.data.edges.records import (
    MAX_EDGE_COLUMNS,
    MAX_EDGE_TYPES,
    OTHER,
    EdgeSchema,
    EdgeType,
)
from satg_scale.data.encoders.cells import CellParser
from satg_scale.data.encoders.encode import Encoder, describe, encode, feature_names, width
from satg_scale.data.encoders.fit import fit_encoders
from satg_scale.data.summary import Summary
from satg_scale.data.temporal import times
from satg_scale.data.wording import listed, shown
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

BLANK_TYPE = "(blank)"
_SAMPLE = 2**18  # edges, about, that the encoders of a larger table are fitted on
_MOST_TYPE_VALUES = 10_000
_LABEL_OPTIONS = (
    *("id_column", "label_column", "label_time_column", "missing_value", "keep_class"),
    *("separator", "quotes", "text_encoding", "decimal", "date_format", "unknown_ids"),
)


def is_bare(table: DataTable) -> bool:
    """Return whether an edge table has nothing but the two ends."""
    return not (table.timed or table.columns)


def fit_edge_schema(
    database: Database, period: Period | None, scratch: Path, memory: int, summary: Summary
) -> EdgeSchema | None:
    """Fit on the edges from before validation begins. Their order plays no part."""
    tables, clock = database.edge_tables, database.clock
    if not (database.typed or clock) and is_bare(tables[0]):
        return None
    before = period["fitted"] if period else math.inf
    types, places = _fit_types(tables, before, summary)
    edge_schema = EdgeSchema(
        types=types,
        columns=[],
        centres=[],
        weighted=any(table.having("weight") for table in tables),
        clock=clock,
        windows=times.windows_for(_duration(tables, before), clock) if clock else [],
        delay=None,
        delay_stated=False,
        span=[period["first"], period["now"]] if period else None,
        whole_days=times.WHOLE_DAYS,
        intervals=period.get("intervals", {}) if period else {},
        tables={},
        labels={},
    )
    for table in tables:
        encoders, scales, centres = _fit_columns(table, before, scratch, memory, summary)
        edge_schema["tables"][str(table.name)] = {
            "uses": _uses(table),
            "ends": _ends(table),
            "types": places[table.name],
            "encoders": encoders,
            "scales": scales,
            "first": len(edge_schema["columns"]),
        }
        prefix = f"{table.name}." if len(tables) > 1 else ""
        for encoder in encoders:
            edge_schema["columns"] += [prefix + name for name in feature_names(encoder)]
            summary.note(f"Edge column {shown(prefix + encoder['column'])}: {describe(encoder)}")
        edge_schema["centres"] += centres
    if len(edge_schema["columns"]) > MAX_EDGE_COLUMNS:
        raise InputError(
            f"The edge columns make {len(edge_schema['columns']):,} values, and the limit is "
            f"{MAX_EDGE_COLUMNS}. A category makes one for each of its values: leave one out, or "
            "merge rare values."
        )
    if labels := database.labels:
        for name in _LABEL_OPTIONS:
            if getattr(labels.options, name) != getattr(TableOptions, name):
                edge_schema["labels"][name] = getattr(labels.options, name)
        if labels.timed and clock and period:
            delay = labels.options.label_delay
            edge_schema["delay"] = times.parse_length(delay or "0", clock, period["now"])
            edge_schema["delay_stated"] = delay is not None
    return edge_schema


def check_edges(database: Database, saved: EdgeSchema | None) -> None:
    """Refuse edge tables unlike those that a model was trained on."""
    tables = database.edge_tables
    if saved is None:
        if database.typed or not is_bare(tables[0]):
            raise InputError(
                "The model was trained on edges without types, weights, times or columns. Give it "
                "one table of edges, and leave out the options that name such columns."
            )
        return
    given, known = {str(table.name) for table in tables}, set(saved["tables"])
    if given != known and not database.numbered:  # PyG and OGB hold only the types that occur
        raise InputError(
            f"The model was trained on the edge tables {listed(sorted(known))}, and these are "
            f"{listed(sorted(given))}. Give it tables of the same names, even if some are empty."
        )
    for table in tables:
        if table.name in known:
            _check_table(table, saved["tables"][str(table.name)])
    if database.clock and database.clock != saved["clock"]:
        raise InputError(
            f"The edges' times are {times.CLOCKS[database.clock]}, and the model was trained on "
            f"{times.CLOCKS[str(saved['clock'])]}. Write them as they were then."
        )


def _check_table(table: DataTable, saved: dict[str, Any]) -> None:
    if _ends(table) != saved["ends"]:
        raise InputError(
            f"{table.where}: the model was trained with the source and target types "
            f"{listed(saved['ends'])} for this table. Name them in the same way."
        )
    for option, used in _uses(table).items():
        if used != saved["uses"][option]:
            raise InputError(
                f"{table.where}: the model was trained {'without' if used else 'with'} "
                f"{shown(option)} for this table. Read it in the same way."
            )


def _ends(table: DataTable) -> list[str | None]:
    return [table.references[SOURCE], table.references[TARGET]]


def _uses(table: DataTable) -> dict[str, bool]:
    return {
        "time_column": table.timed,
        "edge_type_column": bool(table.having("edge type")),
        "weight_column": bool(table.having("weight")),
    }


def early_rows(table: DataTable, before: float, *keys: str) -> Batches:
    """Yield the edges from strictly before a time. A table without times is kept whole."""
    for batch in table.read(TIME, *keys):
        yield batch.filter(pc.less(batch[TIME], before)) if table.timed else batch


def count_rows(table: DataTable, before: float) -> int:
    return sum(map(len, early_rows(table, before))) if table.timed else table.rows


def _duration(tables: list[DataTable], before: float) -> float:
    batches = (batch for table in tables if table.timed for batch in early_rows(table, before))
    ends = [end for b in batches if len(b) for end in pc.min_max(b[TIME]).as_py().values()]
    return max(ends) - min(ends) if ends else 0


def type_sizes(table: DataTable, before: float) -> dict[str, int]:
    """Count the edges by the value of their type column, which is empty where there is none."""
    if not table.having("edge type"):
        return {"": count_rows(table, before)}
    [column] = table.having("edge type")
    sizes: Counter[str] = Counter()
    for batch in early_rows(table, before, column.key):
        values, counts = pc.value_counts(batch[column.key].fill_null(BLANK_TYPE)).flatten()
        sizes.update(dict(zip(values.to_pylist(), counts.to_pylist(), strict=True)))
        if len(sizes) > _MOST_TYPE_VALUES:
            raise InputError(
                f"{table.where}: {shown(column.name)} has over {_MOST_TYPE_VALUES:,} values, "
                "the limit for edge types. Check --edge-type-column."
            )
    return dict(sorted(sizes.items())) or {BLANK_TYPE: 0}


def _fit_types(
    tables: list[DataTable], before: float, summary: Summary
) -> tuple[list[EdgeType], dict[str | None, dict[str, int]]]:
    """Return the types that get a relation, and for each table the place of each type value.

    The commonest come first. Where there are too many, the rarest share the last place.
    """
    found = []
    for table in tables:
        for value, size in type_sizes(table, before).items():
            prefix = table.relation or table.name if len(tables) > 1 or not value else ""
            source, target = _ends(table)
            kind = EdgeType(name=f"{prefix} {value}".strip(), source=source, target=target)
            found.append((size, kind, table.name, value))
    found.sort(key=lambda each: (-each[0], each[1]["name"]))

    places: dict[str | None, dict[str, int]] = {table.name: {} for table in tables}
    for place, (_, _, name, value) in enumerate(found):
        places[name][value] = min(place, MAX_EDGE_TYPES - 1)
    types = [kind for _, kind, _, _ in found] or [EdgeType(name="", source=None, target=None)]
    sharing = ""
    if len(types) > MAX_EDGE_TYPES:
        sharing = f", which the {len(types) - MAX_EDGE_TYPES + 1:,} rarest share"
        types[MAX_EDGE_TYPES - 1 :] = [EdgeType(name=OTHER, source=None, target=None)]
    if len(types) > 1:
        summary.note(f"Edge types: {listed([kind['name'] for kind in types])}{sharing}")
    return types, places


def _fit_columns(
    table: DataTable, before: float, scratch: Path, memory: int, summary: Summary
) -> tuple[list[Encoder], list[float], list[float]]:
    """Return the encoders, what each encoded value is divided by, and its mean after that."""
    if not (columns := table.having("feature", "weight")):
        return [], [], []
    sample = sample_rows(table, before, [column.key for column in columns])

    def stream(keys: Sequence[str]) -> Batches:
        return iter(sample.to_batches())

    with open_duckdb(scratch, memory, table.where) as db:
        encoders = fit_encoders(db, replace(table, streams=[stream]), columns, summary)
    scales, centres = list[float](), list[float]()
    for column, encoder in zip(columns, encoders, strict=True):
        if "values" in encoder or width(encoder) > MAX_EDGE_COLUMNS:
            scales += [1.0] * width(encoder)
            centres += [0.0] * width(encoder)
            continue
        values = np.zeros((len(sample), width(encoder)), np.float32)
        encode(encoder, CellParser(table.options), sample[column.key].combine_chunks(), values)
        ordered = np.sort(values, axis=0).astype(np.float64)
        spread = np.where(ordered[0] < ordered[-1], ordered.std(axis=0), 1)
        scales += spread.tolist()
        centres += (ordered.mean(axis=0) / spread).tolist()
    return encoders, scales, centres


def sample_rows(table: DataTable, before: float, keys: list[str]) -> pa.Table:
    if not (rows := count_rows(table, before)):
        raise InputError(
            f"{table.where} has no edge to fit its columns on. With times, those are the edges "
            "from before validation begins: check --split and --as-of."
        )
    one_in = max(rows // _SAMPLE, 1)
    batches = early_rows(table, before, SAMPLE_HASH, *keys)
    sample = pa.Table.from_batches(
        b.filter(b[SAMPLE_HASH].to_numpy() % one_in == 0) for b in batches
    )
    if len(sample):
        return sample
    # No edge was drawn, so the table repeats a few: take each of them once.
    batches = early_rows(table, before, SAMPLE_HASH, *keys)
    return _distinct_draws(pa.Table.from_batches(map(_distinct_draws, batches)))


def _distinct_draws(rows: Any) -> Any:
    return rows.take(np.unique(rows[SAMPLE_HASH].to_numpy(), return_index=True)[1])
