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
from satg_scale.graph.examples import check_score, listed_ids
from satg_scale.graph.ingest import read_source
from satg_scale.graph.plausibility import warnings
from satg_scale.graph.sample import Sample, one_way_share
from satg_scale.graph.split import check_trainable, choose_split, count_split
from satg_scale.graph.survey import plan_hops
from satg_scale.graph.targets import for_task
from satg_scale.pipeline.command import command
from satg_scale.pipeline.defaults import Situation, apply_defaults
from satg_scale.pipeline.estimate import CostEstimate
from satg_scale.pipeline.kinds import check_task, kind_of
from satg_scale.pipeline.prepared import label_format, task_class
from satg_scale.settings import Settings

_READ_EDGES, _READ_VALUES = 10_000_000, 100_000_000  # A larger source is only sampled.
_ONE_WAY_SHARE = 0.2
_SAMPLED = (
    "Edges and shells are estimated from the first edges listed. If each is listed both ways, "
    "there may be half as many"
)


def plan(source: Source, settings: Settings, progress: Progress) -> dict[str, Any]:
    check_task(settings)
    check_score(settings)
    engine, kind = LocalEngine(settings.resources), kind_of(settings.train.task)
    with tempfile.TemporaryDirectory(prefix="satg-plan-") as scratch:
        reader = source.sample(Path(scratch), engine.memory)
        metadata, features = reader.metadata, len(reader.metadata.features)
        if uses_ray(settings.resources, is_small(metadata.nodes, metadata.edge_rows, features)):
            engine.name = "ray"
        settings = apply_defaults(Situation(settings, metadata, label_format(settings, "classify")))
        large = (
            metadata.edge_rows > _READ_EDGES or metadata.nodes * max(features, 32) > _READ_VALUES
        )
        sampled = large or reader.labels_read is not None
        notes = metadata.notes + ([_SAMPLED] if sampled else []) + _direction_note(reader, settings)
        surveyed = settings
        if not kind.reads_labels:  # Any --split is then not one of the nodes.
            surveyed = replace(settings, train=replace(settings.train, split=None))
        sample, examples, lines = (
            _from_sample(reader, surveyed) if sampled else _from_whole(reader, surveyed, progress)
        )

    task = task_class(settings, sample.task)(sample.classes)
    counts = sample.counts if kind.reads_labels else sample.counts[:, :0]
    settings = apply_defaults(Situation(settings, metadata, task.label_format, counts[TRAIN]))
    problem = ProblemSize.of(
        metadata,
        sample.entries,
        settings=settings,
        engine=engine,
        hops=sample.hops,
        examples=examples,
        task=task.label_format,
        classes=len(task.label_columns),
        train=int(counts[TRAIN].sum()),
        valid=int(counts[VALID].sum()),
        snapshots=sample.snapshots,
    )
    estimate = CostEstimate.of(kind, problem)
    lines += estimate.warnings()
    try:
        estimate.check()
        if counts.any():
            check_trainable(metadata.name, counts, classes=sample.task == "classify")
        if counts.any() and sample.task == "classify":
            task.of(sample.classes, counts[TRAIN], settings.train)
    except InputError as refusal:
        lines.append(f"This run would be refused. {refusal}")
    names = sample.classes if sample.task == "classify" else ["labelled"]
    return {
        "graph": sample.description,
        "task": task.name,
        "relations": [] if problem.relations.plain else problem.relations.names,
        "snapshots": len(sample.snapshots),
        "notes": notes,
        "classes": [
            {"class": name, **dict(zip(SPLITS[1:], by_split, strict=True))}
            for name, by_split in zip(names, counts[1:].T.tolist(), strict=False)
        ],
        "hops": list(map(asdict, sample.hops)) if kind.uses_node_sequences else [],
        "projection": estimate.record(),
        "warnings": lines,
    }


def _direction_note(reader: GraphStreams, settings: Settings) -> list[str]:
    if settings.tokens.directed or reader.metadata.node_types:
        return []
    if (share := one_way_share(reader)) < _ONE_WAY_SHARE:
        return []
    return [
        f"{share:.0%} of the edges have no reverse. If their direction matters, pass --directed"
    ]


def _from_sample(reader: GraphStreams, settings: Settings) -> tuple[Sample, int, list[str]]:
    """Return the graph's estimated sizes, its number of examples, and any warnings."""
    sample, metadata = Sample.of(reader, settings), reader.metadata
    scored = metadata.rows_of(metadata.labelled_type)
    examples = sum(count for _, count in sample.snapshots) or scored.stop - scored.start
    if (score := settings.train.score) != "all":
        listed = 0 if score == "labelled" else len(listed_ids(settings))
        examples = min(max(listed + int(sample.counts.sum()), 1), examples)
    return sample, examples, metadata.warnings.copy()


def _from_whole(
    reader: GraphStreams, settings: Settings, progress: Progress
) -> tuple[Sample, int, list[str]]:
    """Return the same as `_from_sample`, but exactly, by storing the graph for a moment."""
    local = replace(settings, resources=replace(settings.resources, engine="local"))
    with (
        tempfile.TemporaryDirectory(prefix="satg-plan-") as out,
        command(out, local, progress) as job,
    ):
        dataset = read_source(job.workspace, _Opened(reader), lambda metadata: None, embeds=False)
        dataset = for_task(job.workspace, dataset, label_format(settings))
        counts = count_split(dataset, choose_split(dataset, settings))
        hops = plan_hops(job.workspace, dataset.graph, settings.tokens)
        sample = Sample(
            dataset.description, dataset.graph.entries, hops, dataset.classes, counts, dataset.task
        )
        if dataset.timeline:
            sample = sample.at(dataset.metadata, dataset.timeline.times.load(), settings)
        examples = int(job.kind.wanted(dataset, settings, None).sum())
        return sample, examples, warnings(dataset, counts if job.kind.reads_labels else None)


@dataclass
class _Opened(Source):
    reader: GraphStreams

    def fingerprint(self, part: str) -> str:
        return part

    def open(self, scratch: Path, memory: int) -> GraphStreams:
        return self.reader
