"""Choosing a model's token groups, and computing each for the nodes that still lack it."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from satg_scale.engine import Cost, Stage, Workspace
from satg_scale.errors import DamageError
from satg_scale.graph import Examples, ProblemSize
from satg_scale.store import Folder, Table, files
from satg_scale.tokens.arrays import TokenArrays, TokenPart, part_names
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.layout import TokenGroup
from satg_scale.tokens.operators import OPERATORS


def plan_tokens(problem: ProblemSize) -> tuple[TokenGroup, ...]:
    """Return the groups of a node's sequence that the settings call for, in their order."""
    groups = [group for operator in OPERATORS.values() for group in operator.plan(problem)]
    edge_schema = problem.relations.edge_schema
    if problem.timed and edge_schema and not edge_schema["delay_stated"]:
        groups = [group for group in groups if group.signal != "labels"]
    return tuple(sorted((group for group in groups if group.tokens), key=belongs_to_run))


def belongs_to_run(group: TokenGroup) -> bool:
    """Return whether a group depends on the split, and so cannot be shared through a store."""
    return group.name in OPERATORS[group.operator].run_stages


def compute_tokens(
    workspace: Workspace, groups: list[TokenGroup], inputs: TokenInputs, prefix: str = ""
) -> TokenInputs:
    """Return the inputs with these groups added to their arrays. Stages are named with `prefix`."""
    for group in groups:
        arrays = _compute_group(workspace, group, inputs, prefix + group.name + inputs.view.tag)
        inputs = replace(inputs, arrays=(*inputs.arrays, arrays))
    return inputs


def token_cost(group: TokenGroup, problem: ProblemSize) -> Cost:
    operator = OPERATORS[group.operator]
    tokens = operator.stored_tokens(group)
    token_bytes = 2 * group.width + (4 if group.counted else 0)
    return replace(
        operator.cost(group, problem),
        stage=operator.title(group),
        kept=problem.padded_examples * (tokens * token_bytes + 4),
        files=problem.example_chunks * (tokens + 2),
    )


def _compute_group(
    workspace: Workspace, group: TokenGroup, inputs: TokenInputs, stem: str
) -> TokenArrays:
    """Keep the finished parts that the same recipe made, and add one for the other nodes."""
    operator = OPERATORS[group.operator]
    recipe = operator.recipe(group, inputs)
    missing, parts = inputs.wanted, []
    for name in part_names(stem):
        nodes = _finished_nodes(workspace, name, recipe, inputs.keys)
        if nodes is None and not missing.any():
            break
        if nodes is None:
            nodes = missing
        with workspace.stage(name, operator.title(group), **_with_nodes(recipe, nodes)) as stage:
            part = _declare_part(stage, group, inputs, nodes)
            if not stage.complete:
                stage.facts.update(recipe=files.fingerprint(recipe), arrays=["mean"])
                problem = replace(inputs.problem, examples=part.examples.like.rows)
                operator.fill(stage, group, replace(inputs, problem=problem), part)
        parts.append(part)
        missing = missing & ~nodes
        if nodes.all():
            break
    return TokenArrays(group.name, tuple(parts), files.fingerprint(recipe))


def _declare_part(
    stage: Stage, group: TokenGroup, inputs: TokenInputs, nodes: np.ndarray
) -> TokenPart:
    operator = OPERATORS[group.operator]
    tokens = operator.stored_tokens(group)
    examples = Examples.store(stage, inputs.keys, inputs.problem.features, nodes)
    mean = stage.table("mean", examples.like, operator.dtype, group.width, planes=tokens)
    counts = stage.table("count", examples.like, np.float32, tokens) if group.counted else None
    return TokenPart(examples, [mean.at(token) for token in range(tokens)], counts)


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
