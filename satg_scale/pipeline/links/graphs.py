"""From a dataset to the tokens of pairs: in the whole graph, and in each view of a split."""

from dataclasses import dataclass

from satg_scale.engine import Workspace
from satg_scale.errors import InputError
from satg_scale.graph import Dataset, ProblemSize
from satg_scale.graph.holdout import WHOLE, Holdout
from satg_scale.graph.links import Links
from satg_scale.graph.statistics import scaler_for
from satg_scale.graph.survey import plan_hops
from satg_scale.graph.views import View, cut_views
from satg_scale.pipeline.links.projection import LinkProjection, suited
from satg_scale.pipeline.prepared import each_snapshot
from satg_scale.settings import Settings
from satg_scale.store import Table, files
from satg_scale.tokens.ends import Reducer, ball_sketches, fit_reducer, own_tokens, walk_tokens
from satg_scale.tokens.pairs import PairTokens


@dataclass(frozen=True)
class Graphs:
    """What all views of a dataset have in common. No edge bears on the tokens here."""

    dataset: Dataset
    links: Links
    problem: ProblemSize
    reducer: Reducer
    own: Table | None

    @classmethod
    def of(
        cls,
        workspace: Workspace,
        dataset: Dataset,
        settings: Settings,
        saved: Reducer | None = None,
    ) -> "Graphs":
        """A later graph brings the reducer that its model has `saved`."""
        settings, metadata = suited(settings), dataset.metadata
        links = Links.of(metadata, settings)
        if metadata.timed:
            raise InputError("--task link reads no labels. Leave out --label-time-column.")
        problem = ProblemSize.of(
            metadata,
            dataset.graph.entries,
            settings=settings,
            engine=workspace.engine,
            examples=len(links.sources),
            hops=plan_hops(workspace, dataset.graph, settings.tokens, exact=1),
            later=saved is not None,
        )
        LinkProjection(problem).check(
            workspace.url if workspace.store in (None, workspace.url) else None
        )
        scaler = scaler_for(dataset.statistics, settings.tokens.scale_features)
        reducer = saved or fit_reducer(workspace, dataset, scaler)
        return cls(
            dataset, links, problem, reducer, own_tokens(workspace, dataset.features, reducer)
        )

    def whole(self, workspace: Workspace) -> PairTokens:
        """With every edge, as predictions see the graph."""
        graph = self.dataset.graph
        view, nothing_held = View(graph, (graph,)), Holdout("random", (WHOLE,))
        if not self.links.relations.plain:
            (view,) = cut_views(workspace, "link-graph", self.dataset, self.links, nothing_held)
        return self._tokens(workspace, view, "link-{}")

    def held_out(self, workspace: Workspace, views: list[View]) -> list[PairTokens]:
        """Views that show the same edges share their tokens."""
        shown = [view.graph.digest for view in views]
        return [
            self._tokens(within, view, f"scratch/link-{{}}.s{shown.index(view.graph.digest)}")
            for _, view, within in each_snapshot(workspace, dict(enumerate(views)), "views")
        ]

    def _tokens(self, workspace: Workspace, view: View, name: str) -> PairTokens:
        tokens = walk_tokens(workspace, name.format("walks"), view.graph, self.own, self.problem)
        balls = ball_sketches(workspace, name.format("balls"), view.graph, self.problem)
        return PairTokens(self.links, view, tokens, balls)


def inputs_digest(dataset: Dataset, whole: PairTokens) -> list[str]:
    """Changes when a run's results no longer describe its store."""
    return [*dataset.digest, files.fingerprint(whole.digest)]
