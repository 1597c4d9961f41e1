"""`plan`: describe the run that a source would make. A small one is read, a large one sampled."""

import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from satg_scale.engine import LocalEngine, Progress
from satg_scale.engine.choose import is_small, uses_ray
from satg_scale.errors import InputError
from satg_scale.graph import Workload
from satg_scale.graph.examples import check_score, listed_ids, wanted_nodes
from satg_scale.graph.ingest import read_source
from satg_scale.graph.plausibility import warnings
from satg_scale.graph.sample import Sample
from satg_scale.graph.split import choose_split, count_split
from satg_scale.graph.survey import plan_hops
from satg_scale.settings import Settings
from satg_scale.sources.base import SPLITS, TRAIN, VALID, Reader, Source
from satg_scale.workflows.command import choose_task, command
from satg_scale.workflows.projection import Projection

_READ_EDGES, _READ_VALUES = 10_000_000, 100_000_000
_SAMPLED = (
    "Edges and shells are estimated from the first edges listed. If each is listed both ways, "
    "there may be half as many"
)


def plan(source: Source, settings: Settings, progress: Progress) -> dict[str, Any]:
    check_score(settings)
    engine = LocalEngine(settings.resources)
    with tempfile.TemporaryDirectory(prefix="satg-plan-") as scratch:
        reader = source.open(Path(scratch), engine.memory)
        facts, features = reader.facts, len(reader.facts.features)
        if uses_ray(settings.resources, is_small(facts.nodes, facts.edge_rows, features)):
            engine.name = "ray"
        large = facts.edge_rows > _READ_EDGES or facts.nodes * max(features, 32) > _READ_VALUES
        sample, examples, said = (
            _sampled(reader, settings) if large else _read(reader, settings, progress)
        )
    rows = sample.counts.sum(axis=1).tolist()
    sizes = {"classes": len(sample.classes), "train": rows[TRAIN], "valid": rows[VALID]}
    projection = Projection(
        Workload.of(
            facts,
            sample.entries,
            settings=settings,
            engine=engine,
            hops=sample.hops,
            examples=examples,
            **sizes,
        )
    )
    said += projection.warnings()
    try:
        projection.check()
        if sample.counts.any():
            choose_task(facts.name, sample.classes, sample.counts, settings)
    except InputError as refusal:
        said.append(f"This run would be refused. {refusal}")
    return {
        "graph": sample.description,
        "notes": facts.notes + [_SAMPLED] * large,
        "classes": [
            {"class": name, **dict(zip(SPLITS[1:], column, strict=True))}
            for name, column in zip(sample.classes, sample.counts[1:].T.tolist(), strict=True)
        ],
        "hops": list(map(asdict, sample.hops)),
        "projection": projection.record(),
        "warnings": said,
    }


def _sampled(reader: Reader, settings: Settings) -> tuple[Sample, int, list[str]]:
    """The sizes, the number of examples, and the warnings."""
    sample, score, nodes = Sample.of(reader, settings), settings.train.score, reader.facts.nodes
    listed = nodes if score == "all" else 0 if score == "labelled" else len(listed_ids(settings))
    return (
        sample,
        min(max(listed + int(sample.counts.sum()), 1), nodes),
        reader.facts.warnings.copy(),
    )


def _read(reader: Reader, settings: Settings, progress: Progress) -> tuple[Sample, int, list[str]]:
    here = replace(settings, resources=replace(settings.resources, engine="local"))
    with (
        tempfile.TemporaryDirectory(prefix="satg-plan-") as out,
        command(out, here, progress) as job,
    ):
        dataset = read_source(job.space, _Opened(reader), lambda facts: None)
        counts = count_split(dataset, choose_split(dataset, settings))
        hops = plan_hops(job.space, dataset.graph, settings.tokens)
        sample = Sample(dataset.description, dataset.graph.entries, hops, dataset.classes, counts)
        return sample, int(wanted_nodes(dataset, settings).sum()), warnings(dataset, counts)


@dataclass
class _Opened(Source):
    reader: Reader

    def fingerprint(self, part: str) -> str:
        return part

    def open(self, scratch: Path, memory: int) -> Reader:
        return self.reader
