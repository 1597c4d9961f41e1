"""Completing the nodes' sequences with the tokens of the visible labels."""

from dataclasses import replace
from itertools import filterfalse
from typing import Any

import numpy as np

from satg_scale.data.edges.records import label_delay
from satg_scale.data.events.layout import takes_dated_labels
from satg_scale.engine import Workspace
from satg_scale.graph import Dataset, Examples, LabelHistory, VisibleLabels
from satg_scale.graph.label_events import label_table, store_label_events
from satg_scale.graph.timeline import snapshot_cutoffs
from satg_scale.graph.visible_labels import store_visible_labels
from satg_scale.pipeline.examples import Inference
from satg_scale.pipeline.model import Model
from satg_scale.pipeline.nodes.smoothing import sequences_for
from satg_scale.pipeline.prepared import Prepared, each_view
from satg_scale.pipeline.stored_run import StoredRun
from satg_scale.settings import Settings
from satg_scale.store import files
from satg_scale.tokens import Layout
from satg_scale.tokens.compute import belongs_to_run, compute_tokens, is_by_example
from satg_scale.tokens.sequences import NodeSequences
from satg_scale.tokens.unreached import Unreached

VISIBLE_LABELS = "known-labels"  # This names their stage.


def complete_sequences(
    workspace: Workspace,
    prepared: Prepared,
    task: Any,
    labels: VisibleLabels | LabelHistory | None,
    model: Model | None = None,
) -> NodeSequences:
    """Add the tokens that depend on the split. A snapshot sees the history up to its own time."""
    dataset, examples = prepared.dataset, _store_examples(workspace, prepared)
    of_run = list(filter(belongs_to_run, prepared.groups))
    groups = list(filterfalse(is_by_example, of_run))
    snapshots, learned = {}, model.tables if model else None
    for number, inputs, quiet in each_view(workspace, prepared.views, "label snapshots"):
        visible = labels
        if isinstance(visible, LabelHistory) and not _has_label_snapshots(prepared):
            visible = None
        elif isinstance(visible, LabelHistory):
            assert dataset.metadata.edge_schema is not None
            latest = visible.latest(label_delay(dataset.metadata.edge_schema), inputs.view.now)
            name = VISIBLE_LABELS + inputs.view.tag
            visible = store_visible_labels(quiet, name, dataset.graph.keys, latest)
        if visible is not None:
            vectors = None if task.label_format == "classify" else task.label_vectors
            inputs = replace(inputs, labels=visible, label_vectors=vectors, learned=learned)
        snapshots[number] = compute_tokens(quiet, groups, inputs).arrays
    times = snapshot_times(dataset, prepared.settings)
    layout = Layout(model.groups if model else prepared.groups)
    unreached = Unreached.of(layout, prepared.problem.features, prepared.settings.tokens.pe_dim)
    histories = prepared.histories
    if of_labels := list(filter(is_by_example, of_run)):
        assert isinstance(labels, LabelHistory) and dataset.metadata.edge_schema and dataset.events
        table = label_table(dataset.metadata.edge_schema, None, task.label_columns)
        stored = store_label_events(
            workspace, table, labels, task.label_vectors, dataset.events.parts
        )
        histories = compute_tokens(workspace, of_labels, replace(histories, label_events=stored))
    return NodeSequences(dataset, examples, layout, snapshots, times, unreached, histories.arrays)


def _has_label_snapshots(prepared: Prepared) -> bool:
    return prepared.problem.has_views and takes_dated_labels(prepared.problem.event_schema)


def inference_sequences(inference: Inference) -> NodeSequences:
    workspace, prepared, model = inference.workspace, inference.prepared, inference.model
    labels = inference.labels
    sequences = complete_sequences(workspace, prepared, model.head.task, labels, model)
    return sequences_for(workspace, prepared, sequences, model.head)


def stored_sequences(run: StoredRun) -> NodeSequences:
    """Open a finished run's sequences, provided that they are those that it was trained on."""
    dataset, examples = run.dataset, Examples(run.dataset.keys)
    if "examples" in run.record["stages"]:
        examples = Examples.open(run.stage("examples")[0], dataset.keys)
    if (times := snapshot_times(dataset, run.model.settings)) is None:
        snapshots = {0: run.arrays()}
    else:
        used = [
            number for number in range(len(times)) if f"shells.s{number}" in run.record["tokens"]
        ]
        snapshots = {number: run.arrays(f".s{number}") for number in used}
    layout, features = run.model.head.layout, len(dataset.metadata.features)
    unreached = Unreached.of(layout, features, run.model.settings.tokens.pe_dim)
    histories = run.arrays(by_example=True)
    sequences = NodeSequences(dataset, examples, layout, snapshots, times, unreached, histories)
    run.check_unchanged(sequences)
    return sequences


def snapshot_times(dataset: Dataset, settings: Settings) -> np.ndarray | None:
    if dataset.timeline is None or not settings.tokens.snapshots:
        return None
    return snapshot_cutoffs(dataset.timeline.times.load(), settings.tokens.snapshots)


def _store_examples(workspace: Workspace, prepared: Prepared) -> Examples:
    keys = prepared.dataset.keys
    wanted = prepared.wanted
    features = prepared.problem.features
    if wanted.all():
        return Examples(keys)
    checksum = files.checksum(np.packbits(wanted).data)
    with workspace.stage("examples", "examples", nodes=checksum, features=features) as stage:
        return Examples.store(stage, keys, features, wanted)
