"""The training labels, as tokens see them: out of fold, so that no node can recover its own.

Training nodes fall into folds by id. Labels travel as one-hot rows with separate columns for each
fold, and a training node's tokens leave its own fold's columns out. Other nodes see every fold.
"""

from dataclasses import dataclass

import numpy as np

from satg_scale.graph import Examples, Relation
from satg_scale.kernels.half import to_float16
from satg_scale.kernels.hashing import draws
from satg_scale.store import Table
from satg_scale.tokens.family import Inputs


@dataclass(frozen=True)
class TrainingLabels:
    graph: Relation
    codes: Table  # negative outside the training split
    classes: int
    folds: int
    seed: int

    @classmethod
    def of(cls, inputs: Inputs) -> "TrainingLabels":
        assert inputs.labels is not None
        folds, seed = inputs.settings.train.label_folds, inputs.settings.tokens.token_seed
        return cls(inputs.dataset.graph, inputs.labels, inputs.problem.classes, folds, seed)

    @property
    def digest(self) -> list[object]:
        return [self.graph.digest, self.codes.digest, self.classes, self.folds, self.seed]

    def read(self, examples: Examples, chunk: int) -> tuple[np.ndarray, np.ndarray]:
        """Each example's class and fold: -1 for both, unless it is a training node."""
        codes, keys = examples.take(self.codes, chunk), examples.take(self.graph.keys, chunk)
        folds = draws(keys, "fold", self.seed) % np.uint64(self.folds)
        return codes, np.where(codes >= 0, folds.astype(np.int64), -1)

    def columns(self, classes: slice, chunk: int) -> np.ndarray:
        """Where each node's one lies, among these classes' columns for every fold; or -1."""
        codes, fold = self.read(Examples(self.graph.keys), chunk)
        within = (codes >= classes.start) & (codes < classes.stop)
        return np.where(within, fold * (classes.stop - classes.start) + codes - classes.start, -1)


def shares(seen: np.ndarray) -> np.ndarray:
    """Each class's share of its row, which is overwritten."""
    seen /= np.maximum(seen.sum(axis=-1), 1e-30)[..., None]
    return to_float16(seen)
