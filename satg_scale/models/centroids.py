"""Clusters: k-means on the mean of some tokens, once it is balanced and reduced to a few axes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load, save

from satg_scale.engine import Workspace
from satg_scale.kernels.half import to_float32
from satg_scale.kernels.kmeans import (
    BATCH_ROWS,
    group_means,
    kmeans,
    nearest,
    principal_axes,
    refine,
)
from satg_scale.models.head import Head, Prediction, PredictOptions, TrainingSet
from satg_scale.models.values import value_columns, value_tokens
from satg_scale.settings import Settings
from satg_scale.tokens import Layout

_WEIGHTS = "weights.safetensors"
_SAMPLE_VALUES, _SAMPLE_ROWS, _ROWS_PER_CLUSTER = 2**24, 2**15, 4
_FEWEST_AXES, _MOST_AXES = 32, 128  # Within these bounds there are two for each cluster.
_CENTROIDS, _STARTS = 400, 20  # These bound the centroids over all starts, and the starts.
_ENCODING_LENGTH = 0.2  # The features have length 1 beside it.
_SHORT = 0.1  # Rows much shorter than this share of a typical length are not stretched.
_FLAT = 1e-4  # A deviation this small is no more than the rounding of float16.


def sample_rows(width: int, clusters: int) -> int:
    return max(min(_SAMPLE_VALUES // width, _SAMPLE_ROWS), _ROWS_PER_CLUSTER * clusters)


def axis_count(clusters: int) -> int:
    return int(np.clip(2 * clusters, _FEWEST_AXES, _MOST_AXES))


def start_count(clusters: int) -> int:
    return int(np.clip(_CENTROIDS // clusters, 1, _STARTS))


def smoothing_tokens(layout: Layout) -> list[int]:
    """Choose the last symmetric walk; or else the node itself with its paths, or with shell 1."""
    groups = [group for group in layout.groups for _ in group.tokens]
    walks = [token for token, group in enumerate(groups) if group.operator == "walk"]
    if walks and groups[walks[0]].normalisation == "symmetric":
        return walks[-1:]
    return [0, *(walks or [token for token, name in enumerate(layout.tokens) if name == "shell 1"])]


class Geometry(NamedTuple):
    """What was fitted, in float32. The features are one block of columns, the encoding another."""

    blocks: np.ndarray  # (blocks, columns): each block's length, on the columns that it holds
    floors: np.ndarray  # (blocks + 1,): what counts as short for each block, then along the axes
    centres: np.ndarray  # (node types, columns)
    axes: np.ndarray  # (columns, axes)
    rounding: np.ndarray  # (axes, axes): the map that makes the clusters round
    centroids: np.ndarray  # (clusters, axes)

    @classmethod
    def fit(
        cls,
        rows: np.ndarray,
        types: np.ndarray,
        type_count: int,
        blocks: np.ndarray,
        clusters: int,
        seed: int,
    ) -> "Geometry":
        """Fit it to a sample of rows, which is overwritten."""
        random = np.random.default_rng(seed)
        floors = _short_lengths(_block_lengths(rows, blocks))
        rows *= _block_scales(rows, blocks, floors)
        centres = group_means(rows, types, type_count)
        rows -= centres[types]
        axes, deviations = principal_axes(rows, axis_count(clusters), random)
        half_whitening = (deviations > _FLAT) / np.sqrt(np.maximum(deviations, _FLAT))
        axes = np.ascontiguousarray(axes * half_whitening, np.float32)
        leading, _ = _normalised(rows @ axes[:, : 2 * clusters])
        codes, _ = nearest(leading, kmeans(leading, clusters, start_count(clusters), random))
        points, floor = _normalised(rows @ axes)
        return cls(blocks, np.r_[floors, floor], centres, axes, *refine(points, codes, clusters))

    def balanced(self, rows: np.ndarray, types: np.ndarray) -> np.ndarray:
        """Balance the blocks, centre each type, and scale the rows to length 1 along the axes."""
        rows = rows * _block_scales(rows, self.blocks, self.floors[:-1]) - self.centres[types]
        lengths = np.linalg.norm(rows @ self.axes, axis=1, keepdims=True)
        return rows / np.hypot(lengths, self.floors[-1])

    def embed(self, rows: np.ndarray, types: np.ndarray) -> np.ndarray:
        return self.balanced(rows, types) @ self.axes @ self.rounding


@dataclass(frozen=True, kw_only=True)
class Centroids(Head):
    """A head for clusters, whose one output is the number of the nearest centroid."""

    kind = "centroids"

    tokens: list[int]  # It clusters the mean of these.
    type_columns: list[int]  # In the first token, these mark the node types.
    geometry: Geometry

    @classmethod
    def fit(
        cls, workspace: Workspace, data: TrainingSet, settings: Settings, baseline: bool = False
    ) -> tuple["Centroids", dict[str, Any]]:
        """Fit the centroids. As a `baseline`, they see only each node's own features."""
        bar, fitted = workspace.progress.bar("k-means"), []
        try:
            fitted = workspace.engine.map([partial(cls._fit, data, settings, baseline)])
        finally:
            bar.close(bool(fitted))
        return fitted[0], {"nodes": data.train.rows, "workers": 1, "device": "cpu"}

    @classmethod
    def _fit(cls, data: TrainingSet, settings: Settings, baseline: bool) -> "Centroids":
        layout, clusters = data.layout, settings.train.clusters
        assert clusters is not None
        tokens = [0] if baseline else smoothing_tokens(layout)
        type_columns = type_marks(data.statistics)
        columns, features = np.arange(layout.groups[0].width), len(data.statistics["mean"])
        is_feature = columns < features - len(type_columns)
        is_profile = columns >= features + settings.tokens.pe_dim
        is_encoding = (columns >= features) & ~is_profile
        encoding_length = _ENCODING_LENGTH if is_feature.any() else 1
        blocks = (
            [is_feature] if baseline else [is_feature | is_profile, is_encoding * encoding_length]
        )
        rows, types = pooled_sample(data, tokens)
        geometry = Geometry.fit(
            rows,
            types,
            len(type_columns) or 1,
            np.array(blocks, np.float32),
            clusters,
            settings.train.seed,
        )
        return cls(
            layout=layout,
            task=data.task,
            typical=data.typical,
            tokens=tokens,
            type_columns=type_columns,
            geometry=geometry,
        )

    def predict(self, rows: np.ndarray, options: PredictOptions) -> Prediction:
        embeddings = np.vstack([self.geometry.embed(*batch) for batch in self._batches(rows)])
        token_weights = np.zeros(len(self.layout.tokens))
        token_weights[self.tokens] = len(rows) / len(self.tokens)
        return Prediction(self._assign(embeddings), token_weights, embeddings)

    def save(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        record = {"kind": self.kind, "tokens": self.tokens, "type_columns": self.type_columns}
        return record, {_WEIGHTS: save(self.geometry._asdict())}

    @classmethod
    def load(cls, record: dict[str, Any], saved: Mapping[str, bytes], **common: Any) -> Head:
        geometry = Geometry(**load(saved[_WEIGHTS]))
        return cls(
            tokens=record["tokens"],
            type_columns=record["type_columns"],
            geometry=geometry,
            **common,
        )

    def balanced(self, rows: np.ndarray) -> np.ndarray:
        """Return the columns that are clustered, as differences from the typical ones."""
        return np.vstack([self.geometry.balanced(*batch) for batch in self._batches(rows)])

    def attribute(self, rows: np.ndarray, emphasis: np.ndarray) -> np.ndarray:
        """Return what each clustered column adds to embedding · centroid, for these clusters."""
        geometry = self.geometry
        directions = geometry.centroids @ geometry.rounding.T @ geometry.axes.T
        return self.balanced(rows) * directions[emphasis[:, 0].astype(int)]

    def outputs_of(self, values: np.ndarray) -> np.ndarray:
        tokens, is_mean = value_tokens(self.layout), value_columns(self.layout) >= 0
        pooled = np.mean([values[:, is_mean & (tokens == token)] for token in self.tokens], axis=0)
        return self._assign(self.geometry.embed(pooled, _node_types(values, self.type_columns)))

    @property
    def embedding_width(self) -> int:
        return self.geometry.centroids.shape[1]

    @property
    def ignored(self) -> list[int]:
        read = {0, *self.tokens} if self.type_columns else set(self.tokens)
        return [token for token in range(len(self.layout.tokens)) if token not in read]

    def _assign(self, embeddings: np.ndarray) -> np.ndarray:
        return nearest(embeddings, self.geometry.centroids)[0].astype(np.float32)[:, None]

    def _batches(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for start in range(0, len(rows), BATCH_ROWS):
            batch = rows[start : start + BATCH_ROWS]
            yield _pooled(batch, self.layout, self.tokens, self.type_columns)


def type_marks(statistics: dict[str, list[float]]) -> list[int]:
    """Return the feature columns that mark a node's type."""
    return sorted({int(column) for column in statistics.get("owner", ())})


def pooled_sample(data: TrainingSet, tokens: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of some tokens for every training row, and its node's type."""
    table, type_columns = data.train, type_marks(data.statistics)
    rows = np.empty((table.rows, data.layout.groups[0].width), np.float32)
    types = np.empty(table.rows, np.int64)
    for chunk in table.chunks:
        span = table.span(chunk)
        rows[span], types[span] = _pooled(table.read(chunk), data.layout, tokens, type_columns)
    return rows, types


def _pooled(
    rows: np.ndarray, layout: Layout, tokens: list[int], type_columns: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    total = to_float32(layout.token(rows, tokens[0]))
    for token in tokens[1:]:
        total += to_float32(layout.token(rows, token))
    return total / len(tokens), _node_types(layout.token(rows, 0), type_columns)


def _node_types(root: np.ndarray, type_columns: list[int]) -> np.ndarray:
    return root[:, type_columns].argmax(axis=1) if type_columns else np.zeros(len(root), np.int64)


def _block_lengths(rows: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(rows) @ np.sign(blocks).T)


def _short_lengths(lengths: np.ndarray) -> np.ndarray:
    return np.maximum(_SHORT * np.sqrt(np.square(lengths).mean(axis=0)), 1e-12)


def _normalised(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    floor = _short_lengths(lengths)
    return points / np.hypot(lengths, floor), floor


def _block_scales(rows: np.ndarray, blocks: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Return the factors that bring each block of each row to that block's length."""
    return 1 / np.hypot(_block_lengths(rows, blocks), floors) @ blocks
