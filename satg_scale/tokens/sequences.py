"""Each node's sequence: which stored tokens the model reads, packed into rows of bytes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from satg_scale.graph import Examples, Workload
from satg_scale.tokens import FAMILIES
from satg_scale.tokens.family import TokenArrays
from satg_scale.tokens.layout import Layout, Section


@dataclass(frozen=True)
class Sequences:
    arrays: tuple[TokenArrays, ...]
    layout: Layout
    examples: Examples

    @classmethod
    def of(cls, arrays: Sequence[TokenArrays], load: Workload, examples: Examples) -> "Sequences":
        def section(tokens: TokenArrays) -> Section:
            family, width = FAMILIES[tokens.name], tokens.parts[0].mean.width
            return Section(family.name, tuple(family.names(load)), width, family.counted)

        return cls(tuple(arrays), Layout(tuple(map(section, arrays))), examples)

    @property
    def digest(self) -> list[object]:
        return [
            self.layout.tokens,
            [tokens.digest for tokens in self.arrays],
            *self.examples.digest,
        ]

    def read(self, chunk: int, wanted: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The rows of a chunk's examples, or of the `wanted` ones, with class and place at 0."""
        layout, nodes = self.layout, self.examples.rows(chunk)[wanted]
        rows = np.zeros((len(nodes), layout.row_bytes), np.uint8)
        for tokens, section, means, counts in zip(
            self.arrays, layout.sections, layout.means, layout.counts, strict=True
        ):
            used, first = len(section.tokens), tokens.parts[0]
            tables, targets = [*range(used)], np.hsplit(rows[:, means].view(np.float16), used)
            if section.counted:
                tables, targets = [*tables, -1], [*targets, rows[:, counts].view(np.float32)]
            alike = first.examples.listed is None and self.examples.listed is None
            found = (
                (first.tables[i].read(chunk)[wanted] for i in tables)
                if alike
                else tokens.take(nodes, tables)
            )
            for target, values in zip(targets, found, strict=True):
                target[:] = values[:, : target.shape[1]]
        return rows
