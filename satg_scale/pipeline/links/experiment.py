"""One seed's split of the links: the views that hide them, and the pairs that train and test."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from satg_scale.data.readers.ogbl import LinkTestSet, read_test_set, split_fingerprint
from satg_scale.data.temporal.times import show_time
from satg_scale.engine import Workspace
from satg_scale.errors import InputError
from satg_scale.graph import Ids, View
from satg_scale.graph.holdout import choose_holdout, keep_training_edges
from satg_scale.graph.link_samples import draw_test_set
from satg_scale.graph.link_views import split_views
from satg_scale.graph.links import Links
from satg_scale.graph.plausibility import warnings
from satg_scale.graph.timeline import point_in_time
from satg_scale.models import Head, TrainingSet
from satg_scale.models.boosting import lightgbm_import_error
from satg_scale.models.trees import Trees
from satg_scale.models.values import mean_values, row_targets
from satg_scale.pipeline.defaults import with_training_sizes
from satg_scale.pipeline.examples import Evaluation, Experiment, ExportedRows, Measures, Refitted
from satg_scale.pipeline.fit import fit_head
from satg_scale.pipeline.links.evaluation import SplitResult, evaluate_split, lift_of_repeats
from satg_scale.pipeline.links.packing import pack_pairs, pack_test_set, packed_pairs
from satg_scale.pipeline.links.paths import SPELLED_OUT, are_spelled_out
from satg_scale.pipeline.links.request import PredictionRequest, pair_columns, pair_predictions
from satg_scale.pipeline.links.scoring import PairScorer, pair_sequences
from satg_scale.pipeline.model import Model, SavedTables
from satg_scale.pipeline.prepared import Prepared, each_view
from satg_scale.store import Table
from satg_scale.tasks import Link
from satg_scale.tokens.compute import compute_tokens
from satg_scale.tokens.pairs import PairSequences

_FEW_NEGATIVES = 500


class LinkExperiment(Experiment):
    """One seed's split of the links.

    Its views are some folds of the training links, then validation, then test.
    """

    def __init__(self, workspace: Workspace, prepared: Prepared) -> None:
        self.workspace, self.prepared = workspace, prepared
        dataset, settings = prepared.dataset, prepared.settings
        self.task = Link.of(settings.train.metric)
        self.links = Links.of(dataset.metadata, settings)
        self.sequences = pair_sequences(prepared.first_inputs)
        self.request = PredictionRequest.of(dataset, self.links, settings)
        self.request_digest = self.request.digest
        holdout = choose_holdout(workspace, dataset, self.links, settings)
        self.holdout = keep_training_edges(holdout, dataset.metadata, self.links)
        self.training_digest = [
            dataset.metadata.unlisted_types,
            self.holdout.digest,
            holdout.folder and split_fingerprint(holdout.folder),
        ]

    def fit(self) -> tuple[Head, dict[str, Any]]:
        return fit_head(self.workspace, "transformer", self._packed[0], self.prepared.settings)

    def refit(self, below: Workspace, head: Head, record: dict[str, Any]) -> Refitted:
        """The views of validation and test become two more folds."""
        data, views, settings = self._packed[0], self.view_sequences, self.prepared.settings
        settings = with_training_sizes(settings, data.train.rows)
        rows, valid, drawn = pack_pairs(below, views, views[-1], settings.train.seed)
        task = replace(head.task, prior=drawn["prior"])  # type: ignore[call-arg]
        data = replace(
            data, train=rows, valid=replace(valid, rows=0), last_epoch=record["best_epoch"]
        )
        head = replace(head.refit(below, data, settings), task=task)
        return Refitted(head, self.tables_to_save(head), drawn["links"])

    def export(self, split: str) -> ExportedRows:
        if split == "all":
            raise InputError("Pairs are too many to list. Ask for 'train', 'valid' or 'test'.")
        if split == "train":
            rows = self._packed[0].train
        else:
            test_set, seed = self._test_set(split), self.prepared.settings.train.seed
            if not len(test_set.links):
                raise InputError(f"The split {split!r} has no links.")
            rows = pack_test_set(self.workspace, split, self._held_out[split], test_set, seed)
        identify = partial(_identify, self.prepared.dataset.ids, packed_pairs(rows))
        return ExportedRows(rows, self.sequences.layout, self.task, identify)

    def tables_to_save(self, head: Head) -> SavedTables:
        inputs = self.prepared.first_inputs
        return [{"keys": inputs.keys}, {"axes": inputs.axes}]

    def evaluate(self, model: Model) -> Evaluation:
        workspace = self.workspace
        dataset = self.prepared.dataset
        settings = self.prepared.settings
        data, sizes = self._packed
        has_trees = settings.train.baselines and not lightgbm_import_error()
        trees, grown = Trees.fit(workspace, data, settings) if has_trees else (None, {})
        scorer = PairScorer.of(model.head, self.prepared)
        with_baselines = replace(scorer, trees=trees)
        results = self._evaluate_splits(with_baselines)
        if len(self.request.rows):
            predictions = self.request.predictions(workspace, scorer, dataset.ids)
        else:
            test = results["test"]
            predictions = pair_predictions(dataset.ids, model.head.task, test.pairs, test.lifts)
        of_model, *others = (
            {split: result.metrics[ranking] for split, result in results.items()}
            for ranking in range(with_baselines.rankings)
        )
        links, baselines = self.links, self.sequences.baselines
        metrics = {
            **of_model,
            "baselines": dict(zip(baselines, others[-len(baselines) :], strict=True)),
            "links": {"name": links.name, "types": links.types, "symmetric": links.symmetric},
            "held_out": self.holdout.kind,
            "held_out_from": self._period_starts(),
            "seen_nodes_only": bool(self._views[-1].unlisted) and not self.holdout.folder,
            **point_in_time(dataset.metadata, settings, self.holdout.kind == "time"),
            "scored": len(self.request.rows),
            "warnings": self._warnings(of_model) + self.request.warnings(self.sequences.view),
            "selection": {"metric": self.task.metric},
            "training": sizes,
        }
        if self.holdout.kind == "random" and settings.train.split:  # Otherwise it was refused.
            check = partial(are_spelled_out, self.view_sequences[-1].view, self.links)
            if workspace.engine.map([check])[0]:
                metrics["warnings"].append(SPELLED_OUT)
        if trees:
            sizes = {"train_pairs": grown["train_nodes"], "values": len(trees.columns)}
            metrics["trees"] = sizes | others[0]
        return Evaluation(predictions, partial(Measures, metrics))

    def _period_starts(self) -> list[str] | None:
        """Return when validation and test begin, in a split by time."""
        schema = self.prepared.dataset.metadata.edge_schema
        if self.holdout.kind != "time" or not schema:
            return None
        return [show_time(each.start, str(schema["clock"])) for each in self.holdout.filters[-2:]]

    def _evaluate_splits(self, scorer: PairScorer) -> dict[str, SplitResult]:
        """Given negatives can be very many, so each split's are read only when its turn comes."""
        metadata, settings = self.prepared.dataset.metadata, self.prepared.settings.train
        folder = self.holdout.folder
        ogb_name = metadata.ogb_name if folder == metadata.link_split else None
        results = {}
        for split, sequences in self._held_out.items():
            scorer, test_set = replace(scorer, sequences=sequences), self._test_set(split)
            if folder and split == "valid":
                scorer = replace(scorer, repeat_lift=lift_of_repeats(test_set, sequences.view))
            results[split] = evaluate_split(
                self.workspace, split, scorer, test_set, settings, ogb_name
            )
        return results

    def _test_set(self, split: str) -> LinkTestSet:
        if folder := self.holdout.folder:
            return read_test_set(folder, split, self.prepared.dataset.metadata.nodes)
        seed = [self.prepared.settings.train.seed, *split.encode()]
        draw = partial(draw_test_set, self._held_out[split].view, self.links, seed)
        return self.workspace.engine.map([draw])[0]

    @property
    def _held_out(self) -> dict[str, PairSequences]:
        return dict(zip(("valid", "test"), self.view_sequences[-2:], strict=True))

    @cached_property
    def _views(self) -> list[View]:
        return split_views(self.workspace, self.prepared.dataset, self.links, self.holdout)

    @cached_property
    def view_sequences(self) -> list[PairSequences]:
        """Views that show the same edges share their stages of tokens."""
        shown = [view.graph.digest for view in self._views]
        groups = list(self.prepared.groups)
        sequences = []
        for _, view, quiet in each_view(self.workspace, dict(enumerate(self._views)), "views"):
            tagged = replace(view, tag=f".s{shown.index(view.graph.digest)}")
            inputs = replace(self.prepared.first_inputs, view=tagged, arrays=())
            sequences.append(pair_sequences(compute_tokens(quiet, groups, inputs, "scratch/")))
        return sequences

    @cached_property
    def _packed(self) -> tuple[TrainingSet, dict[str, int]]:
        """The training set, and its sizes for metrics.json."""
        *folds, valid, _ = self.view_sequences
        layout, seed = valid.layout, self.prepared.settings.train.seed
        train_rows, valid_rows, drawn = pack_pairs(self.workspace, folds, valid, seed)
        rows = train_rows.read(0)
        is_random = ~row_targets(rows, self.task).any(axis=1)
        data = TrainingSet(
            layout=layout,
            task=replace(self.task, prior=drawn["prior"]),
            train=train_rows,
            valid=valid_rows,
            typical=mean_values(rows[is_random] if is_random.any() else rows, layout),
            numeric=list(range(layout.groups[0].width)),  # These are what a pair's ends share.
        )
        return data, {"links": drawn["links"], "pairs": train_rows.rows, "folds": len(folds)}

    def _warnings(self, metrics: dict[str, Any]) -> list[str]:
        dataset = self.prepared.dataset
        lines = warnings(replace(dataset, classes=[]), None)
        if dataset.metadata.period and self.holdout.kind == "random":
            lines.append(
                "As --split asks, links that have times were held out at random. The results say "
                "how well missing links are found, and flatter a forecast. For that, leave it out."
            )
        if not metrics["valid"]["links"]:
            lines.append(
                "Validation has no link, or no pair without one, so the last epoch is kept."
            )
        if not metrics["test"]["links"]:
            lines.append(
                "Test has no link, or no pair without one, so it has no figures. Unless --top or "
                "--pairs is given, the predictions are then empty."
            )
        if (count := metrics["test"].get("negatives", _FEW_NEGATIVES)) < _FEW_NEGATIVES:
            lines.append(f"Test has only {count:,} negatives, so Hits@100 says little.")
        return lines


def _identify(ids: Ids, pairs: Table) -> pa.Table:
    return pa.table(pair_columns(ids, pairs.load()))
