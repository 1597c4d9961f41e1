"""One seed's clusters: the model, the predictions, the metrics and the report."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

from satg_scale.engine import Workspace
from satg_scale.graph import Dataset
from satg_scale.graph.plausibility import warnings
from satg_scale.pipeline.clusters.assigning import assign, write_clusters
from satg_scale.pipeline.clusters.fitting import fit
from satg_scale.pipeline.clusters.model import Clusters, sequences_of
from satg_scale.pipeline.clusters.tally import Tally
from satg_scale.pipeline.model_folder import Recipe
from satg_scale.pipeline.prepared import Prepared
from satg_scale.pipeline.results import note_run, write_figures
from satg_scale.pipeline.run_record import circumstances, finished, spread, stored_metrics
from satg_scale.report import render
from satg_scale.store import files
from satg_scale.store.ownership import PREDICTIONS
from satg_scale.tasks.clustering import figures
from satg_scale.tokens.smoothed import Smoothed


def run(workspace: Workspace, inputs: Prepared, others: list[dict[str, Any]]) -> dict[str, Any]:
    dataset, settings, types = inputs.dataset, inputs.settings, inputs.dataset.metadata.node_types
    recipe = replace(Recipe.of(inputs), task="cluster", classes=[])
    sequences, count = sequences_of(workspace, inputs), recipe.settings["clusters"]
    made_of = sequences.digest, dataset.digest, asdict(recipe), settings.train.reasons
    if results := finished(workspace, "run", fingerprint := files.fingerprint(made_of)):
        note_run(
            workspace, inputs, sequences, fingerprint, results
        )  # the store may have moved since
        return stored_metrics(workspace)
    workspace.withdraw_results()

    bar, fits = workspace.progress.bar("k-means"), []
    try:
        fits = workspace.engine.map([partial(fit, sequences, recipe, types)])
    finally:
        bar.close(bool(fits))
    head, baseline, columns, sampled = fits[0]
    model = Clusters(f"{workspace.url}/model", head, recipe, sequences.layout)
    assigned = assign(workspace, "scores", head, source := Smoothed.of(sequences, types))
    known = {"keys": dataset.graph.keys, "labels": assigned.of_nodes, "encodings": inputs.encodings}
    results = model.save(workspace, {name: table for name, table in known.items() if table})
    results[PREDICTIONS] = write_clusters(
        workspace,
        f"{workspace.url}/{PREDICTIONS}",
        model,
        dataset,
        source,
        assigned.clusters,
        settings.train,
    )

    tally = Tally.of(workspace, dataset, assigned.of_nodes, count)
    metrics = {"task": "cluster", **figures(tally.links, tally.classes)}
    if baseline:
        plain = assign(workspace, "baseline", baseline, Smoothed.own(sequences, types))
        _, classes, links = Tally.of(workspace, dataset, plain.of_nodes, count)
        metrics["baseline"] = figures(links, classes)
    metrics |= {
        "scored": sequences.examples.like.rows,
        "labelled": int(tally.classes.sum()),
        "clusters": [tally.describe(dataset, k) | {"columns": columns[k]} for k in range(count)],
        "warnings": _warnings(dataset, tally),
        "training": {"nodes": sampled, "workers": 1, "device": "cpu"},
        **circumstances(workspace, dataset, inputs.problem, settings),
    }
    if others:
        runs = [metrics, *others]
        metrics["repeats"] = {"seeds": [each["settings"]["seed"] for each in runs], **spread(runs)}
    results |= write_figures(workspace, metrics, render(metrics))
    note_run(workspace, inputs, sequences, fingerprint, results)
    return metrics


def _warnings(dataset: Dataset, tally: Tally) -> list[str]:
    lines = warnings(dataset, None)
    if empty := int((tally.types.sum(axis=1) == 0).sum()):
        lines.append(
            f"{empty:,} of the {len(tally.types):,} clusters are empty, as too few nodes differ "
            "from each other. Lower --clusters."
        )
    if dataset.values:
        lines.append("The labels are not classes, so there is no NMI or ARI.")
    return lines
