"""From tokens to a run's results: the model, predictions, metrics and report."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from satg_scale.engine import Workspace
from satg_scale.graph import Split
from satg_scale.graph.plausibility import warnings
from satg_scale.graph.split import choose_split, store_split
from satg_scale.heads.base import Rows
from satg_scale.heads.blend import Blend
from satg_scale.heads.transformer.head import Transformer
from satg_scale.heads.transformer.search import search
from satg_scale.heads.tree_bounds import MOST_OUTPUTS, sampled_rows
from satg_scale.heads.trees import Trees
from satg_scale.report.page import render
from satg_scale.settings import Settings, TrainSettings
from satg_scale.sources.base import TRAIN
from satg_scale.store import Checksums, Folder, files, read_index
from satg_scale.store.formats import RECIPE
from satg_scale.store.ownership import METRICS, PREDICTIONS, REPORT, family_of
from satg_scale.tasks import Task
from satg_scale.tokens import FAMILIES
from satg_scale.tokens.sequences import Sequences
from satg_scale.workflows.command import RUN_STAGES, STORE_STAGES, choose_task
from satg_scale.workflows.evaluation import evaluate_run, judge_trees, trees_baseline
from satg_scale.workflows.known_labels import to_keep
from satg_scale.workflows.model_folder import Recipe, open_model, save_model
from satg_scale.workflows.predictions import write_predictions
from satg_scale.workflows.prepared import Prepared, head_rows, history_of
from satg_scale.workflows.reasons import Reasoner, find_reasons
from satg_scale.workflows.run_record import circumstances, finished, over_seeds, stored_metrics
from satg_scale.workflows.suited import candidates

SCRATCH_STAGES = tuple(
    f"scratch/{n}" for n in ("rows", "search", "fit", "trees", "scores", "baseline", "reasons")
)

Run = Callable[[Workspace, Prepared, list[dict[str, Any]]], dict[str, Any]]
"""Makes one seed's results, given the metrics of any further seeds, and returns its own."""


def train_runs(space: Workspace, inputs: Prepared) -> dict[str, Any]:
    return each_seed(space, inputs, _run)


def each_seed(space: Workspace, inputs: Prepared, run: Run) -> dict[str, Any]:
    """The first seed's run, in the workspace itself. Further seeds go below `repeats/`."""
    settings, others = inputs.settings, []
    for seed in range(settings.train.seed + 1, settings.train.seed + settings.train.repeats):
        space.progress.say(f"Seed {seed}")
        alone = replace(settings, train=replace(settings.train, seed=seed, repeats=1))
        others.append(run(space.below(f"repeats/{seed}"), replace(inputs, settings=alone), []))
    if others:
        space.progress.say(f"Seed {settings.train.seed}")
    return run(space, inputs, others)


def _run(space: Workspace, inputs: Prepared, others: list[dict[str, Any]]) -> dict[str, Any]:
    dataset, settings, recipe = inputs.dataset, inputs.settings, Recipe.of(inputs)
    split = store_split(space, dataset, codes := choose_split(dataset, settings))
    task = choose_task(dataset, codes, split.counts, settings)
    del codes
    rows = head_rows(
        space, inputs, task, history_of(dataset) if dataset.timeline else split.training
    )
    kept = to_keep(space, inputs, split)
    kept += [FAMILIES[each.name].learnt(each.parts[0]) for each in rows.sequences.arrays]
    digests = rows.sequences.digest, split.codes.digest, dataset.targets.digest
    made = [RECIPE.encode(recipe), *filter(None, [sampled_rows(inputs.load)])]
    fingerprint = files.fingerprint([*digests, *made, *filter(None, [settings.train.reasons])])
    trained = files.fingerprint([dataset.digest, split.codes.digest, *made])  # for any --score

    def finish(results: Checksums) -> None:
        saved = {name: each for name, each in results.items() if name.startswith("model/")}
        # The model's record stays while more nodes are scored, which a kill may end.
        model = {
            "fingerprint": trained,
            "checksums": saved,
            "fit": stored_metrics(space)["training"],
        }
        note_run(space, inputs, rows.sequences, fingerprint, results, model)

    if results := finished(space, "run", fingerprint):
        finish(results)  # the store may have moved since
        return stored_metrics(space)
    space.withdraw_results()
    if finished(space, "model", trained):
        head: Any = open_model(space.url).head
        training = read_index(space.url)["model"]["fit"]
        head = replace(head, task=task.restored(head.task.fitted))
    else:
        head, training = _fit(space, rows, split, task)
    scores = head.score(space, rows)
    results = save_model(space, head, recipe, *kept)
    reasons = find_reasons(space, Reasoner(head, recipe), rows.sequences, settings.train.reasons)
    url = f"{space.url}/{PREDICTIONS}"
    results[PREDICTIONS] = write_predictions(
        space, url, rows, head.task, scores, split.codes, reasons=reasons
    )

    trees = trees_baseline(space, rows, split, task)
    bar, report = space.progress.bar("evaluation"), ""
    try:
        metrics, diagnostics = evaluate_run(space, rows, split, task, head, scores)
        metrics |= judge_trees(space, rows, split, *trees) if trees else {}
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
            **circumstances(space, dataset, inputs.load, _as_searched(settings, training)),
        }
        if others:
            metrics["repeats"] = over_seeds([metrics, *others])
        report = render(metrics, diagnostics)
    finally:
        bar.close(bool(report))
    finish(results | write_figures(space, metrics, report))
    return metrics


def _fit(space: Workspace, rows: Rows, split: Split, task: Task) -> tuple[Any, dict[str, Any]]:
    settings, searched = rows.settings, {}
    if settings.train.search:
        tried = candidates(settings, int(split.counts[TRAIN].sum()))
        searched = {"search": search(space, rows, split, task, tried)}
    rows = rows._replace(settings=_as_searched(settings, searched))
    head, training = _head_for(settings.train, task).fit(space, rows, split, task)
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


def write_figures(space: Workspace, metrics: dict[str, Any], report: str) -> Checksums:
    folder, text = Folder(space.url), json.dumps(metrics, indent=1, allow_nan=False) + "\n"
    return folder.write(REPORT, report.encode()) | folder.write(METRICS, text.encode())


def note_run(
    space: Workspace,
    inputs: Prepared,
    sequences: Sequences,
    fingerprint: str,
    results: Checksums,
    model: dict[str, Any] | None = None,
) -> None:
    """List a finished run in its folder's index, and remove what it no longer needs."""
    record = {"fingerprint": fingerprint, "checksums": results}
    space.note(run=record | _origins(space, inputs, sequences), model=model)
    space.remove_unlisted(STORE_STAGES + RUN_STAGES + SCRATCH_STAGES)


def _origins(space: Workspace, inputs: Prepared, sequences: Sequences) -> dict[str, Any]:
    """Where the run's inputs lie, and what they were."""
    return {
        "store": space.relative(inputs.dataset.graph.keys.folder.url).rpartition("/")[0],
        "stages": [
            n for n in space.used if family_of(n) in STORE_STAGES + RUN_STAGES and space.holds(n)
        ],
        "inputs": inputs.digest,
        "tokens": {
            url.rpartition("/")[2].removesuffix(".zarr"): space.relative(url)
            for url in (part.mean.folder.url for each in sequences.arrays for part in each.parts)
        },
        "sequences": files.fingerprint(sequences.digest),
    }
