"""Why a node is in its cluster."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from satg_scale.data.base import UNLABELLED
from satg_scale.errors import InputError
from satg_scale.models import PredictOptions
from satg_scale.models.centroids import Centroids
from satg_scale.pipeline.examples import Inference
from satg_scale.pipeline.model import Model
from satg_scale.pipeline.nodes.explanation import (
    find_node,
    group_neighbours,
    list_reasons,
    read_row,
)
from satg_scale.pipeline.nodes.reasons import Reasoner
from satg_scale.pipeline.nodes.scoring import identifying_columns
from satg_scale.pipeline.nodes.sequences import inference_sequences, stored_sequences
from satg_scale.pipeline.stored_run import StoredRun
from satg_scale.store import Table
from satg_scale.tokens.meanings import Meaning
from satg_scale.tokens.sequences import NodeSequences

_OTHER_CLUSTERS = 3


@dataclass(frozen=True)
class ClusterReasoner(Reasoner):
    """The evidence for a cluster is about the columns of one smoothed row, not about tokens."""

    @cached_property
    def meanings(self) -> list[Meaning]:
        columns = self.model.vocabulary.feature_columns("nearby nodes")
        meanings = [Meaning((each.topic[0], ""), each.text) for each in columns]
        for column in encoding_columns(self.model):
            meanings[column] = Meaning(("", ""), "place in the graph", _show_near)
        return meanings

    def values(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        differences = cast(Centroids, self.model.head).balanced(rows)
        return differences, np.zeros(differences.shape[1])


def encoding_columns(model: Model) -> range:
    first = len(model.recipe.features)
    return range(first, first + model.recipe.settings["pe_dim"])


def explain_run(run: StoredRun, node: str) -> dict[str, Any]:
    sequences, clusters = stored_sequences(run), Table.open(run.model.tables, "labels")
    hint = ", after its type, as in type:id" if run.dataset.metadata.node_types else ""
    example = find_node(run, node, hint)
    if (cluster := int(clusters.take(example)[0])) == UNLABELLED:
        raise InputError(
            f"{run.url} did not cluster the node {node!r}. Give the graph too, as for satg "
            "predict, or run again with --score all."
        )
    return _explain(run.model, sequences, example, clusters, cluster)


def explain_inference(inference: Inference) -> dict[str, Any]:
    """The neighbours are counted by the clusters that the model's own run gave them."""
    sequences, saved = inference_sequences(inference), inference.saved
    example = sequences.examples.rows(0)
    explained = _explain(inference.model, sequences, example, saved.labels)
    return explained | {"new": bool(saved.new.take(example)[0])}


def _explain(
    model: Model,
    sequences: NodeSequences,
    example: np.ndarray,
    clusters: Table,
    cluster: int | None = None,
) -> dict[str, Any]:
    dataset = sequences.dataset
    head = cast(Centroids, model.head)
    row = read_row(sequences, example)
    outputs, _, embedding = head.predict(row, PredictOptions(embeddings=True))
    if cluster is None:
        cluster = int(outputs[0, 0])
    distances = np.linalg.norm(head.geometry.centroids - embedding, axis=1)
    others = [other for other in np.argsort(distances, kind="stable").tolist() if other != cluster]
    (_, neighbours), _ = dataset.graph.take(example)
    by_cluster = group_neighbours(dataset, neighbours, clusters, 1 + _OTHER_CLUSTERS)
    return {
        **{
            name: values[0].as_py()
            for name, values in identifying_columns(dataset, example).items()
        },
        "task": "cluster",
        "cluster": cluster,
        "distance": float(distances[cluster]),
        "others": [
            {"cluster": other, "distance": float(distances[other])}
            for other in others[:_OTHER_CLUSTERS]
        ],
        "reasons": list_reasons(ClusterReasoner(model), row),
        "degree": len(neighbours),
        "neighbours": [{"cluster": code, **group} for code, group in by_cluster],
    }


def _show_near(value: float, typical: float) -> str:
    return "near the cluster's other nodes"
