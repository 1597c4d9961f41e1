"""One seed's clustering: the sample that it is fitted on, and how good it is."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from satg_scale.data.base import UNLABELLED
from satg_scale.engine import Workspace
from satg_scale.errors import InputError
from satg_scale.graph import Examples
from satg_scale.graph.plausibility import warnings
from satg_scale.kernels.hashing import draws
from satg_scale.kernels.kmeans import group_means
from satg_scale.models import Head, PredictOptions, TrainingSet
from satg_scale.models.centroids import Centroids, pooled_sample, sample_rows, type_marks
from satg_scale.models.pack import packed_array
from satg_scale.models.values import mean_values
from satg_scale.pipeline.clusters.counts import ClusterCounts
from satg_scale.pipeline.clusters.explanation import ClusterReasoner, encoding_columns
from satg_scale.pipeline.examples import Evaluation, Experiment, ExportedRows, Measures
from satg_scale.pipeline.fit import fit_head
from satg_scale.pipeline.model import Model, SavedTables
from satg_scale.pipeline.nodes.export import export_nodes
from satg_scale.pipeline.nodes.scoring import node_predictions, score_examples
from satg_scale.pipeline.nodes.sequences import complete_sequences
from satg_scale.pipeline.prepared import Prepared
from satg_scale.store import Table
from satg_scale.tasks import Clustering
from satg_scale.tasks.clustering import cluster_metrics
from satg_scale.tokens.meanings import ROOT
from satg_scale.tokens.sequences import NodeSequences

_DESCRIBING_COLUMNS = 6  # At most so many describe a cluster.
_LEAST_DEVIATIONS, _LEAST_STANDARD_ERRORS = 0.1, 4  # A cluster must differ by both to be told.


class ClusterExperiment(Experiment):
    def __init__(self, workspace: Workspace, prepared: Prepared) -> None:
        self.workspace, self.prepared, self.task = workspace, prepared, Clustering()
        self.sequences = complete_sequences(workspace, prepared, self.task, None)
        self.training_digest = self.sequences.digest  # Every example may be in the sample.
        self.clusters = prepared.settings.train.clusters or 0

    def fit(self) -> tuple[Head, dict[str, Any]]:
        return fit_head(self.workspace, "centroids", self.training_set, self.prepared.settings)

    @cached_property
    def training_set(self) -> TrainingSet:
        sequences = self.sequences
        layout = self.sequences.layout
        seed = self.prepared.settings.train.seed
        count = sample_rows(self.prepared.problem.width, self.clusters)
        nodes = _sample(sequences.examples, count, seed)
        recipe = [sequences.digest, count, seed]
        with self.workspace.stage("scratch/rows", "sample", recipe=recipe) as stage:
            rows = packed_array(stage, "train", len(nodes), layout.row_bytes)
            stage.fill_each([rows], partial(_rows_of, sequences, nodes, rows))
        return TrainingSet(
            layout=layout,
            task=self.task,
            train=rows,
            valid=replace(rows, rows=0),
            typical=mean_values(rows.read(0), layout),
            statistics=self.prepared.dataset.statistics,
        )

    def export(self, split: str) -> ExportedRows:
        if split != "all":
            raise InputError("Clusters have no splits. Ask for 'all'.")
        wanted, seed = self.prepared.wanted, self.prepared.settings.train.seed
        return export_nodes(self.workspace, self.sequences, None, wanted, seed, split)

    def tables_to_save(self, head: Head) -> SavedTables:
        keys = self.prepared.dataset.graph.keys
        encodings = self.prepared.first_inputs.encodings
        return [{"keys": keys, "labels": self._assign(head, "scores"), "encodings": encodings}]

    def evaluate(self, model: Model) -> Evaluation:
        reasoner, settings = ClusterReasoner(model), self.prepared.settings
        predictions, _ = node_predictions(self.workspace, reasoner, self.sequences, settings)
        return Evaluation(predictions, partial(self._measure, model))

    def _measure(self, model: Model) -> Measures:
        workspace, dataset, settings = self.workspace, self.prepared.dataset, self.prepared.settings
        counts = ClusterCounts.of(
            workspace, dataset, Table.open(model.tables, "labels"), self.clusters
        )
        metrics = cluster_metrics(counts.links, counts.classes)
        has_features = len(dataset.metadata.features) > len(type_marks(dataset.statistics))
        if settings.train.baselines and has_features:
            baseline, _ = Centroids.fit(workspace, self.training_set, settings, baseline=True)
            plain = ClusterCounts.of(
                workspace, dataset, self._assign(baseline, "baseline"), self.clusters
            )
            metrics["baseline"] = cluster_metrics(plain.links, plain.classes)
        call = partial(_describing_columns, model, self.training_set, self.clusters)
        (columns,) = workspace.engine.map([call])
        return Measures(
            metrics
            | {
                "scored": self.sequences.examples.like.rows,
                "labelled": int(counts.classes.sum()),
                "clusters": [
                    counts.describe(dataset, cluster) | {"columns": columns[cluster]}
                    for cluster in range(self.clusters)
                ],
                "warnings": self._warnings(counts),
            },
        )

    def _assign(self, head: Head, name: str) -> Table:
        """Return every node's cluster, or UNLABELLED for one that is no example."""
        examples, settings = self.sequences.examples, self.prepared.settings
        scores = score_examples(self.workspace, head, self.sequences, settings, name).values
        recipe = [scores.digest, examples.digest]
        with self.workspace.stage(f"scratch/{name}-by-node", "clusters", recipe=recipe) as stage:
            clusters = stage.table("clusters", examples.nodes, np.int16)
            stage.fill_each([clusters], partial(_by_node, examples, scores))
        return clusters

    def _warnings(self, counts: ClusterCounts) -> list[str]:
        lines = warnings(self.prepared.dataset, None)
        if empty := int((counts.types.sum(axis=1) == 0).sum()):
            lines.append(
                f"{empty:,} of the {self.clusters:,} clusters are empty, as too few nodes differ "
                "from each other. Lower --clusters."
            )
        if self.prepared.dataset.values:
            lines.append("The labels are not classes, so there is no NMI or ARI.")
        return lines


