"""Each node's sequence: which stored tokens the model reads, packed into rows of bytes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from satg_scale.settings import Settings
from satg_scale.tokens import FAMILIES
from satg_scale.tokens.family import TokenArrays
from satg_scale.tokens.layout import Layout, Section


@dataclass(frozen=True)
class Sequences:
    arrays: tuple[TokenArrays, ...]
    layout: Layout

    @classmethod
    def of(cls, arrays: Sequence[TokenArrays], settings: Settings) -> "Sequences":
        def section(tokens: TokenArrays) -> Section:
            names = tuple(FAMILIES[tokens.name].names(settings))
            return Section(tokens.name, names, tokens.mean.width, tokens.count is not None)

        return cls(tuple(arrays), Layout(tuple(map(section, arrays))))

    @property
    def digest(self) -> list[object]:
        return [self.layout.tokens, [tokens.digest for tokens in self.arrays]]

    def read(self, chunk: int, wanted: np.ndarray | None = None) -> np.ndarray:
        """The rows of a chunk's nodes, or of the `wanted` ones, with class and place left at 0."""
        layout, chosen = self.layout, slice(None) if wanted is None else wanted
        size = self.arrays[0].mean.size(chunk) if wanted is None else len(wanted)
        rows = np.zeros((size, layout.row_bytes), np.uint8)
        parts = zip(self.arrays, layout.sections, layout.means, layout.counts, strict=True)
        for tokens, section, means, counts in parts:
            used = len(section.tokens)
            targets = np.hsplit(rows[:, means].view(np.float16), used)
            for plane, target in zip(tokens.planes, targets, strict=False):
                target[:] = plane.read(chunk)[chosen]
            if tokens.count is not None:
                rows[:, counts].view(np.float32)[:] = tokens.count.read(chunk)[chosen, :used]
        return rows
