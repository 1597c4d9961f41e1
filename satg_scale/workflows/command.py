"""The one path from a source to tokens, which `precompute`, `train`, `run` and `predict` share."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from satg_scale.engine import LocalEngine, Progress, Workspace
from satg_scale.engine.choose import is_small, start_engine, uses_ray
from satg_scale.graph import Dataset, Examples, Workload
from satg_scale.graph.dataset import PARTS
from satg_scale.graph.ingest import read_source
from satg_scale.graph.plausibility import warnings
from satg_scale.graph.split import check_trainable, choose_split, count_split
from satg_scale.graph.survey import plan_hops
from satg_scale.heads.base import Rows
from satg_scale.kernels.scaling import fit_scaler
from satg_scale.settings import Settings
from satg_scale.sources.base import SPLITS, TRAIN, VALID, Facts, Source
from satg_scale.store import Table
from satg_scale.store.output import INDEX, claim
from satg_scale.tasks import Classification, Task
from satg_scale.tokens import FAMILIES, Inputs
from satg_scale.tokens.encodings import encodings
from satg_scale.tokens.sequences import Sequences
from satg_scale.workflows.projection import Projection

if TYPE_CHECKING:
    from satg_scale.workflows.model_folder import Model

STORE_STAGES = (*PARTS, "survey", "encodings", *(n for n, f in FAMILIES.items() if not f.of_labels))
RUN_STAGES = ("split", *(name for name, family in FAMILIES.items() if family.of_labels))


@dataclass
class Command:
    """A claimed folder. Its engine starts as soon as it is known which one."""

    space: Workspace
    settings: Settings
    _stack: ExitStack
    _started: bool = False

    def start(self, facts: Facts | None = None) -> None:
        space, resources = self.space, self.settings.resources
        if not self._started and (facts or uses_ray(resources, small=True)):
            small = not facts or is_small(facts.nodes, facts.edge_rows, len(facts.features))
            space.engine = self._stack.enter_context(start_engine(resources, small, space.progress))
            self._started = True
            space.engine.check_sees(space.lease.url)
            if space.store is not None:
                space.engine.check_sees(f"{space.store}/{INDEX}")

    def read(self, source: Source, check: Callable[[Facts], None] = lambda facts: None) -> Dataset:
        def admit(facts: Facts) -> None:
            self.start(facts)
            check(facts)
            load = Workload.of(facts, settings=self.settings, engine=self.space.engine)
            Projection(load).check(self.space.url)

        dataset = read_source(self.space, source, admit)
        for note in dataset.facts.notes:
            self.space.progress.say(note)
        return dataset

    def project(
        self, dataset: Dataset, counts: np.ndarray | None = None, model: "Model | None" = None
    ) -> Projection:
        """`counts` are the labelled nodes by split and class."""
        exact = model.recipe.exact_hops if model else None
        rows = np.zeros(len(SPLITS), int) if counts is None else counts.sum(axis=1)
        load = Workload.of(
            dataset.facts,
            dataset.graph.entries,
            settings=self.settings,
            engine=self.space.engine,
            hops=plan_hops(self.space, dataset.graph, self.settings.tokens, exact),
            classes=len(model.recipe.classes if model else dataset.classes),
            train=int(rows[TRAIN]),
            valid=int(rows[VALID]),
            later=model is not None,
        )
        return Projection(load)

    def tokens(
        self,
        dataset: Dataset,
        trains: bool = False,
        model: "Model | None" = None,
        known: Table | None = None,
    ) -> Inputs:
        """The families that no label touches. A later graph has a `model` and `known` encodings."""
        space, settings, counts = self.space, self.settings, None
        if trains:  # whatever can refuse the run does so before the long stages
            counts = count_split(dataset, choose_split(dataset, settings))
            choose_task(dataset, counts, settings)
        projection = self.project(dataset, counts, model)
        projection.check(space.url if space.store in (None, space.url) else None)
        for warning in ([] if model else warnings(dataset, counts)) + projection.warnings():
            space.progress.say(f"warning: {warning}")
        scaler = fit_scaler(dataset.statistics, settings.tokens.scale_features)
        inputs = Inputs(
            dataset=dataset,
            examples=Examples(dataset.graph.keys),
            settings=settings,
            hops=projection.load.hops,
            scaler=model.recipe.scaler if model else scaler,
            encodings=encodings(space, dataset.graph, settings.tokens, known),
        )
        return _with_families(space, inputs, of_labels=False)


@contextmanager
def command(
    url: str, settings: Settings, progress: Progress, store: str | None = None
) -> Iterator[Command]:
    with claim(url, STORE_STAGES + RUN_STAGES, progress.say) as lease, ExitStack() as stack:
        space = Workspace(url, lease, LocalEngine(settings.resources), progress, store)
        (opened := Command(space, settings, stack)).start()
        yield opened


def head_rows(space: Workspace, inputs: Inputs, labels: Table, classes: int) -> Rows:
    """Add the families of the training `labels`, and so complete what a head reads."""
    arrays = _with_families(space, replace(inputs, labels=labels, classes=classes), True).arrays
    return Rows(
        inputs.dataset, inputs.examples, Sequences.of(arrays, inputs.settings), inputs.settings
    )


def choose_task(dataset: Dataset, counts: np.ndarray, settings: Settings) -> Task:
    check_trainable(dataset, counts)
    return Classification.of(dataset.classes, counts[TRAIN], settings.train)


def _with_families(space: Workspace, inputs: Inputs, of_labels: bool) -> Inputs:
    for family in FAMILIES.values():
        if family.of_labels == of_labels and family.names(inputs.settings):
            inputs = replace(inputs, arrays=(*inputs.arrays, family.make(space, inputs)))
    return inputs
