"""From a dataset to the tokens of pairs: in the whole graph, and in each view of a split."""

from dataclasses import dataclass

from satg_scale.engine import Workspace
from satg_scale.errors import InputError
from satg_scale.graph import Dataset, Workload
from satg_scale.graph.holdout import WHOLE, Holdout
from satg_scale.graph.links import Links
from satg_scale.graph.statistics import scaler_for
from satg_scale.graph.survey import plan_hops
from satg_scale.graph.views import View, cut_views
from satg_scale.settings import Settings
from satg_scale.store import Table, files
from satg_scale.tokens.ends import Reducer, ball_sketches, fit_reducer, own_tokens, walk_tokens
from satg_scale.tokens.pairs import PairTokens
from satg_scale.workflows.links.projection import LinkProjection, suited
from satg_scale.workflows.prepared import each_snapshot


@dataclass(frozen=True)
class Graphs:
    """What all views of a dataset have in common. No edge bears on the tokens here."""

    dataset: Dataset
    links: Links
    load: Workload
    reducer: Reducer
    own: Table | None

    @classmethod
    def of(
        cls, space: Workspace, dataset: Dataset, settings: Settings, saved: Reducer | None = None
    ) -> "Graphs":
        """A later graph brings the reducer that its model has `saved`."""
        settings, facts = suited(settings), dataset.facts
        links = Links.of(facts, settings)
        if facts.timed:
            raise InputError("--task link reads no labels. Leave out --label-time-column.")
        load = Workload.of(
            facts,
            dataset.graph.entries,
            settings=settings,
            engine=space.engine,
            examples=len(links.sources),
            hops=plan_hops(space, dataset.graph, settings.tokens, exact=1),
            later=saved is not None,
        )
        LinkProjection(load).check(space.url if space.store in (None, space.url) else None)
        scaler = scaler_for(dataset.statistics, settings.tokens.scale_features)
        reducer = saved or fit_reducer(space, dataset, scaler)
        return cls(dataset, links, load, reducer, own_tokens(space, dataset.features, reducer))

    def whole(self, space: Workspace) -> PairTokens:
        """With every edge, as predictions see the graph."""
        graph = self.dataset.graph
        view, nothing_held = View(graph, graph, None), Holdout("random", (WHOLE,))
        if not self.links.relations.plain:
            (view,) = cut_views(space, "link-graph", self.dataset, self.links, nothing_held)
        return self._tokens(space, view, "link-{}")

    def held_out(self, space: Workspace, views: list[View]) -> list[PairTokens]:
        """Views that show the same edges share their tokens."""
        shown = [view.graph.digest for view in views]
        return [
            self._tokens(within, view, f"scratch/link-{{}}.s{shown.index(view.graph.digest)}")
            for _, view, within in each_snapshot(space, dict(enumerate(views)), "views")
        ]

    def _tokens(self, space: Workspace, view: View, name: str) -> PairTokens:
        tokens = walk_tokens(space, name.format("walks"), view.graph, self.own, self.load)
        balls = ball_sketches(space, name.format("balls"), view.graph, self.load)
        return PairTokens(self.links, view, tokens, balls)


def inputs_digest(dataset: Dataset, whole: PairTokens) -> list[str]:
    """Changes when a run's results no longer describe its store."""
    return [*dataset.digest, files.fingerprint(whole.digest)]
