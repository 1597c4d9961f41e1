"""A database's events as streams of packed rows, and what histories need to know of its nodes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data import streams
from satg_scale.data.base import BATCH_BYTES, ArrayFile, ArrayStream, EventStreams
from satg_scale.data.database import BLANK, TIME, Database, DataTable
from satg_scale.data.edges.schema import BLANK_TYPE
from satg_scale.data.encoders.columns import ColumnReader
from satg_scale.data.encoders.encode import width
from satg_scale.data.events.columns import flagged, with_gaps
from satg_scale.data.events.layout import Events, EventSchema, EventTable, event_words
from satg_scale.data.events.schema import own_rows
from satg_scale.data.wording import folded, listed
from satg_scale.engine import in_order
from satg_scale.errors import InputError

_LARGEST = 1e4  # This bounds a scaled value.
_FILE_BYTES = 2**26  # A task reads about so much.
_MEND = "Mend it, list it with --missing-value, or leave the column out with --exclude."


def event_streams(
    database: Database, schema: EventSchema, scratch: Path, threads: int
) -> EventStreams:
    """Encode the events now, which finds any bad cell before there is other work to lose."""
    given = {str(table.name): table for table in database.events}
    tables = []
    for number, fit in enumerate(schema["tables"]):
        batches = _packed(database, given[fit["name"]], fit, threads)
        tables.append(_set_aside(batches, scratch / f"events{number}", event_words(fit)))
    files = {}
    for name, values in _of_nodes(database).items():
        files[name] = ArrayFile(scratch / f"nodes-{name}.npy", values.dtype, values.shape[1:])
        np.save(files[name].path, values)
    return EventStreams(tables, [given[fit["name"]].rows for fit in schema["tables"]], files)


def _set_aside(batches: Iterator[np.ndarray], stem: Path, words: int) -> list[ArrayStream]:
    found: list[ArrayStream] = []
    for first in batches:
        path = stem.with_suffix(f".{len(found)}.bin")
        with path.open("wb") as file:
            file.write(first.data)
            while file.tell() < _FILE_BYTES and (batch := next(batches, None)) is not None:
                file.write(batch.data)
        found.append(partial(streams.stored_records, path, words))
    return found


def _packed(
    database: Database, table: DataTable, fit: EventTable, threads: int
) -> Iterator[np.ndarray]:
    by_name = {folded(column.name): column for column in table.columns}
    if absent := [e["column"] for e in fit["encoders"] if folded(e["column"]) not in by_name]:
        raise InputError(
            f"{table.where} lacks columns that the model was trained on: {listed(absent)}. Add "
            "them; their cells may be blank."
        )
    encoders = {by_name[folded(each["column"])]: flagged(each) for each in fit["encoders"]}
    stops = np.cumsum([width(encoder) for encoder in encoders.values()])
    centres, scales = (np.array(fit[name], np.float32) for name in ("centres", "scales"))

    def pack(rows: tuple[pa.RecordBatch, np.ndarray]) -> np.ndarray:
        batch, encoded = rows
        words = np.empty((len(batch), event_words(fit)), np.int32)
        events = Events.of(words, len(table.references))
        events.time[:] = batch[TIME].to_numpy() + 0 if table.timed else -np.inf
        events.kind[:] = _kinds(table, fit, batch)
        for place, (key, name) in enumerate(table.references.items()):
            events.references[:, place] = _among_all(batch[key], database.rows_of(name))
        if encoders:
            blocks = map(with_gaps, fit["encoders"], np.split(encoded, stops[:-1], axis=1))
            scaled = (np.hstack(list(blocks)) - centres) / scales
            events.values[:] = scaled.clip(-_LARGEST, _LARGEST) + 0  # This turns -0.0 into 0.0.
        return words

    keys = [*table.references, TIME, *(column.key for column in table.columns)]
    most_rows = BATCH_BYTES // (4 * event_words(fit))
    batches = ColumnReader(table).encoded(keys, most_rows, encoders, _MEND, threads)
    return in_order(pack, batches, threads)


def _among_all(cells: pa.Array, rows: range) -> np.ndarray:
    within = cells.to_numpy()
    return np.where(within == BLANK, BLANK, within + rows.start)


def _kinds(table: DataTable, fit: EventTable, batch: pa.RecordBatch) -> np.ndarray | int:
    for column in table.having("edge type"):
        places = pc.index_in(batch[column.key].fill_null(BLANK_TYPE), pa.array(fit["types"]))
        return places.fill_null(len(fit["types"])).to_numpy()
    return 0


def _of_nodes(database: Database) -> dict[str, np.ndarray]:
    """Return, for every node: when it came to be, what it refers to, and whether it is active."""
    arrays, labelled = (
        {},
        database.rows_of(database.labelled_type) if database.labelled_type else None,
    )
    if any(table.row_times is not None for table in database.node_tables):
        arrays["times"] = np.concatenate(
            [
                np.full(table.rows, -np.inf) if table.row_times is None else table.row_times
                for table in database.node_tables
            ]
        )
    if labelled and (table := own_rows(database)):
        *keys, own = table.references
        arrays["parents"] = np.full((database.nodes, len(keys)), BLANK, np.int32)
        for batch in table.read(*table.references):
            for place, key in enumerate(keys):
                parents = _among_all(batch[key], database.rows_of(table.references[key]))
                arrays["parents"][_among_all(batch[own], labelled), place] = parents
    if labelled and database.active is not None:
        arrays["active"] = np.zeros(database.nodes, bool)
        arrays["active"][labelled.start : labelled.stop] = database.active
    return arrays
