"""From stored tokens to a run's results: the model, predictions, metrics and report."""

import json
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import distributions
from typing import Any

import numpy as np

from satg_scale.config import Settings
from satg_scale.model.saved import Recipe, Trained, save_model
from satg_scale.model.transformer import Architecture
from satg_scale.report.page import render
from satg_scale.sources.base import TRAIN
from satg_scale.store import files
from satg_scale.store.folder import Checksums, Folder
from satg_scale.store.workspace import RUN_STAGES, SCRATCH_STAGES, STAGES, Workspace, read_index
from satg_scale.tokens.dataset import Dataset
from satg_scale.tokens.precompute import Tokens, label_tokens
from satg_scale.tokens.survey import Hop
from satg_scale.training.evaluation import evaluate_run
from satg_scale.training.job import train_model
from satg_scale.training.objective import Objective
from satg_scale.training.pack import pack
from satg_scale.training.predictions import write_predictions
from satg_scale.training.scores import score_nodes
from satg_scale.training.sequences import Sequences
from satg_scale.training.split import choose_split, store_split

METRICS, PREDICTIONS, REPORT = "metrics.json", "predictions.parquet", "report.html"
_PACKAGES = ("satg-scale", "torch", "ray", "zarr", "numba", "numpy")


def train_runs(
    space: Workspace, dataset: Dataset, hops: list[Hop], tokens: Tokens, settings: Settings
) -> dict[str, Any]:
    """The first seed's run, in the workspace itself. Further seeds go below `repeats/`."""
    first, others = settings.train.seed, []
    for seed in range(first + 1, first + settings.train.repeats):
        space.terminal.say(f"Seed {seed}")
        alone = Settings.of(**{**settings.chosen, "seed": seed, "repeats": 1})
        others.append(_run(space.below(f"repeats/{seed}"), dataset, hops, tokens, alone, []))
    if others:
        space.terminal.say(f"Seed {first}")
    return _run(space, dataset, hops, tokens, settings, others)


def _run(
    space: Workspace,
    dataset: Dataset,
    hops: list[Hop],
    tokens: Tokens,
    settings: Settings,
    others: list[dict[str, Any]],
) -> dict[str, Any]:
    train, classes = settings.train, dataset.classes
    split = store_split(space, dataset, choose_split(dataset, settings))
    objective = Objective.of(train, split.counts[TRAIN])
    of_labels = label_tokens(space, tokens, split.training_labels, len(classes), train)
    sequences = Sequences.of(tokens.arrays + of_labels, train.global_token)
    recipe = _recipe(dataset, tokens, settings)
    inputs = [sequences.digest, split.codes.digest, dataset.labels.digest, asdict(recipe)]
    fingerprint = files.fingerprint(inputs)

    def finish(results: Checksums) -> None:
        record = {"fingerprint": fingerprint, "checksums": results}
        space.note(run=record | _origins(space, dataset, tokens, sequences))
        space.remove_unlisted(STAGES + RUN_STAGES + SCRATCH_STAGES)

    if results := _finished(space, fingerprint):
        finish(results)  # the store may have moved since
        return json.loads(files.read(f"{space.url}/{METRICS}"))
    space.withdraw_results()

    architecture = Architecture.of(sequences.layout, len(classes), objective.width, train)
    rows = pack(space, dataset, sequences, split, train.seed)
    trained, training = train_model(space, architecture, objective, settings, rows)
    scores = score_nodes(space, sequences, trained, train)

    known = {"keys": dataset.graph.keys, "labels": split.training_labels}
    known |= {"encodings": tokens.encodings} if tokens.encodings else {}
    results = save_model(space, trained, recipe, known)
    url = f"{space.url}/{PREDICTIONS}"
    write_predictions(url, dataset.ids, classes, scores, trained.calibration, split.codes)
    results[PREDICTIONS] = str(files.checksum_of(url))

    with _step(space, "evaluation"):
        metrics, diagnostics = evaluate_run(dataset, split, scores, trained, objective)
        attention = scores.attention.load().sum(axis=0)[1:] / dataset.graph.nodes
        metrics |= {
            "train": {"nodes": int(split.counts[TRAIN].sum())},
            "selection": _selection(objective, trained, classes),
            "training": training,
            "attention": dict(zip(sequences.layout.tokens[1:], attention.tolist(), strict=True)),
            **_circumstances(space, dataset, hops, settings),
        }
        if others:
            metrics["repeats"] = _spread([metrics, *others])
        results |= Folder(space.url).write(REPORT, render(metrics, diagnostics).encode())
    text = json.dumps(metrics, indent=1, allow_nan=False).encode() + b"\n"
    results |= Folder(space.url).write(METRICS, text)
    finish(results)
    return metrics


@contextmanager
def _step(space: Workspace, title: str) -> Iterator[None]:
    """Show work that the driver does itself, as a stage is shown."""
    bar, finished = space.terminal.bar(title), False
    try:
        yield
        finished = True
    finally:
        bar.close(finished)


def _finished(space: Workspace, fingerprint: str) -> Checksums | None:
    """The results of this very run, if they are there and sound."""
    run = read_index(space.url).get("run")
    if not run or run["fingerprint"] != fingerprint:
        return None
    sound = not Folder(space.url, run["checksums"]).faults(list(run["checksums"]))
    return run["checksums"] if sound and space.is_sound("model/known") else None


def _origins(
    space: Workspace, dataset: Dataset, tokens: Tokens, sequences: Sequences
) -> dict[str, Any]:
    """Where the run's inputs lie, and what they were."""
    return {
        "store": space.relative(dataset.labels.folder.url).rpartition("/")[0],
        "stages": [name for name in STAGES + RUN_STAGES if space.holds(name)],
        "inputs": dataset.digest + [each.digest for each in tokens.arrays],
        "tokens": {each.name: space.relative(each.mean.folder.url) for each in sequences.arrays},
        "sequences": files.fingerprint(sequences.digest),
    }


def _recipe(dataset: Dataset, tokens: Tokens, settings: Settings) -> Recipe:
    return Recipe(
        classes=dataset.classes,
        features=dataset.facts.features,
        encoders=dataset.facts.encoders,
        statistics=dataset.statistics,
        scaler=tokens.scaler,
        exact_hops=tokens.exact_hops,
        settings=settings.everything(),
        numbered=dataset.facts.numbered,
        graph=files.fingerprint(dataset.graph.digest),
    )


def _selection(objective: Objective, trained: Trained, classes: list[Any]) -> dict[str, Any]:
    """What was chosen on validation."""
    calibration = trained.calibration
    chosen: dict[str, Any] = {"metric": objective.metric, "temperature": calibration.temperature}
    if objective.positive is not None:
        chosen["positive_class"] = classes[objective.positive]
        chosen |= {"bias": calibration.bias, "threshold": calibration.threshold}
    return chosen


def _circumstances(
    space: Workspace, dataset: Dataset, hops: list[Hop], settings: Settings
) -> dict[str, Any]:
    """What it takes to judge and reproduce a run."""
    installed = {name: next(iter(distributions(name=name)), None) for name in _PACKAGES}
    versions = {name: package.version for name, package in installed.items() if package}
    return {
        "graph": dataset.description,
        "hops": [asdict(hop) for hop in hops],
        "stages": {
            name.rpartition("/")[2]: {"title": stage.title, **stage.manifest.cost}
            for name, stage in space.used.items()
        },
        "settings": json.loads(json.dumps(settings.everything())),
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
