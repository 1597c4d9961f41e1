"""Examples that are nodes without labels, to be put into clusters."""

from dataclasses import replace
from typing import Any

import numpy as np

from satg_scale.data.base import UNLABELLED
from satg_scale.engine import Cost, Workspace
from satg_scale.errors import InputError
from satg_scale.graph import Dataset, ProblemSize
from satg_scale.graph.examples import wanted_examples
from satg_scale.models.centroids import axis_count
from satg_scale.models.costs import TASK_LIBRARY_BYTES, kmeans_cost
from satg_scale.pipeline.clusters import explanation
from satg_scale.pipeline.clusters.experiment import ClusterExperiment
from satg_scale.pipeline.clusters.explanation import ClusterReasoner
from satg_scale.pipeline.examples import Batches, Experiment, Inference
from satg_scale.pipeline.model import Model
from satg_scale.pipeline.nodes.base import NodeExamples
from satg_scale.pipeline.nodes.scoring import count_new_nodes, node_predictions
from satg_scale.pipeline.nodes.sequences import inference_sequences
from satg_scale.pipeline.prepared import Prepared
from satg_scale.pipeline.saved_nodes import SavedNodes
from satg_scale.pipeline.stored_run import StoredRun
from satg_scale.settings import Settings
from satg_scale.settings.chosen import NEED_LABELS
from satg_scale.store import Table
from satg_scale.tokens import Layout, TokenGroup
from satg_scale.tokens.compute import belongs_to_run
from satg_scale.tokens.costs import MOVE_VALUE_NS, READ_BYTE_NS

_COUNT_ENTRY_NS = 20


class UnlabelledNodes(NodeExamples):
    refused_settings = (*NEED_LABELS, "refit")

    def check_problem(self, problem: ProblemSize) -> None:
        if problem.timed:
            raise InputError(
                "Clusters are of one graph, and these labels have times. Leave out the labels and "
                "--label-time-column; --as-of chooses the moment."
            )
        if (count := problem.settings.train.clusters) is None:
            raise InputError("--task cluster needs --clusters K, the number of clusters to find.")
        if count > problem.examples and not problem.inference:
            alternative = ", or use --score all" if problem.example_share < 1 else ""
            raise InputError(
                f"--clusters {count} is more than the {problem.examples:,} node(s) to cluster. "
                f"Lower it{alternative}."
            )

    def visible_labels(
        self,
        workspace: Workspace,
        model: Model,
        dataset: Dataset,
        saved: SavedNodes,
        new_labels: Any,
        settings: Settings,
    ) -> tuple[None, list[str]]:
        if new_labels is not None:
            raise InputError("Clusters do not depend on labels, so leave --labels out.")
        return None, []

    def wanted(self, dataset: Dataset, settings: Settings, visible: Table | None) -> np.ndarray:
        """Return the nodes that --score names. As at inference, none is needed for training."""
        return wanted_examples(dataset, settings, visible or dataset.labels)

    def plan_tokens(self, problem: ProblemSize) -> tuple[TokenGroup, ...]:
        groups = super().plan_tokens(replace(problem, event_schema=None))
        return tuple(group for group in groups if not belongs_to_run(group))

    def head_costs(self, problem: ProblemSize, layout: Layout) -> list[Cost]:
        if problem.inference:
            return [_assigning_cost(problem, layout)]
        fits = 2 if problem.features else 1  # The second is the baseline.
        return [cost(problem, layout).times(fits) for cost in (kmeans_cost, _assigning_cost)]

    def experiment(self, workspace: Workspace, prepared: Prepared) -> Experiment:
        return ClusterExperiment(workspace, prepared)

    def predict(self, inference: Inference) -> tuple[Batches, dict[str, Any]]:
        sequences, saved = inference_sequences(inference), inference.saved
        reasoner, settings = ClusterReasoner(inference.model), inference.prepared.settings
        predictions, scores = node_predictions(
            inference.workspace, reasoner, sequences, settings, new=saved.new
        )
        moved = 0
        for chunk in scores.values.chunks:
            before = sequences.examples.take(saved.labels, chunk)
            now = scores.values.read(chunk)
            moved += int(np.count_nonzero((before != UNLABELLED) & (before != now[:, 0])))
        counts = count_new_nodes(sequences.examples, saved)
        return predictions, {"task": "cluster", **counts, "moved_nodes": moved}

    def explain_run(self, run: StoredRun, node: str, as_of: str | None) -> dict[str, Any]:
        return explanation.explain_run(run, node)

    def explain_inference(self, inference: Inference, node: str) -> dict[str, Any]:
        return explanation.explain_inference(inference)


def _assigning_cost(problem: ProblemSize, layout: Layout) -> Cost:
    """Estimate assigning every example, and counting the edges between the clusters."""
    settings = problem.settings
    workers = problem.engine.workers_per_machine
    entries = sum(problem.entries)
    clusters, width = settings.train.clusters or 2, problem.width
    axes = axis_count(clusters)
    assigning = problem.example_rows * (layout.row_bytes + 20 * width + 8 * axes + 16 * clusters)
    counting = (
        2 * problem.rows + 8 * max(problem.entries) + 24 * clusters * (clusters + problem.classes)
    )
    memory = max(assigning, counting) * workers
    read = problem.padded_examples * layout.row_bytes // 2
    work = read * READ_BYTE_NS + 4 * problem.examples * width * MOVE_VALUE_NS
    embeddings = 4 * axes * problem.examples if settings.train.embeddings else 0
    return Cost(
        stage="clusters",
        seconds=problem.seconds(work + entries * _COUNT_ENTRY_NS),
        min_memory=memory,
        memory=memory,
        training_memory=memory + workers * TASK_LIBRARY_BYTES,
        kept=problem.rows * (12 + settings.tokens.pe_dim) + embeddings,
        scratch=6 * problem.rows + embeddings,
        read=read + 4 * entries,
        files=3 * problem.chunks,
    )
