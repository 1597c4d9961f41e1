"""Examples that are labelled nodes, or nodes at the times of their labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from satg_scale.data.training_questions import refuse_if_open
from satg_scale.engine import Cost, Workspace
from satg_scale.graph import Dataset, LabelHistory, ProblemSize, VisibleLabels
from satg_scale.graph.distance import distances_cost
from satg_scale.graph.examples import wanted_examples
from satg_scale.graph.reach import Reach
from satg_scale.graph.split import choose_split, count_split, store_split
from satg_scale.graph.targets import for_task
from satg_scale.models.boosting import MOST_OUTPUTS
from satg_scale.models.costs import packing_cost, scoring_cost, transformer_cost, trees_cost
from satg_scale.models.transformer.parallel import trainer_count
from satg_scale.pipeline.defaults import with_training_sizes
from satg_scale.pipeline.examples import Batches, Experiment, Inference, Trainable
from satg_scale.pipeline.model import Model
from satg_scale.pipeline.nodes import explanation
from satg_scale.pipeline.nodes.base import NodeExamples
from satg_scale.pipeline.nodes.deferral import deferred_groups, first_nodes, with_few_examples
from satg_scale.pipeline.nodes.experiment import LabelExperiment, fit_task
from satg_scale.pipeline.nodes.reasons import Reasoner
from satg_scale.pipeline.nodes.scoring import count_new_nodes, node_predictions
from satg_scale.pipeline.nodes.sequences import inference_sequences
from satg_scale.pipeline.nodes.visible_labels import inference_labels
from satg_scale.pipeline.prepared import Prepared, label_format
from satg_scale.pipeline.saved_nodes import SavedNodes
from satg_scale.pipeline.stored_run import StoredRun
from satg_scale.settings import Settings
from satg_scale.store import Table
from satg_scale.tokens import Layout, TokenGroup, TokenInputs
from satg_scale.tokens.compute import belongs_to_run, compute_tokens, stands_alone, token_cost
from satg_scale.tokens.inputs import Deferral
from satg_scale.tokens.operators.diffusion import smoothing_group


class LabelledNodes(NodeExamples):
    reads_labels = True

    def check_training(
        self, workspace: Workspace, dataset: Dataset, settings: Settings
    ) -> Trainable:
        refuse_if_open(dataset.metadata.for_training, settings)
        dataset = for_task(workspace, dataset, label_format(settings))
        codes = choose_split(dataset, settings)
        counts = count_split(dataset, codes)
        fit_task(dataset, codes, counts, settings)
        reach = Reach.of(workspace, dataset, codes, settings)
        return Trainable(dataset, counts, reach.distances if reach else None)

    def visible_labels(
        self,
        workspace: Workspace,
        model: Model,
        dataset: Dataset,
        saved: SavedNodes,
        new_labels: Any,
        settings: Settings,
    ) -> tuple[VisibleLabels | LabelHistory | None, list[str]]:
        return inference_labels(workspace, model, dataset, saved, new_labels, settings)

    def wanted(self, dataset: Dataset, settings: Settings, visible: Table | None) -> np.ndarray:
        return wanted_examples(dataset, settings, visible)

    def head_costs(self, problem: ProblemSize, layout: Layout) -> list[Cost]:
        if not (problem.train or problem.inference):
            return []
        train = problem.settings.train
        sized = replace(problem, settings=with_training_sizes(problem.settings, problem.train))
        scoring, smoothing = scoring_cost(sized, layout), []
        if train.smoothing_hops:
            token = token_cost(smoothing_group(problem.classes, train.smoothing_hops), problem)
            smoothing = [replace(token, seconds=token.seconds + scoring.seconds)]
        if problem.inference:
            return [*smoothing, scoring]
        has_trees = train.head == "trees" or (
            (train.baselines or train.blend_trees) and problem.classes <= MOST_OUTPUTS
        )
        fitting = packing_cost if train.head == "trees" else transformer_cost
        costs = [fitting(sized, layout), *smoothing, scoring]
        costs += [trees_cost(sized, layout)] if has_trees else []
        again = [replace(cost, kept=0, files=0) for cost in (costs[0], *smoothing)]
        costs += [cost.times(2 * train.self_training) for cost in again if train.self_training]
        costs += again[:1] if train.refit else []
        few = with_few_examples(problem)
        costs += [token_cost(group, few) for group in deferred_groups(problem, layout.groups)]
        return costs if problem.timed or train.plain_sums else [distances_cost(problem), *costs]

    def prepare_training(
        self, workspace: Workspace, inputs: TokenInputs, groups: tuple[TokenGroup, ...]
    ) -> TokenInputs:
        if not (deferred := deferred_groups(inputs.problem, groups)):
            return inputs
        dataset, settings = inputs.dataset, inputs.settings
        codes = choose_split(dataset, settings)
        outputs = fit_task(dataset, codes, count_split(dataset, codes), settings).outputs
        nodes = first_nodes(dataset.keys, codes, outputs)
        return replace(inputs, deferral=Deferral(tuple(group.name for group in deferred), nodes))

    def work_ahead(
        self, workspace: Workspace, inputs: TokenInputs, groups: tuple[TokenGroup, ...]
    ) -> None:
        """On a plain graph, the tokens of the first seed's classes need no other."""
        dataset, problem = inputs.dataset, inputs.problem
        if problem.relations.plain and problem.task == "classify" and not problem.timed:
            split = store_split(workspace, dataset, choose_split(dataset, inputs.settings))
            ahead = [group for group in groups if belongs_to_run(group) and stands_alone(group)]
            compute_tokens(workspace, ahead, replace(inputs, labels=split.training))

    def trainers(self, problem: ProblemSize) -> int:
        if problem.settings.train.head != "transformer":
            return 1
        sized = with_training_sizes(problem.settings, problem.train)
        return trainer_count(sized, problem.train, problem.engine)

    def experiment(self, workspace: Workspace, prepared: Prepared) -> Experiment:
        return LabelExperiment(workspace, prepared)

    def predict(self, inference: Inference) -> tuple[Batches, dict[str, Any]]:
        sequences, saved = inference_sequences(inference), inference.saved
        predictions, _ = node_predictions(
            inference.workspace,
            Reasoner(inference.model),
            sequences,
            inference.prepared.settings,
            split=saved.split,
            new=saved.new,
        )
        return predictions, count_new_nodes(sequences.examples, saved)

    def explain_run(self, run: StoredRun, node: str, as_of: str | None) -> dict[str, Any]:
        return explanation.explain_run(run, node, as_of)

    def explain_inference(self, inference: Inference, node: str) -> dict[str, Any]:
        return explanation.explain_inference(inference)
