"""`predict`: score an inference graph. Ids that the model knows keep their encodings and labels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from satg_scale.data.base import Metadata
from satg_scale.data.summary import Summary
from satg_scale.datasets.choose import GraphArguments
from satg_scale.engine import Progress
from satg_scale.errors import InputError
from satg_scale.graph import Dataset, VisibleLabels
from satg_scale.pipeline.command import command
from satg_scale.pipeline.drift import (
    check_drift_replaceable,
    measure_drift,
    remove_drift,
    write_drift,
)
from satg_scale.pipeline.examples import Inference
from satg_scale.pipeline.kinds import choose_source, kind_of
from satg_scale.pipeline.likeness import check_degrees, check_numbering
from satg_scale.pipeline.model import RECORD, Model, Recipe, open_model
from satg_scale.pipeline.predictions import check_replaceable, write_predictions
from satg_scale.pipeline.saved_nodes import SavedNodes
from satg_scale.pipeline.shared_ids import check_shared_ids
from satg_scale.pipeline.shifts import check_columns
from satg_scale.settings import Settings
from satg_scale.store import files
from satg_scale.store.output import output_url, temporary_folder


class InferenceGraph(NamedTuple):
    inference: Inference
    shifted_columns: dict[str, float]
    warnings: list[str]


def predict(
    url: Any,
    graph: GraphArguments,
    out: Any,
    settings: Settings,
    match_ids: bool,
    progress: Progress,
) -> dict[str, Any]:
    """Write the predictions to `out`, and report what is new or has shifted."""
    out = output_url(out)
    check_replaceable(out)
    check_drift_replaceable(out)
    model = open_model(files.absolute(url))
    with inference_graph(model, graph, f"{out}.work", settings, match_ids, progress) as opened:
        inference, shifts, warnings = opened
        predictions, summary = kind_of(model.recipe.task).predict(inference)
        summary |= {"shifted_columns": shifts, "warnings": warnings + summary.get("warnings", [])}
        remove_drift(out)
        _, drift = inference.workspace.engine.together(
            partial(write_predictions, inference.workspace, out, predictions),
            partial(measure_drift, inference, predictions, summary),
        )
        write_drift(out, drift)
    return summary | {"drift": drift}


@contextmanager
def inference_graph(
    model: Model,
    graph: GraphArguments,
    folder: str,
    settings: Settings,
    match_ids: bool,
    progress: Progress,
    only: str | None = None,
) -> Iterator[InferenceGraph]:
    """Read a graph as the model's own was read, and compute its tokens in a temporary folder.

    With `only`, just the node with that id needs tokens.
    """
    recipe, settings = model.recipe, settings.for_scoring(model.recipe.settings)
    new_ids = settings.tables.new_ids
    if new_ids and match_ids:
        raise InputError("--new-ids and --match-ids say opposite things. Leave one out.")
    source = choose_source(graph, settings, recipe.schema)
    with temporary_folder(folder), command(folder, settings, progress, model=model) as job:
        workspace, kind = job.workspace, job.kind

        def check(metadata: Metadata) -> None:
            workspace.engine.check_visible(f"{model.url}/{RECORD}")
            _check_alike(metadata, recipe)

        dataset = job.read(source, check)
        if model.uses_ids and not (match_ids or new_ids):
            _check_ids_are_shared(dataset, recipe)
        metadata = replace(dataset.metadata, labelled_type=recipe.labelled_type)
        dataset = replace(dataset, metadata=metadata)
        saved = SavedNodes.match(workspace, dataset.graph.keys, model, new_ids)
        summary = Summary()
        with summary.settling():
            if model.uses_ids and not new_ids:
                check_shared_ids(model, dataset, saved, summary)
            accepted = settings.tables.accept_shift
            shifts = check_columns(recipe, dataset, saved.new, accepted, summary)
            if recipe.likeness and not (metadata.timed or "edges" in accepted):
                check_degrees(recipe.likeness, dataset, saved.new, summary)
            if recipe.likeness and model.uses_ids and not (match_ids or new_ids):
                check_numbering(recipe.likeness, dataset, summary)
        labels, warnings = kind.visible_labels(
            workspace, model, dataset, saved, graph.labels, job.settings
        )
        if isinstance(labels, VisibleLabels):
            saved = replace(saved, labels=labels.codes)
        wanted = None
        if only is not None and kind.uses_node_sequences:
            wanted = np.zeros(dataset.graph.nodes, bool)
            wanted[dataset.ids.find([only], metadata.name)] = True
        prepared = job.prepare(dataset, saved=saved, wanted=wanted)
        warnings += metadata.warnings + dataset.outlier_warnings
        yield InferenceGraph(Inference(workspace, model, prepared, saved, labels), shifts, warnings)


def _check_ids_are_shared(dataset: Dataset, recipe: Recipe) -> None:
    same_graph = files.fingerprint(dataset.graph.digest) == recipe.graph
    if (recipe.numbered or dataset.metadata.numbered) and not same_graph:
        raise InputError(
            f"{dataset.metadata.name} is not the graph that the model was trained on, and row "
            "numbers do not say which nodes the two share. If equal numbers mean the same "
            "node, add --match-ids. If they share none, add --new-ids. Otherwise use tables with "
            "ids."
        )


def _check_alike(metadata: Metadata, recipe: Recipe) -> None:
    if metadata.node_types:
        given = [f"type={name}" for name in metadata.node_types]
        trained = [name for name in recipe.features if name.startswith("type=")]
        if not recipe.edge_schema or given != trained[-len(given) :]:
            raise InputError(
                f"{metadata.name} has the node types {', '.join(metadata.node_types)}, which are "
                "not those that the model was trained on. Give it the same types."
            )
    if len(metadata.features) != len(recipe.features):
        raise InputError(
            f"{metadata.name} has {len(metadata.features)} feature columns, and the model was "
            f"trained on {len(recipe.features)}. Give it the same features."
        )
    if metadata.edge_schema != recipe.edge_schema:
        raise InputError(
            f"The edges of {metadata.name} do not have the types and columns that the model was "
            "trained on. Give it a graph of the same kind."
        )
