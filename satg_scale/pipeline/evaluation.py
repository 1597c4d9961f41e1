"""The model and the baseline, each judged on every validation and test node."""

from functools import partial
from typing import Any

import numpy as np

from satg_scale.data.base import NONE, SPLITS, TEST, VALID
from satg_scale.data.times import show_length, show_time
from satg_scale.engine import Workspace
from satg_scale.engine.stage import balanced
from satg_scale.graph import Split
from satg_scale.graph.timeline import cut_offs, snapshot_of
from satg_scale.kernels.hashing import draws
from satg_scale.models.base import Head, Rows, Scores
from satg_scale.models.linear import Linear
from satg_scale.models.tree_bounds import MOST_OUTPUTS, judged_rows
from satg_scale.models.trees import Trees
from satg_scale.store import Table
from satg_scale.tasks import Task
from satg_scale.tasks.metrics import Outcomes

_PERIODS = 12  # at most, in each of validation and test


def evaluate_run(
    workspace: Workspace, rows: Rows, split: Split, task: Task, head: Head, scores: Scores
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """The splits' entries in metrics.json, and a closer look at test, or else at validation."""
    dataset, chunks, timing = rows.dataset, rows.examples.like.chunks, _timing(rows, split)
    shown = next((code for code in (TEST, VALID) if split.counts[code].any()), None)
    if shown is None:
        return {"valid": {"nodes": 0}, "test": {"nodes": 0}, **timing}, None

    def of_split(table: Table, code: int, of_nodes: bool = False) -> np.ndarray:
        cases = (rows.examples.rows(c)[rows.examples.take(split.codes, c) == code] for c in chunks)
        return np.concatenate([table.take(dataset.nodes_of(c) if of_nodes else c) for c in cases])

    def judge(task: Task, scores: Scores, ogb_name: str | None) -> tuple[dict[str, Any], ...]:
        outcomes = _all_outcomes(workspace, rows, split, task, scores)
        figures: Any = {
            SPLITS[code]: task.figures(each, ogb_name) for code, each in outcomes.items()
        }
        if dataset.timeline and dataset.metadata.edge_schema:
            clock = str(dataset.metadata.edge_schema["clock"])
            figures["periods"] = [
                {"split": SPLITS[code], **period}
                for code, each in outcomes.items()
                for period in _by_period(task, each, of_split(dataset.timeline.times, code), clock)
            ]
        return figures, {"split": SPLITS[shown], **task.diagnose(outcomes[shown], degree)}

    degree = of_split(dataset.graph.degree, shown, of_nodes=True)
    metrics, diagnostics = judge(head.task, scores, dataset.metadata.ogb_name)
    if dataset.features is not None or dataset.values is not None:
        baseline, record = Linear.fit(workspace, rows, split, task)
        figures, diagnostics["baseline"] = judge(
            baseline.task, baseline.score(workspace, rows), None
        )
        for name in ("valid", "test"):
            figures[name].pop("classes", None)
        metrics["baseline"] = record | figures
    return metrics | timing, diagnostics


def trees_baseline(
    workspace: Workspace, rows: Rows, split: Split, task: Task
) -> tuple[Trees, dict[str, Any]] | None:
    """Unless they are the head, or there is nothing to judge them on."""
    wanted = rows.settings.train.head != "trees" and split.counts[[VALID, TEST]].any()
    return (
        Trees.fit(workspace, rows, split, task) if wanted and task.outputs <= MOST_OUTPUTS else None
    )


def judge_trees(
    workspace: Workspace, rows: Rows, split: Split, trees: Trees, record: dict[str, Any]
) -> dict[str, Any]:
    """Their entry in metrics.json. Large splits are sampled, as trees are slow to score."""

    def read(chunk: int, index: Any) -> np.ndarray:
        return task.scores(trees.outputs(rows.sequences.read(chunk, index)))

    task = trees.task
    shares = judged_rows(task.outputs) / np.maximum(split.counts.sum(axis=1), 1)
    entry = {"train_nodes": record["train_nodes"], "values": len(trees.columns)}
    for code, each in _all_outcomes(workspace, rows, split, task, Scores(read), shares).items():
        entry[SPLITS[code]] = task.figures(each, None)
        entry[SPLITS[code]].pop("classes", None)
    return {"trees": entry}


def _timing(rows: Rows, split: Split) -> dict[str, Any]:
    """Whether no example saw anything from its own time or later, and how times were handled."""
    dataset, edge_schema, period = (
        rows.dataset,
        rows.dataset.metadata.edge_schema,
        rows.dataset.metadata.period,
    )
    if not (edge_schema and period):
        return {"point_in_time": False}
    clock, dated = (
        str(edge_schema["clock"]),
        [t["uses"]["time_column"] for t in edge_schema["tables"].values()],
    )
    time: dict[str, Any] = {
        "edges_before": show_time(period["now"], clock),
        "undated_tables": dated.count(False),
    }
    if dataset.timeline:
        time |= {
            "snapshots": len(
                cut_offs(dataset.timeline.times.load(), rows.settings.tokens.snapshots)
            ),
            "label_delay": show_length(edge_schema["delay"], clock)
            if edge_schema["delay"]
            else None,
            "left_out": int(split.counts[NONE].sum()),
        }
    sound = dataset.timeline is not None and any(dated) and not rows.settings.train.global_token
    return {"point_in_time": sound, "time": time}


def _by_period(
    task: Task, outcomes: Outcomes, times: np.ndarray, clock: str
) -> list[dict[str, Any]]:
    starts, periods = cut_offs(times, _PERIODS), []
    for number, start in enumerate(starts.tolist()):
        figures = task.figures(outcomes.where(snapshot_of(times, starts) == number), None)
        figures.pop("classes", None)
        periods.append({"start": show_time(start, clock), **figures})
    return periods


def _all_outcomes(
    workspace: Workspace,
    rows: Rows,
    split: Split,
    task: Task,
    scores: Scores,
    shares: np.ndarray | None = None,
) -> dict[int, Outcomes]:
    """By split; of these `shares` of each, or of all."""
    chunks, each = rows.examples.like.chunks, partial(_outcomes, rows, split, task, scores, shares)
    runs = balanced(chunks, [1] * len(chunks), workspace.engine.workers)
    parts = workspace.engine.map([partial(each, run) for run in runs])
    return {code: Outcomes.join([part[code] for part in parts]) for code in (VALID, TEST)}


def _outcomes(
    rows: Rows,
    split: Split,
    task: Task,
    scores: Scores,
    shares: np.ndarray | None,
    chunks: list[int],
) -> dict[int, Outcomes]:
    """By split. One chunk's scores are held at a time."""
    nothing = task.judge(np.empty((0, task.outputs), "f4"), np.empty(0, task.target))
    parts, take = {VALID: [nothing], TEST: [nothing]}, rows.examples.take
    for chunk in chunks:
        codes = take(split.codes, chunk)
        judged = (codes == VALID) | (codes == TEST)
        if shares is not None:
            judged &= draws(take(rows.dataset.keys, chunk), "judged", 0) / 2.0**64 <= shares[codes]
        if len(index := np.flatnonzero(judged)):
            both = task.judge(scores.read(chunk, index), take(rows.dataset.targets, chunk)[index])
            for code, earlier in parts.items():
                earlier.append(both.where(codes[index] == code))
    return {code: Outcomes.join(parts.pop(code)) for code in (VALID, TEST)}
