"""What each command does under --task cluster."""

from dataclasses import replace
from typing import Any

from satg_scale.errors import InputError
from satg_scale.graph import Dataset, ProblemSize
from satg_scale.graph.examples import wanted_cases
from satg_scale.pipeline.clusters.cost import TIMED, planned
from satg_scale.pipeline.clusters.explaining import explain, explain_later
from satg_scale.pipeline.clusters.later import predict
from satg_scale.pipeline.clusters.run import run
from satg_scale.pipeline.command import Command
from satg_scale.pipeline.precompute import store_tokens
from satg_scale.pipeline.results import each_seed

__all__ = ["explain", "explain_later", "planned", "precompute", "predict", "train"]


def precompute(job: Command, dataset: Dataset) -> None:
    """The tokens are those of any other task on nodes."""
    if dataset.metadata.timed:
        raise InputError(TIMED)
    store_tokens(job, dataset, trains=False)


def train(job: Command, dataset: Dataset) -> dict[str, Any]:
    # As for a later graph, a file of ids does not bring the labelled nodes with it.
    wanted = wanted_cases(dataset, job.settings, known=dataset.labels)
    problem = ProblemSize.of(
        dataset.metadata,
        dataset.graph.entries,
        settings=job.settings,
        engine=job.workspace.engine,
        examples=int(wanted.sum()),
        classes=len(dataset.classes),
    )
    planned(problem).check()  # before the long stages
    prepared = store_tokens(job, dataset, trains=False)
    return each_seed(job.workspace, replace(prepared, wanted=wanted), run)
