"""Fitting a model of labelled nodes: a head, and then whatever validation finds to improve it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from satg_scale.data.base import TRAIN
from satg_scale.engine import Workspace
from satg_scale.graph import Split
from satg_scale.graph.reach import Reach
from satg_scale.models import Head, TrainingSet
from satg_scale.models.boosting import MOST_OUTPUTS, lightgbm_import_error
from satg_scale.models.ensemble import Ensemble
from satg_scale.models.linear import Linear
from satg_scale.models.pack import pack_split
from satg_scale.models.readout import LabelPropagation, Readout
from satg_scale.models.transformer.parallel import trainer_count
from satg_scale.models.trees import Trees
from satg_scale.models.validation import calibrated_outcomes, clearly_better, validation_outputs
from satg_scale.models.values import mean_values, numeric_values
from satg_scale.pipeline.defaults import with_training_sizes
from satg_scale.pipeline.fit import fit_head, with_search_result
from satg_scale.pipeline.nodes.self_training import with_confident_nodes
from satg_scale.pipeline.nodes.smoothing import sequences_for, with_smoothed_outputs
from satg_scale.pipeline.prepared import Prepared
from satg_scale.settings import Settings
from satg_scale.tasks import LabelTask
from satg_scale.tokens.sequences import NodeSequences

Fitted = tuple[Head, dict[str, Any]]  # The record is for metrics.json.

_SMOOTHED = ".s0"  # This tags the rows with smoothed outputs. Rounds of self-training count from 1.
_UNSMOOTHED = 0.15  # A node's own outputs keep this share, so that its own reasons count too.
_COMPARED_ROWS, _COMPARED_OUTPUTS = 4096, 2**20
_RANKED_ROWS = 2**15  # The values are ranked on so many.


@dataclass(frozen=True)
class Fitter:
    workspace: Workspace
    prepared: Prepared
    task: LabelTask
    sequences: NodeSequences
    split: Split
    reach: Reach | None

    def fit(self) -> Fitted:
        head, record = self._fit_to(self.training_set, self.prepared.settings)
        settings = with_search_result(self.prepared.settings, record)
        if not (settings.train.self_training and self.training_set.valid.rows):
            return head, record
        searched = {"search": record["search"]} if "search" in record else {}
        rank, rounds = self._rank(head), list[dict[str, Any]]()
        for number in range(1, settings.train.self_training + 1):
            student, of_student, added = self._taught_by(head, settings, f".s{number}")
            of_round = self._rank(student) if added else rank
            rounds.append({"nodes": added, "kept": of_round > rank})
            if of_round <= rank:
                break
            head, record, rank = student, of_student | searched, of_round
        return head, record | {"self_training": rounds}

    def refit(self, head: Head, record: dict[str, Any], whole: "Fitter") -> Head:
        """Train as `head` was trained, on the split of `whole`, which has no validation."""
        rows, split, sequences = self.training_set.train.rows, whole.split, whole.sequences
        settings = with_training_sizes(with_search_result(self.prepared.settings, record), rows)
        if any(each["kept"] for each in record.get("self_training", ())):
            taught = sequences_for(self.workspace, self.prepared, self.sequences, head)
            labels, split = with_confident_nodes(
                whole.workspace, head, taught, split, settings.train, ""
            )
            sequences = replace(sequences, dataset=replace(sequences.dataset, labels=labels))
            added = [each["nodes"] for each in record["self_training"] if each["kept"]][-1]
            settings = _for_student(settings, rows, rows + added)
        train, valid = pack_split(
            whole.workspace, sequences, split, settings.train.seed, None, False, ""
        )
        data = replace(self.training_set, train=train, valid=valid, last_epoch=record["best_epoch"])
        return head.refit(whole.workspace, data, settings)

    @cached_property
    def training_set(self) -> TrainingSet:
        return self._pack(self.sequences, self.split)

    @cached_property
    def baselines(self) -> dict[str, Fitted]:
        """The simpler models that the report shows, by their keys in metrics.json."""
        dataset, settings, data = self.prepared.dataset, self.prepared.settings, self.training_set
        kinds: dict[str, type[Head]] = {}
        if not settings.train.baselines:
            return {}
        wants_trees = settings.train.head != "trees" and self.task.outputs <= MOST_OUTPUTS
        if wants_trees and not lightgbm_import_error():
            kinds["trees"] = Trees
        if dataset.features is not None or dataset.values is not None:
            kinds["baseline"] = Linear
        if LabelPropagation.suits(data):
            kinds["propagation"] = LabelPropagation
        steps = [partial(kind.fit, self.workspace, data, settings) for kind in kinds.values()]
        return dict(zip(kinds, self._together(*steps) if steps else [], strict=True))

    def _together(self, *steps: Callable[[], Any]) -> list[Any]:
        """Steps in this process share torch's number of threads, which a result can depend on."""
        from satg_scale.engine.session import one_thread

        with one_thread():
            return self.workspace.engine.together(*steps)

    def _has_spare_worker(self, kind: str, data: TrainingSet, settings: Settings) -> bool:
        """Trainers keep in step, so one that shares its CPU holds up all of them."""
        if kind != "transformer":
            return False
        engine, rows = self.workspace.engine, data.train.rows
        return trainer_count(with_training_sizes(settings, rows), rows, engine) < engine.workers

    def _fit_to(self, data: TrainingSet, settings: Settings) -> Fitted:
        train, kind = settings.train, str(settings.train.head)
        blends = train.blend_trees and self.task.outputs <= MOST_OUTPUTS
        if kind == "transformer" and blends and not lightgbm_import_error():
            kind = "ensemble"
        steps: list[Callable[[], Any]] = [partial(fit_head, self.workspace, kind, data, settings)]
        if data.valid.rows and self._has_spare_worker(kind, data, settings):
            steps.append(lambda: self.baselines)
        head, record = self._together(*steps)[0]
        if train.blend_baselines and train.baselines and data.valid.rows:
            head, shares = self._with_better_baselines(head)
            record |= shares
        if train.smoothing_hops and data.valid.rows:
            head, shares = self._smoothed(head)
            record |= shares
        return head, record

    def _with_better_baselines(self, head: Head) -> Fitted:
        data, settings = self.training_set, self.prepared.settings
        rivals = [rival for rival, _ in self.baselines.values()]
        if settings.train.blend_trees:  # Trees have been weighed already.
            rivals = [rival for rival in rivals if rival.kind != Trees.kind]
        call = partial(_clear_winners, head, rivals, data, settings.train.precision)
        if not (winners := [rivals[number] for number in self.workspace.engine.map([call])[0]]):
            return head, {}
        return Ensemble.combine(self.workspace, (head, *winners), data, settings)

    def _smoothed(self, head: Head) -> Fitted:
        sequences = with_smoothed_outputs(self.workspace, self.prepared, self.sequences, head)
        data, settings = self._pack(sequences, self.split, _SMOOTHED), self.prepared.settings
        readout = Readout(layout=data.layout, task=self.task, typical=data.typical)
        return Ensemble.combine(self.workspace, (head, readout), data, settings, _UNSMOOTHED)

    def _taught_by(
        self, teacher: Head, settings: Settings, tag: str
    ) -> tuple[Head, dict[str, Any], int]:
        """Fit a model with the teacher's confident nodes too. Return their number last."""
        workspace, own, rows = self.workspace, self.sequences, self.training_set.train.rows
        sequences = sequences_for(workspace, self.prepared, own, teacher)
        labels, split = with_confident_nodes(
            workspace, teacher, sequences, self.split, settings.train, tag
        )
        if (total := int(split.counts[TRAIN].sum())) == rows:
            return teacher, {}, 0
        data = self._pack(replace(own, dataset=replace(own.dataset, labels=labels)), split, tag)
        data = replace(data, typical=self.training_set.typical)
        return *self._fit_to(data, _for_student(settings, rows, total)), total - rows

    def _rank(self, head: Head) -> tuple[float, float]:
        data = self.training_set
        if self.prepared.settings.train.smoothing_hops:
            sequences = sequences_for(self.workspace, self.prepared, self.sequences, head)
            data = self._pack(sequences, self.split, _SMOOTHED)
        call = partial(_validation_rank, head, data, self.prepared.settings.train.precision)
        return self.workspace.engine.map([call])[0]

    def _pack(self, sequences: NodeSequences, split: Split, tag: str = "") -> TrainingSet:
        dataset, settings, layout = self.prepared.dataset, self.prepared.settings, sequences.layout
        seed = settings.train.seed
        # A blanked row cannot stand in for an unreached node if its neighbours saw the labels.
        reach, stand_ins = self.reach, tag != _SMOOTHED
        train, valid = pack_split(self.workspace, sequences, split, seed, reach, stand_ins, tag)
        data = TrainingSet(
            layout=layout,
            task=self.task,
            train=train,
            valid=valid,
            typical=mean_values(train.read(0), layout),
            statistics=dataset.statistics,
            unreached=sequences.unreached,
            tag=tag,
        )
        relevance = partial(data.relevance, _RANKED_ROWS)
        return replace(
            data, numeric=numeric_values(layout, dataset, settings.tokens.pe_dim, relevance)
        )


def _for_student(settings: Settings, rows: int, with_confident: int) -> Settings:
    """A student sees up to twice as many rows as the first model did."""
    train = with_training_sizes(settings, rows).train
    if train.epochs and train.head != "trees":
        epochs = -(-2 * train.epochs * rows // with_confident)
        train = replace(train, epochs=min(epochs, train.epochs))
    return replace(settings, train=train)


def _clear_winners(head: Head, rivals: list[Head], data: TrainingSet, precision: str) -> list[int]:
    outputs, targets = validation_outputs([head, *rivals], data, precision, _COMPARED_ROWS)
    return clearly_better(data.task, outputs[0], outputs[1:], targets)


def _validation_rank(head: Head, data: TrainingSet, precision: str) -> tuple[float, float]:
    task = data.task
    (outputs,), targets = validation_outputs(
        [head], data, precision, _COMPARED_OUTPUTS // task.outputs
    )
    return task.rank(task.validation(calibrated_outcomes(task, outputs, targets)))
