"""How far the labels must reach, and whether the validation nodes are like the scored ones.

The *scored* nodes here are all that neither train nor validate, whatever --score says. Nodes are
compared by their distance from a training label and by their degree, so no label's value is read.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, expit

from satg_scale.data.base import TRAIN, VALID
from satg_scale.engine import Workspace
from satg_scale.graph.dataset import Dataset
from satg_scale.graph.distance import UNREACHED, store_distances
from satg_scale.settings import Settings
from satg_scale.store import Table

BANDS = ("1", "2", "3", "4", "5 to 16", "farther")  # These group the distances.
_OCTAVES = 32  # Degrees are grouped by their number of binary digits.
_SIGNIFICANCE, _PENALTY = 1e-3, 3.0
_MOST_WEIGHT = 10  # Otherwise a few odd validation nodes would make every choice.


def band_of(hops: np.ndarray) -> np.ndarray:
    """Return the index into BANDS of each distance."""
    return np.digitize(range(UNREACHED + 1), [2, 3, 4, 5, UNREACHED]).astype(np.uint8)[hops]


def octave_of(degree: np.ndarray) -> np.ndarray:
    """Octave 0 holds degree 0, and octave k the degrees from 2^(k-1) up to 2^k - 1."""
    return np.frexp(degree)[1]


@dataclass(frozen=True)
class Reach:
    hops: Table  # It holds each node's distance from a training label.
    scored: np.ndarray  # It counts the scored nodes by distance and octave.
    valid_cells: np.ndarray  # Each validation node has a band * _OCTAVES + octave, in their order.

    @classmethod
    def of(
        cls, workspace: Workspace, dataset: Dataset, codes: np.ndarray, settings: Settings
    ) -> "Reach | None":
        """Measure a split, unless its labels have times or the recipe is the paper's."""
        if dataset.timeline or settings.train.plain_sums:
            return None
        graph, of_type = dataset.graph, dataset.metadata.rows_of(dataset.metadata.labelled_type)
        distances = store_distances(workspace, graph, codes == TRAIN)
        scored, valid_cells = np.zeros((UNREACHED + 1) * _OCTAVES, int), []
        for chunk in distances.chunks:
            span = distances.span(chunk)
            hops, octaves = distances.read(chunk).astype(int), octave_of(graph.degree.read(chunk))
            rows, validates = np.r_[span], codes[span] == VALID
            is_scored = (hops > 0) & ~validates & (rows >= of_type.start) & (rows < of_type.stop)
            scored += np.bincount((hops * _OCTAVES + octaves)[is_scored], minlength=len(scored))
            valid_cells.append((band_of(hops) * _OCTAVES + octaves)[validates].astype(np.int16))
        return cls(distances, scored.reshape(-1, _OCTAVES), np.concatenate(valid_cells))

    @property
    def distances(self) -> np.ndarray:
        """The number of scored nodes at each distance."""
        return self.scored.sum(axis=1)

    @property
    def valid_by_band(self) -> np.ndarray:
        return np.bincount(self.valid_cells // _OCTAVES, minlength=len(BANDS))

    @cached_property
    def weights(self) -> np.ndarray | None:
        """Weights that make the validation nodes like the scored ones, unless they are already.

        They are the odds from a logistic regression that tells the two apart.
        """
        scored = np.zeros((len(BANDS), _OCTAVES))
        np.add.at(scored, band_of(np.arange(UNREACHED + 1)), self.scored)
        valid = np.bincount(self.valid_cells, minlength=scored.size)
        if (log_odds := _log_odds(scored.ravel(), valid)) is None:
            return None
        weights = np.exp(log_odds)[self.valid_cells]
        weights = np.minimum(weights, _MOST_WEIGHT * weights.mean())
        return (weights / weights.mean()).astype(np.float32)

    @property
    def unmatched_share(self) -> float:
        """The share of scored nodes that have edges but no label near, less validation's share."""
        if self.weights is None:
            return 0.0
        is_unreached = self.valid_cells > (len(BANDS) - 1) * _OCTAVES
        scored = self.scored[UNREACHED, 1:].sum() / self.scored.sum()
        return max(float(scored - np.average(is_unreached, weights=self.weights)), 0.0)


def resample(weights: np.ndarray, count: int) -> np.ndarray:
    """Return so many indices, each within one of as often as its weight calls for."""
    ends = np.cumsum(weights, dtype=np.float64)
    return np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])


def expected_distances(nodes: int, edges: int, train: int) -> np.ndarray:
    """Return the shares by distance that a random graph of these sizes would have."""
    reached = train / nodes * np.cumsum((2 * edges / nodes) ** np.arange(UNREACHED))
    beyond = np.exp(reached[0] - reached)
    return np.r_[0, -np.diff(beyond), beyond[-1]]


def _log_odds(scored: np.ndarray, valid: np.ndarray) -> np.ndarray | None:
    """Fit an effect to each band and octave. Return None if chance would explain as much."""
    if not (scored.any() and valid.any()):
        return None
    bands, octaves = np.divmod(np.arange(len(scored)), _OCTAVES)
    design = np.hstack([np.eye(len(BANDS))[bands], np.eye(_OCTAVES)[octaves]])
    totals, start = scored + valid, np.log(scored.sum() / valid.sum())
    effects = np.zeros(design.shape[1])

    def loss(log_odds: np.ndarray | float) -> float:
        return np.sum(scored * np.logaddexp(0, -log_odds) + valid * np.logaddexp(0, log_odds))

    for _ in range(40):  # This is Newton's method, with short steps for safety.
        chances = expit(start + design @ effects)
        gradient = design.T @ (totals * chances - scored) + _PENALTY * effects
        curvature = (design.T * totals * chances * (1 - chances)) @ design
        step = np.linalg.solve(curvature + _PENALTY * np.eye(len(effects)), gradient)
        effects -= step / max(2 * abs(step).max(), 1)
    freedom = max(np.count_nonzero(totals @ design) - 2, 1)
    deviance = max(2 * (loss(start) - loss(start + design @ effects)), 0)
    return design @ effects if chdtrc(freedom, deviance) < _SIGNIFICANCE else None
