"""The description of a model's tokens, and where each lies in an example's row of bytes.

A whole sequence is one row, so that a batch is shuffled and moved in one piece. The row holds the
example's class and its position in the training order (int32), then every token's count (float32),
then every token's mean (float16). In training, a target that is not a class follows.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from satg_scale.graph import Path

LABEL, POSITION = slice(0, 4), slice(4, 8)


@dataclass(frozen=True, kw_only=True)
class TokenGroup:
    """The tokens that one operator makes of one signal. They share their columns' meaning.

    This is plain data. A saved model lists its groups, so it gets the same tokens on any graph
    whatever a later release would choose.
    """

    name: str  # The stage that stores the tokens has this name too.
    operator: str
    signal: str
    tokens: tuple[str, ...]  # Each token has a name, such as "shell 2".
    width: int
    counted: bool = False  # Whether each token comes with the number of nodes that it covers.
    paths: tuple[Path, ...] = ()  # A walk follows one path of relations for each token.
    normalisation: str | None = None  # A walk's is "symmetric" or "mean".
    route: Any = field(default=None, hash=False)  # This says how a history reaches its events.

    @classmethod
    def decode(cls, record: dict[str, Any]) -> "TokenGroup":
        paths = tuple(map(tuple, record["paths"]))
        return replace(cls(**record), tokens=tuple(record["tokens"]), paths=paths)

    @property
    def total_width(self) -> int:
        """The number of values in the group's means."""
        return len(self.tokens) * self.width

    @property
    def total_counts(self) -> int:
        """The number of counts in the group."""
        return len(self.tokens) if self.counted else 0


@dataclass(frozen=True)
class Layout:
    groups: tuple[TokenGroup, ...]

    @property
    def tokens(self) -> list[str]:
        return [token for group in self.groups for token in group.tokens]

    @cached_property
    def counts(self) -> list[slice]:
        """The bytes that hold each group's counts."""
        return _consecutive(POSITION.stop, (4 * group.total_counts for group in self.groups))

    @cached_property
    def means(self) -> list[slice]:
        """The bytes that hold each group's means."""
        return _consecutive(self.counts[-1].stop, (2 * group.total_width for group in self.groups))

    @property
    def row_bytes(self) -> int:
        return aligned(self.means[-1].stop)

    def token(self, rows: np.ndarray, number: int) -> np.ndarray:
        """Return a float16 view of one token's mean in each row."""
        widths = [group.width for group in self.groups for _ in group.tokens]
        start = self.means[0].start + 2 * sum(widths[:number])
        return rows[:, start : start + 2 * widths[number]].view(np.float16)


def numbered(stem: str, count: int) -> tuple[str, ...]:
    """Return token names such as "shell 1" and "shell 2"."""
    return tuple(f"{stem} {number}" for number in range(1, count + 1))


def aligned(size: int) -> int:
    """Round a number of bytes up to a multiple of four."""
    return -(-size // 4) * 4


def _consecutive(start: int, sizes: Iterable[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=start))]
