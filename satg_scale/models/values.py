"""Three views of rows: their bytes, each family's part, and their *values* side by side.

The values are, for each family, its means and then log(1 + count).
"""

from itertools import chain

import numpy as np
import torch
from torch import Tensor

from satg_scale.data.encoders.encode import all_feature_names
from satg_scale.graph import Dataset
from satg_scale.kernels.scaling import is_sparse
from satg_scale.settings.groups import FEW_COLUMNS, MOST_NUMERIC
from satg_scale.tasks import Task
from satg_scale.tokens.layout import LABEL, Layout, value_bytes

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
    sizes = [(len(s.tokens) * s.width, len(s.tokens) * s.counted) for s in layout.groups]
    pieces = values.split([*chain(*sizes)], dim=1)
    return [(m, c.expm1()) for m, c in zip(pieces[::2], pieces[1::2], strict=True)]


def places(layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Each value's token, and its column in that token or -1 for a count."""
    tokens, columns, first = [], [], 0
    for section in layout.groups:
        own = np.arange(first, first := first + len(section.tokens))
        tokens += [own.repeat(section.width), own[: len(own) * section.counted]]
        columns += [np.tile(np.arange(section.width), len(own)), np.full(len(tokens[-1]), -1)]
    return np.concatenate(tokens), np.concatenate(columns)


def numeric_values(layout: Layout, dataset: Dataset, encodings: int) -> list[int]:
    """Counts, narrow tokens, and of H the profile and any few dense features.

    Where there are too many, those outside H come first, and then the nearest tokens'.
    """
    features, own_width = len(dataset.metadata.features), layout.groups[0].width
    few = np.ones(features, bool) if features <= FEW_COLUMNS else ~is_sparse(dataset.statistics)
    hashed = [each for each in dataset.metadata.encoders or () if "weights" in each]
    words = all_feature_names([each | {"missing_flag": False} for each in hashed])
    few &= ~np.isin(dataset.metadata.features, words)  # a word is no quantity
    few &= few.sum() <= FEW_COLUMNS
    of_own = np.r_[few, np.zeros(encodings, bool), np.ones(own_width - features - encodings, bool)]
    kinds = [
        (s.name in ("shells", "walks", "paths"), s.width) for s in layout.groups for _ in s.tokens
    ]
    (tokens, columns), (pooled, widths) = places(layout), np.array(kinds).T
    pooled, narrow = pooled[tokens] * (columns >= 0) > 0, (widths <= 2 * FEW_COLUMNS)[tokens]
    chosen = np.flatnonzero(
        np.where(pooled, of_own.take(columns, mode="clip"), narrow | (columns < 0))
    )
    later = pooled[chosen] & (tokens[chosen] > 0)
    return np.sort(chosen[np.argsort(later, kind="stable")][:MOST_NUMERIC]).tolist()


def labels_of(rows: Tensor, task: Task) -> Tensor:
    if not task.target.shape:
        return rows[:, LABEL].view(torch.int32)[:, 0].long()
    values = rows[:, -value_bytes(task.target.itemsize) :][:, : task.target.itemsize]
    return (
        values.flatten()
        .clone()
        .view(getattr(torch, task.target.base.name))
        .view(-1, *task.target.shape)
    )


def typical_of(rows: np.ndarray, layout: Layout) -> bytes:
    """The mean values, in float32."""
    return values_of(rows, layout).double().mean(dim=0).float().numpy().tobytes()
