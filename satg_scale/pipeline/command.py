"""The one path from a source to its tokens, which every command takes."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import filterfalse
from typing import Any, NamedTuple

import numpy as np

from satg_scale.data.base import TRAIN, VALID, Metadata, Source
from satg_scale.engine import Engine, LocalEngine, Progress, Workspace
from satg_scale.engine.choose import is_small, resources_for, start_engine, uses_ray
from satg_scale.engine.spread import lending
from satg_scale.errors import InputError
from satg_scale.graph import Dataset, ProblemSize, View
from satg_scale.graph.dataset import OPTIONAL_STAGE_TITLES, STAGE_TITLES
from satg_scale.graph.examples import check_score
from satg_scale.graph.ingest import read_source
from satg_scale.graph.plausibility import warnings
from satg_scale.graph.statistics import scaler_for
from satg_scale.graph.survey import plan_hops
from satg_scale.graph.timeline import snapshot_cutoffs, snapshot_sizes
from satg_scale.kernels.scaling import adapt_scaler
from satg_scale.models.transformer.parallel import JOB_MODULE
from satg_scale.pipeline.defaults import Situation, apply_defaults
from satg_scale.pipeline.estimate import CostEstimate
from satg_scale.pipeline.examples import ExampleKind
from satg_scale.pipeline.kinds import check_task, kind_of, run_stages, store_stages
from satg_scale.pipeline.model import Model
from satg_scale.pipeline.prepared import Prepared, label_format, task_class
from satg_scale.pipeline.saved_nodes import SavedNodes
from satg_scale.settings import Settings
from satg_scale.store import files, open_stage, read_index
from satg_scale.store.manifest import recheck_on_damage
from satg_scale.store.output import claim_folder
from satg_scale.store.ownership import INDEX
from satg_scale.tokens import TokenInputs
from satg_scale.tokens.compute import belongs_to_run, compute_tokens, is_by_example, narrowed


class Scope(NamedTuple):
    dataset: Dataset  # Its labels are as the task reads them.
    counts: np.ndarray | None  # These are the labels by split and class, if the command trains.
    wanted: np.ndarray  # This is a mask of the examples that get scores.
    problem: ProblemSize


@dataclass
class Command:
    """A command at work in a claimed folder. On an inference graph it has a saved model."""

    workspace: Workspace
    settings: Settings
    model: Model | None
    _stack: ExitStack
    _started: bool = False
    starts_trainers: bool = True

    @property
    def kind(self) -> ExampleKind:
        return kind_of(self.settings.train.task)

    def start_engine(self, metadata: Metadata | None = None, is_large: bool = False) -> Engine:
        """Start the engine as soon as the settings or the graph's size decide which it is."""
        workspace, resources = self.workspace, resources_for(self.settings)
        if self._started or not (metadata or is_large or uses_ray(resources, small=True)):
            return workspace.engine
        small = not is_large
        if metadata:
            small = is_small(metadata.nodes, metadata.edge_rows, len(metadata.features))
        engine = self._stack.enter_context(start_engine(resources, small, workspace.progress))
        workspace.engine, self._started = engine, True
        if engine.machines > 1 or not files.is_local(files.locate(workspace.url)[0]):
            engine.cache = files.fingerprint(workspace.url)
        engine.check_visible(workspace.lease.url)
        if workspace.store is not None:
            engine.check_visible(f"{workspace.store}/{INDEX}")
        return engine

    def read(self, source: Source, check: Callable[[Metadata], None] | None = None) -> Dataset:
        """Store a source, unless its metadata already shows that the command must fail."""

        def admit(metadata: Metadata) -> None:
            self.start_engine(metadata)
            if check:
                check(metadata)
            self._apply_defaults(metadata, "classify")
            self._estimate(self._smallest_problem(metadata)).check(self.workspace.url)

        with lending(partial(self.start_engine, is_large=True)):
            dataset = read_source(self.workspace, source, admit, self.settings.tokens.directed)
        for note in dataset.metadata.notes:
            self.workspace.progress.say(note)
        return dataset

    def read_store(self) -> Dataset:
        """Open the dataset of the precomputed folder that this command borrows from."""
        workspace, store = self.workspace, str(self.workspace.store)
        if workspace.url != store and read_index(workspace.url).get("store"):
            raise InputError(f"{workspace.url} holds tokens of its own. Choose another --out.")
        self.start_engine(Metadata(**open_stage(store, "nodes")[1].facts))
        for name, title in STAGE_TITLES.items():
            workspace.open_from_store(name, title)
        for name in filter(workspace.store_has, OPTIONAL_STAGE_TITLES):
            workspace.open_from_store(name, OPTIONAL_STAGE_TITLES[name])
        return Dataset.open(store)

    def scope(
        self,
        dataset: Dataset,
        trains: bool,
        saved: SavedNodes | None = None,
        wanted: np.ndarray | None = None,
    ) -> Scope:
        """Settle the defaults and size the work, refusing what the data does not allow."""
        counts = distances = None
        if trains:
            trainable = self.kind.check_training(self.workspace, dataset, self.settings)
            dataset, counts, distances = trainable
        self._apply_defaults(dataset.metadata, dataset.task, counts, distances)
        if self.settings.tokens.directed and dataset.records is None:
            raise InputError(
                "The stored edges have no direction. Give --directed to satg precompute or run."
            )
        if wanted is None:
            wanted = self.kind.wanted(dataset, self.settings, saved.labels if saved else None)
        problem = self._problem(dataset, self._needing_tokens(wanted, trains), counts)
        return Scope(dataset, counts, wanted, problem)

    def prepare(
        self,
        dataset: Dataset,
        trains: bool = False,
        saved: SavedNodes | None = None,
        wanted: np.ndarray | None = None,
    ) -> Prepared:
        """Compute the tokens that need no split. Whatever can refuse the run does so first."""
        workspace, kind, model = self.workspace, self.kind, self.model
        stored_digest = dataset.digest
        dataset, counts, wanted, problem = self.scope(dataset, trains, saved, wanted)
        estimate = self._estimate(problem)
        estimate.check(workspace.url if workspace.store in (None, workspace.url) else None)
        for warning in ([] if model else warnings(dataset, counts)) + estimate.warnings():
            workspace.progress.say(f"warning: {warning}")

        inputs = TokenInputs(
            dataset=dataset,
            view=View(dataset.graph, (dataset.graph,)),
            problem=estimate.problem,
            wanted=self._needing_tokens(wanted, trains),
            scaler=self._scaler(dataset),
        )
        shared = [group for group in estimate.groups if not belongs_to_run(group)]
        of_histories = list(filter(is_by_example, shared))
        shared = list(filterfalse(is_by_example, shared))
        histories = compute_tokens(workspace, of_histories, replace(inputs, by_example=True))
        if trains:
            inputs = kind.prepare_training(workspace, inputs, estimate.groups)
        steps: list[Callable[[], Any]] = [
            partial(kind.compute_views, workspace, inputs, shared, model, saved)
        ]
        if trains and workspace.engine.machines > 1:  # No one stage keeps them all busy.
            steps.append(partial(kind.work_ahead, workspace, inputs, estimate.groups))
        starts_early = trains and estimate.has_room_for_trainers()
        if starts_early:
            self._expect_training(estimate, estimate.seconds_before_training())
        views = workspace.engine.together(*steps)[0]
        if trains and not starts_early and estimate.has_room_for_trainers(of_run_only=True):
            self._expect_training(estimate, estimate.seconds_before_training(of_run_only=True))
        return Prepared(
            dataset=dataset,
            stored_digest=stored_digest,
            problem=estimate.problem,
            wanted=wanted,
            groups=estimate.groups,
            views=views,
            histories=histories,
        )

    def _expect_training(self, estimate: CostEstimate, seconds: float) -> None:
        """Have the trainers start meanwhile, unless the folder has a model that may serve."""
        workspace, workers = self.workspace, self.kind.trainers(estimate.problem)
        if self.starts_trainers and not read_index(workspace.url).get("model"):
            workspace.engine.expect_training(workers, 0 if workspace.store else seconds, JOB_MODULE)

    def _needing_tokens(self, wanted: np.ndarray, trains: bool) -> np.ndarray:
        """Smoothing takes every node's outputs, whichever nodes are wanted."""
        smooths = (
            self.model.smooths if self.model else trains and self.settings.train.smoothing_hops
        )
        return np.ones_like(wanted) if smooths else wanted

    def _apply_defaults(
        self,
        metadata: Metadata,
        found_format: str,
        counts: np.ndarray | None = None,
        distances: np.ndarray | None = None,
    ) -> None:
        situation = Situation(
            self.settings,
            metadata,
            label_format(self.settings, found_format),
            class_sizes=None if counts is None else counts[TRAIN],
            distances=distances,
            inference=self.model is not None,
        )
        self.settings = apply_defaults(situation)

    def _estimate(self, problem: ProblemSize) -> CostEstimate:
        shells = self.workspace.complete_manifest("shells")
        partial_tokens = bool(shells and "rows/zarr.json" in shells.checksums)
        groups = narrowed(self.model.groups, self.model.head.ignored) if self.model else None
        return CostEstimate.of(self.kind, problem, groups, partial_tokens)

    def _smallest_problem(self, metadata: Metadata) -> ProblemSize:
        """Return the least that a graph can ask for, before its edges and labels are read."""
        train = self.settings.train
        examples = train.clusters or 1
        if train.score == "all" and not metadata.timed:
            scored = metadata.rows_of(metadata.labelled_type if self.kind.reads_labels else None)
            examples = scored.stop - scored.start
        return ProblemSize.of(
            metadata,
            settings=self.settings,
            engine=self.workspace.engine,
            examples=examples,
            classes=len(self.model.head.task.label_columns) if self.model else 0,
            inference=self.model is not None,
        )

    def _problem(
        self, dataset: Dataset, wanted: np.ndarray, counts: np.ndarray | None
    ) -> ProblemSize:
        workspace, settings, model = self.workspace, self.settings, self.model
        task = model.head.task if model else task_class(settings, dataset.task)(dataset.classes)
        snapshots: tuple[tuple[float, int], ...] = ()
        if dataset.timeline:
            times = dataset.timeline.times.load()
            cuts = snapshot_cutoffs(times, settings.tokens.snapshots)
            snapshots = snapshot_sizes(dataset.metadata, times[wanted], cuts)
        exact = model.recipe.exact_hops if model else None
        if not self.kind.uses_node_sequences:
            exact = 1  # No shell is searched.
        graph = self.kind.surveyed_graph(workspace, dataset, settings)
        return ProblemSize.of(
            dataset.metadata,
            dataset.graph.entries,
            settings=settings,
            engine=workspace.engine,
            hops=plan_hops(workspace, graph, settings.tokens, exact),
            task=task.label_format,
            classes=len(task.label_columns),
            examples=int(np.count_nonzero(wanted)),
            snapshots=snapshots,
            train=0 if counts is None else int(counts[TRAIN].sum()),
            valid=0 if counts is None else int(counts[VALID].sum()),
            inference=model is not None,
        )

    def _scaler(self, dataset: Dataset) -> dict[str, list[float]]:
        if self.model is None:
            return scaler_for(dataset.statistics, self.settings.tokens.scale_features)
        recipe = self.model.recipe
        return adapt_scaler(recipe.scaler, recipe.statistics, dataset.statistics)


@contextmanager
def command(
    url: str,
    settings: Settings,
    progress: Progress,
    store: str | None = None,
    model: Model | None = None,
) -> Iterator[Command]:
    check_task(settings)
    check_score(settings, store is not None)
    with (
        claim_folder(url, store_stages() + run_stages(), progress.say) as lease,
        ExitStack() as stack,
    ):
        workspace = Workspace(url, lease, LocalEngine(settings.resources), progress, store)
        opened = Command(workspace, settings, model, stack)
        opened.start_engine()
        with recheck_on_damage(workspace.stage_urls()):
            yield opened
