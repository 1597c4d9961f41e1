"""Scoring a later graph with a saved model. Known ids keep their encodings and training labels."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from satg_scale.cluster.base import Budget
from satg_scale.config import Settings
from satg_scale.errors import InputError
from satg_scale.model.saved import KNOWN, Recipe, Trained
from satg_scale.sources.base import NONE, TRAIN, UNLABELLED, Facts
from satg_scale.store import files
from satg_scale.store.graph import match
from satg_scale.store.table import Table
from satg_scale.store.workspace import Workspace, stored
from satg_scale.tokens.dataset import Dataset
from satg_scale.tokens.precompute import feature_tokens, label_tokens
from satg_scale.tokens.sweep import Take, sweep
from satg_scale.training.predictions import write_predictions
from satg_scale.training.scores import score_nodes
from satg_scale.training.sequences import Sequences

_SHIFT = 0.5  # of a column's mean, in deviations of the training graph


def check_features(recipe: Recipe, facts: Facts) -> None:
    if len(facts.features) != len(recipe.features):
        raise InputError(
            f"{facts.name} has {len(facts.features)} feature columns, and the model was trained "
            f"on {len(recipe.features)}. Give it the same features."
        )


def score_later_graph(
    space: Workspace,
    dataset: Dataset,
    model: tuple[str, Trained, Recipe],
    settings: Settings,
    out: str,
    match_ids: bool,
) -> dict[str, Any]:
    """Write the predictions to `out`, and say what is new or has shifted."""
    url, trained, recipe = model
    train = settings.train
    uses_ids = settings.tokens.pe_dim or train.label_shells or train.label_walk_hops
    same = files.fingerprint(dataset.graph.digest) == recipe.graph
    if uses_ids and (recipe.numbered or dataset.facts.numbered) and not (same or match_ids):
        raise InputError(
            f"{dataset.facts.name} is not the graph that the model was trained on, and row numbers "
            "do not say which nodes the two share. If equal numbers mean the same node, add "
            "--match-ids; otherwise use tables with ids."
        )
    known = _known_nodes(space, dataset, url)
    tokens = feature_tokens(
        space, dataset, settings.tokens, recipe.exact_hops, recipe.scaler, known.get("encodings")
    )
    of_labels = label_tokens(space, tokens, known["labels"], len(recipe.classes), train)
    sequences = Sequences.of(tokens.arrays + of_labels, train.global_token)
    scores = score_nodes(space, sequences, trained, train)
    flags, calibration = {"new": known["new"]}, trained.calibration
    write_predictions(out, dataset.ids, recipe.classes, scores, calibration, known["split"], flags)

    new = int(known["new"].load().sum())
    warnings = dataset.facts.warnings.copy()
    if uses_ids and new == dataset.graph.nodes:
        warnings.append("No id is one that the model knows, so its scores will be poor.")
    return {
        "nodes": dataset.graph.nodes,
        "new_nodes": new,
        "shifted_columns": _shifts(recipe, dataset),
        "warnings": warnings,
    }


def _known_nodes(space: Workspace, dataset: Dataset, model: str) -> dict[str, Table]:
    """The model's rows, in this graph's order. New nodes are unlabelled, with encoding 0."""
    folder, manifest = stored(model, KNOWN)
    keys = dataset.graph.keys
    with space.stage("known", "known nodes", model=manifest.fingerprint, keys=keys.digest) as stage:
        tables = {
            "new": stage.table("new", keys, bool),
            "labels": stage.table("labels", keys, np.int32),
            "split": stage.table("split", keys, np.int8),
        }
        origin = stage.table("origin", keys, np.int32)
        if not stage.complete:
            rows = match(keys.load(), Table.open(folder, "keys").load())
            labels = np.where(rows < 0, UNLABELLED, Table.open(folder, "labels").load()[rows])
            stage.put(origin, rows)
            stage.put(tables["new"], rows < 0)
            stage.put(tables["labels"], labels)
            stage.put(tables["split"], np.where(labels == UNLABELLED, NONE, TRAIN))
        if "encodings/zarr.json" in folder.checksums:
            saved = Table.open(folder, "encodings")
            tables["encodings"] = stage.table("encodings", keys, saved.dtype, saved.width)
            stage.fill([tables["encodings"]], partial(_reorder, saved, origin))
    return tables


def _reorder(
    saved: Table, origin: Table, chunks: Sequence[int], budget: Budget
) -> Iterator[list[np.ndarray]]:
    wanted = map(origin.read, chunks)
    jobs = (Take(rows, np.empty((len(rows), saved.width), saved.dtype), None) for rows in wanted)
    for job in sweep(saved, jobs, budget.memory // 2):
        job.results[job.wanted < 0] = 0
        yield [job.results]


def _shifts(recipe: Recipe, dataset: Dataset) -> dict[str, float]:
    """The columns whose mean has moved by more than chance would, largest first."""
    before, after = recipe.statistics, dataset.statistics
    spread = np.where(before["deviation"], before["deviation"], after["deviation"])
    shifts = np.subtract(after["mean"], before["mean"]) / np.where(spread, spread, 1)
    limit = max(_SHIFT, 5 / np.sqrt(dataset.graph.nodes))
    order = np.argsort(-abs(shifts), kind="stable")
    return {recipe.features[i]: float(shifts[i]) for i in order if abs(shifts[i]) > limit}
