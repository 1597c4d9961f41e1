"""Several types of node as one table: each type's rows and columns follow the last type's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from satg_scale.data.base import BATCH_BYTES, NONE, UNLABELLED, Labels


def feature_names_of(columns: Sequence[tuple[str | None, str]], types: Sequence[str]) -> list[str]:
    """From each feature's type and name. The last features say which type a node is."""
    names = [f"{kind}.{name}" if kind else name for kind, name in columns]
    return names + [f"type={kind}" for kind in types]


def side_by_side(
    types: Sequence[tuple[int, int, Iterable[np.ndarray]]],
) -> Iterator[np.ndarray]:
    """All features, from each type's number of nodes, its width and its batches."""
    columns = sum(width for _, width, _ in types)
    step, start = max(BATCH_BYTES // (4 * (columns + len(types))), 1), 0
    for place, (nodes, width, batches) in enumerate(types):
        for batch in batches if width else [np.empty((nodes, 0))]:
            for first in range(0, len(batch), step):
                own = batch[first : first + step]
                rows = np.zeros((len(own), columns + len(types)), np.float32)
                rows[:, start : start + width], rows[:, columns + place] = own, 1
                yield rows
        start += width


def placed(labels: Labels, first: int, nodes: int) -> Labels:
    """One type's labels, among all `nodes`. Its rows start at `first`."""
    if labels.nodes is not None:
        return replace(labels, nodes=labels.nodes + first)

    def padded(values: np.ndarray, blank: float) -> np.ndarray:
        rows = [(first, nodes - first - len(values)), *[(0, 0)] * (values.ndim - 1)]
        return np.pad(values, rows, constant_values=blank)

    return replace(
        labels,
        codes=padded(labels.codes, UNLABELLED),
        splits=None if labels.splits is None else padded(labels.splits, NONE),
        values=None if labels.values is None else padded(labels.values, np.nan),
    )
