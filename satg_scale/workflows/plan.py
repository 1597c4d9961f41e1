"""`plan`: read a source into a temporary folder, and describe the run that it would make."""

import tempfile
from dataclasses import asdict, replace
from typing import Any

from satg_scale.engine import Progress
from satg_scale.engine.choose import is_small, uses_ray
from satg_scale.errors import InputError
from satg_scale.graph.ingest import read_source
from satg_scale.graph.plausibility import warnings
from satg_scale.graph.split import choose_split, count_split
from satg_scale.settings import Settings
from satg_scale.sources.base import SPLITS, Source
from satg_scale.workflows.command import choose_task, command


def plan(source: Source, settings: Settings, progress: Progress) -> dict[str, Any]:
    here = replace(settings, resources=replace(settings.resources, engine="local"))
    with (
        tempfile.TemporaryDirectory(prefix="satg-plan-") as out,
        command(out, here, progress) as job,
    ):
        dataset = read_source(job.space, source, lambda facts: None)
        facts, counts = dataset.facts, count_split(dataset, choose_split(dataset, settings))
        if uses_ray(
            settings.resources, is_small(facts.nodes, facts.edge_rows, len(facts.features))
        ):
            job.space.engine.name = "ray"
        projection = job.project(dataset, counts)
    notes = warnings(dataset, counts) + projection.warnings()
    try:
        projection.check()
        if counts.any():
            choose_task(dataset, counts, settings)
    except InputError as refusal:
        notes.append(f"This run would be refused. {refusal}")
    return {
        "graph": dataset.description,
        "notes": facts.notes,
        "classes": [
            {"class": name, **dict(zip(SPLITS[1:], column, strict=True))}
            for name, column in zip(dataset.classes, counts[1:].T.tolist(), strict=True)
        ],
        "hops": list(map(asdict, projection.load.hops)),
        "projection": projection.record(),
        "warnings": notes,
    }
