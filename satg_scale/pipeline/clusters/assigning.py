"""Every example's cluster, a chunk at a time, and the file that lists them."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from satg_scale.data.base import UNLABELLED
from satg_scale.engine import Budget, Workspace
from satg_scale.graph import Dataset, Examples
from satg_scale.models.centroids import Centroids
from satg_scale.pipeline.clusters.model import Clusters
from satg_scale.pipeline.predictions import case_columns, write_table
from satg_scale.settings import TrainSettings
from satg_scale.store import Table, files
from satg_scale.tokens.smoothed import Smoothed

_TITLES = {"scores": "clusters", "baseline": "baseline clusters"}


class Assigned(NamedTuple):
    clusters: Table  # of the examples
    of_nodes: Table  # of all; UNLABELLED where a node is no example


def assign(workspace: Workspace, name: str, head: Centroids, source: Smoothed) -> Assigned:
    examples, model = source.examples, files.checksum(head.weights)
    with workspace.stage(
        f"scratch/{name}", _TITLES[name], tokens=source.digest, model=model
    ) as stage:
        clusters = of_nodes = stage.table("clusters", examples.like, np.int16)
        stage.fill([clusters], partial(_clusters, head, source))
        if examples.listed:
            of_nodes = stage.table("nodes", examples.nodes, np.int16)
            stage.fill([of_nodes], partial(_of_nodes, examples, clusters), steps=0)
    return Assigned(clusters, of_nodes)


def write_clusters(
    workspace: Workspace,
    url: str,
    model: Clusters,
    dataset: Dataset,
    source: Smoothed,
    clusters: Table,
    settings: TrainSettings,
    new: Table | None = None,
) -> str:
    """In a task, which also makes any reasons and embeddings. Returns the file's checksum."""

    def batches() -> Iterator[pa.Table]:
        for chunk in clusters.chunks:
            rows, codes = source.examples.rows(chunk), clusters.read(chunk)
            columns = case_columns(dataset, rows) | {"cluster": codes.astype(np.int32)}
            columns |= {"new": source.examples.take(new, chunk)} if new else {}
            if settings.reasons:
                reasons = model.reasons(source.take(rows), codes, settings.reasons)
                texts = ([text for text, _ in each] for each in reasons)
                columns["reasons"] = pa.array(texts, pa.list_(pa.string()))
            if settings.embeddings:
                values = model.head.embed(source.take(rows))
                width = values.shape[1]
                columns["embedding"] = pa.FixedSizeListArray.from_arrays(values.ravel(), width)
            yield pa.table(columns)

    return workspace.engine.map([partial(write_table, url, batches)])[0]


def _clusters(
    head: Centroids, source: Smoothed, chunks: Sequence[int], _: Budget
) -> Iterator[list[np.ndarray]]:
    for chunk in chunks:
        yield [head.assign(head.embed(source.take(source.examples.rows(chunk))))]


def _of_nodes(
    examples: Examples, clusters: Table, chunks: Sequence[int], _: Budget
) -> Iterator[list[np.ndarray]]:
    for chunk in chunks:
        places = examples.find(np.r_[examples.nodes.span(chunk)])
        codes = np.full(len(places), UNLABELLED)
        codes[places >= 0] = clusters.take(places[places >= 0])
        yield [codes]
