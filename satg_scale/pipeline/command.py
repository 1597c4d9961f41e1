"""The one path from a source to tokens, which `precompute`, `train`, `run` and `predict` share."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from satg_scale.data.base import SPLITS, TRAIN, VALID, Metadata, Source
from satg_scale.engine import LocalEngine, Progress, Workspace
from satg_scale.engine.choose import is_small, start_engine, uses_ray
from satg_scale.errors import InputError
from satg_scale.graph import Dataset, ProblemSize, Relation, Relations, View
from satg_scale.graph.dataset import PARTS, RECORDS
from satg_scale.graph.examples import check_score, wanted_cases
from satg_scale.graph.ingest import read_source
from satg_scale.graph.plausibility import warnings
from satg_scale.graph.snapshot import take_snapshot
from satg_scale.graph.split import check_trainable, choose_split, count_split
from satg_scale.graph.statistics import scaler_for
from satg_scale.graph.survey import plan_hops
from satg_scale.graph.targets import TARGETS, for_task
from satg_scale.graph.texts import TEXT_STAGES
from satg_scale.graph.timeline import cut_offs, snapshot_nodes, snapshot_of, snapshot_sizes
from satg_scale.pipeline.own import OWN_STAGES, own_workflow
from satg_scale.pipeline.prepared import KNOWN_LABELS, Prepared, each_snapshot, with_families
from satg_scale.pipeline.projection import CostEstimate
from satg_scale.pipeline.suited import suited
from satg_scale.settings import Settings
from satg_scale.settings.chosen import FIELDS, NOT_OF_TREES, OF_LABELS
from satg_scale.store import Table, files
from satg_scale.store.manifest import distrusting
from satg_scale.store.output import claim
from satg_scale.store.ownership import INDEX
from satg_scale.tasks import TASKS, Classification, Task
from satg_scale.tasks.classification import RARE, RARE_IN_TIME
from satg_scale.tokens import FAMILIES, Inputs
from satg_scale.tokens.encodings import encodings

if TYPE_CHECKING:
    from satg_scale.pipeline.model_folder import Model

STORE_STAGES: tuple[str, ...] = (*PARTS, *TEXT_STAGES, RECORDS, "relations", "survey", "encodings")
STORE_STAGES += tuple(name for name, family in FAMILIES.items() if not family.of_run)
RUN_STAGES: tuple[str, ...] = (TARGETS, "split", "examples", KNOWN_LABELS, *OWN_STAGES)
RUN_STAGES += tuple(name for name, family in FAMILIES.items() if family.of_run)
_FITTED_VALUES = 2**24  # of the training labels, at most, that a task is fitted on


@dataclass
class Command:
    """A claimed folder. Its engine starts as soon as it is known which one."""

    workspace: Workspace
    settings: Settings
    _stack: ExitStack
    _started: bool = False

    def start(self, metadata: Metadata | None = None) -> None:
        workspace, resources = self.workspace, self.settings.resources
        if not self._started and (metadata or uses_ray(resources, small=True)):
            small = not metadata or is_small(
                metadata.nodes, metadata.edge_rows, len(metadata.features)
            )
            workspace.engine = self._stack.enter_context(
                start_engine(resources, small, workspace.progress)
            )
            self._started = True
            if workspace.engine.machines > 1 or not files.is_local(files.locate(workspace.url)[0]):
                workspace.engine.cache = files.fingerprint(workspace.url)
                self._stack.callback(workspace.engine.clear_cache)
            workspace.engine.check_sees(workspace.lease.url)
            if workspace.store is not None:
                workspace.engine.check_sees(f"{workspace.store}/{INDEX}")

    def read(
        self, source: Source, check: Callable[[Metadata], None] = lambda metadata: None
    ) -> Dataset:
        def admit(metadata: Metadata) -> None:
            self.start(metadata)
            check(metadata)
            self.settings, scored = (
                suited(self.settings, metadata),
                metadata.rows_of(metadata.labelled_type),
            )
            every = self.settings.train.score == "all" and not metadata.timed
            examples = scored.stop - scored.start if every else self.settings.train.clusters or 1
            problem = ProblemSize.of(
                metadata, settings=self.settings, engine=self.workspace.engine, examples=examples
            )
            projection_of(problem).check(self.workspace.url)

        dataset = read_source(self.workspace, source, admit, self.settings.tokens.directed)
        for note in dataset.metadata.notes:
            self.workspace.progress.say(note)
        return dataset

    def project(
        self,
        dataset: Dataset,
        graph: Relation,
        wanted: np.ndarray,
        counts: np.ndarray | None = None,
        model: "Model | None" = None,
    ) -> CostEstimate:
        """`graph` decides which hops are exact. `counts` are labelled cases by split and class."""
        exact = model.recipe.exact_hops if model else None
        rows = np.zeros(len(SPLITS), int) if counts is None else counts.sum(axis=1)
        task = model.head.task if model else TASKS[dataset.task](dataset.classes)
        snapshots: Any = ()
        if dataset.timeline:
            moments = dataset.timeline.times.load()
            cuts = cut_offs(moments, self.settings.tokens.snapshots)
            snapshots = snapshot_sizes(dataset.metadata, moments[wanted], cuts)
        shells = self.workspace.finished("shells")
        problem = ProblemSize.of(
            dataset.metadata,
            dataset.graph.entries,
            settings=self.settings,
            engine=self.workspace.engine,
            hops=plan_hops(self.workspace, graph, self.settings.tokens, exact),
            task=task.name,
            classes=len(task.label_columns),
            examples=int(np.count_nonzero(wanted)),
            snapshots=snapshots,
            train=int(rows[TRAIN]),
            valid=int(rows[VALID]),
            later=model is not None,
        )
        return CostEstimate(problem, listed=bool(shells and "rows/zarr.json" in shells.checksums))

    def tokens(
        self,
        dataset: Dataset,
        trains: bool = False,
        model: "Model | None" = None,
        known: dict[str, Table] | None = None,
        wanted: np.ndarray | None = None,
    ) -> Prepared:
        """The families that no label touches. A later graph has a `model` and its `known` rows."""
        workspace, counts, known, digest = self.workspace, None, known or {}, dataset.digest
        task = self.settings.train.task if self.settings.train.task in TASKS else dataset.task
        settings = self.settings
        if trains:  # whatever can refuse the run does so before the long stages
            dataset = for_task(workspace, dataset, settings.train.task)
            counts = count_split(dataset, codes := choose_split(dataset, settings))
            choose_task(dataset, codes, counts, settings)
        if not model:
            settings = self.settings = suited(settings, dataset.metadata, task, counts)
        if settings.tokens.directed and dataset.records is None:
            raise InputError(
                "The stored edges have no direction. Give --directed to satg precompute or run."
            )
        if wanted is None:
            wanted = wanted_cases(dataset, settings, known.get("labels"))
        cuts, nodes = snapshot_nodes(dataset, wanted, settings.tokens.snapshots)
        relations = Relations.of(dataset.metadata, settings.tokens.directed)

        def snapshot(number: int, workspace: Workspace = workspace) -> View:
            if cuts is None:
                return take_snapshot(workspace, dataset, relations)
            return take_snapshot(workspace, dataset, relations, float(cuts[number]), f".s{number}")

        graph = dataset.graph
        if cuts is not None and dataset.metadata.period:
            graph = snapshot(
                max(int(snapshot_of(dataset.metadata.period["fitted"], cuts)), 0)
            ).graph
        projection = self.project(dataset, graph, wanted, counts, model)
        projection.check(workspace.url if workspace.store in (None, workspace.url) else None)
        for warning in ([] if model else warnings(dataset, counts)) + projection.warnings():
            workspace.progress.say(f"warning: {warning}")
        problem, scaler = (
            projection.problem,
            scaler_for(dataset.statistics, settings.tokens.scale_features),
        )
        earliest = (
            snapshot(0).graph if cuts is not None and settings.tokens.pe_dim else dataset.graph
        )
        shared: dict[str, Any] = {
            "settings": settings,
            "scaler": model.recipe.scaler if model else scaler,
            "encodings": encodings(workspace, earliest, problem, known.get("encodings")),
        }
        snapshots = {}
        for number, mask, within in each_snapshot(workspace, nodes, "snapshots"):
            taken = snapshot(number, within)
            inputs = Inputs(
                dataset=replace(dataset, graph=taken.graph),
                problem=replace(problem, entries=taken.graph.entries),
                wanted=mask,
                view=taken,
                **shared,
            )
            snapshots[number] = with_families(within, inputs, of_run=False)
        return Prepared(
            dataset=dataset,
            problem=problem,
            wanted=wanted,
            snapshots=snapshots,
            cuts=cuts,
            stored_digest=digest,
            **shared,
        )


@contextmanager
def command(
    url: str, settings: Settings, progress: Progress, store: str | None = None
) -> Iterator[Command]:
    check_score(settings, store is not None)
    check_task(settings)
    with claim(url, STORE_STAGES + RUN_STAGES, progress.say) as lease, ExitStack() as stack:
        workspace = Workspace(url, lease, LocalEngine(settings.resources), progress, store)
        (opened := Command(workspace, settings, stack)).start()
        with distrusting(workspace.urls()):
            yield opened


def projection_of(problem: ProblemSize) -> CostEstimate:
    own = own_workflow(problem.settings.train.task)
    return own.planned(problem) if own else CostEstimate(problem)


def check_task(settings: Settings) -> None:
    tasks = {"pairs": "link", "top": "link", "link_type": "link", "clusters": "cluster"}
    for name, task in tasks.items():
        if getattr(settings.train, name) and settings.train.task != task:
            raise InputError(f"--{name.replace('_', '-')} goes with --task {task}.")
    train = settings.train
    if train.head == "trees" and train.task in ("link", "cluster"):
        raise InputError(f"--head trees does not serve --task {train.task}. Leave it out.")
    for name in OF_LABELS:
        if getattr(train, name) and train.task in ("link", "cluster"):
            given = f"--{name.replace('_', '-')}" if FIELDS[name].metadata["help"] else name
            raise InputError(f"{given} does not serve --task {train.task}. Leave it out.")
    if train.head == "trees" and any(getattr(train, name) for name in NOT_OF_TREES):
        raise InputError("--search and prune_tokens are the transformer's. Leave out --head trees.")
    if train.head == "trees" and train.embeddings:
        raise InputError("--head trees makes no embeddings. For those, give --head transformer.")


def choose_task(
    dataset: Dataset, codes: np.ndarray, counts: np.ndarray, settings: Settings
) -> Task:
    """Fitted on the training labels. `codes` and `counts` are those of the split."""
    check_trainable(dataset.metadata.name, counts, classes=dataset.values is None)
    if dataset.values is None:
        return Classification.of(
            dataset.classes,
            counts[TRAIN],
            settings.train,
            RARE_IN_TIME if dataset.timeline else RARE,
        )
    training = np.flatnonzero(codes == TRAIN)
    sample = training[:: -(-len(training) * dataset.values.width // _FITTED_VALUES)]
    return TASKS[dataset.task].of(dataset.classes, dataset.values.take(sample), settings.train)
