"""`plan`: describe the run that a source would make. A small one is read, a large one sampled."""

import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from satg_scale.data.base import SPLITS, TRAIN, VALID, GraphStreams, Source
from satg_scale.engine import LocalEngine, Progress
from satg_scale.engine.choose import is_small, uses_ray
from satg_scale.errors import InputError
from satg_scale.graph import ProblemSize
from satg_scale.graph.examples import check_score, listed_ids, wanted_cases
from satg_scale.graph.ingest import read_source
from satg_scale.graph.plausibility import warnings
from satg_scale.graph.sample import Sample, one_way_share
from satg_scale.graph.split import check_trainable, choose_split, count_split
from satg_scale.graph.survey import plan_hops
from satg_scale.graph.targets import for_task
from satg_scale.pipeline.command import check_task, command, projection_of
from satg_scale.pipeline.own import own_workflow
from satg_scale.pipeline.suited import suited
from satg_scale.settings import Settings
from satg_scale.tasks import TASKS, Classification

_READ_EDGES, _READ_VALUES = 10_000_000, 100_000_000
_ONE_WAY = 0.2
_SAMPLED = (
    "Edges and shells are estimated from the first edges listed. If each is listed both ways, "
    "there may be half as many"
)


def plan(source: Source, settings: Settings, progress: Progress) -> dict[str, Any]:
    check_score(settings)
    check_task(settings)
    engine = LocalEngine(settings.resources)
    with tempfile.TemporaryDirectory(prefix="satg-plan-") as scratch:
        reader = source.sample(Path(scratch), engine.memory)
        metadata, features = reader.metadata, len(reader.metadata.features)
        if uses_ray(settings.resources, is_small(metadata.nodes, metadata.edge_rows, features)):
            engine.name = "ray"
        settings, direction = suited(settings, metadata), _direction(reader, settings)
        large = (
            metadata.edge_rows > _READ_EDGES or metadata.nodes * max(features, 32) > _READ_VALUES
        )
        large |= reader.labels_read is not None
        of_nodes = settings  # the split of links is not one of nodes
        if settings.train.task == "link":
            of_nodes = replace(settings, train=replace(settings.train, split=None))
        sample, examples, said = (
            _sampled(reader, of_nodes) if large else _read(reader, of_nodes, progress)
        )
    settings, rows = (
        suited(settings, metadata, sample.task, sample.counts),
        sample.counts.sum(axis=1).tolist(),
    )
    columns = TASKS[sample.task](sample.classes).label_columns
    sizes: dict[str, Any] = {"classes": len(columns), "train": rows[TRAIN], "valid": rows[VALID]}
    sizes |= {"task": sample.task, "snapshots": sample.snapshots}
    projection = projection_of(
        ProblemSize.of(
            metadata,
            sample.entries,
            settings=settings,
            engine=engine,
            hops=sample.hops,
            examples=examples,
            **sizes,
        )
    )
    if own := own_workflow(settings.train.task):
        hops = sample.hops * (settings.train.task != "link")  # pairs have no shells
        sample = replace(
            sample, hops=hops, classes=[], task="classify", counts=sample.counts[:, :0]
        )
    said += projection.warnings()
    try:
        projection.check()
        if settings.train.task == "link" and not sample.description["edges"]:
            raise InputError(f"{metadata.name} has no edges, so there are no links to learn from.")
        if sample.counts.any():
            check_trainable(metadata.name, sample.counts, classes=sample.task == "classify")
        if sample.counts.any() and sample.task == "classify":
            Classification.of(sample.classes, sample.counts[TRAIN], settings.train)
    except InputError as refusal:
        said.append(f"This run would be refused. {refusal}")
    return {
        "graph": sample.description,
        "task": settings.train.task if own else sample.task,
        "relations": []
        if projection.problem.relations.plain
        else projection.problem.relations.names,
        "snapshots": len(sample.snapshots),
        "notes": metadata.notes + [_SAMPLED] * large + direction,
        "classes": [
            {"class": name, **dict(zip(SPLITS[1:], column, strict=True))}
            for name, column in zip(
                sample.classes if sample.task == "classify" else ["labelled"],
                sample.counts[1:].T.tolist(),
                strict=True,
            )
        ],
        "hops": list(map(asdict, sample.hops)),
        "projection": projection.record(),
        "warnings": said,
    }


def _direction(reader: GraphStreams, settings: Settings) -> list[str]:
    if (
        settings.tokens.directed
        or reader.metadata.node_types
        or (share := one_way_share(reader)) < _ONE_WAY
    ):
        return []
    return [
        f"{share:.0%} of the edges have no reverse. If their direction matters, pass --directed"
    ]


def _sampled(reader: GraphStreams, settings: Settings) -> tuple[Sample, int, list[str]]:
    """The sizes, the number of examples, and the warnings."""
    sample, score, metadata = Sample.of(reader, settings), settings.train.score, reader.metadata
    scored = metadata.rows_of(metadata.labelled_type)
    nodes = sum(cases for _, cases in sample.snapshots) or scored.stop - scored.start
    listed = nodes if score == "all" else 0 if score == "labelled" else len(listed_ids(settings))
    return (
        sample,
        min(max(listed + int(sample.counts.sum()), 1), nodes),
        reader.metadata.warnings.copy(),
    )


def _read(
    reader: GraphStreams, settings: Settings, progress: Progress
) -> tuple[Sample, int, list[str]]:
    here = replace(settings, resources=replace(settings.resources, engine="local"))
    with (
        tempfile.TemporaryDirectory(prefix="satg-plan-") as out,
        command(out, here, progress) as job,
    ):
        dataset = read_source(job.workspace, _Opened(reader), lambda metadata: None, embeds=False)
        dataset = for_task(job.workspace, dataset, settings.train.task)
        counts = count_split(dataset, choose_split(dataset, settings))
        hops = plan_hops(job.workspace, dataset.graph, settings.tokens)
        sample = Sample(
            dataset.description, dataset.graph.entries, hops, dataset.classes, counts, dataset.task
        )
        if dataset.timeline:
            sample = sample.at(dataset.metadata, dataset.timeline.times.load(), settings)
        return sample, int(wanted_cases(dataset, settings).sum()), warnings(dataset, counts)


@dataclass
class _Opened(Source):
    reader: GraphStreams

    def fingerprint(self, part: str) -> str:
        return part

    def open(self, scratch: Path, memory: int) -> GraphStreams:
        return self.reader
