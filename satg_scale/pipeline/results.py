"""From tokens to a run's results: the model, predictions, metrics and report."""

import json
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from satg_scale.data.base import TRAIN
from satg_scale.engine import Workspace
from satg_scale.graph import Split
from satg_scale.graph.plausibility import warnings
from satg_scale.graph.split import choose_split, store_split
from satg_scale.models.base import Rows
from satg_scale.models.blend import Blend
from satg_scale.models.transformer.head import Transformer
from satg_scale.models.transformer.search import search
from satg_scale.models.tree_bounds import MOST_OUTPUTS, sampled_rows
from satg_scale.models.trees import Trees
from satg_scale.pipeline.command import RUN_STAGES, STORE_STAGES, choose_task
from satg_scale.pipeline.evaluation import evaluate_run, judge_trees, trees_baseline
from satg_scale.pipeline.known_labels import to_keep
from satg_scale.pipeline.model_folder import Recipe, open_model, save_model
from satg_scale.pipeline.predictions import write_predictions
from satg_scale.pipeline.prepared import Prepared, head_rows, history_of
from satg_scale.pipeline.reasons import Reasoner, find_reasons
from satg_scale.pipeline.run_record import circumstances, finished, over_seeds, stored_metrics
from satg_scale.pipeline.suited import candidates
from satg_scale.report import render
from satg_scale.settings import Settings, TrainSettings
from satg_scale.store import Checksums, Folder, files, read_index
from satg_scale.store.ownership import METRICS, PREDICTIONS, REPORT, stage_kind
from satg_scale.tasks import Task
from satg_scale.tokens import FAMILIES
from satg_scale.tokens.sequences import Sequences

SCRATCH_STAGES = tuple(
    f"scratch/{n}" for n in ("rows", "search", "fit", "trees", "scores", "baseline", "reasons")
)

Run = Callable[[Workspace, Prepared, list[dict[str, Any]]], dict[str, Any]]
"""Makes one seed's results, given the metrics of any further seeds, and returns its own."""


def train_runs(workspace: Workspace, inputs: Prepared) -> dict[str, Any]:
    return each_seed(workspace, inputs, _run)


def each_seed(workspace: Workspace, inputs: Prepared, run: Run) -> dict[str, Any]:
    """The first seed's run, in the workspace itself. Further seeds go below `repeats/`."""
    settings, others = inputs.settings, []
    for seed in range(settings.train.seed + 1, settings.train.seed + settings.train.repeats):
        workspace.progress.say(f"Seed {seed}")
        alone = replace(settings, train=replace(settings.train, seed=seed, repeats=1))
        others.append(run(workspace.below(f"repeats/{seed}"), replace(inputs, settings=alone), []))
    if others:
        workspace.progress.say(f"Seed {settings.train.seed}")
    return run(workspace, inputs, others)


