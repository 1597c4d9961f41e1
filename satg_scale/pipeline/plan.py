"""`plan`: describe the run that a source would make, or refuse it as that run would.

A small source is read whole, and a large one is sampled.
"""

import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from satg_scale.data.base import SPLITS, TRAIN, VALID, GraphStreams, Source
from satg_scale.data.training_questions import refuse_if_open
from satg_scale.engine import Engine, LocalEngine, Progress
from satg_scale.engine.choose import is_small, resources_for, uses_ray
from satg_scale.graph import ProblemSize
from satg_scale.graph.examples import check_score, listed_ids
from satg_scale.graph.ingest import read_source
from satg_scale.graph.plausibility import warnings
from satg_scale.graph.reach import expected_distances
from satg_scale.graph.sample import Sample, one_way_share
from satg_scale.graph.split import check_trainable, choose_split, count_tags, fractions_of
from satg_scale.pipeline.command import command
from satg_scale.pipeline.defaults import Situation, apply_defaults
from satg_scale.pipeline.estimate import CostEstimate
from satg_scale.pipeline.kinds import check_task, kind_of
from satg_scale.pipeline.periods import describe_periods
from satg_scale.pipeline.prepared import label_format, task_class
from satg_scale.settings import Settings
from satg_scale.tokens.compute import is_by_example

_READ_EDGES, _READ_VALUES = 10_000_000, 100_000_000  # A larger source is only sampled.
_ONE_WAY_SHARE = 0.2
_UNLABELLED = "With no labels to train on, this is the plan of satg precompute"
_SAMPLED = (
    "Edges and shells are estimated from the first edges listed. If each is listed both ways, "
    "there may be half as many. Labels are taken to be spread evenly; bunched ones take more work"
)


class _Findings(NamedTuple):
    graph: dict[str, Any]
    task: Any
    counts: np.ndarray | None  # These are the labels by split and class, if there are any.
    problem: ProblemSize
    warnings: list[str]


def plan(source: Source, settings: Settings, progress: Progress) -> dict[str, Any]:
    check_task(settings)
    check_score(settings)
    fractions_of(settings.train.split)
    engine, kind = LocalEngine(settings.resources), kind_of(settings.train.task)
    with tempfile.TemporaryDirectory(prefix="satg-plan-") as scratch:
        streams = source.sample(Path(scratch), engine.memory)
        metadata, features = streams.metadata, len(streams.metadata.features)
        if uses_ray(
            resources_for(settings), is_small(metadata.nodes, metadata.edge_rows, features)
        ):
            engine.name = "ray"
        notes = metadata.notes + _direction_note(streams, settings)
        if _is_large(streams):
            notes.append(_SAMPLED)
            found = _from_sample(streams, settings, engine)
        else:
            found = _from_whole(streams, settings, progress)
        periods = []
        if metadata.timed and kind.reads_labels:
            periods = describe_periods(metadata, streams.labels(), settings.train.split)

    problem = replace(found.problem, engine=engine)
    estimate = CostEstimate.of(kind, problem)
    estimate.check()
    if kind.reads_labels and found.counts is None:
        notes.append(_UNLABELLED)
    return {
        "graph": found.graph,
        "task": found.task.name,
        "relations": [] if problem.relations.plain else problem.relations.names,
        "snapshots": len(problem.snapshots),
        "histories": [group.tokens[0] for group in estimate.groups if is_by_example(group)],
        "periods": periods,
        "notes": notes,
        "classes": _class_counts(found),
        "hops": list(map(asdict, problem.hops)) if kind.uses_node_sequences else [],
        "projection": estimate.record(),
        "warnings": found.warnings + estimate.warnings(),
    }


def _is_large(streams: GraphStreams) -> bool:
    metadata = streams.metadata
    values = metadata.nodes * max(len(metadata.features), 32)
    is_sample = streams.labels_read is not None
    return is_sample or metadata.edge_rows > _READ_EDGES or values > _READ_VALUES


def _class_counts(found: _Findings) -> list[dict[str, Any]]:
    if found.counts is None:
        return []
    names, counts = found.task.classes, found.counts
    if found.task.label_format == "regress":
        names, counts = ["labelled"], counts.sum(axis=1, keepdims=True)
    return [
        {"class": name, **dict(zip(SPLITS[1:], by_split, strict=True))}
        for name, by_split in zip(names, counts[1:].T.tolist(), strict=True)
    ]


