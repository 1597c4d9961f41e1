"""`train` and `run`."""

from typing import Any

from satg_scale.data.base import Metadata, Source
from satg_scale.engine import Progress
from satg_scale.errors import InputError
from satg_scale.graph import Dataset
from satg_scale.graph.dataset import PARTS, RECORDS
from satg_scale.graph.split import fractions_of
from satg_scale.pipeline.command import Command, command
from satg_scale.pipeline.own import own_workflow
from satg_scale.pipeline.precompute import store_tokens
from satg_scale.settings import Settings
from satg_scale.store import files, read_index, stored
from satg_scale.store.output import output_url, store_settings

_SPLIT_FILE_OPTIONS = ("id_column", "split_column", "text_encoding")


def run(source: Source, out: Any, settings: Settings, progress: Progress) -> dict[str, Any]:
    fractions_of(settings.train.split)
    with command(output_url(out), settings, progress) as job:
        return _train(job, job.read(source))


def train(store: Any, out: Any, settings: Settings, progress: Progress) -> dict[str, Any]:
    store = files.absolute(store)
    settings = settings.over(earlier := store_settings(store))
    _check_tables_unchanged(settings, Settings.of(**earlier))
    with command(output_url(out or store), settings, progress, store) as job:
        if job.workspace.url != store and read_index(job.workspace.url).get("store"):
            raise InputError(f"{job.workspace.url} holds tokens of its own. Choose another --out.")
        job.start(Metadata(**stored(store, "nodes")[1].facts))
        for name, title in PARTS.items():
            job.workspace.borrow(name, title)
        if job.workspace.lends(RECORDS):
            job.workspace.borrow(RECORDS, "edge records")
        return _train(job, Dataset.open(store))


def _train(job: Command, dataset: Dataset) -> dict[str, Any]:
    if own := own_workflow(job.settings.train.task):
        return own.train(job, dataset)
    prepared = store_tokens(job, dataset, trains=True)
    from satg_scale.pipeline.results import train_runs  # torch takes seconds to import

    return train_runs(job.workspace, prepared)


def _check_tables_unchanged(settings: Settings, stored: Settings) -> None:
    """The tables are not read again. Only a split file is."""
    read = () if fractions_of(settings.train.split) else _SPLIT_FILE_OPTIONS
    for name, value in vars(settings.tables).items():
        if name not in read and value != getattr(stored.tables, name):
            raise InputError(
                f"The setting {name} says how to read the tables, and that is done already. "
                "Give it to satg precompute or satg run."
            )
