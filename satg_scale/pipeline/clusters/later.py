"""A later graph's nodes, placed in the clusters of a saved model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from satg_scale.data.base import UNLABELLED
from satg_scale.datasets.choose import GraphArguments
from satg_scale.engine import Progress, Workspace
from satg_scale.errors import InputError
from satg_scale.pipeline.clusters.assigning import assign, write_clusters
from satg_scale.pipeline.clusters.model import Clusters, sequences_of
from satg_scale.pipeline.predict import later_tokens, read_later, shifted_columns
from satg_scale.pipeline.prepared import Prepared
from satg_scale.settings import Settings
from satg_scale.store import Table
from satg_scale.tokens.smoothed import Smoothed


class Later(NamedTuple):
    workspace: Workspace
    prepared: Prepared
    source: Smoothed
    new: Table
    earlier: Table  # each node's cluster in the model's own run


@contextmanager
def later_graph(
    model: Clusters,
    given: GraphArguments,
    work: str,
    settings: Settings,
    match_ids: bool,
    progress: Progress,
    only: str | None = None,
) -> Iterator[Later]:
    if given.labels is not None:
        raise InputError("Clusters do not depend on labels, so leave --labels out.")
    settings = settings.for_scoring(model.recipe.settings)
    sure = match_ids or not settings.tokens.pe_dim
    with read_later(model, given, work, settings, sure, progress) as (job, dataset, known):
        prepared = later_tokens(job, model, dataset, known, only)
        source = Smoothed.of(sequences_of(job.workspace, prepared), dataset.metadata.node_types)
        yield Later(job.workspace, prepared, source, known["new"], known["labels"])


def predict(
    url: str,
    given: GraphArguments,
    out: str,
    settings: Settings,
    match_ids: bool,
    progress: Progress,
) -> dict[str, Any]:
    model = Clusters.open(url)
    with later_graph(model, given, f"{out}.work", settings, match_ids, progress) as later:
        workspace, dataset, source = later.workspace, later.prepared.dataset, later.source
        clusters, asked = (
            assign(workspace, "scores", model.head, source).clusters,
            later.prepared.settings,
        )
        write_clusters(workspace, out, model, dataset, source, clusters, asked.train, later.new)
        new = moved = 0
        for chunk in clusters.chunks:
            earlier = source.examples.take(later.earlier, chunk)
            new += int(source.examples.take(later.new, chunk).sum())
            moved += int(((earlier != UNLABELLED) & (earlier != clusters.read(chunk))).sum())
        warnings = dataset.metadata.warnings + dataset.outlier_warnings
        shifts = shifted_columns(model.recipe, dataset)
    if asked.tokens.pe_dim and new == clusters.rows:
        warnings.append("No id is one that the model knows, so the encodings tell it nothing.")
    counts = {"nodes": clusters.rows, "new_nodes": new, "moved_nodes": moved}
    return {"task": "cluster", **counts, "shifted_columns": shifts, "warnings": warnings}
