"""The tasks that need no labels, and so have workflows of their own.

Each is a package whose `STAGES` are those that it adds to a folder. Its module `commands` has
`precompute`, `train`, `predict`, `explain`, `explain_later` and `planned`.
"""

from importlib import import_module
from typing import Any

from satg_scale.pipeline import clusters, links
from satg_scale.store.sealed import read_sealed

_PACKAGES = {"link": links, "cluster": clusters}
OWN_STAGES = (*links.STAGES, *clusters.STAGES)


def own_workflow(task: str | None) -> Any:
    """The task's commands, or None if it learns from the labels of nodes."""
    package = _PACKAGES.get(task or "")
    return package and import_module(f"{package.__name__}.commands")


def workflow_of_model(url: str) -> Any:
    """Of a model folder, or of a run."""
    record = read_sealed(f"{url}/model.json") or read_sealed(f"{url}/model/model.json")
    return own_workflow(record["recipe"].get("task") if record else None)
