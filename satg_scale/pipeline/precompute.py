"""`precompute`: store a graph, its encodings and its tokens."""

from typing import Any

from satg_scale.data.base import Source
from satg_scale.engine import Progress, Workspace
from satg_scale.graph import Dataset
from satg_scale.pipeline.command import STORE_STAGES, Command, command
from satg_scale.pipeline.own import own_workflow
from satg_scale.pipeline.prepared import Prepared
from satg_scale.settings import Settings
from satg_scale.store import files, read_index
from satg_scale.store.output import output_url
from satg_scale.store.ownership import INDEX, stage_kind


def precompute(source: Source, out: Any, settings: Settings, progress: Progress) -> None:
    with command(output_url(out), settings, progress) as job:
        dataset = job.read(source)
        if own := own_workflow(settings.train.task):
            own.precompute(job, dataset)
        else:
            store_tokens(job, dataset, trains=False)


def store_tokens(job: Command, dataset: Dataset, trains: bool) -> Prepared:
    """Make the tokens. Unless they are borrowed from a store, this folder then is one."""
    if (workspace := job.workspace).store is not None:
        return job.tokens(dataset, trains)
    withdraw_if_stale(workspace, dataset.digest)  # before anything else can stop the command
    inputs = job.tokens(dataset, trains)
    withdraw_if_stale(workspace, inputs.digest)
    note_store(job)
    return inputs


def note_store(job: Command) -> None:
    workspace = job.workspace
    stages = [name for name in workspace.used if stage_kind(name) in STORE_STAGES]
    workspace.note(store={"settings": job.settings.kept(), "stages": stages})
    workspace.remove_unlisted(STORE_STAGES)


def withdraw_if_stale(workspace: Workspace, inputs: list[Any]) -> None:
    run = read_index(workspace.url).get("run")
    if run and any(old != new for old, new in zip(run["inputs"], inputs, strict=False)):
        workspace.progress.say("Removing the metrics, predictions and reports of the earlier input")
        for name in files.names_under(f"{workspace.url}/repeats"):
            if name.endswith(f"/{INDEX}"):
                workspace.below(f"repeats/{name.partition('/')[0]}").withdraw_results()
        workspace.withdraw_results()
