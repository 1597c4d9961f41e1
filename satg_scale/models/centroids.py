"""Clusters: k-means on smoothed tokens, after they are balanced and reduced to a few axes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from safetensors.numpy import load, save

from satg_scale.kernels.kmeans import (
    BATCH_ROWS,
    group_means,
    kmeans,
    nearest,
    principal_axes,
    refine,
)
from satg_scale.tasks.clustering import Clustering
from satg_scale.tokens.smoothed import Nodes

_SAMPLE_VALUES, _SAMPLE_ROWS, _ROWS_A_CLUSTER = 2**24, 2**15, 4
_AXES = (32, 128)  # two for each cluster, within these bounds
_CENTROIDS, _STARTS = 400, 20  # over all starts of k-means, and the most starts
_SHORT = 0.1  # of a typical length: rows much shorter than this are not stretched
_FLAT = 1e-4  # a deviation that is no more than the rounding of float16


def sample_rows(width: int, clusters: int) -> int:
    return max(min(_SAMPLE_VALUES // width, _SAMPLE_ROWS), _ROWS_A_CLUSTER * clusters)


def axes_for(clusters: int) -> int:
    return int(np.clip(2 * clusters, *_AXES))


def starts_for(clusters: int) -> int:
    return int(np.clip(_CENTROIDS // clusters, 1, _STARTS))


@dataclass(frozen=True)
class Centroids:
    """Every field is in float32."""

    blocks: np.ndarray  # (blocks, columns): each block's length, on the columns that it holds
    floors: np.ndarray  # (blocks + 1,): the short length of each block, and then along the axes
    centres: np.ndarray  # (node types, columns)
    axes: np.ndarray  # (columns, axes)
    rounding: np.ndarray  # (axes, axes): makes the clusters round
    centroids: np.ndarray  # (clusters, axes)

    task: ClassVar = Clustering()

    @classmethod
    def fit(
        cls, sample: Nodes, types: int, blocks: np.ndarray, clusters: int, seed: int
    ) -> "Centroids":
        """The sample is overwritten."""
        rows, random = sample.values, np.random.default_rng(seed)
        floors = _floors(_lengths(rows, blocks))
        rows *= _stretch(rows, blocks, floors)
        centres = group_means(rows, sample.types, types)
        rows -= centres[sample.types]
        axes, deviations = principal_axes(rows, axes_for(clusters), random)
        evened = (deviations > _FLAT) / np.sqrt(np.maximum(deviations, _FLAT))  # half whitened
        axes = np.ascontiguousarray(axes * evened, np.float32)
        leading = _unit(rows @ axes[:, : 2 * clusters])[0]
        codes = nearest(leading, kmeans(leading, clusters, starts_for(clusters), random))[0]
        points, floor = _unit(rows @ axes)
        return cls(blocks, np.r_[floors, floor], centres, axes, *refine(points, codes, clusters))

    @classmethod
    def restored(cls, weights: bytes) -> "Centroids":
        return cls(**load(weights))

    @property
    def weights(self) -> bytes:
        return save(vars(self))

    def embed(self, nodes: Nodes) -> np.ndarray:
        return np.vstack([rows @ self.axes for rows in self._scaled(nodes)]) @ self.rounding

    def assign(self, embeddings: np.ndarray) -> np.ndarray:
        return nearest(embeddings, self.centroids)[0]

    def attribute(
        self, nodes: Nodes, clusters: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each node's columns less the typical ones, and what each adds to embedding · centroid."""
        pulls, each = self.centroids @ self.rounding.T @ self.axes.T, iter(clusters)
        for rows in self._scaled(nodes):
            yield from ((row, row * pulls[next(each)]) for row in rows)

    def _scaled(self, nodes: Nodes) -> Iterator[np.ndarray]:
        """Batches of rows that are balanced, centred, and scaled to length 1 along the axes."""
        for start in range(0, len(nodes.values), BATCH_ROWS):
            rows, types = (each[start : start + BATCH_ROWS] for each in nodes)
            rows = rows * _stretch(rows, self.blocks, self.floors[:-1]) - self.centres[types]
            lengths = np.linalg.norm(rows @ self.axes, axis=1, keepdims=True)
            yield rows / np.hypot(lengths, self.floors[-1])


def _lengths(rows: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(rows) @ np.sign(blocks).T)


def _floors(lengths: np.ndarray) -> np.ndarray:
    return np.maximum(_SHORT * np.sqrt(np.square(lengths).mean(axis=0)), 1e-12)


def _unit(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    return points / np.hypot(lengths, floor := _floors(lengths)), floor


def _stretch(rows: np.ndarray, blocks: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """The factors that bring each block of each row to that block's length."""
    return 1 / np.hypot(_lengths(rows, blocks), floors) @ blocks