def _run(workspace: Workspace, inputs: Prepared, others: list[dict[str, Any]]) -> dict[str, Any]:
    dataset, settings, recipe = inputs.dataset, inputs.settings, Recipe.of(inputs)
    split = store_split(workspace, dataset, codes := choose_split(dataset, settings))
    task = choose_task(dataset, codes, split.counts, settings)
    del codes
    rows = head_rows(
        workspace, inputs, task, history_of(dataset) if dataset.timeline else split.training
    )
    kept = to_keep(workspace, inputs, split)
    kept += [FAMILIES[each.name].learnt(each.parts[0]) for each in rows.sequences.arrays]
    digests = rows.sequences.digest, split.codes.digest, dataset.targets.digest
    made = [asdict(recipe), *filter(None, [sampled_rows(inputs.problem)])]
    fingerprint = files.fingerprint([*digests, *made, *filter(None, [settings.train.reasons])])
    trained = files.fingerprint([dataset.digest, split.codes.digest, *made])  # for any --score

    def finish(results: Checksums) -> None:
        saved = {name: each for name, each in results.items() if name.startswith("model/")}
        # The model's record stays while more nodes are scored, which a kill may end.
        model = {
            "fingerprint": trained,
            "checksums": saved,
            "fit": stored_metrics(workspace)["training"],
        }
        note_run(workspace, inputs, rows.sequences, fingerprint, results, model)

    if results := finished(workspace, "run", fingerprint):
        finish(results)  # the store may have moved since
        return stored_metrics(workspace)
    workspace.withdraw_results()
    if finished(workspace, "model", trained):
        head: Any = open_model(workspace.url).head
        training = read_index(workspace.url)["model"]["fit"]
        head = replace(head, task=task.restored(head.task.fitted))
    else:
        head, training = _fit(workspace, rows, split, task)
    scores = head.score(workspace, rows)
    results = save_model(workspace, head, recipe, *kept)
    reasons = find_reasons(
        workspace, Reasoner(head, recipe), rows.sequences, settings.train.reasons
    )
    url = f"{workspace.url}/{PREDICTIONS}"
    results[PREDICTIONS] = write_predictions(
        workspace, url, rows, head.task, scores, split.codes, reasons=reasons
    )

    trees = trees_baseline(workspace, rows, split, task)
    bar, report = workspace.progress.bar("evaluation"), ""
    try:
        metrics, diagnostics = evaluate_run(workspace, rows, split, task, head, scores)
        metrics |= judge_trees(workspace, rows, split, *trees) if trees else {}
        assert scores.attention is not None
        attention = scores.attention.load().sum(axis=0)[1:] / rows.examples.like.rows
        metrics |= {
            "task": task.name,
            "train": {"nodes": int(split.counts[TRAIN].sum())},
            "scored": rows.examples.like.rows,
            "warnings": warnings(dataset, split.counts),
            "selection": head.task.selection(),
            "training": training,
            "suited": settings.suited(),
            "attention": dict(
                zip(rows.sequences.layout.tokens[1:], attention.tolist(), strict=True)
            ),
            **circumstances(workspace, dataset, inputs.problem, _as_searched(settings, training)),
        }
        if others:
            metrics["repeats"] = over_seeds([metrics, *others])
        report = render(metrics, diagnostics)
    finally:
        bar.close(bool(report))
    finish(results | write_figures(workspace, metrics, report))
    return metrics


def _fit(workspace: Workspace, rows: Rows, split: Split, task: Task) -> tuple[Any, dict[str, Any]]:
    settings, searched = rows.settings, {}
    if settings.train.search:
        tried = candidates(settings, int(split.counts[TRAIN].sum()))
        searched = {"search": search(workspace, rows, split, task, tried)}
    rows = rows._replace(settings=_as_searched(settings, searched))
    head, training = _head_for(settings.train, task).fit(workspace, rows, split, task)
    return head, training | searched


def _as_searched(settings: Settings, training: dict[str, Any]) -> Settings:
    """With the changes that won any search, so that these give the same model without one."""
    if not (tried := training.get("search")):
        return settings
    changes = tried[0]["changes"] | {"search": False}
    train = replace(settings.train, **changes)
    return replace(settings, train=train, chosen=settings.chosen | changes)


def _head_for(settings: TrainSettings, task: Task) -> Any:
    if settings.head == "trees":
        return Trees
    return Blend if settings.blend_trees and task.outputs <= MOST_OUTPUTS else Transformer


def write_figures(workspace: Workspace, metrics: dict[str, Any], report: str) -> Checksums:
    folder, text = Folder(workspace.url), json.dumps(metrics, indent=1, allow_nan=False) + "\n"
    return folder.write(REPORT, report.encode()) | folder.write(METRICS, text.encode())


def note_run(
    workspace: Workspace,
    inputs: Prepared,
    sequences: Sequences,
    fingerprint: str,
    results: Checksums,
    model: dict[str, Any] | None = None,
) -> None:
    """List a finished run in its folder's index, and remove what it no longer needs."""
    record = {"fingerprint": fingerprint, "checksums": results}
    workspace.note(run=record | _origins(workspace, inputs, sequences), model=model)
    workspace.remove_unlisted(STORE_STAGES + RUN_STAGES + SCRATCH_STAGES)


def _origins(workspace: Workspace, inputs: Prepared, sequences: Sequences) -> dict[str, Any]:
    """Where the run's inputs lie, and what they were."""
    return {
        "store": workspace.relative(inputs.dataset.graph.keys.folder.url).rpartition("/")[0],
        "stages": [
            n
            for n in workspace.used
            if stage_kind(n) in STORE_STAGES + RUN_STAGES and workspace.holds(n)
        ],
        "inputs": inputs.digest,
        "tokens": {
            url.rpartition("/")[2].removesuffix(".zarr"): workspace.relative(url)
            for url in (part.mean.folder.url for each in sequences.arrays for part in each.parts)
        },
        "sequences": files.fingerprint(sequences.digest),
    }
