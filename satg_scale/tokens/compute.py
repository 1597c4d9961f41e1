"""Choosing a model's token groups, and computing each for the nodes that still lack it."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from satg_scale.data.events.layout import takes_dated_labels
from satg_scale.engine import Cost, Stage, Workspace
from satg_scale.errors import DamageError
from satg_scale.graph import Examples, ProblemSize
from satg_scale.store import Folder, Table, files
from satg_scale.store.ownership import stage_kind
from satg_scale.tokens.arrays import TokenArrays, TokenPart, part_names
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.layout import Layout, TokenGroup
from satg_scale.tokens.operators import OPERATORS


def plan_tokens(problem: ProblemSize) -> tuple[TokenGroup, ...]:
    """Return the groups of a node's sequence that the settings call for, in their order."""
    groups = [group for operator in OPERATORS.values() for group in operator.plan(problem)]
    has_delay = problem.edge_schema and problem.edge_schema["delay_stated"]
    if problem.timed and not (has_delay and takes_dated_labels(problem.event_schema)):
        groups = [group for group in groups if group.signal != "labels"]
    if not problem.has_views:
        root = replace(groups[0], tokens=groups[0].tokens[:1] if problem.width else ())
        groups = [root, *filter(is_by_example, groups)]
    return tuple(sorted((group for group in groups if group.tokens), key=belongs_to_run))


def belongs_to_run(group: TokenGroup) -> bool:
    """Return whether a group depends on the split, and so cannot be shared through a store."""
    return stage_kind(group.name) in OPERATORS[group.operator].run_stages


def is_by_example(group: TokenGroup) -> bool:
    return OPERATORS[group.operator].by_example


def compute_tokens(
    workspace: Workspace, groups: Sequence[TokenGroup], inputs: TokenInputs, prefix: str = ""
) -> TokenInputs:
    """Return the inputs with these groups added to their arrays. Stages are named with `prefix`.

    One group may not keep several machines busy, so there those that stand alone run together.
    """
    for alone, run in groupby(groups, stands_alone):
        shares_machines = alone and workspace.engine.machines > 1
        for batch in [list(run)] if shares_machines else [[group] for group in run]:
            steps = [partial(_compute_group, workspace, group, inputs, prefix) for group in batch]
            inputs = replace(inputs, arrays=(*inputs.arrays, *workspace.engine.together(*steps)))
    return inputs


def stands_alone(group: TokenGroup) -> bool:
    return OPERATORS[group.operator].stands_alone(group)


def narrowed(groups: Sequence[TokenGroup], ignored: Collection[int]) -> tuple[TokenGroup, ...]:
    """Leave out what can be left of the tokens that a head ignores, unless a group reads others."""
    if any(group.operator == "length" for group in groups):
        return tuple(groups)
    read = {token for n, token in enumerate(Layout(tuple(groups)).tokens) if n not in ignored}
    return tuple(OPERATORS[group.operator].narrowed(group, read) for group in groups)


def token_cost(group: TokenGroup, problem: ProblemSize) -> Cost:
    operator, tokens = OPERATORS[group.operator], len(group.tokens)
    token_bytes = 2 * group.width + (4 if group.counted else 0)
    return replace(
        operator.cost(group, problem) if tokens else Cost(seconds=0, min_memory=0, memory=0),
        stage=operator.title(group),
        kept=problem.padded_examples * (tokens * token_bytes + 4),
        files=problem.example_chunks * (tokens + 2),
    )


def _compute_group(
    workspace: Workspace, group: TokenGroup, inputs: TokenInputs, prefix: str
) -> TokenArrays:
    """Keep the finished parts that the same recipe made, and add one for the other nodes."""
    operator, stem = OPERATORS[group.operator], prefix + group.name + inputs.view.tag
    if (wider := operator.widened(group)) != group:
        stored = _finished_nodes(workspace, stem, operator.recipe(wider, inputs), inputs.keys)
        group = group if stored is None else wider
    recipe = operator.recipe(group, inputs)
    missing, parts = inputs.nodes_for(group), []
    for name in part_names(stem):
        nodes = _finished_nodes(workspace, name, recipe, inputs.keys)
        if nodes is None and not missing.any():
            break
        if nodes is None:
            nodes = missing
        with workspace.stage(name, operator.title(group), **_with_nodes(recipe, nodes)) as stage:
            part = _declare_part(stage, group, inputs, nodes)
            if not stage.complete:
                stage.facts.update(
                    recipe=files.fingerprint(recipe), arrays=["mean"], tokens=group.tokens
                )
                problem = replace(inputs.problem, examples=part.examples.like.rows)
                if group.tokens:
                    operator.fill(stage, group, replace(inputs, problem=problem), part)
        parts.append(part)
        missing = missing & ~nodes
        if nodes.all():
            break
    return TokenArrays(group.name, tuple(parts), files.fingerprint(recipe), group.tokens)


def _declare_part(
    stage: Stage, group: TokenGroup, inputs: TokenInputs, nodes: np.ndarray
) -> TokenPart:
    operator = OPERATORS[group.operator]
    tokens = len(group.tokens)
    examples = Examples.store(stage, inputs.keys, inputs.problem.features, nodes)
    mean = stage.table("mean", examples.like, operator.dtype, group.width, planes=tokens)
    counts = stage.table("count", examples.like, np.float32, tokens) if group.counted else None
    return TokenPart(stage.folder, examples, [mean.at(token) for token in range(tokens)], counts)


def _with_nodes(recipe: dict[str, Any], nodes: np.ndarray) -> dict[str, Any]:
    return recipe if nodes.all() else recipe | {"nodes": files.checksum(np.packbits(nodes).data)}


def _finished_nodes(
    workspace: Workspace, name: str, recipe: dict[str, Any], keys: Table
) -> np.ndarray | None:
    """Return a mask of the nodes in a finished part, if this recipe made it."""
    urls = [workspace.store, workspace.url] if workspace.store_has(name) else [workspace.url]
    for url in urls:
        if manifest := workspace.complete_manifest(name, url):
            with suppress(DamageError):
                nodes = Examples.open(Folder(f"{url}/{name}.zarr", manifest.checksums), keys).mask()
                if manifest.fingerprint == files.fingerprint(_with_nodes(recipe, nodes)):
                    return nodes
    return None
