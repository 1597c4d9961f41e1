"""One task's work on a bounded sample: the clusters, their baseline, and what sets each apart."""

from typing import Any, NamedTuple

import numpy as np

from satg_scale.graph import Examples
from satg_scale.kernels.hashing import draws
from satg_scale.kernels.kmeans import group_means
from satg_scale.models.centroids import Centroids, sample_rows
from satg_scale.pipeline.clusters.model import encoding_columns, meanings_of
from satg_scale.pipeline.model_folder import Recipe
from satg_scale.tokens.sequences import Sequences
from satg_scale.tokens.smoothed import Nodes, Smoothed
from satg_scale.tokens.words import OWN

_ENCODING_LENGTH = 0.2  # beside that of the features, which is 1
_COLUMNS = 6  # that describe a cluster, at most
_LEAST_DIFFERENCE, _LEAST_ERRORS = 0.1, 4  # in deviations, and in standard errors


class Fit(NamedTuple):
    head: Centroids
    baseline: Centroids | None  # on the nodes' own features, if they have any
    columns: list[list[dict[str, Any]]]  # of each cluster
    nodes: int


def fit(sequences: Sequences, recipe: Recipe, types: dict[str, int] | None) -> Fit:
    count, seed = recipe.settings["clusters"], recipe.settings["seed"]
    smoothed, own = Smoothed.of(sequences, types), Smoothed.own(sequences, types)
    columns = np.arange(sequences.layout.groups[0].width)
    nodes = _sample(sequences.examples, sample_rows(len(columns), count), seed)

    def fitted(source: Smoothed, *blocks: np.ndarray) -> Centroids:
        lengths = np.array(blocks, np.float32)
        return Centroids.fit(source.take(nodes), len(source.types), lengths, count, seed)

    places = np.isin(columns, encoding_columns(recipe))
    features = columns < len(recipe.features) - len(types or ())  # the last ones name the types
    of_edges = columns >= encoding_columns(recipe).stop
    head = fitted(
        smoothed, features | of_edges, places * (_ENCODING_LENGTH if features.any() else 1)
    )
    baseline = fitted(own, features) if features.any() else None
    clusters = head.assign(head.embed(smoothed.take(nodes)))
    differences = _differences(own.take(nodes), clusters, count) * ~places
    names = [meaning.text for meaning in meanings_of(recipe, OWN)]
    telling = [
        [
            {"column": names[column], "difference": float(row[column])}
            for column in np.argsort(-abs(row), kind="stable")[:_COLUMNS]
            if row[column]
        ]
        for row in differences
    ]
    return Fit(head, baseline, telling, len(nodes))


def _sample(examples: Examples, count: int, seed: int) -> np.ndarray:
    """The examples with the lowest draws, in ascending order."""
    nodes, drawn = np.empty(0, np.int64), np.empty(0, np.uint64)
    for chunk in examples.like.chunks:
        nodes = np.r_[nodes, examples.rows(chunk)]
        drawn = np.r_[drawn, draws(examples.take(examples.nodes, chunk), "cluster", seed)]
        lowest = np.argpartition(drawn, min(count, len(drawn)) - 1)[:count]
        nodes, drawn = nodes[lowest], drawn[lowest]
    return np.sort(nodes)


def _differences(own: Nodes, clusters: np.ndarray, count: int) -> np.ndarray:
    """How far each cluster's nodes lie from others of their type; 0 where chance could do that."""
    rows = own.values
    rows -= group_means(rows, own.types, own.types.max() + 1)[own.types]
    deviations = np.sqrt(np.einsum("ij,ij->j", rows, rows) / len(rows))
    varies = deviations > 1e-3  # the tokens' columns are scaled, and anything less is rounding
    differences = group_means(rows, clusters, count) * varies / np.where(varies, deviations, 1)
    errors = 1 / np.sqrt(np.maximum(np.bincount(clusters, minlength=count), 1))[:, None]
    return differences * (abs(differences) > np.maximum(_LEAST_ERRORS * errors, _LEAST_DIFFERENCE))
