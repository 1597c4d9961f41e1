"""The model and the baseline, each judged on every validation and test node."""

from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import Workspace
from satg_scale.engine.stage import balanced
from satg_scale.graph import Split
from satg_scale.heads.base import Head, Rows, Scores
from satg_scale.heads.linear import Linear
from satg_scale.sources.base import SPLITS, TEST, VALID
from satg_scale.tasks import Task
from satg_scale.tasks.metrics import Outcomes


def evaluate_run(
    space: Workspace, rows: Rows, split: Split, task: Task, head: Head, scores: Scores
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """The splits' entries in metrics.json, and a closer look at test, or else at validation."""
    dataset, take = rows.dataset, rows.examples.take
    shown = next((code for code in (TEST, VALID) if split.counts[code].any()), None)
    if shown is None:
        return {"valid": {"nodes": 0}, "test": {"nodes": 0}}, None
    chunks, degrees = rows.examples.like.chunks, dataset.graph.degree
    degree = np.concatenate([take(degrees, c)[take(split.codes, c) == shown] for c in chunks])

    def judge(task: Task, scores: Scores, ogb_name: str | None) -> tuple[dict[str, Any], ...]:
        runs = balanced(chunks, [1] * len(chunks), space.engine.workers)
        parts = space.engine.map(
            [partial(_outcomes, rows, split, task, scores, run) for run in runs]
        )
        outcomes = {code: Outcomes.join([part[code] for part in parts]) for code in (VALID, TEST)}
        figures = {SPLITS[code]: task.figures(each, ogb_name) for code, each in outcomes.items()}
        return figures, {"split": SPLITS[shown], **task.diagnose(outcomes[shown], degree)}

    metrics, diagnostics = judge(head.task, scores, dataset.facts.ogb_name)
    if dataset.features is not None:
        baseline, record = Linear.fit(space, rows, split, task)
        figures, diagnostics["baseline"] = judge(baseline.task, baseline.score(space, rows), None)
        for each in figures.values():
            each.pop("classes", None)
        metrics["baseline"] = record | figures
    return metrics, diagnostics


def _outcomes(
    rows: Rows, split: Split, task: Task, scores: Scores, chunks: list[int]
) -> dict[int, Outcomes]:
    """By split. One chunk's scores are held at a time."""
    nothing = task.judge(np.empty((0, task.outputs), "f4"), np.empty(0, int))
    parts, take = {VALID: [nothing], TEST: [nothing]}, rows.examples.take
    for chunk in chunks:
        codes = take(split.codes, chunk)
        if len(index := np.flatnonzero((codes == VALID) | (codes == TEST))):
            both = task.judge(scores.read(chunk, index), take(rows.dataset.labels, chunk)[index])
            for code, earlier in parts.items():
                earlier.append(Outcomes(*(column[codes[index] == code] for column in both)))
    return {code: Outcomes.join(parts.pop(code)) for code in (VALID, TEST)}
