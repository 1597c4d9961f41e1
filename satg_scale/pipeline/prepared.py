"""A graph's tokens: those of each snapshot, and then the rows that a head reads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from satg_scale.engine import Progress, Workspace
from satg_scale.graph import Dataset, Examples, LabelHistory, ProblemSize, VisibleLabels
from satg_scale.graph.visible_labels import store_visible_labels
from satg_scale.models.base import Rows
from satg_scale.settings import Settings
from satg_scale.store import Folder, Table, files
from satg_scale.tasks import Task
from satg_scale.tokens import FAMILIES, Inputs
from satg_scale.tokens.parts import make_family
from satg_scale.tokens.sequences import NodeSequences, Sequences, TimedSequences, layout_of

KNOWN_LABELS = "known-labels"
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Prepared:
    """The tokens that no label touches."""

    dataset: Dataset
    problem: ProblemSize
    wanted: np.ndarray  # a mask of the cases that get scores
    settings: Settings
    scaler: dict[str, list[float]]
    encodings: Table | None
    snapshots: dict[int, Inputs]  # by number; without a timeline, just one
    cuts: np.ndarray | None = None  # the times of all snapshots
    stored_digest: list[Any]  # of the dataset, whatever the task

    @property
    def digest(self) -> list[Any]:
        arrays = (each for inputs in self.snapshots.values() for each in inputs.arrays)
        return self.stored_digest + [each.parts[0].digest for each in arrays]


def with_families(workspace: Workspace, inputs: Inputs, of_run: bool) -> Inputs:
    for family in FAMILIES.values():
        if family.of_run == of_run and family.names(inputs.problem):
            inputs = replace(
                inputs, arrays=(*inputs.arrays, make_family(workspace, family, inputs))
            )
    return inputs


def each_snapshot(
    workspace: Workspace, snapshots: dict[int, T], title: str
) -> Iterator[tuple[int, T, Workspace]]:
    """Several share one progress bar, in place of a line for each of their stages."""
    if len(snapshots) == 1:
        yield from ((number, each, workspace) for number, each in snapshots.items())
        return
    bar, done, quiet = (
        workspace.progress.bar(title),
        0,
        replace(workspace, progress=Quiet(workspace.progress)),
    )
    try:
        for number, each in snapshots.items():
            yield number, each, quiet
            bar.show((done := done + 1) / len(snapshots), f"{done} of {len(snapshots)}")
    finally:
        bar.close(done == len(snapshots))


@dataclass(frozen=True)
class Quiet:
    """Says what there is to say, and shows no bars."""

    progress: Progress

    def say(self, line: str) -> None:
        self.progress.say(line)

    def bar(self, title: str) -> "Quiet":
        return self

    def show(self, share: float, note: str = "") -> None: ...

    def close(self, finished: bool) -> None: ...


def store_examples(workspace: Workspace, prepared: Prepared) -> Examples:
    if prepared.wanted.all():
        return Examples(prepared.dataset.keys)
    nodes, features = files.checksum(np.packbits(prepared.wanted).data), prepared.problem.features
    with workspace.stage("examples", "examples", nodes=nodes, features=features) as stage:
        return Examples.store(stage, prepared.dataset.keys, features, prepared.wanted)


def head_rows(
    workspace: Workspace,
    prepared: Prepared,
    task: Task,
    labels: VisibleLabels | LabelHistory,
    learnt: Folder | None = None,
) -> Rows:
    """Add the families of the known `labels`, and so complete what a head reads.

    Of a history, each snapshot sees what is known by its time.
    """
    dataset, examples, arrays = prepared.dataset, store_examples(workspace, prepared), {}
    vectors: Callable[..., Any] | None = None if task.name == "classify" else task.label_vectors
    for number, inputs, within in each_snapshot(workspace, prepared.snapshots, "label snapshots"):
        known = labels
        if isinstance(known, LabelHistory):
            assert dataset.metadata.edge_schema is not None
            latest = known.latest(dataset.metadata.edge_schema["delay"] or 0.0, inputs.view.now)
            known = store_visible_labels(
                within, KNOWN_LABELS + inputs.tag, dataset.graph.keys, latest
            )
        inputs = replace(
            inputs, settings=prepared.settings, known=known, vectors=vectors, learnt=learnt
        )
        arrays[number] = with_families(within, inputs, True).arrays
    layout = layout_of(arrays[number], prepared.problem)
    sequences: Sequences = NodeSequences(arrays[number], layout, examples)
    if dataset.timeline and prepared.cuts is not None:
        sequences = TimedSequences(arrays, prepared.cuts, dataset.timeline, layout, examples)
    return Rows(dataset, sequences, prepared.settings)


def history_of(dataset: Dataset) -> LabelHistory:
    """Every label of a timeline, whatever its split."""
    assert dataset.timeline is not None
    return LabelHistory.stored(
        dataset.timeline.nodes, dataset.timeline.times, dataset.labels, dataset.values
    )
