"""What the workflows ask of a head."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from satg_scale.engine import Workspace
from satg_scale.graph import Dataset, Examples, Split
from satg_scale.settings import Settings
from satg_scale.store import Table
from satg_scale.tasks import Task
from satg_scale.tokens.sequences import Sequences


class Rows(NamedTuple):
    """The examples, and all that a head may read of them."""

    dataset: Dataset
    sequences: Sequences
    settings: Settings

    @property
    def examples(self) -> Examples:
        return self.sequences.examples

    def nodes(self, chunk: int) -> np.ndarray:
        return self.dataset.nodes_of(self.examples.rows(chunk))


class Scores(NamedTuple):
    read: Callable[[int, Any], np.ndarray]  # of a chunk's examples, given an index into them
    attention: Table | None = None  # a row a chunk: each token's readout weight, summed
    embeddings: Table | None = None


class Head(Protocol):
    @property
    def task(self) -> Task: ...  # as calibrated on validation

    @classmethod
    def fit(
        cls, workspace: Workspace, rows: Rows, split: Split, task: Task
    ) -> tuple[Self, dict[str, Any]]:
        """The head, and a plain record of its training."""

    def score(self, workspace: Workspace, rows: Rows) -> Scores: ...
