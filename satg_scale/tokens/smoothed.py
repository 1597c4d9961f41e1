"""One row for a node and its surroundings: the mean of one or more of its stored tokens."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from satg_scale.graph import Examples
from satg_scale.kernels.half import to_float32
from satg_scale.tokens.family import TokenArrays
from satg_scale.tokens.sequences import Sequences


class Nodes(NamedTuple):
    values: np.ndarray  # float32, with the columns of H
    types: np.ndarray  # all 0 where nodes have none


@dataclass(frozen=True)
class Smoothed:
    tokens: tuple[tuple[TokenArrays, int], ...]  # each a family, and a number within it
    examples: Examples
    types: tuple[int, ...]  # how many nodes each has

    @classmethod
    def of(cls, sequences: Sequences, types: dict[str, int] | None) -> "Smoothed":
        """The last walk token; or else the node itself with its paths, or with its shell 1."""
        tokens = {
            arrays.name: [(arrays, at) for at, name in enumerate(each.tokens) if name != "global"]
            for arrays, each in zip(sequences.arrays, sequences.layout.groups, strict=True)
        }
        own, *shells = tokens["shells"]
        chosen = tokens.get("walks", [])[-1:] or [own, *tokens.get("paths", shells[:1])]
        return cls(tuple(chosen), sequences.examples, tuple((types or {"": 2**31}).values()))

    @classmethod
    def own(cls, sequences: Sequences, types: dict[str, int] | None) -> "Smoothed":
        """The node's own token alone."""
        return replace(cls.of(sequences, types), tokens=((sequences.arrays[0], 0),))

    @property
    def digest(self) -> list[object]:
        tokens = [(arrays.digest, token) for arrays, token in self.tokens]
        return [tokens, self.examples.digest, self.types]

    def take(self, nodes: np.ndarray) -> Nodes:
        tokens = (to_float32(next(arrays.take(nodes, [token]))) for arrays, token in self.tokens)
        values = reduce(iadd, tokens)
        values /= len(self.tokens)
        return Nodes(values, np.searchsorted(np.cumsum(self.types), nodes, "right"))
