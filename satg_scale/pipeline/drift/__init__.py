"""Drift: how an inference graph and its scores differ from those that a model was trained on."""

import json
from typing import Any

import numpy as np

from satg_scale import report
from satg_scale.data.events.layout import takes_dated_labels
from satg_scale.engine import Workspace
from satg_scale.errors import InputError
from satg_scale.pipeline.drift.histograms import UNSEEN, Sample, histogram_of, movement
from satg_scale.pipeline.drift.samples import draw_samples
from satg_scale.pipeline.examples import Batches, Inference
from satg_scale.pipeline.model import DRIFT_REFERENCE, Model
from satg_scale.pipeline.prepared import Prepared
from satg_scale.store import Checksums, files
from satg_scale.store.ownership import DRIFT_RECORD, MODEL, PAGE_PREFIX
from satg_scale.store.sealed import read_sealed, write_sealed

_LEAST_PSI = 0.1  # By convention, a smaller index means no change that matters.
_LEAST_SCORE_PSI = 0.25  # Scores wobble with every input together, so theirs must be a large one.
_FALSE_ALARMS = 0.001  # This is the chance that noise alone raises anything.
_MOST_COLUMNS = 50  # The record lists so many of those that moved most.
_PREFIXES = {DRIFT_RECORD: b'{\n "raised": ', ".drift.html": PAGE_PREFIX}


def reference_of(
    workspace: Workspace, model: Model, prepared: Prepared, predictions: Batches
) -> dict[str, Any]:
    """Describe the training graph and its scores."""
    dataset = prepared.dataset
    samples = draw_samples(workspace.engine, model, dataset, predictions, -np.inf)
    return {
        "until": dataset.now if dataset.metadata.period else None,
        "scored": _scored(prepared),
        "histograms": {f"{each.kind} {each.name}": histogram_of(each) for each in samples},
    }


def save_reference(run: str, reference: dict[str, Any]) -> Checksums:
    name = f"{MODEL}/{DRIFT_REFERENCE}"
    write_sealed(f"{run}/{name}", reference)
    return {name: str(files.checksum_of(f"{run}/{name}"))}


def measure_drift(
    inference: Inference, predictions: Batches, summary: dict[str, Any]
) -> dict[str, Any]:
    """Return the record of drift. A model without a reference has only its columns' means."""
    model, prepared = inference.model, inference.prepared
    reference = read_sealed(f"{model.url}/{DRIFT_REFERENCE}")
    entries, samples = [], list[Sample]()
    if reference:
        since = -np.inf if reference["until"] is None else reference["until"]
        samples = draw_samples(
            inference.workspace.engine, model, prepared.dataset, predictions, since
        )
        same_examples = reference["scored"] is not None and reference["scored"] == _scored(prepared)
        for sample in samples:
            if before := reference["histograms"].get(f"{sample.kind} {sample.name}"):
                entry: dict[str, Any] = {"kind": sample.kind, "name": sample.name}
                entry |= movement(before, sample)
                entry["comparable"] = not sample.is_date and (
                    sample.kind != "score" or same_examples
                )
                least = _LEAST_SCORE_PSI if sample.kind == "score" else _LEAST_PSI
                is_clear = entry["psi"] > least and entry["p_value"] < _FALSE_ALARMS / len(samples)
                entries.append(entry | {"raised": entry["comparable"] and is_clear})
    entries.sort(key=lambda each: (each["raised"], each["comparable"], each["psi"]), reverse=True)
    columns = [each for each in entries if each["kind"] not in ("degree", "score")]
    others = [each for each in entries if each["kind"] in ("degree", "score")]
    raised = [each["name"] for each in columns + others if each["raised"]]
    return {
        "raised": raised if reference else list(summary["shifted_columns"]),
        "has_reference": reference is not None,
        "positive_class": _positive_class(model),
        "nodes": summary["nodes"],
        "new_nodes": summary["new_nodes"] / max(summary["nodes"], 1),
        "unseen_categories": {
            each["name"]: {
                when: each[when][each["bins"].index(UNSEEN)] for when in ("before", "now")
            }
            for each in columns
            if UNSEEN in each["bins"]
        },
        "column_count": len(columns),
        "columns": columns[:_MOST_COLUMNS],
        "degrees": [each for each in others if each["kind"] == "degree"],
        "scores": [each for each in others if each["kind"] == "score"],
        "shifted_means": summary["shifted_columns"],
    }


def check_drift_replaceable(out: str) -> None:
    for suffix, prefix in _PREFIXES.items():
        url = out + suffix
        if files.exists(url) and not (files.is_file(url) and files.read(url).startswith(prefix)):
            raise InputError(f"{url} exists, and satg did not write it. Choose another --out.")


def remove_drift(out: str) -> None:
    """An earlier record must not outlast the scores that it describes."""
    for suffix in _PREFIXES:
        files.remove(out + suffix)


def write_drift(out: str, drift: dict[str, Any]) -> None:
    contents = (
        json.dumps(drift, indent=1) + "\n",
        report.render_drift(drift, out.rpartition("/")[2]),
    )
    for suffix, text in zip(_PREFIXES, contents, strict=True):
        with files.writing(out + suffix) as file:
            file.write(text.encode())


def _positive_class(model: Model) -> Any:
    positive = model.head.task.fitted.get("positive")
    return None if positive is None else model.recipe.classes[positive]


def _scored(prepared: Prepared) -> list[Any] | None:
    """Say which examples are scored. A list of them, or of dated labels, may be any selection.

    A refitted model's scores are not those of its run.
    """
    train, metadata = prepared.settings.train, prepared.dataset.metadata
    is_listed = metadata.timed and takes_dated_labels(metadata.event_schema)
    if is_listed or train.refit or train.score != "all" or train.pairs:
        return None
    return [train.top]
