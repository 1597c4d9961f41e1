"""`evaluate`: the task's metrics, for scores whose labels have since come."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.base import UNLABELLED, Labels
from satg_scale.data.readers.tables.edges.ends import expected_edges
from satg_scale.data.readers.tables.files.input_table import InputTable
from satg_scale.data.readers.tables.nodes.standalone import read_new_labels
from satg_scale.data.readers.tables.target_labels import read_target_labels
from satg_scale.data.wording import folded
from satg_scale.datasets.choose import lists_tables
from satg_scale.errors import InputError
from satg_scale.graph.ids import id_keys
from satg_scale.pipeline.nodes.evaluation import by_period
from satg_scale.pipeline.review.pairs import evaluate_pairs
from satg_scale.pipeline.review.scores import (
    WrittenScores,
    at_times,
    outcomes_of,
    probabilities,
    times_in,
)
from satg_scale.settings import Settings, TableOptions
from satg_scale.tasks import TASKS, LabelTask
from satg_scale.tasks.calibration import Calibration
from satg_scale.tasks.classification import Classification, positive_class
from satg_scale.tasks.clustering import cluster_metrics
from satg_scale.tasks.metrics import Outcomes

_FITTED_ON = pa.array(["train", "valid"])
_NAMES_OF_COLUMNS = ("id_column", "label_column", "label_time_column")


def evaluate(predictions: Any, given: Any, settings: Settings) -> dict[str, Any]:
    scores = WrittenScores.open(predictions)
    if scores.task == "link":
        return {"task": scores.task} | evaluate_pairs(scores, given, settings)
    are_clusters, options = scores.task == "cluster", settings.tables
    if lists_tables(source := given[0] if isinstance(given, list) and given else given):
        given = _labels_of_target(scores, source, settings)
        options = TableOptions(id_column="id", label_column="label", label_time_column="time")
    ids, labels, where, warnings = read_new_labels(
        given,
        _options(scores, given, options),
        "classify" if are_clusters else scores.task,
        None if are_clusters else scores.classes,
        scores.clock,
    )
    join = _Join(scores, labels, ids, where)
    if are_clusters:
        metrics = _of_clusters(join)
    else:
        metrics = _of_labels(join, _task(scores, settings.train.positive_class))
    return {"task": scores.task, **metrics, **join.counts, "warnings": warnings}


@dataclass
class _Join:
    """Matches scores to labels by id, and by time where both have one. It holds only the labels."""

    scores: WrittenScores
    labels: Labels
    ids: pa.Array
    where: str
    counts: dict[str, int] = field(default_factory=dict)

    def __iter__(self) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """Yield the scores that can be evaluated, and the row of each one's label."""
        labels = self.labels
        rows = np.flatnonzero(labels.codes != UNLABELLED)
        if not len(rows):
            raise InputError(f"{self.where} has no label that is filled in.")
        keys = id_keys(self.ids)[rows if labels.nodes is None else labels.nodes[rows]]
        keys = keys if labels.times is None else at_times(keys, labels.times[rows])
        order = np.argsort(keys)
        keys, rows, hits = keys[order], rows[order], np.zeros(len(rows), np.int64)
        first_test, unlabelled, fitted_on, evaluated = self._first_test(), 0, 0, 0
        for batch in map(self._of_labelled_type, self.scores.batches()):
            wanted = id_keys(batch["id"].combine_chunks())
            wanted = wanted if labels.times is None else at_times(wanted, times_in(batch))
            places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
            found, is_unseen = keys[places] == wanted, self._is_unseen(batch, first_test)
            np.add.at(hits, places[found], 1)
            unlabelled += int(np.count_nonzero(is_unseen & ~found))
            fitted_on += int(np.count_nonzero(found & ~is_unseen))
            if (kept := found & is_unseen).any():
                evaluated += int(np.count_nonzero(kept))
                yield batch.filter(kept), rows[places[kept]]
        self._check(hits, evaluated, fitted_on)
        self.counts = {
            "labels_without_score": int(np.count_nonzero(hits == 0)),
            "scores_without_label": unlabelled,
            "seen_in_training": fitted_on,
        }

    def _of_labelled_type(self, batch: pa.Table) -> pa.Table:
        """Clusters are of every type of node."""
        name = self.scores.model.recipe.labelled_type if self.scores.model else None
        return batch.filter(pc.equal(batch["type"], name)) if name else batch

    def _first_test(self) -> float:
        """Labels from before a backtest's test period are no test, even those left out."""
        if not (self.scores.clock and "split" in self.scores.first.column_names):
            return -np.inf
        tests = (batch.filter(pc.equal(batch["split"], "test")) for batch in self.scores.batches())
        return min((times_in(batch).min() for batch in tests if len(batch)), default=-np.inf)

    def _is_unseen(self, batch: pa.Table, first_test: float) -> np.ndarray:
        if "split" not in batch.column_names:
            return np.ones(len(batch), bool)
        is_unseen = ~pc.is_in(batch["split"].cast(pa.string()), _FITTED_ON).to_numpy()
        return is_unseen & (times_in(batch) >= first_test) if self.scores.clock else is_unseen

    def _check(self, hits: np.ndarray, evaluated: int, fitted_on: int) -> None:
        name, example = self.scores.name, self.scores.first["id"][0].as_py()
        if hits.max() > 1:
            raise InputError(
                f"{name} has several rows for an id of {self.where}. If they are at different "
                "times, name the labels' times with --label-time-column."
            )
        if not hits.any():
            by_time = " and time" if self.labels.times is not None else ""
            hint = " To match by id alone, --exclude the labels' times." if by_time else ""
            raise InputError(
                f"No label of {self.where} matches a score by id{by_time}. It has ids such as "
                f"{self.ids[0].as_py()!r}, and {name} such as {example!r}.{hint}"
            )
        if not evaluated:
            raise InputError(
                f"All {fitted_on:,} labels of {self.where} that have a score are of rows that the "
                "model was fitted on, or of their times. Give labels that it has not seen."
            )


