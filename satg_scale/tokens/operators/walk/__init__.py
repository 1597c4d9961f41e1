"""Walks: a signal after some steps along a path of relations.

With the *symmetric* normalisation a step multiplies by D^-1/2 (A + I) D^-1/2, as in a GCN. With
the *mean* it takes the weighted mean over a node's edges, as a random walk does; that one suits
edges with a direction, a type or a weight, and labels that are not classes.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from satg_scale.engine import Cost, MemoryModel, Stage, fill_by_slices
from satg_scale.graph import Path, ProblemSize, Relation, View
from satg_scale.tokens.arrays import TokenPart
from satg_scale.tokens.costs import propagation_cost, propagation_memory
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.layout import TokenGroup
from satg_scale.tokens.meanings import Vocabulary
from satg_scale.tokens.operators.base import Operator
from satg_scale.tokens.operators.walk import mean_labels, symmetric_labels
from satg_scale.tokens.propagation import MeanStepper, Propagation, SymmetricStepper, repeated_steps
from satg_scale.tokens.signals import DENSE_SIGNALS
from satg_scale.tokens.signals.labels import MaskedLabels


class Walk(Operator):
    store_stages: ClassVar = {
        "walks": "walk tokens",
        "paths": "path tokens",
        "link-walks": "walk tokens",
    }
    run_stages: ClassVar = {"label-walks": "label walks", "label-paths": "label paths"}

    def plan(self, problem: ProblemSize) -> list[TokenGroup]:
        return [_feature_walks(problem), _label_walks(problem)]

    def stands_alone(self, group: TokenGroup) -> bool:
        return group.signal == "labels"

    def narrowed(self, group: TokenGroup, read: Collection[str]) -> TokenGroup:
        if group.counted:  # These are labels along relations, whose paths are made together.
            return group
        paths = dict(zip(group.tokens, group.paths, strict=True))
        tokens = tuple(token for token in group.tokens if token in read)
        return replace(group, tokens=tokens, paths=tuple(paths[token] for token in tokens))

    def recipe(self, group: TokenGroup, inputs: TokenInputs) -> dict[str, Any]:
        if group.signal == "labels":
            assert inputs.labels is not None
            masking = [MaskedLabels.of(inputs).digest, inputs.problem.timed]
            signal = [inputs.labels.digest, masking, repr(inputs.label_vectors)]
        else:
            signal = DENSE_SIGNALS[group.signal].digest(inputs)
        if group.normalisation == "symmetric":
            has_every_hop = group.paths == repeated_steps(1, len(group.paths))
            hops = len(group.paths) if has_every_hop else group.paths
            return {"graph": inputs.view.graph.digest, "hops": hops, "own": signal}
        relations = [relation.digest for relation in inputs.view.relations]
        return {"relations": relations, "paths": group.paths, "own": signal}

    def fill(self, stage: Stage, group: TokenGroup, inputs: TokenInputs, part: TokenPart) -> None:
        if not stage.missing_chunks(*part.tables):
            return
        relations = _relations(group, inputs.view)
        propagation = Propagation.of(stage, relations, group.paths, part.examples)
        if group.signal == "labels":
            _LABEL_WALKS[group.normalisation].fill(stage, propagation, inputs, part)
            return
        stage.steps = 3 if part.examples.listed else 2  # The signal may have to be stored first.
        signal = DENSE_SIGNALS[group.signal].columns(stage, inputs)
        memory_model = _dense_memory(group, inputs.problem)
        if group.normalisation == "symmetric":
            task = partial(propagation.run_dense, SymmetricStepper, np.float16, signal.read_columns)
            slicing = memory_model.fit(stage.engine)
        else:
            task = partial(propagation.run_dense, MeanStepper, np.float16, signal.read_columns)
            slicing = memory_model.fit(stage.engine, pools=False)
        fill_by_slices(stage, "pieces", part.means, task, slicing, 2)

    def cost(self, group: TokenGroup, problem: ProblemSize) -> Cost:
        if group.signal == "labels":
            cost = _LABEL_WALKS[group.normalisation].cost(problem, group.paths)
            return replace(cost, advice="lower --label-walk-hops")
        memory_model = _dense_memory(group, problem)
        cost = propagation_cost(problem, memory_model, group.paths, _entries(group, problem))
        cost = cost.then(DENSE_SIGNALS[group.signal].cost(problem, memory_model))
        return replace(cost, advice="use --walk-hops 0")

    def covered_nodes(self, group: TokenGroup, vocabulary: Vocabulary) -> list[str]:
        if group.normalisation == "symmetric":
            return super().covered_nodes(group, vocabulary)
        return [vocabulary.nodes_along(path) for path in group.paths]


_LABEL_WALKS: dict[str | None, Any] = {"symmetric": symmetric_labels, "mean": mean_labels}


def _feature_walks(problem: ProblemSize) -> TokenGroup:
    relations = problem.relations
    paths = relations.paths(problem.settings.tokens.walk_hops)
    return TokenGroup(
        name="walks" if relations.plain else "paths",
        operator="walk",
        signal="features",
        tokens=tuple(relations.name(path, "walk") for path in paths),
        width=problem.width,
        paths=tuple(paths),
        normalisation="symmetric" if relations.plain else "mean",
    )


def _label_walks(problem: ProblemSize) -> TokenGroup:
    relations = problem.relations
    symmetric = relations.plain and problem.task == "classify"
    paths: list[Path] = relations.paths(problem.settings.train.label_walk_hops)
    if paths and problem.timed:
        paths = [(), *paths]  # A node's own earlier label is visible too.
    return TokenGroup(
        name="label-walks" if symmetric else "label-paths",
        operator="walk",
        signal="labels",
        tokens=tuple(relations.name(path, "label walk") if path else "own label" for path in paths),
        width=problem.classes,
        counted=not symmetric,
        paths=tuple(paths),
        normalisation="symmetric" if symmetric else "mean",
    )


def _relations(group: TokenGroup, view: View) -> tuple[Relation, ...]:
    return (view.graph,) if group.normalisation == "symmetric" else view.relations


def _entries(group: TokenGroup, problem: ProblemSize) -> float:
    """Estimate the entries of one relation. Unlike the undirected graph, it keeps repeats."""
    if group.normalisation == "symmetric":
        return sum(problem.entries)
    total = sum(problem.entries) if problem.timed else 2 * problem.edge_rows
    return total / len(problem.relations.names)


def _dense_memory(group: TokenGroup, problem: ProblemSize) -> MemoryModel:
    return propagation_memory(
        problem,
        group.paths,
        width=group.width,
        itemsize=2,
        source_bytes=2 * group.width,
        entry_bytes=4 if group.normalisation == "symmetric" else 16,
    )
