"""The model and the baseline, each judged on every validation and test node."""

from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from satg_scale.model.calibration import Calibration
from satg_scale.model.saved import Trained
from satg_scale.sources.base import SPLITS, TEST, VALID
from satg_scale.tokens.dataset import Dataset
from satg_scale.training.baseline import fit_baseline
from satg_scale.training.diagnostics import Diagnostics, degree_bins
from satg_scale.training.metrics import Outcomes, evaluate
from satg_scale.training.objective import Objective
from satg_scale.training.scores import Scores
from satg_scale.training.split import Split

Probabilities = Callable[[int, np.ndarray], np.ndarray]
"""Of the given rows of a chunk."""


def evaluate_run(
    dataset: Dataset, split: Split, scores: Scores, trained: Trained, objective: Objective
) -> tuple[dict[str, Any], Diagnostics | None]:
    """The splits' entries in metrics.json, and a closer look at test, or else at validation."""
    classes, positive, features = dataset.classes, objective.positive, dataset.features
    shown = next((code for code in (TEST, VALID) if split.counts[code].any()), None)
    if shown is None:
        return {"valid": {"nodes": 0}, "test": {"nodes": 0}}, None
    degree, codes = dataset.graph.degree, split.codes
    bins = np.concatenate(
        [degree_bins(degree.read(c)[codes.read(c) == shown]) for c in codes.chunks]
    )

    def judge(
        probabilities: Probabilities, calibration: Calibration, ogb_name: str | None = None
    ) -> tuple[dict[str, Any], Diagnostics]:
        outcomes = _outcomes(dataset, split, probabilities, calibration, objective)
        figures = {SPLITS[c]: evaluate(o, classes, positive, ogb_name) for c, o in outcomes.items()}
        return figures, Diagnostics.of(SPLITS[shown], outcomes[shown], bins, positive)

    metrics, diagnostics = judge(
        lambda chunk, rows: scores.probabilities.read(chunk)[rows],
        trained.calibration,
        dataset.facts.ogb_name,
    )
    if features is None:
        return metrics, diagnostics
    with threadpool_limits(1, "blas"):  # on such small products, threads mostly wait for each other
        baseline = fit_baseline(dataset, split, objective)
    figures, of_baseline = judge(
        lambda chunk, rows: baseline.probabilities(features.read(chunk)[rows]), baseline.calibration
    )
    metrics["baseline"] = {
        "train_nodes": baseline.train_nodes,
        "features": len(baseline.columns.chosen),
        **{
            name: {k: v for k, v in each.items() if k != "classes"}
            for name, each in figures.items()
        },
    }
    return metrics, diagnostics._replace(baseline=of_baseline)


def _outcomes(
    dataset: Dataset,
    split: Split,
    probabilities: Probabilities,
    calibration: Calibration,
    objective: Objective,
) -> dict[int, Outcomes]:
    """By split. One chunk's probabilities are held at a time."""
    nothing = Outcomes.of(np.empty((0, len(dataset.classes)), "f4"), np.empty(0, int), objective)
    parts = {VALID: [nothing], TEST: [nothing]}
    for chunk in split.codes.chunks:
        codes = split.codes.read(chunk)
        if len(rows := np.flatnonzero((codes == VALID) | (codes == TEST))):
            chances, labels = probabilities(chunk, rows), dataset.labels.read(chunk)[rows]
            both = Outcomes.of(chances, labels, objective, calibration.decide(chances))
            for code, earlier in parts.items():
                earlier.append(Outcomes(*(column[codes[rows] == code] for column in both)))
    return {code: Outcomes.join(parts.pop(code)) for code in (VALID, TEST)}
