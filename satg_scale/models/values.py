"""Rows of bytes as float32 *values*: for each token group, its means and then log(1 + count)."""

from collections.abc import Callable

import numpy as np

from satg_scale.data.encoders.encode import all_feature_names
from satg_scale.graph import Dataset
from satg_scale.kernels.half import to_float32
from satg_scale.kernels.scaling import is_sparse
from satg_scale.settings.groups import FEW_COLUMNS, MOST_NUMERIC
from satg_scale.tasks import Task
from satg_scale.tokens.layout import LABEL, POSITION, Layout, aligned


def as_values(rows: np.ndarray, layout: Layout) -> np.ndarray:
    parts = []
    for means, counts in zip(layout.means, layout.counts, strict=True):
        parts.append(to_float32(rows[:, means].view(np.float16)))
        parts.append(np.log1p(rows[:, counts].view(np.float32)))
    return np.hstack(parts)


def mean_values(rows: np.ndarray, layout: Layout) -> np.ndarray:
    return as_values(rows, layout).mean(axis=0, dtype=np.float64).astype(np.float32)


def value_tokens(layout: Layout) -> np.ndarray:
    """Return the number of the token that each value belongs to."""
    parts, first = [], 0
    for group in layout.groups:
        tokens = np.arange(first, first + len(group.tokens))
        parts += [tokens.repeat(group.width), tokens[: group.total_counts]]
        first += len(group.tokens)
    return np.concatenate(parts)


def value_columns(layout: Layout) -> np.ndarray:
    """Return each value's column within its token, or -1 for a count."""
    parts = []
    for group in layout.groups:
        parts.append(np.tile(np.arange(group.width), len(group.tokens)))
        parts.append(np.full(group.total_counts, -1))
    return np.concatenate(parts)


def row_positions(rows: np.ndarray) -> np.ndarray:
    return rows[:, POSITION].view(np.int32)[:, 0]


def row_targets(rows: np.ndarray, task: Task) -> np.ndarray:
    """Return the targets of packed rows. A class lies at the start, and any other at the end."""
    if not task.target.shape:
        return rows[:, LABEL].view(np.int32)[:, 0].astype(np.int64)
    start = rows.shape[1] - aligned(task.target.itemsize)
    return rows[:, start : start + task.target.itemsize].copy().view(task.target.base)


def numeric_values(
    layout: Layout, dataset: Dataset, encoding_width: int, relevance: Callable[[], np.ndarray]
) -> list[int]:
    """Choose the values that are quantities: counts, narrow tokens, histories and root features.

    Where there are too many, the pooled root features of the farthest tokens are left out.
    Histories have no such order, so with them the values of least `relevance` are.
    """
    tokens, columns = value_tokens(layout), value_columns(layout)
    groups = [group for group in layout.groups for _ in group.tokens]
    is_count = columns < 0
    is_feature = np.array([group.signal == "features" for group in groups])[tokens] & ~is_count
    is_history = np.array([group.operator == "history" for group in groups])[tokens]
    is_narrow = is_history | np.array([group.width <= 2 * FEW_COLUMNS for group in groups])[tokens]

    quantities = _quantities(dataset)
    profile_width = layout.groups[0].width - len(quantities) - encoding_width
    root = np.r_[quantities, np.zeros(encoding_width, bool), np.ones(profile_width, bool)]
    numeric = np.flatnonzero(
        np.where(is_feature, root.take(columns, mode="clip"), is_narrow | is_count)
    )
    ranks = is_feature[numeric] & (tokens[numeric] > 0)
    if is_history.any() and len(numeric) > MOST_NUMERIC:
        ranks = np.where(tokens[numeric] == 0, -np.inf, -relevance()[numeric])
    return np.sort(numeric[np.argsort(ranks, kind="stable")][:MOST_NUMERIC]).tolist()


def _quantities(dataset: Dataset) -> np.ndarray:
    """Mark the features that are neither words nor rare values. Of many columns, few are marked."""
    metadata = dataset.metadata
    hashed = [encoder for encoder in metadata.encoders or () if "weights" in encoder]
    words = all_feature_names([encoder | {"missing_flag": False} for encoder in hashed])
    quantities = ~dataset.rare_values & ~np.isin(metadata.features, words)
    if metadata.columns <= FEW_COLUMNS:
        return quantities
    dense = quantities & ~is_sparse(dataset.statistics)
    return dense & (dense.sum() <= FEW_COLUMNS)
