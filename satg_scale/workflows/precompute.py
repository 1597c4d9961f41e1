"""`precompute`: store a graph, its encodings and its tokens."""

from typing import Any

from satg_scale.engine import Progress, Workspace
from satg_scale.settings import Settings
from satg_scale.sources.base import Source
from satg_scale.store import files, read_index
from satg_scale.store.output import output_url
from satg_scale.store.ownership import INDEX
from satg_scale.tokens import Inputs
from satg_scale.tokens.parts import family_of
from satg_scale.workflows.command import STORE_STAGES, Command, command


def precompute(source: Source, out: Any, settings: Settings, progress: Progress) -> None:
    with command(output_url(out), settings, progress) as job:
        store_tokens(job, source, trains=False)


def store_tokens(job: Command, source: Source, trains: bool) -> Inputs:
    space, dataset = job.space, job.read(source)
    _withdraw_if_stale(space, dataset.digest)  # before anything else can stop the command
    inputs = job.tokens(dataset, trains)
    _withdraw_if_stale(space, inputs.digest)
    stages = [name for name in space.used if family_of(name) in STORE_STAGES]
    space.note(store={"settings": job.settings.kept(), "stages": stages})
    space.remove_unlisted(STORE_STAGES)
    return inputs


def _withdraw_if_stale(space: Workspace, inputs: list[Any]) -> None:
    run = read_index(space.url).get("run")
    if run and any(old != new for old, new in zip(run["inputs"], inputs, strict=False)):
        space.progress.say("Removing the metrics, predictions and reports of the earlier input")
        for name in files.names_under(f"{space.url}/repeats"):
            if name.endswith(f"/{INDEX}"):
                space.below(f"repeats/{name.partition('/')[0]}").withdraw_results()
        space.withdraw_results()
