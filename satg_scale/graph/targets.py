"""Stored classes as the labels of another task, so that one precompute serves them all."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from satg_scale.data.source import LABEL_TASKS
from satg_scale.engine import Workspace
from satg_scale.errors import InputError
from satg_scale.graph.dataset import Dataset

TARGETS = "targets"


def for_task(workspace: Workspace, dataset: Dataset, task: str) -> Dataset:
    if task not in LABEL_TASKS or task == dataset.task or not dataset.classes:
        return dataset
    if dataset.task != "classify":
        raise InputError(
            f"The labels of {dataset.metadata.name} were read for --task {dataset.task}, and do "
            f"not suit --task {task}. With tables, give --task to satg run, which reads them again."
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
    from satg_scale.data.labels.multilabel import (
        read_tags,  # it imports DuckDB, which tasks do without
    )

    batch = np.arange(len(classes)), pa.array(map(str, classes))
    labels = read_tags(lambda: iter([batch]), len(classes), "The label column")
    assert labels.values is not None
    return labels.classes, labels.values
