"""From tokens to a run's results: the model, predictions, metrics and report."""

import json
import platform
from dataclasses import asdict, replace
from importlib.metadata import distributions
from typing import Any

import numpy as np

from satg_scale.engine import Workspace
from satg_scale.graph.plausibility import warnings
from satg_scale.graph.split import choose_split, store_split
from satg_scale.heads.transformer.head import Transformer
from satg_scale.report.page import render
from satg_scale.settings import Settings
from satg_scale.sources.base import TRAIN
from satg_scale.store import Checksums, Folder, files, read_index
from satg_scale.store.formats import RECIPE
from satg_scale.store.ownership import METRICS, PREDICTIONS, REPORT
from satg_scale.tokens import Inputs
from satg_scale.tokens.parts import family_of, part_names
from satg_scale.tokens.sequences import Sequences
from satg_scale.workflows.command import RUN_STAGES, STORE_STAGES, choose_task, head_rows
from satg_scale.workflows.evaluation import evaluate_run
from satg_scale.workflows.model_folder import Recipe, open_model, save_model
from satg_scale.workflows.predictions import write_predictions

_SCRATCH_STAGES = ("scratch/rows", "scratch/fit", "scratch/scores")
_PACKAGES = ("satg-scale", "torch", "ray", "zarr", "numba", "numpy")


def train_runs(space: Workspace, inputs: Inputs) -> dict[str, Any]:
    """The first seed's run, in the workspace itself. Further seeds go below `repeats/`."""
    settings, others = inputs.settings, []
    for seed in range(settings.train.seed + 1, settings.train.seed + settings.train.repeats):
        space.progress.say(f"Seed {seed}")
        alone = Settings.of(**{**settings.chosen, "seed": seed, "repeats": 1})
        others.append(_run(space.below(f"repeats/{seed}"), replace(inputs, settings=alone), []))
    if others:
        space.progress.say(f"Seed {settings.train.seed}")
    return _run(space, inputs, others)


def _run(space: Workspace, inputs: Inputs, others: list[dict[str, Any]]) -> dict[str, Any]:
    dataset, settings, recipe = inputs.dataset, inputs.settings, Recipe.of(inputs)
    split = store_split(space, dataset, choose_split(dataset, settings))
    task = choose_task(dataset.facts.name, dataset.classes, split.counts, settings)
    rows = head_rows(space, inputs, split.training_labels)
    digests = rows.sequences.digest, split.codes.digest, dataset.labels.digest
    made = RECIPE.encode(recipe)
    fingerprint = files.fingerprint([*digests, made])
    trained = files.fingerprint([dataset.digest, split.codes.digest, made])  # whichever are scored

    def finish(results: Checksums) -> None:
        record = {"fingerprint": fingerprint, "checksums": results}
        saved = {name: each for name, each in results.items() if name.startswith("model/")}
        space.note(  # the model's record stays while more nodes are scored, which a kill may end
            run=record | _origins(space, inputs, rows.sequences),
            model={"fingerprint": trained, "checksums": saved, "fit": _metrics(space)["training"]},
        )
        space.remove_unlisted(STORE_STAGES + RUN_STAGES + _SCRATCH_STAGES)

    if results := _finished(space, "run", fingerprint):
        finish(results)  # the store may have moved since
        return _metrics(space)
    space.withdraw_results()
    if _finished(space, "model", trained):
        head, training = open_model(space.url).head, read_index(space.url)["model"]["fit"]
        head = replace(head, task=task.restored(head.task.fitted))
    else:
        head, training = Transformer.fit(space, rows, split, task)
    scores = head.score(space, rows)
    known = {"keys": dataset.graph.keys, "labels": split.training_labels}
    known |= {"encodings": inputs.encodings} if inputs.encodings else {}
    results = save_model(space, head, recipe, known)
    url = f"{space.url}/{PREDICTIONS}"
    results[PREDICTIONS] = write_predictions(space, url, rows, head.task, scores, split.codes)

    bar, report = space.progress.bar("evaluation"), ""
    try:
        metrics, diagnostics = evaluate_run(space, rows, split, task, head, scores)
        assert scores.attention is not None
        attention = scores.attention.load().sum(axis=0)[1:] / rows.examples.like.rows
        metrics |= {
            "train": {"nodes": int(split.counts[TRAIN].sum())},
            "scored": rows.examples.like.rows,
            "warnings": warnings(dataset, split.counts),
            "selection": head.task.selection(),
            "training": training,
            "attention": dict(
                zip(rows.sequences.layout.tokens[1:], attention.tolist(), strict=True)
            ),
            **_circumstances(space, inputs),
        }
        if others:
            metrics["repeats"] = _spread([metrics, *others])
        report = render(metrics, diagnostics)
    finally:
        bar.close(bool(report))
    results |= Folder(space.url).write(REPORT, report.encode())
    text = json.dumps(metrics, indent=1, allow_nan=False).encode() + b"\n"
    finish(results | Folder(space.url).write(METRICS, text))
    return metrics


def _metrics(space: Workspace) -> dict[str, Any]:
    return json.loads(files.read(f"{space.url}/{METRICS}"))


def _finished(space: Workspace, key: str, fingerprint: str) -> Checksums | None:
    """The files of the "run" or "model" with this fingerprint, if they are there and sound."""
    record = read_index(space.url).get(key)
    if not record or record["fingerprint"] != fingerprint:
        return None
    sound = not Folder(space.url, record["checksums"]).faults()
    return record["checksums"] if sound and space.is_sound("model/known") else None


def _origins(space: Workspace, inputs: Inputs, sequences: Sequences) -> dict[str, Any]:
    """Where the run's inputs lie, and what they were."""
    return {
        "store": space.relative(inputs.dataset.labels.folder.url).rpartition("/")[0],
        "stages": [
            n for n in space.used if family_of(n) in STORE_STAGES + RUN_STAGES and space.holds(n)
        ],
        "inputs": inputs.digest,
        "tokens": {
            name: space.relative(part.mean.folder.url)
            for each in sequences.arrays
            for name, part in zip(part_names(each.name), each.parts, strict=False)
        },
        "sequences": files.fingerprint(sequences.digest),
    }


def _circumstances(space: Workspace, inputs: Inputs) -> dict[str, Any]:
    """What it takes to judge and reproduce a run."""
    installed = {name: next(iter(distributions(name=name)), None) for name in _PACKAGES}
    versions = {name: package.version for name, package in installed.items() if package}
    return {
        "graph": inputs.dataset.description,
        "hops": [asdict(hop) for hop in inputs.load.hops],
        "stages": {
            name.rpartition("/")[2]: {"title": stage.title, **stage.manifest.cost}
            for name, stage in space.used.items()
        },
        "settings": json.loads(json.dumps(inputs.settings.everything())),
        "versions": {"python": platform.python_version(), **versions},
    }


def _spread(runs: list[dict[str, Any]]) -> dict[str, Any]:
    """The mean and the sample standard deviation of each figure over the seeds."""
    spread: dict[str, Any] = {"seeds": [run["settings"]["seed"] for run in runs]}
    for split in ("valid", "test"):
        names = [n for n in runs[0][split].get("intervals", ()) if all(n in r[split] for r in runs)]
        values = {name: [run[split][name] for run in runs] for name in names}
        spread[split] = {
            name: {"mean": float(np.mean(v)), "std": float(np.std(v, ddof=1)), "values": v}
            for name, v in values.items()
        }
    return spread
