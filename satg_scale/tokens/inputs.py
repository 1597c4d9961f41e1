"""Everything that the tokens of one view of a graph are computed from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from satg_scale.engine.stage import ChunkTask
from satg_scale.graph import Dataset, ProblemSize, View, VisibleLabels
from satg_scale.graph.events import EventStore
from satg_scale.settings import Settings
from satg_scale.store import Folder, Table
from satg_scale.tokens.arrays import TokenArrays
from satg_scale.tokens.layout import TokenGroup


class HeadOutputs(NamedTuple):
    """A fitted head's outputs, which `task` computes for any chunks of nodes."""

    digest: Any
    width: int
    uses_device: bool
    task: ChunkTask


class Deferral(NamedTuple):
    """Groups that only some nodes get until a head has been fitted, since it may ignore them."""

    groups: tuple[str, ...]
    nodes: np.ndarray  # This is a mask.


@dataclass(frozen=True, kw_only=True)
class TokenInputs:
    dataset: Dataset
    view: View
    problem: ProblemSize
    wanted: np.ndarray  # This is a mask of the nodes, or examples, that need tokens.
    deferral: Deferral | None = None
    scaler: dict[str, list[float]]
    encodings: Table | None = None
    components: Table | None = None  # Links use the features' principal components.
    axes: Table | None = None  # These took the features to those components.
    outputs: HeadOutputs | None = None
    labels: VisibleLabels | None = None  # They are set once there is a split.
    label_vectors: Callable[[np.ndarray], np.ndarray] | None = None  # Classes need none.
    label_events: EventStore | None = None  # Histories read dated labels from these.
    by_example: bool = False  # If so, tokens and `wanted` have a row for each row of the labels.
    learned: Folder | None = None  # A saved model keeps here what its operators fitted.
    arrays: tuple[TokenArrays, ...] = ()  # These groups have been computed so far.

    @property
    def settings(self) -> Settings:
        return self.problem.settings

    def nodes_for(self, group: TokenGroup) -> np.ndarray:
        deferral = self.deferral
        return deferral.nodes if deferral and group.name in deferral.groups else self.wanted

    @property
    def keys(self) -> Table:
        return self.dataset.keys if self.by_example else self.dataset.graph.keys
