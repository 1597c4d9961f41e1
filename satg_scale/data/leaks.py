"""Finding a column that gives the label away."""

from collections.abc import Iterable

import numpy as np

from satg_scale.data.base import UNLABELLED
from satg_scale.data.encoders.encode import Encoder, width

_SAMPLE_CELLS = 2**22
_LEAST_CHANGES = 20  # with fewer expected, luck would raise false alarms


def telling_columns(
    encoders: list[Encoder], features: Iterable[np.ndarray], codes: np.ndarray
) -> list[str]:
    """Return the columns by which sorting the labelled nodes all but sorts their classes.

    That catches a copy of the label, a renaming of it and a threshold on a number alike.
    """
    if not encoders:
        return []
    random = np.random.default_rng(0)
    rows = _sample(codes, min(_SAMPLE_CELLS // len(encoders), 20_000), random)
    classes = codes[rows]
    shares = np.bincount(classes) / max(len(rows), 1)
    by_chance = len(rows) * (1 - shares @ shares)
    if by_chance < _LEAST_CHANGES:
        return []

    # A random mix of a column's features is one number that tells its values apart.
    widths = [width(encoder) for encoder in encoders]
    mix = random.uniform(1, 2, sum(widths))
    starts = np.cumsum([0, *widths[:-1]])
    keys, first = [], 0
    for batch in features:
        inside = rows[np.searchsorted(rows, first) : np.searchsorted(rows, first + len(batch))]
        keys.append(np.add.reduceat(batch[inside - first] * mix, starts, axis=1))
        first += len(batch)
    shuffle = random.permutation(len(rows))  # ties must not keep id order, which may follow class
    classes = classes[shuffle]
    needed = np.count_nonzero(shares) - 1
    telling = []
    for encoder, key in zip(encoders, np.concatenate(keys).T, strict=True):
        changes = np.count_nonzero(np.diff(classes[np.argsort(key[shuffle], kind="stable")]))
        if changes - needed < 0.1 * (by_chance - needed):
            telling.append(encoder["column"])
    return telling


def _sample(codes: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    """Return the sorted rows of about `size` labelled nodes. A rare class keeps all of its own."""
    labelled = np.flatnonzero(codes != UNLABELLED)
    counts = np.bincount(codes[labelled], minlength=1)
    chances = size / len(counts) / np.maximum(counts, 1)
    return labelled[random.random(len(labelled)) < chances[codes[labelled]]]
