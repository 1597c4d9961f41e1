"""Dated labels as a table of events, so that histories read them as they read any outcome."""

from collections.abc import Callable
from functools import partial

import numpy as np

from satg_scale.data.edges.records import EdgeSchema, label_delay
from satg_scale.data.events.layout import Events, EventTable, Reference, event_words
from satg_scale.engine import Workspace
from satg_scale.graph.events import EventStore
from satg_scale.graph.visible_labels import LabelHistory
from satg_scale.store import files

LABEL_EVENTS = "label-events"  # This names their stage.


def label_table(edge_schema: EdgeSchema, node_type: str | None, columns: list[str]) -> EventTable:
    reference = Reference(column="", table=node_type, pace=edge_schema["windows"][0], windows=[])
    return EventTable(
        name="",
        references=[reference],
        ordered=True,
        dated=True,
        delay=label_delay(edge_schema),
        types=[""],
        encoders=[],
        columns=columns,
        centres=[0.0] * len(columns),
        scales=[1.0] * len(columns),
        quantities=[],
        rows=0,
    )


def store_label_events(
    workspace: Workspace,
    table: EventTable,
    labels: LabelHistory,
    vectors: Callable[[np.ndarray], np.ndarray],
    parts: int,
) -> EventStore:
    """Of two labels for one node and time, the later row counts."""
    labels = labels.where(np.lexsort((labels.times, labels.nodes, labels.nodes % parts)))
    is_last = (np.diff(labels.nodes, append=-1) != 0) | (np.diff(labels.times, append=0) != 0)
    labels = labels.where(is_last)
    recipe = [[files.checksum(column.tobytes()) for column in labels], repr(vectors), parts]
    with workspace.stage(LABEL_EVENTS, "visible labels", recipe=recipe) as stage:
        store = EventStore(stage.folder, [table], parts)
        starts = np.searchsorted(labels.nodes % parts, np.arange(parts + 1))
        pack = partial(_packed, table, labels, vectors)
        stage.put(store.stored(0, 0), lambda part: pack(slice(starts[part], starts[part + 1])))
    return store


def _packed(
    table: EventTable,
    labels: LabelHistory,
    vectors: Callable[[np.ndarray], np.ndarray],
    rows: slice,
) -> np.ndarray:
    nodes, times, codes, values = (column[rows] for column in labels)
    words = np.zeros((len(nodes), event_words(table)), np.int32)
    events = Events.of(words, 1)
    events.time[:], events.references[:, 0] = times, nodes
    events.values[:] = vectors(values if values.shape[1] else codes)
    return words.ravel()
