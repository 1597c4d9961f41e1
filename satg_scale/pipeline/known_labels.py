"""The labels that a model keeps, and those that a later graph's tokens see."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.data.base import Labels
from satg_scale.data.times import is_known, show_time
from satg_scale.engine import Workspace
from satg_scale.errors import InputError
from satg_scale.graph import Dataset, LabelHistory, Split, VisibleLabels
from satg_scale.graph.visible_labels import store_visible_labels
from satg_scale.pipeline.model_folder import Model
from satg_scale.pipeline.prepared import KNOWN_LABELS, Prepared, history_of
from satg_scale.settings import Settings, TableOptions
from satg_scale.store import Table, stored

_HISTORY = ("history-nodes", "history-times", "history-codes", "history-values")


def to_keep(workspace: Workspace, prepared: Prepared, split: Split) -> list[dict[str, Table]]:
    """Tables with a row for each node; and where labels have times, those of all its cases."""
    dataset, known, history = prepared.dataset, split.training, {}
    if timeline := dataset.timeline:
        known = store_visible_labels(
            workspace, KNOWN_LABELS, dataset.graph.keys, history_of(dataset).latest()
        )
        tables = timeline.nodes, timeline.times, dataset.labels, dataset.values
        history = {name: table for name, table in zip(_HISTORY, tables, strict=True) if table}
    nodes = {"keys": dataset.graph.keys, "labels": known.codes, "encodings": prepared.encodings}
    nodes["values"] = None if timeline else known.values
    return [{name: table for name, table in nodes.items() if table}, history]


def later_labels(
    workspace: Workspace,
    model: Model,
    dataset: Dataset,
    known: dict[str, Table],
    given: Any,
    settings: Settings,
) -> tuple[VisibleLabels | LabelHistory, list[str]]:
    """The model's own, under those `given` in a table; and any warnings."""
    folder, keys = stored(model.url, "known")[0], dataset.graph.keys
    origin = Table.open(known["new"].folder, "origin")  # each node's row in the model, or -1

    def saved(name: str) -> Table | None:
        return Table.open(folder, name) if f"{name}/zarr.json" in folder.checksums else None

    since, warnings = (None, []) if given is None else _read(model, dataset, given, settings)
    if dataset.metadata.timed:
        nodes, times, codes = (Table.open(folder, name) for name in _HISTORY[:3])
        history, rows = LabelHistory.stored(nodes, times, codes, saved(_HISTORY[3])), origin.load()
        now = np.full(Table.open(folder, "keys").rows, -1)
        now[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
        history = history._replace(nodes=now[history.nodes]).where(now[history.nodes] >= 0)
        return history.then(since) if since else history, warnings
    labels = VisibleLabels(known["labels"])
    if values := saved("values"):
        with workspace.stage(
            f"{KNOWN_LABELS}-2", "known labels", of=[values.digest, origin.digest]
        ) as stage:
            labels = replace(labels, values=stage.table("values", keys, values.dtype, values.width))
            stage.fill([labels.values], partial(_reordered, values, origin))  # type: ignore[list-item]
    return store_visible_labels(
        workspace, KNOWN_LABELS, keys, since.latest(), labels
    ) if since else labels, warnings


def _reordered(values: Table, origin: Table, chunks: Any, _: Any) -> Any:
    return ([values.take(np.maximum(origin.read(chunk), 0))] for chunk in chunks)


def _read(
    model: Model, dataset: Dataset, given: Any, settings: Settings
) -> tuple[LabelHistory, list[str]]:
    from satg_scale.data.tables.standalone import read_new_labels

    edge_schema, task = dataset.metadata.edge_schema, model.head.task.name
    own: Any = (
        edge_schema["labels"] if edge_schema else {}
    )  # what a TOML file said of their columns
    unset = {
        k: v for k, v in own.items() if getattr(settings.tables, k) == getattr(TableOptions, k)
    }
    options = replace(settings.tables, **unset)
    ids, labels, where, warnings = read_new_labels(given, options, task, edge_schema)
    rows = dataset.ids.search(ids)
    if len(unknown := np.flatnonzero(rows < 0)):
        examples = ", ".join(map(repr, ids.take(unknown[:3]).to_pylist()))
        report = f"{len(unknown):,} id(s) that are not nodes, such as {examples}"
        if (
            options.unknown_ids == "refuse" and not dataset.metadata.period
        ):  # or their edges came later
            raise InputError(f"{where} has {report}. Pass --unknown-ids drop to drop them.")
        warnings.append(f"{where}: dropped {report}")
    since, period = (
        LabelHistory.of(_as_trained(labels, model.recipe.classes, where), rows),
        dataset.metadata.period,
    )
    if (
        edge_schema
        and period
        and (late := (~is_known(since.times, edge_schema["delay"] or 0, period["now"])).sum())
    ):
        warnings.append(
            f"{where}: {late:,} of {len(since.times):,} labels are not used, as they are not yet "
            f"known at {show_time(period['now'], str(edge_schema['clock']))}. --as-of "
            "sets that time."
        )
    return since, warnings


def _as_trained(labels: Labels, classes: list[Any], where: str) -> Labels:
    """With the model's classes or labels, in its order."""
    if labels.task == "regress":
        return labels
    places = {
        str(name).lower() if isinstance(name, bool) else str(name): i
        for i, name in enumerate(classes)
    }
    names = [str(name).lower() if isinstance(name, bool) else str(name) for name in labels.classes]
    if unknown := [name for name in names if name not in places]:
        raise InputError(
            f"{where} has labels that the model was not trained on, such as {unknown[0]!r}. Leave "
            "those rows out, or train again."
        )
    order = [places[name] for name in names]
    if labels.values is None:
        return replace(labels, codes=np.array([*order, -1], np.int32)[labels.codes])
    values = np.zeros((len(labels.codes), len(classes)), np.float16)
    values[:, order] = labels.values
    return replace(labels, values=values)
