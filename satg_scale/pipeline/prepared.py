"""A graph with the tokens that do not depend on a split."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from satg_scale.engine import Progress, Workspace
from satg_scale.graph import Dataset, ProblemSize
from satg_scale.settings import Settings
from satg_scale.tasks import TASKS
from satg_scale.tokens import TokenGroup, TokenInputs

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Prepared:
    dataset: Dataset
    stored_digest: list[Any]  # It is the dataset's, before a task has converted its labels.
    problem: ProblemSize
    wanted: np.ndarray  # This is a mask of the examples that get scores.
    groups: tuple[TokenGroup, ...]  # These include those that wait for the split.
    views: dict[int, TokenInputs]  # Labels with times have a view for each snapshot in use.
    histories: TokenInputs  # These have the tokens that are of each example's own time.

    @property
    def settings(self) -> Settings:
        return self.problem.settings

    @property
    def first_inputs(self) -> TokenInputs:
        return next(iter(self.views.values()))

    @property
    def digest(self) -> list[Any]:
        """If this changes, an earlier run's results no longer describe the folder."""
        computed = (*self.views.values(), self.histories)
        tokens = [arrays.parts[0].digest for inputs in computed for arrays in inputs.arrays]
        return self.stored_digest + tokens

    def for_seed(self, seed: int) -> "Prepared":
        train = replace(self.settings.train, seed=seed, repeats=1, refit=False)
        settings = replace(self.settings, train=train)
        return replace(self, problem=replace(self.problem, settings=settings))


def label_format(settings: Settings, found: str = "auto") -> str:
    """Return how the chosen task reads labels, or what was `found` if none was chosen."""
    return found if settings.train.task == "auto" else TASKS[settings.train.task].label_format


def task_class(settings: Settings, found: str) -> Any:
    """Return the chosen task, or the one that the labels were `found` to suit."""
    return TASKS[found if settings.train.task == "auto" else settings.train.task]


def each_view(
    workspace: Workspace, views: dict[int, T], title: str
) -> Iterator[tuple[int, T, Workspace]]:
    """Yield each view with its workspace. Several share one progress bar for all their stages."""
    if len(views) == 1:
        yield from ((number, view, workspace) for number, view in views.items())
        return
    quiet = replace(workspace, progress=_WithoutBars(workspace.progress))
    bar, done = workspace.progress.bar(title), 0
    try:
        for number, view in views.items():
            yield number, view, quiet
            done += 1
            bar.show(done / len(views), f"{done} of {len(views)}")
    finally:
        bar.close(done == len(views))


@dataclass(frozen=True)
class _WithoutBars:
    progress: Progress

    def say(self, line: str) -> None:
        self.progress.say(line)

    def bar(self, title: str) -> "_WithoutBars":
        return self

    def show(self, share: float, note: str = "") -> None: ...

    def close(self, finished: bool) -> None: ...
