"""What a run records of itself: in metrics.json, and in its folder's index."""

import json
import platform
import re
from collections import Counter
from dataclasses import asdict
from importlib.metadata import distributions
from typing import Any

import numpy as np

from satg_scale.engine import Workspace
from satg_scale.pipeline.examples import Experiment
from satg_scale.pipeline.kinds import run_stages, store_stages, token_stages
from satg_scale.pipeline.model import DRIFT_REFERENCE
from satg_scale.pipeline.prepared import Prepared
from satg_scale.report.tensorboard import event_file
from satg_scale.settings import Settings
from satg_scale.store import Checksums, Folder, files, read_index
from satg_scale.store.ownership import (
    METRICS,
    REPORT,
    TENSORBOARD,
    is_stage,
    model_folders,
    stage_kind,
)

_PACKAGES = ("satg-scale", "torch", "ray", "zarr", "numba", "numpy")


def reusable_files(
    workspace: Workspace, key: str, fingerprints: dict[str, str]
) -> Checksums | None:
    """Return the files of the "run" or the "model", if it is there, unchanged and undamaged."""
    record = read_index(workspace.url).get(key)
    if not record or record["fingerprint"] != fingerprints[key]:
        return None
    intact = not Folder(workspace.url, record["checksums"]).faults()
    intact = intact and all(workspace.is_intact(f"{name}/known") for name in model_folders(record))
    return record["checksums"] if intact else None


def write_report(workspace: Workspace, metrics: dict[str, Any], page: str) -> Checksums:
    folder = Folder(workspace.url)
    text = json.dumps(metrics, indent=1, allow_nan=False) + "\n"
    contents = {REPORT: page.encode(), METRICS: text.encode(), TENSORBOARD: event_file(metrics)}
    written: Checksums = {}
    for name, data in contents.items():
        written |= folder.write(name, data)
    return written


def record_run(
    workspace: Workspace,
    prepared: Prepared,
    experiment: Experiment,
    fingerprints: dict[str, str],
    written: Checksums,
) -> dict[str, Any]:
    """List a finished run in the index, remove what it no longer needs, and return its metrics."""
    metrics = json.loads(files.read(f"{workspace.url}/{METRICS}"))
    lasting = store_stages() + run_stages()
    used = [name for name in workspace.used if stage_kind(name) in lasting]
    tokens = [name for name in used if stage_kind(name) in token_stages() + run_stages()]
    run = {
        "fingerprint": fingerprints["run"],
        "checksums": written,
        "store": workspace.relative_url(prepared.dataset.graph.keys.folder.url).rpartition("/")[0],
        "stages": [name for name in used if workspace.owns(name)],
        "inputs": prepared.digest,
        "records": prepared.dataset.records_digest,
        "tokens": {name: workspace.relative_url(workspace.used[name].url) for name in tokens},
        "sequences": files.fingerprint(experiment.sequences.digest),
    }
    # The model has an entry of its own, which stays while more nodes are scored.
    place = f"{model_folders(run)[0]}/"
    names = [n for n in written if n.startswith(place) and not n.endswith(DRIFT_REFERENCE)]
    model = {
        "fingerprint": fingerprints["model"],
        "checksums": {name: written[name] for name in names},
        "fit": metrics["training"],
    }
    workspace.update_index(run=run, model=model)
    workspace.remove_unlisted(lasting + _scratch_stages(workspace.url))
    return metrics


def provenance(workspace: Workspace, prepared: Prepared, settings: Settings) -> dict[str, Any]:
    """Return what it takes to assess and reproduce a run."""
    installed = {name: next(iter(distributions(name=name)), None) for name in _PACKAGES}
    versions = {name: package.version for name, package in installed.items() if package}
    return {
        "graph": prepared.dataset.description,
        "hops": [asdict(hop) for hop in prepared.problem.hops],
        "stages": _stage_costs(workspace),
        "settings": json.loads(json.dumps(settings.recorded())),
        "versions": {"python": platform.python_version(), **versions},
    }


def over_seeds(runs: list[dict[str, Any]]) -> dict[str, Any]:
    """Summarise several seeds' metrics, for each split if there are splits."""
    seeds = {"seeds": [run["settings"]["seed"] for run in runs]}
    if "valid" not in runs[0]:
        return seeds | _spread(runs)
    return seeds | {split: _spread([run[split] for run in runs]) for split in ("valid", "test")}


def _spread(entries: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the mean and the sample standard deviation of each metric that every seed has."""
    spread = {}
    for name in entries[0].get("intervals", ()):
        if all(name in entry for entry in entries):
            values = [entry[name] for entry in entries]
            mean, deviation = float(np.mean(values)), float(np.std(values, ddof=1))
            spread[name] = {"mean": mean, "std": deviation, "values": values}
    return spread


def _scratch_stages(url: str) -> tuple[str, ...]:
    names = (f"scratch/{name}" for name in files.names_in(f"{url}/scratch"))
    ours = (name for name in names if name.endswith(".zarr") and is_stage(f"{url}/{name}"))
    return tuple(name.removesuffix(".zarr") for name in ours)


def _stage_costs(workspace: Workspace) -> dict[str, Any]:
    """Return what each stage took, with its views or tokens added up."""
    costs: dict[str, Any] = {}
    for path, stage in workspace.used.items():
        name = re.sub(r"\.[st]\d+", "", path.rpartition("/")[2])
        cost = {"title": stage.title, **stage.manifest.cost}
        if earlier := costs.get(name):
            cost["seconds"] += earlier["seconds"]
            cost["memory"] = max(cost["memory"], earlier["memory"])
            cost["hosts"] = {
                host: dict(Counter(cost["hosts"].get(host)) + Counter(earlier["hosts"].get(host)))
                for host in sorted({*cost["hosts"], *earlier["hosts"]})
            }
        costs[name] = cost
    return costs
