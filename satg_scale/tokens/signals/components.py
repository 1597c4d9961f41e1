"""The features, reduced to their principal components where they are wide. Links use these."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import Budget, Cost, MemoryModel, Stage, Workspace
from satg_scale.graph import Dataset, ProblemSize
from satg_scale.graph.statistics import scaled
from satg_scale.kernels.contrastive import normalise_rows
from satg_scale.kernels.half import to_float16
from satg_scale.kernels.scaling import is_sparse
from satg_scale.store import Table
from satg_scale.tokens.columns import ColumnRange
from satg_scale.tokens.inputs import TokenInputs

MOST_COMPONENTS = 128
_SAMPLE_VALUES, _SAMPLE_CHUNKS = 2**23, 32
_OVERSAMPLING, _POWER_ITERATIONS = 32, 4  # These tune the randomised SVD.


class Components:
    def digest(self, inputs: TokenInputs) -> Any:
        return {"components": inputs.components and inputs.components.digest}

    def columns(self, stage: Stage, inputs: TokenInputs) -> ColumnRange:
        assert inputs.components is not None
        return ColumnRange.of(inputs.components)

    def cost(self, problem: ProblemSize, memory_model: MemoryModel) -> Cost:
        return Cost(seconds=0, min_memory=0, memory=0, read=2 * problem.rows * memory_model.width)


@dataclass(frozen=True)
class Projection:
    """Maps raw features to the signal. No edge bears on it, so every view shares it."""

    scaler: dict[str, list[float]]
    statistics: dict[str, list[float]]  # They are those of the training graph.
    axes: Table | None = None  # Each column is a component, and the last row is the origin.

    @classmethod
    def fit(
        cls, workspace: Workspace, dataset: Dataset, scaler: dict[str, list[float]]
    ) -> "Projection":
        projection, features = cls(scaler, dataset.statistics), dataset.features
        if features is None or features.width <= MOST_COMPONENTS:
            return projection
        recipe = [features.digest, scaler, MOST_COMPONENTS]
        with workspace.stage("link-axes", "components", recipe=recipe) as stage:
            rows = features.width + 1
            axes = stage.array("axes", rows, rows, np.float32, MOST_COMPONENTS)
            stage.fill([axes], partial(projection._principal_axes, features))
        return replace(projection, axes=axes)

    def store(self, workspace: Workspace, features: Table | None) -> Table | None:
        """Store every node's components."""
        if features is None:
            return None
        recipe = [features.digest, self.scaler, self.axes and self.axes.digest]
        with workspace.stage("link-features", "reduced features", recipe=recipe) as stage:
            table = stage.table("own", features, np.float16, min(features.width, MOST_COMPONENTS))
            stage.fill([table], partial(self._project, features))
        return table

    def _project(self, features: Table, chunks: Sequence[int], _: Budget) -> Iterator[list[Any]]:
        axes = self.axes.load() if self.axes else None
        for values in map(features.read, chunks):
            if axes is None:
                yield [to_float16(scaled(values, self.scaler))]
            else:
                yield [to_float16(self._normalised(values) @ axes[:-1] - axes[-1])]

    def _normalised(self, values: np.ndarray) -> np.ndarray:
        """Return rows of length 1 in which a rare column counts for more, as in TF-IDF."""
        rarity = -np.log(np.maximum(self.statistics["density"], 1e-9))
        is_text = np.not_equal(self.statistics.get("group", 0), 0)  # Text is weighted already.
        weights = np.where(is_sparse(self.statistics) & ~is_text, rarity, 1).astype(np.float32)
        return normalise_rows(scaled(values, self.scaler) * weights)

    def _principal_axes(
        self, features: Table, chunks: Sequence[int], _: Budget
    ) -> Iterator[list[np.ndarray]]:
        """Find the axes of a sample of rows, scaled so that a component's deviation is about 1."""
        sampled = features.chunks[:: -(-len(features.chunks) // _SAMPLE_CHUNKS)]
        stride = -(-sum(map(features.size, sampled)) * features.width // _SAMPLE_VALUES)
        sample = np.vstack([self._normalised(features.read(c)[::stride].copy()) for c in sampled])
        mean = sample.mean(axis=0)
        sample -= mean
        shape = features.width, MOST_COMPONENTS + _OVERSAMPLING
        basis = np.random.default_rng(0).standard_normal(shape, np.float32)
        for _iteration in range(_POWER_ITERATIONS):
            basis = np.linalg.qr(sample.T @ (sample @ basis))[0]
        reduced = sample @ basis
        axes = basis @ np.linalg.eigh(reduced.T @ reduced)[1][:, ::-1][:, :MOST_COMPONENTS]
        axes /= (sample @ axes).std() or 1
        yield [np.vstack([axes, mean @ axes])]
