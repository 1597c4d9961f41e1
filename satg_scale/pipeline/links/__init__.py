"""Examples that are pairs of nodes, some of which a link joins."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.data.summary import Summary
from satg_scale.data.temporal.link_periods import FRACTIONS, questions_of_links
from satg_scale.data.temporal.times import show_time
from satg_scale.engine import Cost, Workspace
from satg_scale.errors import InputError
from satg_scale.graph import Dataset, ProblemSize
from satg_scale.graph.holdout import ALL_EDGES, Holdout, choose_holdout
from satg_scale.graph.link_samples import seen_links
from satg_scale.graph.link_views import cut_views, split_views
from satg_scale.graph.links import Links
from satg_scale.graph.other_edges import other_relations
from satg_scale.pipeline.examples import Batches, ExampleKind, Experiment, Inference, Trainable
from satg_scale.pipeline.links import explanation
from satg_scale.pipeline.links.costs import link_costs
from satg_scale.pipeline.links.experiment import LinkExperiment
from satg_scale.pipeline.links.paths import SPELLED_OUT, are_spelled_out
from satg_scale.pipeline.links.request import PredictionRequest
from satg_scale.pipeline.links.scoring import PairScorer
from satg_scale.pipeline.model import Model
from satg_scale.pipeline.prepared import Prepared
from satg_scale.pipeline.saved_nodes import SavedNodes
from satg_scale.pipeline.stored_run import StoredRun
from satg_scale.settings import Settings
from satg_scale.settings.chosen import NEED_LABELS
from satg_scale.store import Table
from satg_scale.tasks import Link
from satg_scale.tokens import TokenGroup, TokenInputs
from satg_scale.tokens.compute import compute_tokens
from satg_scale.tokens.pairs import plan_end_tokens
from satg_scale.tokens.signals.components import Projection


class Pairs(ExampleKind):
    refused_settings = (*NEED_LABELS, "embeddings", "class_weights", "panel")
    store_stages = ("link-axes", "link-features", "link-graph")
    uses_node_sequences = False

    def check_settings(self, settings: Settings) -> None:
        train = settings.train
        if train.pairs and train.top:
            raise InputError("Give either --pairs, to score those, or --top, to recommend others.")
        if train.reasons:
            raise InputError(
                "--reasons does not serve --task link. satg explain says why a node's pairs score "
                "as they do."
            )
        Link.of(train.metric)

    def check_problem(self, problem: ProblemSize) -> None:
        if problem.timed:
            raise InputError("--task link reads no labels. Leave out --label-time-column.")
        if not (problem.edge_rows or problem.inference):
            raise InputError("The graph has no edges, so there are no links to learn from.")

    def check_training(
        self, workspace: Workspace, dataset: Dataset, settings: Settings
    ) -> Trainable:
        questions = questions_of_links(dataset.metadata.unnamed_times, settings)
        if dataset.metadata.for_links is False:
            questions.append(
                f"{dataset.metadata.name} was read for another task, and may list pairs that are "
                "not links, or join two types of node. Run satg precompute with --task link."
            )
        Summary(questions=questions).refuse_if_in_doubt()  # A store may be from another task.
        links = Links.of(dataset.metadata, settings)
        PredictionRequest.of(dataset, links, settings)
        choose_holdout(workspace, dataset, links, settings)
        return Trainable(dataset)

    def check_split(self, workspace: Workspace, dataset: Dataset, settings: Settings) -> None:
        links = Links.of(dataset.metadata, settings)
        holdout = choose_holdout(workspace, dataset, links, settings)
        schema, period = dataset.metadata.edge_schema, dataset.metadata.period
        if (
            holdout.kind == "random"
            and settings.train.split is None
            and dataset.metadata.node_types
        ):
            test = split_views(workspace, dataset, links, holdout)[-1]
            if workspace.engine.map([partial(are_spelled_out, test, links)])[0]:
                raise InputError(
                    f"{SPELLED_OUT} If those paths come before the links, pass --split {FRACTIONS}."
                )
        if holdout.kind != "time" or not (schema and period):
            return
        views = split_views(workspace, dataset, links, holdout)
        periods = {"training": views[:-2], "validation": views[-2:-1], "test": views[-1:]}
        for name, of_period in periods.items():
            if not any(len(pairs) for view in of_period for pairs in seen_links(view)):
                clock = str(schema["clock"])
                first, last = show_time(period["first"], clock), show_time(period["now"], clock)
                raise InputError(
                    f"The {name} period of the split by time has no new link between nodes that "
                    f"had an edge before it. The edges run from {first} to {last}: check that the "
                    "predicted ones have a time column, and choose times between those with "
                    f"--split time:T1,T2. Or hold links out at random with --split {FRACTIONS}."
                )

    def wanted(self, dataset: Dataset, settings: Settings, visible: Table | None) -> np.ndarray:
        """Any node may be the end of a pair."""
        return np.ones(dataset.keys.rows, bool)

    def plan_tokens(self, problem: ProblemSize) -> tuple[TokenGroup, ...]:
        return plan_end_tokens(problem)

    def costs(self, problem: ProblemSize, groups: tuple[TokenGroup, ...]) -> list[Cost]:
        return link_costs(problem, groups)

    def compute_views(
        self,
        workspace: Workspace,
        inputs: TokenInputs,
        groups: list[TokenGroup],
        model: Model | None,
        saved: SavedNodes | None,
    ) -> dict[int, TokenInputs]:
        """Predictions see every edge. The views that hold some out belong to an experiment."""
        dataset = inputs.dataset
        links = Links.of(dataset.metadata, inputs.settings)
        if model:
            projection = Projection(inputs.scaler, model.recipe.statistics, model.table("axes"))
        else:
            projection = Projection.fit(workspace, dataset, inputs.scaler)
        components = projection.store(workspace, dataset.features)
        inputs = replace(inputs, components=components, axes=projection.axes)
        if not links.relations.plain:
            others = model.recipe.other_relations if model else other_relations(links)
            nothing = Holdout("random", (ALL_EDGES,))
            history = model.recipe.link_histories if model else links.dated
            (view,) = cut_views(workspace, "link-graph", dataset, links, nothing, others, history)
            inputs = replace(inputs, view=view)
        return {0: compute_tokens(workspace, groups, inputs)}

    def experiment(self, workspace: Workspace, prepared: Prepared) -> Experiment:
        return LinkExperiment(workspace, prepared)

    def predict(self, inference: Inference) -> tuple[Batches, dict[str, Any]]:
        prepared = inference.prepared
        scorer = PairScorer.of(inference.model.head, prepared)
        request = PredictionRequest.of(prepared.dataset, scorer.sequences.links, prepared.settings)
        nodes = np.unique(request.rows)
        return request.predictions(inference.workspace, scorer, prepared.dataset.ids), {
            "task": Link.name,
            "nodes": len(nodes),
            "new_nodes": int(inference.saved.new.take(nodes).sum()),
            **({"top": request.top} if request.top else {"pairs": len(request.rows)}),
            "warnings": request.warnings(scorer.sequences.view),
        }

    def explain_run(self, run: StoredRun, node: str, as_of: str | None) -> dict[str, Any]:
        return explanation.explain_run(run, node)

    def explain_inference(self, inference: Inference, node: str) -> dict[str, Any]:
        return explanation.explain_inference(inference, node)