def _options(scores: WrittenScores, given: Any, options: TableOptions) -> TableOptions:
    """Where no option names a column, take the run's own name for it if the table has that."""
    model, table = scores.model, InputTable.of("labels", given)
    has = set(map(folded, table.names(expected_edges(TableOptions(edge_header="yes")), options)))
    has -= set(map(folded, options.exclude))
    saved: dict[str, Any] = dict(model.recipe.settings) if model else {}
    if model and model.recipe.edge_schema:
        saved |= model.recipe.edge_schema["labels"]
    candidates = {name: [saved.get(name)] for name in _NAMES_OF_COLUMNS}
    candidates["label_time_column"] += [saved.get("time_column"), "time"]
    found: dict[str, Any] = {
        name: next((n for n in names if n and folded(n.split(",")[0]) in has), None)
        for name, names in candidates.items()
        if getattr(options, name) is None
    }
    for name in ("missing_value", "keep_class"):
        found[name] = (*getattr(options, name), *saved.get(name, ()))
    return replace(options, **found)


def _task(scores: WrittenScores, positive: str | None) -> LabelTask:
    """The positive class must not depend on which labels happen to have come."""
    task: Any = scores.model.head.task if scores.model else TASKS[scores.task](scores.classes)
    if scores.task != "classify" or (scores.model and positive is None):
        return task
    expected = probabilities(scores.first, task.classes).sum(axis=0)
    chosen = positive_class(task.classes, expected, positive or scores.positive_class)
    return Classification(task.classes, calibration=Calibration(positive=chosen))


def _labels_of_target(scores: WrittenScores, source: Any, settings: Settings) -> pa.Table:
    """Make the labels of the windows that begin at the scores' times."""
    if not scores.clock:
        raise InputError(f"{scores.name} has no times, so it is of no [target]. Give a table.")
    times = np.unique(np.concatenate([np.unique(times_in(batch)) for batch in scores.batches()]))
    labels = read_target_labels(source, settings, times, scores.clock)
    if scores.clock == "number":
        return labels
    zone = "UTC" if scores.clock == "zoned" else None
    moments = labels["time"].cast(pa.int64(), safe=False).cast(pa.timestamp("us", zone))
    return labels.drop_columns("time").append_column("time", moments)


def _of_labels(join: _Join, task: LabelTask) -> dict[str, Any]:
    labels, clock = join.labels, join.scores.clock
    targets = labels.codes if labels.values is None else labels.values
    parts, times = [], []
    for batch, rows in join:
        parts.append(outcomes_of(task, batch, targets[rows]))
        times += [times_in(batch)] if clock else []
    outcomes = Outcomes.join(parts)
    metrics = task.metrics(outcomes, None)
    if clock:
        metrics["periods"] = by_period(task, outcomes, np.concatenate(times), clock)
    if (
        task.label_format == "regress" and not join.scores.model
    ):  # Its loss is on the model's scale.
        for entry in (metrics, *metrics.get("periods", ())):
            del entry["loss"]
    return metrics


def _of_clusters(join: _Join) -> dict[str, Any]:
    pairs = np.hstack(
        [[batch["cluster"].to_numpy(), join.labels.codes[rows]] for batch, rows in join]
    )
    table = np.zeros(pairs.max(axis=1) + 1, np.int64)
    np.add.at(table, tuple(pairs), 1)
    metrics = cluster_metrics(np.zeros((1, 1), np.int64), table)
    del metrics["modularity"]
    return metrics | {"nodes": pairs.shape[1]}
