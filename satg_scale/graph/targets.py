"""Stored classes as the labels of another task, so that one precompute serves them all."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from satg_scale.data.base import MAX_LABELS
from satg_scale.engine import Workspace
from satg_scale.errors import InputError
from satg_scale.graph.dataset import Dataset

TARGETS = "targets"


def for_task(workspace: Workspace, dataset: Dataset, task: str) -> Dataset:
    if (
        task not in ("classify", "regress", "multilabel")
        or task == dataset.task
        or not dataset.classes
    ):
        return dataset
    if dataset.task != "classify":
        raise InputError(
            f"The labels of {dataset.metadata.name} were read for --task "
            f"{dataset.task}, and do not "
            f"suit --task {task}. With tables, give --task to satg run, which reads them again."
        )
    names, by_class = _numbers(dataset.classes) if task == "regress" else _tags(dataset.classes)
    by_class = np.vstack([by_class, np.full_like(by_class[0], np.nan)])  # the unlabelled's row
    labels = dataset.labels
    with workspace.stage(
        TARGETS, "targets", task=task, labels=[labels.digest, dataset.classes]
    ) as stage:
        values = stage.table("values", labels, by_class.dtype, len(names))
        codes = stage.table("codes", labels, np.int32)
        if not stage.complete:
            stage.facts.update(task=task, classes=names)
            stage.put(values, lambda chunk: by_class[labels.read(chunk)])
            stage.put(codes, lambda chunk: np.minimum(labels.read(chunk), 0))
    return replace(dataset, task=task, classes=names, labels=codes, values=values)


def _numbers(classes: list[Any]) -> tuple[list[Any], np.ndarray]:
    try:
        return ["label"], np.array(classes, np.float64)[:, None]
    except ValueError as error:
        raise InputError(f"--task regress needs labels that are numbers ({error}).") from None


def _tags(classes: list[Any]) -> tuple[list[Any], np.ndarray]:
    mark = next((m for m in "|;," if any(m in str(name) for name in classes)), "|")
    tags = [{tag.strip(" '\"[]") for tag in str(name).split(mark)} - {""} for name in classes]
    names = sorted(set().union(*tags))
    if len(names) > MAX_LABELS:
        raise InputError(f"There are {len(names):,} labels, and the limit is {MAX_LABELS:,}.")
    whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in names)
    names = sorted(names, key=int) if whole else names
    values = np.array([[name in own for name in names] for own in tags], np.float16)
    return [int(name) if whole else name for name in names], values
