"""What a run records of itself, whatever its task."""

import json
import platform
import re
from collections import Counter
from dataclasses import asdict
from importlib.metadata import distributions
from typing import Any

import numpy as np

from satg_scale.engine import Workspace
from satg_scale.graph import Dataset, ProblemSize
from satg_scale.settings import Settings
from satg_scale.store import Checksums, Folder, files, read_index
from satg_scale.store.ownership import METRICS

_PACKAGES = ("satg-scale", "torch", "ray", "zarr", "numba", "numpy")


def stored_metrics(workspace: Workspace) -> dict[str, Any]:
    return json.loads(files.read(f"{workspace.url}/{METRICS}"))


def finished(workspace: Workspace, key: str, fingerprint: str) -> Checksums | None:
    """The files of the "run" or "model" with this fingerprint, if they are there and sound."""
    record = read_index(workspace.url).get(key)
    if not record or record["fingerprint"] != fingerprint:
        return None
    sound = not Folder(workspace.url, record["checksums"]).faults()
    return record["checksums"] if sound and workspace.is_sound("model/known") else None


def circumstances(
    workspace: Workspace, dataset: Dataset, problem: ProblemSize, settings: Settings
) -> dict[str, Any]:
    """What it takes to judge and reproduce a run."""
    installed = {name: next(iter(distributions(name=name)), None) for name in _PACKAGES}
    versions = {name: package.version for name, package in installed.items() if package}
    return {
        "graph": dataset.description,
        "hops": [asdict(hop) for hop in problem.hops],
        "stages": _stage_costs(workspace),
        "settings": json.loads(json.dumps(settings.everything())),
        "versions": {"python": platform.python_version(), **versions},
    }


def _stage_costs(workspace: Workspace) -> dict[str, Any]:
    """Those of the snapshots are added up."""
    costs: dict[str, Any] = {}
    for name, stage in workspace.used.items():
        cost = {"title": stage.title, **stage.manifest.cost}
        if earlier := costs.get(name := re.sub(r"\.s\d+", "", name.rpartition("/")[2])):
            cost["seconds"] += earlier["seconds"]
            cost["memory"] = max(cost["memory"], earlier["memory"])
            hosts = {*cost["hosts"], *earlier["hosts"]}
            cost["hosts"] = {
                host: dict(Counter(cost["hosts"].get(host)) + Counter(earlier["hosts"].get(host)))
                for host in sorted(hosts)
            }
        costs[name] = cost
    return costs


def over_seeds(runs: list[dict[str, Any]]) -> dict[str, Any]:
    splits = {split: spread([run[split] for run in runs]) for split in ("valid", "test")}
    return {"seeds": [run["settings"]["seed"] for run in runs], **splits}


def spread(figures: list[dict[str, Any]]) -> dict[str, Any]:
    """The mean and the sample standard deviation of each figure over the seeds."""
    names = [n for n in figures[0].get("intervals", ()) if all(n in each for each in figures)]
    values = {name: [each[name] for each in figures] for name in names}
    return {
        name: {"mean": float(np.mean(v)), "std": float(np.std(v, ddof=1)), "values": v}
        for name, v in values.items()
    }