def _sample(examples: Examples, count: int, seed: int) -> np.ndarray:
    """Return the examples with the lowest draws, in ascending order."""
    nodes, drawn = np.empty(0, np.int64), np.empty(0, np.uint64)
    for chunk in examples.like.chunks:
        nodes = np.r_[nodes, examples.rows(chunk)]
        drawn = np.r_[drawn, draws(examples.take(examples.nodes, chunk), "cluster", seed)]
        lowest = np.argpartition(drawn, min(count, len(drawn)) - 1)[:count]
        nodes, drawn = nodes[lowest], drawn[lowest]
    return np.sort(nodes)


def _rows_of(
    sequences: NodeSequences, nodes: np.ndarray, table: Table, chunk: int
) -> list[np.ndarray]:
    return [sequences.take(nodes[table.span(chunk)])]


def _by_node(examples: Examples, scores: Table, chunk: int) -> list[np.ndarray]:
    positions = examples.find(np.r_[examples.nodes.span(chunk)])
    clusters = np.full(len(positions), UNLABELLED)
    clusters[positions >= 0] = scores.take(positions[positions >= 0])[:, 0]
    return [clusters]


def _describing_columns(model: Model, data: TrainingSet, count: int) -> list[list[dict[str, Any]]]:
    """For each cluster, find the columns in which its sampled nodes differ most from the rest."""
    outputs = [
        model.head.predict(data.train.read(c), PredictOptions()).outputs for c in data.train.chunks
    ]
    differences = _differences(
        *pooled_sample(data, [0]), np.vstack(outputs)[:, 0].astype(int), count
    )
    differences[:, encoding_columns(model)] = 0
    names = [meaning.text for meaning in model.vocabulary.feature_columns(ROOT)]
    return [
        [
            {"column": names[column], "difference": float(row[column])}
            for column in np.argsort(-abs(row), kind="stable")[:_DESCRIBING_COLUMNS]
            if row[column]
        ]
        for row in differences
    ]


def _differences(
    rows: np.ndarray, types: np.ndarray, clusters: np.ndarray, count: int
) -> np.ndarray:
    """Measure how far each cluster lies from other nodes of its types, or 0 where chance could."""
    rows -= group_means(rows, types, types.max() + 1)[types]
    deviations = np.sqrt(np.einsum("ij,ij->j", rows, rows) / len(rows))
    varies = deviations > 1e-3  # The columns are scaled, so anything less is rounding.
    differences = group_means(rows, clusters, count) * varies / np.where(varies, deviations, 1)
    errors = 1 / np.sqrt(np.maximum(np.bincount(clusters, minlength=count), 1))[:, None]
    least = np.maximum(_LEAST_STANDARD_ERRORS * errors, _LEAST_DEVIATIONS)
    return differences * (abs(differences) > least)
