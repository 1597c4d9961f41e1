"""`predict`: score a later graph. Ids that the model knows keep their encodings and labels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from satg_scale.data.base import Metadata
from satg_scale.datasets.choose import GraphArguments
from satg_scale.engine import Progress, Workspace
from satg_scale.errors import InputError
from satg_scale.graph import Dataset, LabelHistory, VisibleLabels
from satg_scale.kernels.scaling import carry_scaler, origin_shift
from satg_scale.models.base import Rows
from satg_scale.pipeline.command import Command, command
from satg_scale.pipeline.known_labels import later_labels
from satg_scale.pipeline.model_folder import RECORD, Model, Recipe, open_model
from satg_scale.pipeline.own import workflow_of_model
from satg_scale.pipeline.predictions import write_predictions
from satg_scale.pipeline.prepared import Prepared, head_rows
from satg_scale.pipeline.reasons import Reasoner, find_reasons
from satg_scale.pipeline.replaceable import check_replaceable
from satg_scale.settings import Settings
from satg_scale.store import Table, files, stored
from satg_scale.store.output import output_url, temporary
from satg_scale.tokens import FAMILIES
from satg_scale.tokens.known import known_nodes

_SHIFT = 0.5  # of a column's mean, in deviations of the training graph


class Later(NamedTuple):
    """A later graph, as a model reads it."""

    workspace: Workspace
    rows: Rows
    known: dict[str, Table]
    labels: VisibleLabels | LabelHistory
    warnings: list[str]


def predict(
    url: Any,
    given: GraphArguments,
    out: Any,
    settings: Settings,
    match_ids: bool,
    progress: Progress,
) -> dict[str, Any]:
    """Write the predictions to `out`, and say what is new or has shifted."""
    out, url = output_url(out), files.absolute(url)
    check_replaceable(out)
    if own := workflow_of_model(url):
        return own.predict(url, given, out, settings, match_ids, progress)
    model = open_model(url)
    with later_graph(model, given, f"{out}.work", settings, match_ids, progress) as later:
        workspace, rows, known, head = later.workspace, later.rows, later.known, model.head
        scores = head.score(workspace, rows)
        reasoner = Reasoner(head, model.recipe)
        reasons = find_reasons(workspace, reasoner, rows.sequences, rows.settings.train.reasons)
        write_predictions(
            workspace, out, rows, head.task, scores, known["split"], known["new"], reasons
        )
        nodes, chunks = rows.examples.like.rows, rows.examples.like.chunks
        new = sum(int(rows.examples.take(known["new"], chunk).sum()) for chunk in chunks)
        shifts, warnings = shifted_columns(model.recipe, rows.dataset), later.warnings
    if _uses_ids(model) and new == nodes:
        warnings.append("No id is one that the model knows, so its scores will be poor.")
    return {"nodes": nodes, "new_nodes": new, "shifted_columns": shifts, "warnings": warnings}


@contextmanager
def later_graph(
    model: Model,
    given: GraphArguments,
    work: str,
    settings: Settings,
    match_ids: bool,
    progress: Progress,
    only: str | None = None,
) -> Iterator[Later]:
    """Its tokens, in the temporary folder `work`; with `only`, of the node that has this id."""
    head, recipe = model.head, model.recipe
    settings = settings.for_scoring(recipe.settings)
    sure = match_ids or not _uses_ids(model)
    with read_later(model, given, work, settings, sure, progress) as (job, dataset, known):
        labels, warnings = later_labels(
            job.workspace, model, dataset, known, given.labels, settings
        )
        if isinstance(labels, VisibleLabels):
            known["labels"] = labels.codes
        prepared = later_tokens(job, model, dataset, known, only)
        rows = head_rows(job.workspace, prepared, head.task, labels, stored(model.url, "known")[0])
        warnings += dataset.metadata.warnings + dataset.outlier_warnings
        yield Later(job.workspace, rows, known, labels, warnings)


@contextmanager
def read_later(
    model: Any,
    given: GraphArguments,
    work: str,
    settings: Settings,
    match_ids: bool,
    progress: Progress,
) -> Iterator[tuple[Command, Dataset, dict[str, Table]]]:
    """The graph, read as that of a `Model` of any head was, and what it knows of the nodes."""
    recipe: Recipe = model.recipe
    source = given.choose(settings, recipe.saved)
    with temporary(work), command(work, settings, progress) as job:

        def check(metadata: Metadata) -> None:
            job.workspace.engine.check_sees(f"{model.url}/{RECORD}")
            check_alike(metadata, recipe)

        dataset = job.read(source, check)
        same = files.fingerprint(dataset.graph.digest) == recipe.graph
        if (recipe.numbered or dataset.metadata.numbered) and not (same or match_ids):
            raise InputError(
                f"{dataset.metadata.name} is not the graph that the model was trained on, and row "
                "numbers do not say which nodes the two share. If equal numbers mean the same "
                "node, add --match-ids; otherwise use tables with ids."
            )
        dataset = replace(
            dataset, metadata=replace(dataset.metadata, labelled_type=recipe.labelled_type)
        )
        yield job, dataset, known_nodes(job.workspace, dataset.graph.keys, model.url)


def later_tokens(
    job: Command, model: Any, dataset: Dataset, known: dict[str, Table], only: str | None
) -> Prepared:
    recipe, wanted = model.recipe, None
    if only is not None:
        wanted = np.zeros(dataset.graph.nodes, bool)
        wanted[dataset.ids.find([only], dataset.metadata.name)] = True
    scaler = carry_scaler(recipe.scaler, recipe.statistics, dataset.statistics)
    scaled = model._replace(recipe=replace(recipe, scaler=scaler))
    return job.tokens(dataset, model=scaled, known=known, wanted=wanted)


def _uses_ids(model: Model) -> bool:
    groups = model.head.layout.groups
    return bool(model.recipe.settings["pe_dim"]) or any(FAMILIES[s.name].of_labels for s in groups)


def check_alike(metadata: Metadata, recipe: Recipe) -> None:
    types = (
        [name for name in recipe.features if name.startswith("type=")] if recipe.edge_schema else []
    )
    if (
        metadata.node_types
        and (given := [f"type={name}" for name in metadata.node_types]) != types[-len(given) :]
    ):
        raise InputError(
            f"{metadata.name} has the node types {', '.join(metadata.node_types)}, "
            "which are not those "
            "that the model was trained on. Give it the same types."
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


def shifted_columns(recipe: Recipe, dataset: Dataset) -> dict[str, float]:
    """The columns whose mean has moved by more than chance would, largest first."""
    before, after = recipe.statistics, dataset.statistics
    spread = np.where(before["deviation"], before["deviation"], after["deviation"])
    moved = origin_shift(before, after) + after["mean"] - before["mean"]
    shifts = moved / np.where(spread, spread, 1)
    limit = max(_SHIFT, 5 / np.sqrt(dataset.graph.nodes))
    order = np.argsort(-abs(shifts), kind="stable")
    return {recipe.features[i]: float(shifts[i]) for i in order if abs(shifts[i]) > limit}
