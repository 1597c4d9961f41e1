"""Signs that a graph was not read as its owner meant, whichever reader read it."""

import numpy as np

from satg_scale.graph.dataset import Dataset
from satg_scale.sources.base import TRAIN, VALID


def warnings(dataset: Dataset, counts: np.ndarray | None) -> list[str]:
    """`counts` are the labelled nodes by split and class, where a run will train."""
    lines = dataset.facts.warnings + dataset.outlier_warnings
    if not dataset.edges["edges"]:
        lines.append("The graph has no edges, so each node is scored by its own features.")
    if counts is not None and counts[TRAIN].any():
        if not counts[VALID].any():
            lines.append("No node validates, so the last epoch is kept and nothing is calibrated.")
        if len(absent := np.flatnonzero(counts[TRAIN] == 0)):
            examples = ", ".join(repr(dataset.classes[code]) for code in absent[:3])
            lines.append(f"{len(absent)} class(es) have no training node: {examples}.")
    return lines
