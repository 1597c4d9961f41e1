"""`compare`: how two runs differ in their settings, and on the test examples that they share."""

import json
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from satg_scale.data.base import TEST
from satg_scale.errors import InputError
from satg_scale.graph import Examples
from satg_scale.pipeline.review.scores import WrittenScores, at_times, outcomes_of
from satg_scale.pipeline.stored_run import StoredRun
from satg_scale.store import Table, files, read_index
from satg_scale.store.ownership import METRICS
from satg_scale.tasks import LabelTask
from satg_scale.tasks.jackknife import paired_difference
from satg_scale.tasks.metrics import LOWER_IS_BETTER, Outcomes

_FEWEST_NODES = 20


class _Tested(NamedTuple):
    """A run's test examples."""

    keys: np.ndarray  # Each is a hash of an example's id and time.
    nodes: np.ndarray  # Each is a hash of its id alone.
    outcomes: Outcomes


def compare(one: str, other: str, metric: str) -> dict[str, Any]:
    """`metric` may be "auto", for the one that the first run was selected on."""
    for url in (one, other):
        read_index(url)  # This refuses a model that is without its run.
    runs = StoredRun.open(one), StoredRun.open(other)
    _check_questions(*runs)
    records = [json.loads(files.read(f"{run.url}/{METRICS}")) for run in runs]
    if not all(record["test"]["nodes"] for record in records):
        raise InputError(f"{one} and {other} do not both have test examples. Check their --split.")
    metric = records[0]["selection"]["metric"] if metric == "auto" else metric
    if metric not in (
        allowed := [name for name in records[0]["test"]["intervals"] if name != "coverage"]
    ):
        raise InputError(f"These runs have no metric {metric}. Use {' or '.join(allowed)}.")

    first, second = map(_tested, runs)
    _, in_first, in_second = np.intersect1d(first.keys, second.keys, return_indices=True)
    nodes, outcomes = (
        first.nodes[in_first],
        (first.outcomes.where(in_first), second.outcomes.where(in_second)),
    )
    if (count := len(np.unique(nodes))) < _FEWEST_NODES:
        raise InputError(
            f"{one} and {other} share the test examples of {count} node(s), and a comparison needs "
            f"{_FEWEST_NODES}. Give both the same --split: for a backtest time:T1,T2, and for "
            "fractions the same --seed too."
        )
    if not np.array_equal(outcomes[0].label, outcomes[1].label, equal_nan=True):
        raise InputError(
            f"{one} and {other} ask different questions: they have other labels for the same test "
            "examples. To judge both by today's labels, use satg evaluate."
        )
    task = replace(_task_of(runs[0]), metric=metric)
    difference, half = paired_difference(task.metric_value, *outcomes, nodes)
    gain = -difference if metric in LOWER_IS_BETTER else difference
    settings = [record["settings"] for record in records]
    return {
        "runs": [one, other],
        "settings": {
            name: [each.get(name) for each in settings]
            for name in settings[0] | settings[1]
            if settings[0].get(name) != settings[1].get(name)
        },
        "metric": metric,
        "examples": len(nodes),
        "unshared": [len(each.keys) - len(nodes) for each in (first, second)],
        "values": list(map(task.metric_value, outcomes)),
        "difference": difference,
        "lower": difference - half,
        "upper": difference + half,
        "better": None if abs(gain) <= half else "second" if gain > 0 else "first",
    }


def _task_of(run: StoredRun) -> LabelTask:
    if not isinstance(task := run.model.head.task, LabelTask):
        raise InputError(
            f"{run.url} is a run of --task {task.name}, which keeps no score for each labelled "
            "test example. Set the figures in the two reports side by side, with their intervals."
        )
    return task


def _check_questions(one: StoredRun, other: StoredRun) -> None:
    def question(run: StoredRun) -> dict[str, Any]:
        task, events = run.model.head.task, run.model.recipe.event_schema
        target = events["target"] if events else None
        return {
            "task": task.name,
            "classes": None if task.label_format == "regress" else task.classes,
            "positive class": task.fitted.get("positive"),
            "labelled type": run.model.recipe.labelled_type,
            "labels' having times": run.dataset.timeline is not None,
            "horizon": target
            and run.model.recipe.edge_schema
            and run.model.recipe.edge_schema["delay"],
        }

    for (name, first), second in zip(question(one).items(), question(other).values(), strict=True):
        if first != second and not (name == "horizon" and None in (first, second)):
            raise InputError(
                f"{one.url} and {other.url} ask different questions: they differ in the {name}."
            )
    _task_of(one)


def _tested(run: StoredRun) -> _Tested:
    dataset, task = run.dataset, _task_of(run)
    examples, split = Examples(dataset.keys), Table.open(run.stage("split")[0], "codes")
    if "examples" in run.record["stages"]:
        examples = Examples.open(run.stage("examples")[0], dataset.keys)
    parts, tested = [], []
    for chunk, batch in enumerate(WrittenScores.open(run.url).batches()):
        if (is_test := examples.take(split, chunk) == TEST).any():
            tested.append(examples.rows(chunk)[is_test])
            parts.append(outcomes_of(task, batch.filter(is_test), dataset.targets.take(tested[-1])))
    rows = np.concatenate(tested)
    nodes = dataset.graph.keys.take(dataset.nodes_of(rows))
    keys = at_times(nodes, dataset.times_of(rows)) if dataset.timeline else nodes
    return _Tested(keys, nodes, Outcomes.join(parts))
