"""Three views of rows: their bytes, each family's part, and their *values* side by side.

The values are, for each family, its means and then log(1 + count).
"""

from itertools import chain

import numpy as np
import torch
from torch import Tensor

from satg_scale.tokens.layout import Layout

Parts = list[tuple[Tensor, Tensor]]  # each family's means and counts


def parts_of(rows: Tensor | Parts, layout: Layout) -> Parts:
    if not isinstance(rows, Tensor):
        return rows
    return [
        (rows[:, means].view(torch.float16), rows[:, counts].view(torch.float32))
        for means, counts in zip(layout.means, layout.counts, strict=True)
    ]


def values_of(rows: np.ndarray | Tensor | Parts, layout: Layout) -> Tensor:
    parts = parts_of(torch.from_numpy(rows) if isinstance(rows, np.ndarray) else rows, layout)
    return torch.cat([*chain(*((m.float(), c.log1p()) for m, c in parts))], dim=1)


def as_parts(values: Tensor, layout: Layout) -> Parts:
    sizes = [(len(s.tokens) * s.width, len(s.tokens) * s.counted) for s in layout.sections]
    pieces = values.split([*chain(*sizes)], dim=1)
    return [(m, c.expm1()) for m, c in zip(pieces[::2], pieces[1::2], strict=True)]


def places(layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Each value's token, and its column in that token or -1 for a count."""
    tokens, columns, first = [], [], 0
    for section in layout.sections:
        own = np.arange(first, first := first + len(section.tokens))
        tokens += [own.repeat(section.width), own[: len(own) * section.counted]]
        columns += [np.tile(np.arange(section.width), len(own)), np.full(len(tokens[-1]), -1)]
    return np.concatenate(tokens), np.concatenate(columns)
