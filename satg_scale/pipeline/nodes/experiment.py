"""One seed's split of the labelled nodes."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.data.base import SPLITS, TRAIN, VALID
from satg_scale.data.events.layout import takes_dated_labels
from satg_scale.engine import Workspace
from satg_scale.graph import Dataset, LabelHistory
from satg_scale.graph.examples import labelled_in
from satg_scale.graph.plausibility import warnings
from satg_scale.graph.reach import Reach
from satg_scale.graph.split import check_trainable, choose_split, store_split
from satg_scale.graph.visible_labels import store_visible_labels
from satg_scale.models import Head
from satg_scale.pipeline.examples import Evaluation, Experiment, ExportedRows, Measures, Refitted
from satg_scale.pipeline.model import Model, SavedTables, open_model
from satg_scale.pipeline.nodes.evaluation import Evaluator
from satg_scale.pipeline.nodes.export import export_nodes
from satg_scale.pipeline.nodes.fitting import Fitter
from satg_scale.pipeline.nodes.reasons import Reasoner
from satg_scale.pipeline.nodes.scoring import Scores, node_predictions
from satg_scale.pipeline.nodes.sequences import VISIBLE_LABELS, complete_sequences
from satg_scale.pipeline.nodes.smoothing import sequences_for
from satg_scale.pipeline.nodes.visible_labels import HISTORY_TABLES
from satg_scale.pipeline.prepared import Prepared, task_class
from satg_scale.settings import Settings
from satg_scale.store import files
from satg_scale.tasks import LabelTask
from satg_scale.tasks.classification import RARE, RARE_IN_TIME
from satg_scale.tokens import OPERATORS

_FITTED_VALUES = 2**24  # A task is fitted on at most so many values of the training labels.


def fit_task(
    dataset: Dataset, codes: np.ndarray, counts: np.ndarray, settings: Settings
) -> LabelTask:
    """Fit the task to the training labels, given each example's split and the split's counts."""
    check_trainable(dataset.metadata.name, counts, classes=dataset.values is None)
    task = task_class(settings, dataset.task)
    if dataset.values is None:
        rare = RARE_IN_TIME if dataset.timeline else RARE
        return task.of(dataset.classes, counts[TRAIN], settings.train, rare)
    training = np.flatnonzero(codes == TRAIN)
    stride = math.ceil(len(training) * dataset.values.width / _FITTED_VALUES)
    sample = training[::stride]
    return task.of(dataset.classes, dataset.values.take(sample), settings.train)


class LabelExperiment(Experiment):
    def __init__(self, workspace: Workspace, prepared: Prepared) -> None:
        self.workspace, self.prepared = workspace, prepared
        dataset, settings = prepared.dataset, prepared.settings
        codes = choose_split(dataset, settings)
        self.split = store_split(workspace, dataset, codes)
        self.training_digest = self.split.codes.digest
        if settings.train.self_training:  # Its confident nodes are among those that are scored.
            self.training_digest += files.checksum(np.packbits(prepared.wanted).data)
        self.task = fit_task(dataset, codes, self.split.counts, settings)
        self.reach = Reach.of(workspace, dataset, codes, settings)
        self.fitted_until = _last_time(dataset, (codes == TRAIN) | (codes == VALID))
        del codes  # The label tokens need the memory.
        visible = _history(dataset) if dataset.timeline else self.split.training
        self.sequences = complete_sequences(workspace, prepared, self.task, visible)
        self.fitter = Fitter(workspace, prepared, self.task, self.sequences, self.split, self.reach)

    def fit(self) -> tuple[Head, dict[str, Any]]:
        return self.fitter.fit()

    def refit(self, below: Workspace, head: Head, record: dict[str, Any]) -> Refitted:
        """Dated labels are visible by their times, so only undated ones need other tokens."""
        dataset, sequences = self.prepared.dataset, self.fitter.sequences
        is_labelled = labelled_in(dataset.labels)
        split = store_split(below, dataset, is_labelled * np.int8(TRAIN))
        if not dataset.timeline:
            sequences = complete_sequences(below, self.prepared, self.task, split.training)
        whole = replace(self.fitter, workspace=below, sequences=sequences, split=split, reach=None)
        head = self.fitter.refit(head, record, whole)
        examples = int(split.counts[TRAIN].sum())
        return Refitted(head, self._tables(whole), examples, _last_time(dataset, is_labelled))

    def export(self, split: str) -> ExportedRows:
        codes = self.split.codes.load()
        wanted = self.prepared.wanted if split == "all" else codes == SPLITS.index(split)
        seed = self.prepared.settings.train.seed
        return export_nodes(self.workspace, self.sequences, self.task, wanted, seed, split)

    def adopt(self, url: str) -> None:
        if self.prepared.settings.train.smoothing_hops or self.prepared.first_inputs.deferral:
            own, head = self.fitter.sequences, open_model(url).head
            self.sequences = sequences_for(self.workspace, self.prepared, own, head)

    def tables_to_save(self, head: Head) -> SavedTables:
        return self._tables(self.fitter)

    def _tables(self, fitter: Fitter) -> SavedTables:
        dataset, visible = self.prepared.dataset, fitter.split.training
        keys, values, history = dataset.graph.keys, visible.values, {}
        if timeline := dataset.timeline:
            latest = _history(dataset).latest()
            visible = store_visible_labels(fitter.workspace, VISIBLE_LABELS, keys, latest)
            values = None
            if takes_dated_labels(dataset.metadata.event_schema):
                tables = timeline.nodes, timeline.times, dataset.labels, dataset.values
                history = dict(zip(HISTORY_TABLES, tables, strict=True))
        encodings = self.prepared.first_inputs.encodings
        nodes = {"keys": keys, "labels": visible.codes, "values": values, "encodings": encodings}
        first_snapshot = next(iter(fitter.sequences.snapshots.values()))
        operators = {group.name: OPERATORS[group.operator] for group in self.prepared.groups}
        learned: SavedTables = [
            {**operators[arrays.name].learned(arrays.parts[0])} for arrays in first_snapshot
        ]
        return [nodes, history, *learned]

    def evaluate(self, model: Model) -> Evaluation:
        workspace = self.workspace
        settings = self.prepared.settings
        sequences = self.sequences
        predictions, scores = node_predictions(
            workspace, Reasoner(model), sequences, settings, split=self.split.codes
        )
        return Evaluation(predictions, partial(self._measure, model, scores))

    def _measure(self, model: Model, scores: Scores) -> Measures:
        sequences = self.sequences
        metrics, diagnostics = Evaluator(self.fitter, sequences).with_baselines(
            model.head.task, scores
        )
        examples = sequences.examples.like.rows
        attention = (scores.token_weights.load().sum(axis=0) / examples).tolist()
        metrics |= {
            "train": {"nodes": int(self.split.counts[TRAIN].sum())},
            "scored": examples,
            "warnings": warnings(self.prepared.dataset, self.split.counts),
            "selection": self.task.restored(model.head.task.fitted).selection(),
            "attention": dict(zip(sequences.layout.tokens[1:], attention[1:], strict=True)),
        }
        return Measures(metrics, diagnostics)


def _last_time(dataset: Dataset, examples: np.ndarray) -> float | None:
    return float(dataset.timeline.times.load()[examples].max()) if dataset.timeline else None


def _history(dataset: Dataset) -> LabelHistory:
    """Return every dated label, whatever its split."""
    assert dataset.timeline is not None
    timeline = dataset.timeline
    return LabelHistory.stored(timeline.nodes, timeline.times, dataset.labels, dataset.values)
