"""What the pipeline asks of an operator."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np

from satg_scale.engine import Cost, Stage
from satg_scale.graph import ProblemSize
from satg_scale.store import Table
from satg_scale.store.ownership import stage_kind
from satg_scale.tokens.arrays import TokenPart
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.layout import TokenGroup
from satg_scale.tokens.meanings import Meaning, Vocabulary, nodes_by_distance


class Operator(ABC):
    # These map the names of the groups that it can make to their titles on the progress bar.
    store_stages: ClassVar[dict[str, str]] = {}  # Every run on a store shares these.
    run_stages: ClassVar[dict[str, str]] = {}  # These depend on the split.
    dtype: ClassVar[Any] = np.float16
    by_example: ClassVar[bool] = False  # Its tokens are of an example's own time, not of a view.

    def plan(self, problem: ProblemSize) -> list[TokenGroup]:
        """Return the groups that it adds to a node's sequence. Empty ones are left out."""
        return []

    @abstractmethod
    def recipe(self, group: TokenGroup, inputs: TokenInputs) -> dict[str, Any]:
        """Return all that the tokens depend on, except which nodes get them."""

    @abstractmethod
    def fill(self, stage: Stage, group: TokenGroup, inputs: TokenInputs, part: TokenPart) -> None:
        """Compute the chunks that the part lacks."""

    @abstractmethod
    def cost(self, group: TokenGroup, problem: ProblemSize) -> Cost:
        """Estimate what `fill` takes, apart from the tokens' own room on disk."""

    def title(self, group: TokenGroup) -> str:
        return (self.store_stages | self.run_stages)[stage_kind(group.name)]

    def stands_alone(self, group: TokenGroup) -> bool:
        """Return whether `recipe` and `fill` have no use for any other group's tokens."""
        return False

    def narrowed(self, group: TokenGroup, read: Collection[str]) -> TokenGroup:
        """Return the least part of a group that can be computed and has these tokens."""
        return group

    def widened(self, group: TokenGroup) -> TokenGroup:
        """Return a group with more tokens, which serves as well if it is stored already."""
        return group

    def learned(self, part: TokenPart) -> dict[str, Table]:
        """Return what `fill` fitted to the labels, for the model to keep."""
        return {}

    def covered_nodes(self, group: TokenGroup, vocabulary: Vocabulary) -> list[str]:
        """Describe the nodes that each token pools, such as "neighbours"."""
        return [nodes_by_distance(token) for token in group.tokens]

    def meanings(self, group: TokenGroup, vocabulary: Vocabulary) -> list[Meaning]:
        """Describe every column of every token, and then the counts."""
        covered, labelled = self.covered_nodes(group, vocabulary), group.signal == "labels"
        columns = vocabulary.label_columns if labelled else vocabulary.feature_columns
        meanings = [meaning for nodes in covered for meaning in columns(nodes)]
        if group.counted:
            meanings += [vocabulary.count(nodes, labelled) for nodes in covered]
        return meanings