def _direction_note(streams: GraphStreams, settings: Settings) -> list[str]:
    if settings.tokens.directed or streams.metadata.node_types:
        return []
    if (share := one_way_share(streams)) < _ONE_WAY_SHARE:
        return []
    return [
        f"{share:.0%} of the edges have no reverse. If their direction matters, pass --directed"
    ]


def _trains(settings: Settings, has_labels: bool) -> bool:
    """Return whether to plan a whole run. With no labels and no task, there is only precompute."""
    return has_labels or settings.train.task != "auto"


def _from_whole(streams: GraphStreams, settings: Settings, progress: Progress) -> _Findings:
    """Store the graph for a moment, and take a run's own steps up to its first token."""
    local = replace(settings, resources=replace(settings.resources, engine="local"))
    with (
        tempfile.TemporaryDirectory(prefix="satg-plan-") as out,
        command(out, local, progress) as job,
    ):
        source, directed = _Opened(streams), settings.tokens.directed
        dataset = read_source(job.workspace, source, lambda metadata: None, directed, embeds=False)
        trains = _trains(settings, bool(dataset.classes))
        dataset, counts, _, problem = job.scope(dataset, trains)
        job.kind.check_problem(problem)
        if trains:
            job.kind.check_split(job.workspace, dataset, job.settings)
        task = task_class(settings, dataset.task)(dataset.classes)
        shown = counts
        if counts is not None and dataset.task == "multilabel":
            shown = count_tags(dataset.targets.load(), choose_split(dataset, job.settings))
        return _Findings(dataset.description, task, shown, problem, warnings(dataset, counts))


def _from_sample(streams: GraphStreams, settings: Settings, engine: Engine) -> _Findings:
    metadata, kind = streams.metadata, kind_of(settings.train.task)
    settings = apply_defaults(Situation(settings, metadata, label_format(settings, "classify")))
    split = settings.train.split if kind.reads_labels else None
    sample = Sample.of(streams, replace(settings, train=replace(settings.train, split=split)))
    task = task_class(settings, sample.task)(sample.classes)
    counts = sample.counts if kind.reads_labels else np.zeros((len(SPLITS), 0), int)
    trains = kind.reads_labels and _trains(settings, bool(sample.classes))
    if trains and streams.labels_read in (None, 1):
        refuse_if_open(metadata.for_training, settings)
    if trains and streams.labels_read is None:  # The first rows alone may lack a class.
        check_trainable(metadata.name, counts, classes=sample.task == "classify")
        if sample.task == task.label_format == "classify":
            task.of(sample.classes, counts[TRAIN], settings.train)

    scored = metadata.rows_of(metadata.labelled_type)
    examples = sample.dated_examples or scored.stop - scored.start
    if settings.train.score != "all":
        listed = 0 if settings.train.score == "labelled" else len(listed_ids(settings))
        examples = min(max(listed + int(sample.counts.sum()), 1), examples)
    distances = None
    if trains and not metadata.timed:
        edges, train = sample.description["edges"], int(counts[TRAIN].sum())
        distances = expected_distances(metadata.nodes, edges, train)
    situation = Situation(settings, metadata, task.label_format, counts[TRAIN], distances)
    problem = ProblemSize.of(
        metadata,
        sample.entries,
        settings=apply_defaults(situation),
        engine=engine,
        hops=sample.hops,
        examples=examples,
        task=task.label_format,
        classes=len(task.label_columns),
        train=int(counts[TRAIN].sum()),
        valid=int(counts[VALID].sum()),
        snapshots=sample.snapshots,
    )
    shown = None
    if trains:
        shown = counts if sample.tag_counts is None else sample.tag_counts
    return _Findings(sample.description, task, shown, problem, metadata.warnings)


@dataclass
class _Opened(Source):
    """A source that has been opened already, so that it is not parsed twice."""

    streams: GraphStreams

    def fingerprint(self, part: str) -> str:
        return part

    def open(self, scratch: Path, memory: int) -> GraphStreams:
        return self.streams
