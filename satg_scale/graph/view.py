"""A view is the graph with some edges filtered out: those after a time, or held-out links."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from satg_scale.graph.relation import Relation
from satg_scale.store import Table


@dataclass(frozen=True)
class View:
    """Tokens are computed from a view, so they cannot depend on an edge that it hides."""

    graph: Relation  # The undirected union of the relations, without repeats.
    relations: tuple[Relation, ...]  # These are what walks step along.
    profile: Table | None = None  # For each node, a summary of its edges in each relation.
    now: float = np.inf  # Every visible edge is from before this time.
    tag: str = ""  # This suffix tells the view's stages from those of other views.
    held_out: Relation | None = None  # The hidden links that are to be predicted from it.

    @property
    def targets(self) -> Relation:
        """The links to predict from this view. Where none is held out, they are all its edges."""
        return self.held_out or self.graph

    @property
    def digest(self) -> list[Any]:
        return [self.graph.digest, self.targets.digest, self.profile and self.profile.digest]
