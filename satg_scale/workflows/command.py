"""The one path from a source to tokens, which `precompute`, `train`, `run` and `predict` share."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from satg_scale.engine import LocalEngine, Progress, Workspace
from satg_scale.engine.choose import is_small, start_engine, uses_ray
from satg_scale.graph import Dataset, Examples, Workload
from satg_scale.graph.dataset import PARTS
from satg_scale.graph.examples import check_score, wanted_nodes
from satg_scale.graph.ingest import read_source
from satg_scale.graph.plausibility import warnings
from satg_scale.graph.split import check_trainable, choose_split, count_split
from satg_scale.graph.survey import plan_hops
from satg_scale.heads.base import Rows
from satg_scale.kernels.scaling import fit_scaler
from satg_scale.settings import Settings
from satg_scale.sources.base import SPLITS, TRAIN, VALID, Facts, Source
from satg_scale.store import Table, files
from satg_scale.store.manifest import distrusting
from satg_scale.store.output import claim
from satg_scale.store.ownership import INDEX
from satg_scale.tasks import Classification, Task
from satg_scale.tokens import FAMILIES, Inputs
from satg_scale.tokens.encodings import encodings
from satg_scale.tokens.parts import make_family
from satg_scale.tokens.sequences import Sequences
from satg_scale.workflows.projection import Projection

if TYPE_CHECKING:
    from satg_scale.workflows.model_folder import Model

STORE_STAGES = (*PARTS, "survey", "encodings", *(n for n, f in FAMILIES.items() if not f.of_labels))
RUN_STAGES = ("split", "examples", *(name for name, family in FAMILIES.items() if family.of_labels))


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
            if space.engine.machines > 1 or not files.is_local(files.locate(space.url)[0]):
                space.engine.cache = files.fingerprint(space.url)
                self._stack.callback(space.engine.clear_cache)
            space.engine.check_sees(space.lease.url)
            if space.store is not None:
                space.engine.check_sees(f"{space.store}/{INDEX}")

    def read(self, source: Source, check: Callable[[Facts], None] = lambda facts: None) -> Dataset:
        def admit(facts: Facts) -> None:
            self.start(facts)
            check(facts)
            examples = facts.nodes if self.settings.train.score == "all" else 1
            load = Workload.of(
                facts, settings=self.settings, engine=self.space.engine, examples=examples
            )
            Projection(load).check(self.space.url)

        dataset = read_source(self.space, source, admit)
        for note in dataset.facts.notes:
            self.space.progress.say(note)
        return dataset

    def project(
        self,
        dataset: Dataset,
        wanted: np.ndarray,
        counts: np.ndarray | None = None,
        model: "Model | None" = None,
    ) -> Projection:
        """`counts` are the labelled nodes by split and class."""
        exact = model.recipe.exact_hops if model else None
        rows = np.zeros(len(SPLITS), int) if counts is None else counts.sum(axis=1)
        examples, shells = int(np.count_nonzero(wanted)), self.space.finished("shells")
        if shells and "rows/zarr.json" in shells.checksums:  # the rest are a list too, with scratch
            examples = min(examples, dataset.graph.nodes - 1)
        load = Workload.of(
            dataset.facts,
            dataset.graph.entries,
            settings=self.settings,
            engine=self.space.engine,
            hops=plan_hops(self.space, dataset.graph, self.settings.tokens, exact),
            classes=len(model.recipe.classes if model else dataset.classes),
            examples=examples,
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
        known: dict[str, Table] | None = None,
    ) -> Inputs:
        """The families that no label touches. A later graph has a `model` and its `known` rows."""
        space, settings, counts = self.space, self.settings, None
        if trains:  # whatever can refuse the run does so before the long stages
            counts = count_split(dataset, choose_split(dataset, settings))
            choose_task(dataset.facts.name, dataset.classes, counts, settings)
        known = known or {}
        wanted = wanted_nodes(dataset, settings, known.get("labels"))
        projection = self.project(dataset, wanted, counts, model)
        projection.check(space.url if space.store in (None, space.url) else None)
        for warning in ([] if model else warnings(dataset, counts)) + projection.warnings():
            space.progress.say(f"warning: {warning}")
        scaler = fit_scaler(dataset.statistics, settings.tokens.scale_features)
        inputs = Inputs(
            dataset=dataset,
            load=projection.load,
            wanted=wanted,
            settings=settings,
            scaler=model.recipe.scaler if model else scaler,
            encodings=encodings(space, dataset.graph, projection.load, known.get("encodings")),
        )
        return _with_families(space, inputs, of_labels=False)


@contextmanager
def command(
    url: str, settings: Settings, progress: Progress, store: str | None = None
) -> Iterator[Command]:
    check_score(settings, store is not None)
    with claim(url, STORE_STAGES + RUN_STAGES, progress.say) as lease, ExitStack() as stack:
        space = Workspace(url, lease, LocalEngine(settings.resources), progress, store)
        (opened := Command(space, settings, stack)).start()
        with distrusting(space.urls()):
            yield opened


def head_rows(space: Workspace, inputs: Inputs, labels: Table) -> Rows:
    """Add the families of the training `labels`, and so complete what a head reads."""
    examples = Examples(inputs.dataset.graph.keys)
    if not inputs.wanted.all():
        nodes = files.checksum(np.packbits(inputs.wanted).data)
        with space.stage(
            "examples", "examples", nodes=nodes, features=inputs.load.features
        ) as stage:
            examples = Examples.store(stage, inputs.dataset, inputs.wanted)
    arrays = _with_families(space, replace(inputs, labels=labels), True).arrays
    return Rows(inputs.dataset, Sequences.of(arrays, inputs.load, examples), inputs.settings)


def choose_task(name: str, classes: list[Any], counts: np.ndarray, settings: Settings) -> Task:
    check_trainable(name, counts)
    return Classification.of(classes, counts[TRAIN], settings.train)


def _with_families(space: Workspace, inputs: Inputs, of_labels: bool) -> Inputs:
    for family in FAMILIES.values():
        if family.of_labels == of_labels and family.names(inputs.load):
            inputs = replace(inputs, arrays=(*inputs.arrays, make_family(space, family, inputs)))
    return inputs
