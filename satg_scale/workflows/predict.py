"""`predict`: score a later graph. Ids that the model knows keep their encodings and labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from satg_scale.engine import Progress
from satg_scale.errors import InputError
from satg_scale.graph import Dataset
from satg_scale.kernels.scaling import carry_scaler, origin_shift
from satg_scale.settings import Settings
from satg_scale.sources.base import Facts
from satg_scale.sources.choose import Given
from satg_scale.store import files
from satg_scale.store.output import output_url, temporary
from satg_scale.tokens import FAMILIES
from satg_scale.tokens.known import known_nodes
from satg_scale.workflows.command import command, head_rows
from satg_scale.workflows.model_folder import RECORD, Recipe, open_model
from satg_scale.workflows.predictions import write_predictions
from satg_scale.workflows.replaceable import check_replaceable

_SHIFT = 0.5  # of a column's mean, in deviations of the training graph


def predict(
    url: Any, given: Given, out: Any, settings: Settings, match_ids: bool, progress: Progress
) -> dict[str, Any]:
    """Write the predictions to `out`, and say what is new or has shifted."""
    out, model = output_url(out), open_model(files.absolute(url))
    head, recipe = model.head, model.recipe
    check_replaceable(out)
    settings = settings.for_scoring(recipe.settings | {"width": head.architecture.width})
    source = given.choose(settings, recipe.encoders)
    of_labels = any(FAMILIES[each.name].of_labels for each in head.architecture.layout.sections)
    uses_ids = settings.tokens.pe_dim or of_labels
    with temporary(f"{out}.work") as work, command(work, settings, progress) as job:

        def check(facts: Facts) -> None:
            job.space.engine.check_sees(f"{model.url}/{RECORD}")
            if len(facts.features) != len(recipe.features):
                raise InputError(
                    f"{facts.name} has {len(facts.features)} feature columns, and the model was "
                    f"trained on {len(recipe.features)}. Give it the same features."
                )

        dataset = job.read(source, check)
        same = files.fingerprint(dataset.graph.digest) == recipe.graph
        if uses_ids and (recipe.numbered or dataset.facts.numbered) and not (same or match_ids):
            raise InputError(
                f"{dataset.facts.name} is not the graph that the model was trained on, and row "
                "numbers do not say which nodes the two share. If equal numbers mean the same "
                "node, add --match-ids; otherwise use tables with ids."
            )
        known = known_nodes(job.space, dataset.graph.keys, model.url)
        scaler = carry_scaler(recipe.scaler, recipe.statistics, dataset.statistics)
        model = model._replace(recipe=replace(recipe, scaler=scaler))
        inputs = job.tokens(dataset, model=model, known=known)
        rows = head_rows(job.space, inputs, known["labels"])
        write_predictions(
            job.space,
            out,
            rows,
            head.task,
            head.score(job.space, rows),
            known["split"],
            known["new"],
        )
        nodes, chunks = rows.examples.like.rows, rows.examples.like.chunks
        new = sum(int(rows.examples.take(known["new"], chunk).sum()) for chunk in chunks)
        shifts = _shifts(recipe, dataset)
        warnings = dataset.facts.warnings + dataset.outlier_warnings
    if uses_ids and new == nodes:
        warnings.append("No id is one that the model knows, so its scores will be poor.")
    return {"nodes": nodes, "new_nodes": new, "shifted_columns": shifts, "warnings": warnings}


def _shifts(recipe: Recipe, dataset: Dataset) -> dict[str, float]:
    """The columns whose mean has moved by more than chance would, largest first."""
    before, after = recipe.statistics, dataset.statistics
    spread = np.where(before["deviation"], before["deviation"], after["deviation"])
    moved = origin_shift(before, after) + after["mean"] - before["mean"]
    shifts = moved / np.where(spread, spread, 1)
    limit = max(_SHIFT, 5 / np.sqrt(dataset.graph.nodes))
    order = np.argsort(-abs(shifts), kind="stable")
    return {recipe.features[i]: float(shifts[i]) for i in order if abs(shifts[i]) > limit}
