"""The labels that an inference graph's tokens see: the model's own, and any that are new."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.data.edges.records import EdgeSchema, label_delay
from satg_scale.data.events.layout import takes_dated_labels
from satg_scale.data.temporal.times import is_far, is_known, show_time
from satg_scale.engine import Budget, Workspace
from satg_scale.errors import InputError
from satg_scale.graph import Dataset, LabelHistory, VisibleLabels
from satg_scale.graph.visible_labels import store_visible_labels
from satg_scale.pipeline.model import Model
from satg_scale.pipeline.nodes.sequences import VISIBLE_LABELS
from satg_scale.pipeline.saved_nodes import SavedNodes
from satg_scale.settings import Settings, TableOptions
from satg_scale.store import Table

HISTORY_TABLES = ("history-nodes", "history-times", "history-codes", "history-values")


def inference_labels(
    workspace: Workspace,
    model: Model,
    dataset: Dataset,
    saved: SavedNodes,
    table: Any,
    settings: Settings,
) -> tuple[VisibleLabels | LabelHistory | None, list[str]]:
    """Return the model's labels, overridden by those in any new `table`, and any warnings."""
    if dataset.metadata.timed and not takes_dated_labels(dataset.metadata.event_schema):
        if table is not None:
            raise InputError(
                "This model takes its earlier labels from the tables themselves. Bring those up to "
                "date, and leave out --labels."
            )
        return None, []
    new, warnings = (None, []) if table is None else _read_new(model, dataset, table, settings)
    if dataset.metadata.timed:
        history = _saved_history(model, saved)
        return history.concatenate(new) if new else history, warnings
    keys, labels = dataset.graph.keys, VisibleLabels(saved.labels)
    if values := model.table("values"):
        recipe = [values.digest, saved.model_rows.digest]
        with workspace.stage(f"{VISIBLE_LABELS}-2", "visible labels", recipe=recipe) as stage:
            reordered = stage.table("values", keys, values.dtype, values.width)
            stage.fill([reordered], partial(_reorder, values, saved.model_rows))
        labels = VisibleLabels(saved.labels, reordered)
    if new:
        labels = store_visible_labels(workspace, VISIBLE_LABELS, keys, new.latest(), labels)
    return labels, warnings


def _saved_history(model: Model, saved: SavedNodes) -> LabelHistory:
    """Return the model's dated labels of the nodes that the inference graph still has."""
    nodes, times, codes = (Table.open(model.tables, name) for name in HISTORY_TABLES[:3])
    history = LabelHistory.stored(nodes, times, codes, model.table(HISTORY_TABLES[3]))
    model_rows = saved.model_rows.load()
    rows_now = np.full(Table.open(model.tables, "keys").rows, -1)
    rows_now[model_rows[model_rows >= 0]] = np.flatnonzero(model_rows >= 0)
    return history._replace(nodes=rows_now[history.nodes]).where(rows_now[history.nodes] >= 0)


def _reorder(
    values: Table, model_rows: Table, chunks: Sequence[int], _: Budget
) -> Iterator[list[np.ndarray]]:
    return ([values.take(np.maximum(model_rows.read(chunk), 0))] for chunk in chunks)


def _read_new(
    model: Model, dataset: Dataset, table: Any, settings: Settings
) -> tuple[LabelHistory, list[str]]:
    from satg_scale.data.readers.tables.nodes.standalone import (
        read_new_labels,  # DuckDB is slow to import.
    )

    schema, period = dataset.metadata.edge_schema, dataset.metadata.period
    from_toml: Any = schema["labels"] if schema else {}  # These name the columns, unless given.
    unset = [
        name for name in from_toml if getattr(settings.tables, name) == getattr(TableOptions, name)
    ]
    options = replace(settings.tables, **{name: from_toml[name] for name in unset})
    clock = schema["clock"] if schema and dataset.metadata.timed else None
    ids, labels, where, warnings = read_new_labels(
        table, options, model.head.task.label_format, model.recipe.classes, clock
    )
    rows = dataset.ids.search(ids)
    if len(unknown := np.flatnonzero(rows < 0)):
        examples = ", ".join(map(repr, ids.take(unknown[:3]).to_pylist()))
        problem = f"{len(unknown):,} id(s) that are not nodes, such as {examples}"
        # With times, an id may be missing only because its edges came later.
        may_come_later = period and len(unknown) < len(rows)
        if options.unknown_ids == "refuse" and not may_come_later:
            raise InputError(f"{where} has {problem}. Pass --unknown-ids drop to drop them.")
        warnings.append(f"{where}: dropped {problem}")
    history = LabelHistory.of(labels, rows)
    if schema and period and dataset.metadata.timed:
        warnings += _unused_labels(history, schema, period["now"], where)
    return history, warnings


def _unused_labels(history: LabelHistory, schema: EdgeSchema, now: float, where: str) -> list[str]:
    """Count the dated labels that are no input, and refuse times in another unit."""
    if not schema["delay_stated"]:
        return [f"{where} is not used: a model that was trained without --label-delay sees none."]
    clock, times = str(schema["clock"]), history.times
    if schema["span"] and len(times):
        typical, (first, last) = float(np.median(times)), schema["span"]
        if is_far(typical, first, last, clock) and is_far(typical, now, now, clock):
            raise InputError(
                f"{where} has times such as {show_time(typical, clock)}, and the model's ran from "
                f"{show_time(first, clock)} to {show_time(last, clock)}. Write them in that unit."
            )
    if late := np.count_nonzero(~is_known(times, label_delay(schema), now)):
        return [
            f"{where}: {late:,} of {len(times):,} labels are not used, as they are not yet known "
            f"at {show_time(now, clock)}. --as-of sets that time."
        ]
    return []
