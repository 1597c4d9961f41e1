"""Comparing fitted heads on a sample of the validation rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from satg_scale.models.head import Head, PredictOptions, TrainingSet
from satg_scale.tasks import Task
from satg_scale.tasks.metrics import LOWER_IS_BETTER, Outcomes


def validation_outputs(
    heads: Sequence[Head], data: TrainingSet, precision: str, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (heads, rows, outputs) of so many validation rows at most, and their targets."""
    options, targets = PredictOptions(precision=precision), [data.task.no_targets]
    outputs: list[Any] = [np.empty((len(heads), 0, data.task.outputs), np.float32)]
    for rows, labels in data.sample(data.valid, most):
        outputs.append([head.predict(rows, options).outputs for head in heads])
        targets.append(labels)
    return np.concatenate(outputs, axis=1), np.concatenate(targets)


def calibrated_outcomes(task: Task, outputs: np.ndarray, targets: np.ndarray) -> Outcomes:
    task = task.calibrated(outputs, targets)
    return task.evaluate(task.scores(outputs), targets)


def clearly_better(
    task: Any, outputs: np.ndarray, rivals: np.ndarray, targets: np.ndarray
) -> list[int]:
    """List the rivals whose metric lies beyond the 95% interval of these outputs', best first."""
    own, *others = (
        task.metrics(calibrated_outcomes(task, each, targets), None) for each in (outputs, *rivals)
    )
    if task.metric not in own.get("intervals", ()):
        return []
    sign = -1 if task.metric in LOWER_IS_BETTER else 1
    bound = max(sign * end for end in own["intervals"][task.metric])
    leads = np.array([sign * each[task.metric] - bound for each in others])
    return [rival for rival in np.argsort(-leads, kind="stable").tolist() if leads[rival] > 0]
