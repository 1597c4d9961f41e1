"""The commands, each as its stages in order."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from satg_scale.cluster.base import Cluster
from satg_scale.cluster.connect import connect
from satg_scale.cluster.local import LocalCluster
from satg_scale.config import Resources, Settings
from satg_scale.errors import InputError
from satg_scale.projection import Projection, Sizes
from satg_scale.report import summary
from satg_scale.report.terminal import Terminal
from satg_scale.sources.base import TRAIN, VALID, Facts, Source
from satg_scale.store import files
from satg_scale.store.workspace import (
    INDEX,
    STAGES,
    Workspace,
    claim,
    output_url,
    read_index,
    temporary,
)
from satg_scale.tokens.dataset import PARTS, Dataset
from satg_scale.tokens.precompute import Tokens, feature_tokens
from satg_scale.tokens.read import read_source
from satg_scale.tokens.survey import Hop, exact_hops, plan_hops
from satg_scale.training.objective import Objective
from satg_scale.training.split import check_trainable, choose_split, count_split, fractions_of

_SPLIT_FILE_OPTIONS = ("id_column", "split_column", "text_encoding")

SourceFor = Callable[[Settings, list[dict[str, Any]] | None], Source]
"""Makes the source, given the settings and a saved model's column encoders."""


class Plan(NamedTuple):
    lines: list[str]
    projection: Projection


