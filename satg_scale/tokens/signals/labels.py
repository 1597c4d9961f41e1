"""The visible labels, masked by fold so that no training node can recover its own.

Training nodes fall into folds by their ids. Labels travel as one-hot rows with separate columns
for each fold, and a training node's tokens leave out its own fold's. Other nodes see every fold.
"""

from dataclasses import dataclass

import numpy as np

from satg_scale.graph import Examples, Relation
from satg_scale.kernels.half import to_float16
from satg_scale.kernels.hashing import draws
from satg_scale.store import Table
from satg_scale.tokens.inputs import TokenInputs


@dataclass(frozen=True)
class MaskedLabels:
    graph: Relation
    codes: Table  # A node without a visible label has a negative code.
    classes: int
    folds: int
    seed: int

    @classmethod
    def of(cls, inputs: TokenInputs) -> "MaskedLabels":
        assert inputs.labels is not None
        return cls(
            graph=inputs.view.graph,
            codes=inputs.labels.codes,
            classes=inputs.problem.classes,
            folds=inputs.settings.train.label_folds,
            seed=inputs.settings.tokens.token_seed,
        )

    @property
    def digest(self) -> list[object]:
        return [self.graph.digest, self.codes.digest, self.classes, self.folds, self.seed]

    def read(self, chunk: int, examples: Examples | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the classes and folds of a chunk of nodes or examples, or -1 where unlabelled."""
        examples = examples or Examples(self.graph.keys)
        codes = examples.take(self.codes, chunk)
        keys = examples.take(self.graph.keys, chunk)
        folds = draws(keys, "fold", self.seed) % np.uint64(self.folds)
        return codes, np.where(codes >= 0, folds.astype(np.int64), -1)

    def one_hot_columns(self, classes: slice, chunk: int) -> np.ndarray:
        """Return each node's column among these classes of every fold, or -1 if it has none."""
        codes, folds = self.read(chunk)
        within = (codes >= classes.start) & (codes < classes.stop)
        return np.where(within, folds * (classes.stop - classes.start) + codes - classes.start, -1)


def class_shares(sums: np.ndarray) -> np.ndarray:
    """Return each class's share of its row. The sums are overwritten."""
    sums /= np.maximum(sums.sum(axis=-1), 1e-30)[..., None]
    return to_float16(sums)
