"""Evaluating the model and its baselines on the validation and test examples."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from satg_scale.data.base import NONE, SPLITS, TEST, VALID
from satg_scale.data.temporal.times import show_length, show_time
from satg_scale.engine.stage import balanced_runs
from satg_scale.graph import Split
from satg_scale.graph.timeline import point_in_time, snapshot_cutoffs, snapshot_of
from satg_scale.models import Head, PredictOptions
from satg_scale.models.boosting import evaluated_rows
from satg_scale.models.trees import Trees
from satg_scale.pipeline.nodes.breakdown import by_degree, by_distance, reweighted_validation
from satg_scale.pipeline.nodes.deferral import is_drawn
from satg_scale.pipeline.nodes.fitting import Fitter
from satg_scale.pipeline.nodes.scoring import Scores, predict_chunk
from satg_scale.store import Table
from satg_scale.tasks.metrics import Outcomes
from satg_scale.tokens.sequences import NodeSequences

_MOST_PERIODS = 12  # Validation and test are each cut into at most so many.

_ScoresOf = Callable[[int, np.ndarray], np.ndarray]
"""Returns the scores of some examples of a chunk."""


class Evaluator:
    def __init__(self, fitter: Fitter, sequences: NodeSequences) -> None:
        """Every example has these `sequences`, and the trees' sample has the fitter's too."""
        self.fitter, self.workspace, self.sequences = fitter, fitter.workspace, sequences
        self.split, self.settings = fitter.split, fitter.prepared.settings
        self.shown = TEST if self.split.counts[TEST].any() else VALID

    def with_baselines(
        self, task: Any, scores: Scores
    ) -> tuple[dict[str, Any], dict[str, Any] | None]:
        """Return the entries for metrics.json, and diagnostics of test or else of validation."""
        if not self.split.counts[[VALID, TEST]].any():
            return {"valid": {"nodes": 0}, "test": {"nodes": 0}, **self._timing()}, None
        baselines: dict[str, Any] = self.fitter.baselines
        bar, finished = self.workspace.progress.bar("evaluation"), False
        try:
            steps = [partial(self._outcomes, task, partial(_stored_scores, scores.values))]
            steps += [partial(self._baseline_outcomes, head) for head, _ in baselines.values()]
            outcomes, *others = self.workspace.engine.together(*steps)
            of_baselines = dict(zip(baselines, others, strict=True))
            ogb_name = self.sequences.dataset.metadata.ogb_name
            metrics, diagnostics = self._evaluate(task, outcomes, ogb_name)
            for name, (head, record) in baselines.items():
                if name == "baseline":
                    entry, diagnostics[name] = self._evaluate(head.task, of_baselines[name])
                    metrics[name] = record | entry | _brief_splits(entry)
                    continue
                metrics[name] = _brief_splits(_by_split(head.task, of_baselines[name]))
                if isinstance(head, Trees):
                    sizes = {"train_nodes": record["train_nodes"], "values": len(head.columns)}
                    metrics[name] = sizes | metrics[name]
            metrics |= self._breakdowns(outcomes, of_baselines.get("propagation"))
            finished = True
        finally:
            bar.close(finished)
        return metrics | self._timing(), diagnostics

    def _breakdowns(
        self, outcomes: dict[int, Outcomes], propagated: dict[int, Outcomes] | None
    ) -> dict[str, Any]:
        task, reach, shown = self.fitter.task, self.fitter.reach, self.shown
        degree = self._of_split(self.sequences.dataset.graph.degree, shown, by_node=True)
        entries = {"by_degree": by_degree(task, outcomes[shown], degree)}
        if reach is None:
            return entries
        hops, of_baseline = self._of_split(reach.hops, shown), propagated and propagated[shown]
        entries["by_distance"] = by_distance(task, outcomes[shown], of_baseline or None, hops)
        return entries | reweighted_validation(task, outcomes[VALID], reach)

    def _evaluate(
        self, task: Any, outcomes: dict[int, Outcomes], ogb_name: str | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        dataset, shown = self.sequences.dataset, self.shown
        metrics = _by_split(task, outcomes, ogb_name)
        if dataset.timeline and dataset.metadata.edge_schema:
            clock, metrics["periods"] = str(dataset.metadata.edge_schema["clock"]), []
            for code, each in outcomes.items():
                periods = by_period(task, each, self._of_split(dataset.timeline.times, code), clock)
                metrics["periods"] += [{"split": SPLITS[code], **period} for period in periods]
        degree = self._of_split(dataset.graph.degree, shown, by_node=True)
        return metrics, {"split": SPLITS[shown], **task.diagnose(outcomes[shown], degree)}

    def _baseline_outcomes(self, head: Head) -> dict[int, Outcomes]:
        """Trees are slow to score, so for them a large split is sampled."""
        if not isinstance(head, Trees):
            return self._outcomes(head.task, partial(_fresh_scores, head, self.sequences))
        shares = evaluated_rows(head.task.outputs) / np.maximum(self.split.counts.sum(axis=1), 1)
        scores_of = partial(_fresh_scores, head, self.fitter.sequences)
        return self._outcomes(head.task, scores_of, shares)

    def _outcomes(
        self, task: Any, scores_of: _ScoresOf, shares: np.ndarray | None = None
    ) -> dict[int, Outcomes]:
        """Evaluate validation and test: these `shares` of each split, or all of it."""
        chunks, engine = self.sequences.examples.like.chunks, self.workspace.engine
        evaluate = partial(_chunk_outcomes, self.sequences, self.split, task, scores_of, shares)
        runs = balanced_runs(chunks, [1] * len(chunks), engine.workers)
        parts = engine.map([partial(evaluate, run) for run in runs])
        return {code: Outcomes.join([part[code] for part in parts]) for code in (VALID, TEST)}

    def _of_split(self, table: Table, code: int, by_node: bool = False) -> np.ndarray:
        """Return a table's rows for one split's examples, or for their nodes."""
        examples, parts = self.sequences.examples, []
        for chunk in examples.like.chunks:
            rows = examples.rows(chunk)[examples.take(self.split.codes, chunk) == code]
            parts.append(table.take(self.sequences.dataset.nodes_of(rows) if by_node else rows))
        return np.concatenate(parts)

    def _timing(self) -> dict[str, Any]:
        """Say whether no example saw anything from its own time on, and how times were handled."""
        dataset, snapshots = self.sequences.dataset, self.sequences.snapshot_times
        schema, period = dataset.metadata.edge_schema, dataset.metadata.period
        verdict = point_in_time(dataset.metadata, self.settings, dataset.timeline is not None)
        if not (schema and period):
            return verdict
        clock = str(schema["clock"])
        dated = [table["uses"]["time_column"] for table in schema["tables"].values()]
        time: dict[str, Any] = {
            "edges_before": show_time(period["now"], clock),
            "undated_tables": dated.count(False),
        }
        if dataset.timeline:
            time["snapshots"] = 0 if snapshots is None else len(snapshots)
            time["exact"] = bool(self.sequences.histories)
            delay = show_length(schema["delay"] or 0.0, clock, period["now"])
            time["label_delay"] = delay if schema["delay_stated"] else None
            time["left_out"] = int(self.split.counts[NONE].sum())
        return verdict | {"time": time}


def _stored_scores(scores: Table, chunk: int, wanted: np.ndarray) -> np.ndarray:
    return scores.read(chunk)[wanted]


def _fresh_scores(
    head: Head, sequences: NodeSequences, chunk: int, wanted: np.ndarray
) -> np.ndarray:
    return head.task.scores(predict_chunk(head, sequences, PredictOptions(), chunk, wanted).outputs)


def _chunk_outcomes(
    sequences: NodeSequences,
    split: Split,
    task: Any,
    scores_of: _ScoresOf,
    shares: np.ndarray | None,
    chunks: list[int],
) -> dict[int, Outcomes]:
    """Return some chunks' outcomes by split, holding one chunk's scores at a time."""
    dataset, take = sequences.dataset, sequences.examples.take
    nothing = task.evaluate(np.empty((0, task.outputs), np.float32), task.no_targets)
    parts = {VALID: [nothing], TEST: [nothing]}
    for chunk in chunks:
        codes = take(split.codes, chunk)
        held_out = (codes == VALID) | (codes == TEST)
        if shares is not None:
            held_out &= is_drawn(take(dataset.keys, chunk), shares[codes])
        if len(wanted := np.flatnonzero(held_out)):
            outcomes = task.evaluate(scores_of(chunk, wanted), take(dataset.targets, chunk)[wanted])
            for code, earlier in parts.items():
                earlier.append(outcomes.where(codes[wanted] == code))
    return {code: Outcomes.join(parts.pop(code)) for code in (VALID, TEST)}


def _by_split(
    task: Any, outcomes: dict[int, Outcomes], ogb_name: str | None = None
) -> dict[str, Any]:
    return {SPLITS[code]: task.metrics(each, ogb_name) for code, each in outcomes.items()}


def by_period(task: Any, outcomes: Outcomes, times: np.ndarray, clock: str) -> list[dict[str, Any]]:
    starts = snapshot_cutoffs(times, _MOST_PERIODS)
    numbers = snapshot_of(times, starts)
    return [
        {"start": show_time(start, clock)}
        | _without_classes(task.metrics(outcomes.where(numbers == number), None))
        for number, start in enumerate(starts.tolist())
    ]


def _brief_splits(metrics: dict[str, Any]) -> dict[str, Any]:
    return {split: _without_classes(metrics[split]) for split in ("valid", "test")}


def _without_classes(entry: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in entry.items() if name != "classes"}