@dataclass(frozen=True)
class Pipeline:
    terminal: Terminal
    cluster: Callable[[Resources], AbstractContextManager[Cluster]] = connect

    @classmethod
    def local(cls, terminal: Terminal) -> "Pipeline":
        """The same stages in this process, without Ray."""
        return cls(terminal, lambda resources: nullcontext(LocalCluster(resources)))

    def plan(self, source: Source, settings: Settings) -> Plan:
        """Read the source into a temporary folder, and describe the run that it would make."""
        with (
            tempfile.TemporaryDirectory(prefix="satg-plan-") as out,
            self._open(out, settings) as space,
        ):
            dataset = read_source(space, source, lambda facts: None)
            hops = plan_hops(space, dataset.graph, settings.tokens)
            counts = count_split(dataset, choose_split(dataset, settings))
            projection = Projection(_sizes(dataset, hops, counts), settings, space.cluster)
        lines = summary.plan(dataset, hops, counts, projection)
        try:
            projection.check()
            if counts.any():
                check_trainable(dataset, counts)
                Objective.of(settings.train, counts[TRAIN])
        except InputError as refusal:
            lines.append(f"warning: This run would be refused. {refusal}")
        return Plan(lines, projection)

    def precompute(self, source: Source, out: Any, settings: Settings) -> list[str]:
        with self._open(out, settings) as space:
            dataset, hops, _ = self._precompute(space, source, settings, trains=False)
        return summary.store(dataset, hops, space.url)

    def run(self, source: Source, out: Any, settings: Settings) -> dict[str, Any]:
        fractions_of(settings.train.split)
        with self._open(out, settings) as space:
            return _train(space, *self._precompute(space, source, settings, trains=True), settings)

    def train(self, store: Any, out: Any, settings: Settings) -> dict[str, Any]:
        store = files.absolute(store)
        if not (finished := read_index(store).get("store")):
            raise InputError(f"{store} holds no finished tokens. Run satg precompute to its end.")
        settings = settings.over(finished["settings"])
        _check_tables_unchanged(settings, Settings.of(**finished["settings"]))
        with self._open(out or store, settings, store) as space:
            if space.url != store and read_index(space.url).get("store"):
                raise InputError(f"{space.url} holds tokens of its own. Choose another --out.")
            stages = {name: space.borrow(name, title) for name, title in PARTS.items()}
            dataset = Dataset.of({name: (s.folder, s.manifest) for name, s in stages.items()})
            return _train(space, dataset, *self._tokens(space, dataset, settings, True), settings)

    def predict(
        self, model: Any, source: SourceFor, out: Any, settings: Settings, match_ids: bool
    ) -> dict[str, Any]:
        from satg_scale.model.saved import RECORD, find_model, open_model
        from satg_scale.training.later import check_features, score_later_graph
        from satg_scale.training.predictions import check_replaceable

        out, model = output_url(out), find_model(files.absolute(model))
        check_replaceable(out)
        trained, recipe = open_model(model)
        settings = settings.for_scoring(recipe.settings | {"width": trained.architecture.width})
        graph = source(settings, recipe.encoders)
        with temporary(f"{out}.work") as work, self._open(work, settings) as space:

            def check(facts: Facts) -> None:
                check_features(recipe, facts)
                Projection(Sizes.before_reading(facts), settings, space.cluster).check(space.url)

            space.cluster.check_sees(f"{model}/{RECORD}")
            dataset = self._read(space, graph, check)
            hops = plan_hops(space, dataset.graph, settings.tokens, recipe.exact_hops)
            sizes = replace(Sizes.of(dataset, hops), classes=len(recipe.classes), later=True)
            projection = Projection(sizes, settings, space.cluster)
            projection.check(space.url)
            for warning in summary.slow_shells(projection):
                self.terminal.warn(warning)
            saved = model, trained, recipe
            return score_later_graph(space, dataset, saved, settings, out, match_ids)

    @contextmanager
    def _open(self, out: Any, settings: Settings, store: str | None = None) -> Iterator[Workspace]:
        url = output_url(out)
        with claim(url, self.terminal) as lease, self.cluster(settings.resources) as cluster:
            cluster.check_sees(lease.url)
            if store is not None:
                cluster.check_sees(f"{store}/satg.json")
            yield Workspace(url, lease, cluster, self.terminal, store)

    def _precompute(
        self, space: Workspace, source: Source, settings: Settings, trains: bool
    ) -> tuple[Dataset, list[Hop], Tokens]:
        def check(facts: Facts) -> None:
            Projection(Sizes.before_reading(facts), settings, space.cluster).check(space.url)

        dataset = self._read(space, source, check)
        self._withdraw_if_stale(space, dataset.digest)  # before anything else can stop the command
        hops, tokens = self._tokens(space, dataset, settings, trains)
        self._withdraw_if_stale(space, dataset.digest + [each.digest for each in tokens.arrays])
        stages = [name for name in space.used if name in STAGES]
        space.note(store={"settings": settings.kept(), "stages": stages})
        space.remove_unlisted(STAGES)
        return dataset, hops, tokens

    def _read(self, space: Workspace, source: Source, check: Callable[[Facts], None]) -> Dataset:
        dataset = read_source(space, source, check)
        for note in dataset.facts.notes:
            self.terminal.say(note)
        return dataset

    def _withdraw_if_stale(self, space: Workspace, inputs: list[Any]) -> None:
        run = read_index(space.url).get("run")
        if run and any(old != new for old, new in zip(run["inputs"], inputs, strict=False)):
            self.terminal.say("Removing the metrics, predictions and reports of the earlier input")
            for name in files.names_under(f"{space.url}/repeats"):
                if name.endswith(f"/{INDEX}"):
                    space.below(f"repeats/{name.partition('/')[0]}").withdraw_results()
            space.withdraw_results()

    def _tokens(
        self, space: Workspace, dataset: Dataset, settings: Settings, trains: bool
    ) -> tuple[list[Hop], Tokens]:
        """Whatever can refuse the run does so before the long stages."""
        counts = None
        if trains:
            counts = count_split(dataset, choose_split(dataset, settings))
            check_trainable(dataset, counts)
            Objective.of(settings.train, counts[TRAIN])
        hops = plan_hops(space, dataset.graph, settings.tokens)
        projection = Projection(_sizes(dataset, hops, counts), settings, space.cluster)
        projection.check(space.url if space.store in (None, space.url) else None)
        for warning in summary.warnings(dataset, hops, counts, projection):
            self.terminal.warn(warning)
        return hops, feature_tokens(space, dataset, settings.tokens, exact_hops(hops))


def _check_tables_unchanged(settings: Settings, stored: Settings) -> None:
    """The tables are not read again. Only a split file is."""
    read = () if fractions_of(settings.train.split) else _SPLIT_FILE_OPTIONS
    for name, value in vars(settings.tables).items():
        if name not in read and value != getattr(stored.tables, name):
            raise InputError(
                f"The setting {name} says how to read the tables, and that is done already. "
                "Give it to satg precompute or satg run."
            )


def _sizes(dataset: Dataset, hops: list[Hop], counts: np.ndarray | None) -> Sizes:
    rows = (0, 0) if counts is None else (int(counts[TRAIN].sum()), int(counts[VALID].sum()))
    return Sizes.of(dataset, hops, *rows)


def _train(
    space: Workspace, dataset: Dataset, hops: list[Hop], tokens: Tokens, settings: Settings
) -> dict[str, Any]:
    from satg_scale.training.run import train_runs  # torch takes seconds to import

    return train_runs(space, dataset, hops, tokens, settings)
