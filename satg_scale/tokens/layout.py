"""A node's whole sequence as one row of bytes, so that a batch is shuffled and moved in one piece.

A row holds the node's class and its place in the training order (int32), then every token's count
(float32), then every token's mean (float16). In training, a label that is not a class follows.
"""

from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

LABEL, PLACE = slice(0, 4), slice(4, 8)


@dataclass(frozen=True)
class TokenGroup:
    """One family's tokens. Their columns share a meaning, and so a projection."""

    name: str
    tokens: tuple[str, ...]  # a name for each, such as "shell 2"
    width: int
    counted: bool


@dataclass(frozen=True)
class Layout:
    groups: tuple[TokenGroup, ...]

    @classmethod
    def decode(cls, record: dict[str, Any]) -> "Layout":
        groups = record["families"]
        return cls(tuple(TokenGroup(**s | {"tokens": tuple(s["tokens"])}) for s in groups))

    def encode(self) -> dict[str, Any]:
        return {"families": list(map(asdict, self.groups))}

    @property
    def tokens(self) -> list[str]:
        return [token for section in self.groups for token in section.tokens]

    @cached_property
    def counts(self) -> list[slice]:
        """The bytes of each family's counts."""
        return _slices(PLACE.stop, [4 * len(each.tokens) * each.counted for each in self.groups])

    @cached_property
    def means(self) -> list[slice]:
        """The bytes of each family's means."""
        sizes = [2 * len(each.tokens) * each.width for each in self.groups]
        return _slices(self.counts[-1].stop, sizes)

    @property
    def row_bytes(self) -> int:
        return -(-self.means[-1].stop // 4) * 4


def value_bytes(size: int) -> int:
    """That a label of this size takes at the end of a row."""
    return -(-size // 4) * 4


def _slices(start: int, sizes: list[int]) -> list[slice]:
    ends = list(accumulate(sizes, initial=start))
    return list(map(slice, ends, ends[1:]))
