"""What labelled and unlabelled nodes have in common: their views, their tokens and their cost."""

from abc import abstractmethod
from dataclasses import replace
from functools import reduce
from itertools import groupby
from operator import attrgetter

import numpy as np

from satg_scale.engine import Cost, Workspace
from satg_scale.errors import InputError
from satg_scale.graph import Dataset, ProblemSize, Relation, Relations, View
from satg_scale.graph.snapshot import snapshot_cost, take_snapshot
from satg_scale.graph.timeline import snapshot_nodes, snapshot_of
from satg_scale.pipeline.examples import ExampleKind
from satg_scale.pipeline.model import Model
from satg_scale.pipeline.nodes.sequences import snapshot_times
from satg_scale.pipeline.prepared import each_view
from satg_scale.pipeline.saved_nodes import SavedNodes
from satg_scale.settings import Settings
from satg_scale.tokens import Layout, TokenGroup, TokenInputs
from satg_scale.tokens.compute import (
    belongs_to_run,
    compute_tokens,
    is_by_example,
    plan_tokens,
    token_cost,
)
from satg_scale.tokens.signals.encodings import compute_encodings, encodings_cost


class NodeExamples(ExampleKind):
    store_stages = ("relations", "encodings")

    def surveyed_graph(
        self, workspace: Workspace, dataset: Dataset, settings: Settings
    ) -> Relation:
        """Return the graph as of the end of training, so that no later edge bears on the hops."""
        times, period = snapshot_times(dataset, settings), dataset.metadata.period
        if times is None or not period:
            return dataset.graph
        number = max(int(snapshot_of(period["fitted"], times)), 0)
        return _snapshot(workspace, dataset, settings, times, number).graph

    def plan_tokens(self, problem: ProblemSize) -> tuple[TokenGroup, ...]:
        if not problem.width and problem.has_views:
            raise InputError("The graph has no features, so it needs encodings: raise --pe-dim.")
        if not (groups := plan_tokens(problem)):
            raise InputError(
                "There is nothing to learn from: no feature, no history and no snapshot. Raise "
                "--history-hops, and check that some edges come before validation begins."
            )
        return groups

    def costs(self, problem: ProblemSize, groups: tuple[TokenGroup, ...]) -> list[Cost]:
        def by_stage(of_run: bool) -> list[Cost]:
            """Add up a group's snapshots, and the groups that share a title."""
            found = [
                token_cost(group, each)
                for group in groups
                if belongs_to_run(group) == of_run
                for each in ([problem] if is_by_example(group) else problem.each_snapshot())
            ]
            return [reduce(Cost.after, alike) for _, alike in groupby(found, attrgetter("stage"))]

        costs = [encodings_cost(problem)] if problem.settings.tokens.pe_dim else []
        if not problem.relations.plain:
            shares = [share for share, _ in problem.snapshots] or [1]
            costs.append(reduce(Cost.after, (snapshot_cost(problem, share) for share in shares)))
        costs += by_stage(of_run=False)
        if of_head := self.head_costs(problem, Layout(groups)):
            runs = 1 if problem.inference else problem.settings.train.repeats
            costs += [cost.times(runs) for cost in by_stage(of_run=True) + of_head]
        return costs

    @abstractmethod
    def head_costs(self, problem: ProblemSize, layout: Layout) -> list[Cost]:
        """Estimate one seed's fitting and scoring. A command that only precomputes has none."""

    def compute_views(
        self,
        workspace: Workspace,
        inputs: TokenInputs,
        groups: list[TokenGroup],
        model: Model | None,
        saved: SavedNodes | None,
    ) -> dict[int, TokenInputs]:
        dataset, settings, problem = inputs.dataset, inputs.settings, inputs.problem
        times, wanted_nodes = snapshot_nodes(dataset, inputs.wanted, settings.tokens.snapshots)
        if settings.tokens.pe_dim:  # With times, they may see only the earliest snapshot.
            graph = dataset.graph
            if dataset.timeline:
                graph = _snapshot(workspace, dataset, settings, times, 0).graph
            encodings = compute_encodings(
                workspace, graph, problem, saved.encodings if saved else None
            )
            inputs = replace(inputs, encodings=encodings)
        views = {}
        for number, wanted, quiet in each_view(workspace, wanted_nodes, "snapshots"):
            view = _snapshot(quiet, dataset, settings, times, number)
            sizes = replace(problem, entries=view.graph.entries)
            of_view = replace(inputs, view=view, problem=sizes, wanted=wanted)
            views[number] = compute_tokens(quiet, groups, of_view)
        return views


def _snapshot(
    workspace: Workspace,
    dataset: Dataset,
    settings: Settings,
    times: np.ndarray | None,
    number: int,
) -> View:
    """Return the graph as of a snapshot's time, or all of it if the labels have no times."""
    relations = Relations.of(dataset.metadata, settings.tokens)
    if times is None:
        return take_snapshot(workspace, dataset, relations)
    return take_snapshot(workspace, dataset, relations, float(times[number]), f".s{number}")
