"""Why a node is in its cluster."""

from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from satg_scale.data.base import UNLABELLED
from satg_scale.datasets.choose import GraphArguments
from satg_scale.engine import Progress
from satg_scale.errors import InputError
from satg_scale.graph import Dataset
from satg_scale.pipeline.clusters.later import later_graph
from satg_scale.pipeline.clusters.model import Clusters
from satg_scale.pipeline.predictions import case_columns
from satg_scale.pipeline.stored_run import stored_inputs
from satg_scale.settings import Settings
from satg_scale.store import Table, stored
from satg_scale.store.manifest import distrusting
from satg_scale.store.ownership import PREDICTIONS
from satg_scale.tokens.smoothed import Smoothed

_REASONS, _OTHERS, _LISTED_IDS = 5, 3, 10


def explain(url: str, run: dict[str, Any], node: str) -> dict[str, Any]:
    model = Clusters.open(url)
    dataset, sequences = stored_inputs(url, run, model.layout, model.recipe)
    row = dataset.ids.search(pa.array([node.encode(errors="backslashreplace")], pa.string()))
    if row[0] < 0:
        typed = ", after its type, as in type:id" * bool(dataset.metadata.node_types)
        raise InputError(
            f"{url} has no node {node!r}. Give an id as {PREDICTIONS} spells it{typed}."
        )
    clusters = Table.open(stored(model.url, "known")[0], "labels")
    if (cluster := int(clusters.take(row)[0])) == UNLABELLED:
        raise InputError(
            f"{url} did not cluster the node {node!r}. Give the graph too, as for satg predict, "
            "or run again with --score all."
        )
    source = Smoothed.of(sequences, dataset.metadata.node_types)
    with distrusting(part.mean.folder.url for each in sequences.arrays for part in each.parts):
        return _explanation(model, dataset, source, row, clusters, cluster)


def explain_later(
    url: str,
    node: str,
    given: GraphArguments,
    settings: Settings,
    match_ids: bool,
    progress: Progress,
) -> dict[str, Any]:
    """The neighbours are counted by the clusters that the model's own run gave them."""
    model = Clusters.open(url)
    here = Settings.of(**{"engine": "local", **settings.chosen})  # no other machine sees the folder
    with (
        TemporaryDirectory(prefix="satg-explain-") as folder,
        later_graph(model, given, f"{folder}/work", here, match_ids, progress, node) as later,
    ):
        row = later.source.examples.rows(0)
        told = _explanation(model, later.prepared.dataset, later.source, row, later.earlier)
        return told | {"new": bool(later.new.take(row)[0])}


def _explanation(
    model: Clusters,
    dataset: Dataset,
    source: Smoothed,
    row: np.ndarray,
    clusters: Table,
    cluster: int | None = None,
) -> dict[str, Any]:
    embedding = model.head.embed(node := source.take(row))
    cluster = int(model.head.assign(embedding)[0]) if cluster is None else cluster
    distances = np.linalg.norm(model.head.centroids - embedding, axis=1)
    others = [k for k in np.argsort(distances, kind="stable").tolist() if k != cluster][:_OTHERS]
    (reasons,) = model.reasons(node, np.array([cluster]), _REASONS)
    neighbours = dataset.graph.take(row)[0].members
    theirs = clusters.take(neighbours)
    codes, counts = np.unique(theirs[theirs != UNLABELLED], return_counts=True)
    return {
        **{name: column[0].as_py() for name, column in case_columns(dataset, row).items()},
        "task": "cluster",
        "cluster": cluster,
        "distance": float(distances[cluster]),
        "others": [{"cluster": k, "distance": float(distances[k])} for k in others],
        "reasons": [{"reason": text, "strength": strength} for text, strength in reasons],
        "degree": len(neighbours),
        "neighbours": [
            {
                "cluster": int(codes[at]),
                "nodes": int(counts[at]),
                "ids": dataset.ids.take(neighbours[theirs == codes[at]][:_LISTED_IDS]),
            }
            for at in np.argsort(-counts, kind="stable")[: 1 + _OTHERS]
        ],
    }
