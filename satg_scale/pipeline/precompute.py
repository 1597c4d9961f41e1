"""`precompute`: store a graph, its encodings and its tokens."""

from typing import Any

from satg_scale.data.base import Source
from satg_scale.engine import Progress, Workspace
from satg_scale.graph import Dataset
from satg_scale.pipeline.command import Command, command
from satg_scale.pipeline.kinds import store_stages, token_stages
from satg_scale.pipeline.prepared import Prepared
from satg_scale.settings import Settings
from satg_scale.store import files, read_index
from satg_scale.store.output import output_url
from satg_scale.store.ownership import INDEX, stage_kind


def precompute(source: Source, out: Any, settings: Settings, progress: Progress) -> None:
    with command(output_url(out), settings, progress) as job:
        store_tokens(job, job.read(source), trains=False)


def store_tokens(job: Command, dataset: Dataset, trains: bool) -> Prepared:
    """Compute the tokens. Unless they are borrowed from a store, this folder then is one."""
    workspace = job.workspace
    if workspace.store is not None:
        return job.prepare(dataset, trains)
    _withdraw_if_stale(workspace, dataset, dataset.digest)  # Do so before anything can stop it.
    prepared = job.prepare(dataset, trains)
    _withdraw_if_stale(workspace, dataset, prepared.digest)
    stages = [name for name in workspace.used if stage_kind(name) in store_stages()]
    # Nodes and links have separate tokens. The other kind's stay, since runs may rely on them.
    earlier = (read_index(workspace.url).get("store") or {}).get("stages", [])
    tokens = [name for name in earlier if stage_kind(name) in token_stages()]
    stages += [name for name in tokens if name.startswith("link-") == job.kind.uses_node_sequences]
    workspace.update_index(store={"settings": job.settings.stored_choices(), "stages": stages})
    workspace.remove_unlisted(store_stages())
    return prepared


def _withdraw_if_stale(workspace: Workspace, dataset: Dataset, inputs: list[Any]) -> None:
    """Remove the results of a run whose inputs have been replaced."""
    run = read_index(workspace.url).get("run")
    if not run:
        return
    other_records = run.get("records") and run["records"] != dataset.records_digest
    if other_records or any(old != new for old, new in zip(run["inputs"], inputs, strict=False)):
        workspace.progress.say("Removing the metrics, predictions and reports of the earlier input")
        for name in files.names_under(f"{workspace.url}/repeats"):
            if name.endswith(f"/{INDEX}"):
                workspace.subfolder(f"repeats/{name.partition('/')[0]}").remove_results()
        workspace.remove_results()
