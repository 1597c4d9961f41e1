"""`predict`: score an inference graph. Ids that the model knows keep their encodings and labels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from satg_scale.data.base import Metadata
from satg_scale.datasets.choose import GraphArguments
from satg_scale.engine import Progress
from satg_scale.errors import InputError
from satg_scale.graph import Dataset, VisibleLabels
from satg_scale.kernels.scaling import origin_shift
from satg_scale.pipeline.command import command
from satg_scale.pipeline.examples import Inference
from satg_scale.pipeline.kinds import choose_source, kind_of
from satg_scale.pipeline.model import RECORD, Model, Recipe, open_model
from satg_scale.pipeline.predictions import check_replaceable, write_predictions
from satg_scale.pipeline.saved_nodes import SavedNodes
from satg_scale.settings import Settings
from satg_scale.store import files
from satg_scale.store.output import output_url, temporary_folder

_LEAST_SHIFT = 0.5  # A column's mean must move by so many of the training graph's deviations.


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
    model = open_model(files.absolute(url))
    with inference_graph(model, graph, f"{out}.work", settings, match_ids, progress) as opened:
        inference, warnings = opened
        predictions, summary = kind_of(model.recipe.task).predict(inference)
        write_predictions(inference.workspace, out, predictions)
        shifts = _shifted_columns(model.recipe, inference.prepared.dataset)
    warnings += summary.pop("warnings", [])
    if model.uses_ids and summary["new_nodes"] == summary["nodes"]:
        warnings.append("No id is one that the model knows, so its scores will be poor.")
    return summary | {"shifted_columns": shifts, "warnings": warnings}


@contextmanager
def inference_graph(
    model: Model,
    graph: GraphArguments,
    folder: str,
    settings: Settings,
    match_ids: bool,
    progress: Progress,
    only: str | None = None,
) -> Iterator[tuple[Inference, list[str]]]:
    """Read a graph as the model's own was read, and compute its tokens in a temporary folder.

    With `only`, just the node with that id needs tokens. Any warnings are yielded too.
    """
    recipe, settings = model.recipe, settings.for_scoring(model.recipe.settings)
    source = choose_source(graph, settings, recipe.schema)
    with temporary_folder(folder), command(folder, settings, progress, model=model) as job:
        workspace, kind = job.workspace, job.kind

        def check(metadata: Metadata) -> None:
            workspace.engine.check_visible(f"{model.url}/{RECORD}")
            _check_alike(metadata, recipe)

        dataset = job.read(source, check)
        if model.uses_ids and not match_ids:
            _check_ids_are_shared(dataset, recipe)
        metadata = replace(dataset.metadata, labelled_type=recipe.labelled_type)
        dataset = replace(dataset, metadata=metadata)
        saved = SavedNodes.match(workspace, dataset.graph.keys, model)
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
        yield Inference(workspace, model, prepared, saved, labels), warnings


def _check_ids_are_shared(dataset: Dataset, recipe: Recipe) -> None:
    same_graph = files.fingerprint(dataset.graph.digest) == recipe.graph
    if (recipe.numbered or dataset.metadata.numbered) and not same_graph:
        raise InputError(
            f"{dataset.metadata.name} is not the graph that the model was trained on, and row "
            "numbers do not say which nodes the two share. If equal numbers mean the same "
            "node, add --match-ids; otherwise use tables with ids."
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


def _shifted_columns(recipe: Recipe, dataset: Dataset) -> dict[str, float]:
    """Return the columns whose mean has moved by more than chance would, largest first."""
    before, after = recipe.statistics, dataset.statistics
    deviation = np.where(before["deviation"], before["deviation"], after["deviation"])
    moved = origin_shift(before, after) + after["mean"] - before["mean"]
    shifts = moved / np.where(deviation, deviation, 1)
    limit = max(_LEAST_SHIFT, 5 / np.sqrt(dataset.graph.nodes))
    order = np.argsort(-abs(shifts), kind="stable")
    return {recipe.features[i]: float(shifts[i]) for i in order if abs(shifts[i]) > limit}
