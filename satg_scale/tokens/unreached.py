"""Rows as they are where no label is near.

A node is *unreached* if the labels' diffusion brings it nothing. Its position encodings then say
nothing of its class either, though elsewhere they may say much. So they are blanked with its label
tokens, and a share of the training rows is blanked alike, for the model to learn to do without.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from satg_scale.tokens.layout import Layout
from satg_scale.tokens.operators.diffusion import LABEL_DIFFUSION

_PERIOD = 10  # One training row in so many is blanked.


@dataclass(frozen=True)
class Unreached:
    blanked: np.ndarray  # These bytes of a row are 0 if it is unreached.
    count: slice  # These hold the diffusion's count.
    encoding: list[int]  # In a token of features, the encoding starts and stops at these columns.

    @classmethod
    def of(cls, layout: Layout, features: int, encoding_width: int) -> "Unreached | None":
        """Return None for tokens without a diffusion of labels."""
        names = [group.name for group in layout.groups]
        if LABEL_DIFFUSION not in names:
            return None
        encoding, parts = slice(2 * features, 2 * (features + encoding_width)), list[Any]()
        for group, counts, means in zip(layout.groups, layout.counts, layout.means, strict=True):
            if group.signal == "labels":
                parts.append(np.r_[counts, means])
            elif group.signal == "features":
                parts.append(np.r_[means].reshape(len(group.tokens), -1)[:, encoding].ravel())
        count = layout.counts[names.index(LABEL_DIFFUSION)]
        return cls(np.concatenate(parts), count, [features, features + encoding_width])

    def kept(self, row_bytes: int) -> np.ndarray:
        """Return a mask whose bitwise and with a row blanks it."""
        mask = np.full(row_bytes, 255, np.uint8)
        mask[self.blanked] = 0
        return mask

    def blank(self, rows: np.ndarray, chosen: np.ndarray | None = None) -> None:
        """Blank the `chosen` rows in place, or else those that are unreached."""
        if chosen is None:
            chosen = rows[:, self.count].view(np.float32)[:, 0] == 0
        rows[chosen] &= self.kept(rows.shape[1])


def is_blanked(positions: Any, epoch: int = 0) -> Any:
    """Choose the training rows to blank, by their positions. Each has its turn over the epochs."""
    return (positions + epoch) % _PERIOD == 0
