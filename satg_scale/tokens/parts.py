"""Making a family's tokens for the wanted nodes, less those that have them already."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from satg_scale.engine import Cost, Workspace
from satg_scale.errors import DamageError
from satg_scale.graph import Examples, ProblemSize
from satg_scale.store import Folder, Table, files
from satg_scale.tokens.family import Inputs, TokenArrays, TokenFamily, TokenPart


def make_family(workspace: Workspace, family: TokenFamily, inputs: Inputs) -> TokenArrays:
    recipe, missing, parts = family.recipe(inputs), inputs.wanted, []
    for name in part_names(family.name + inputs.tag):
        held = _held(workspace, name, recipe, inputs.dataset.graph.keys)
        if held is None and not missing.any():
            break
        held = missing if held is None else held
        with workspace.stage(name, family.title, **_for(held, recipe)) as stage:
            examples = Examples.store(
                stage, inputs.dataset.graph.keys, inputs.problem.features, held
            )
            like, tokens = examples.like, family.stored(inputs.problem)
            mean = stage.table(
                "mean", like, np.float16, family.width(inputs.problem), planes=tokens
            )
            counts = stage.table("count", like, np.float32, tokens) if family.counted else None
            parts.append(TokenPart(examples, mean, counts, tokens))
            if not stage.complete:
                stage.facts["recipe"] = files.fingerprint(recipe)
                problem = replace(inputs.problem, examples=like.rows)
                family.fill(stage, replace(inputs, problem=problem), parts[-1])
        missing = missing & ~held
        if held.all():
            break
    return TokenArrays(family.name, tuple(parts))


def family_cost(family: TokenFamily, problem: ProblemSize) -> Cost:
    tokens = family.stored(problem)
    kept = problem.padded * (tokens * (2 * family.width(problem) + 4 * family.counted) + 4)
    return replace(
        family.cost(problem),
        stage=family.title,
        kept=kept,
        files=problem.example_chunks * (tokens + 2),
    )


def part_names(family: str) -> Iterator[str]:
    return (family if number == 1 else f"{family}-{number}" for number in count(1))


def _for(nodes: np.ndarray, recipe: dict[str, Any]) -> dict[str, Any]:
    return recipe if nodes.all() else recipe | {"nodes": files.checksum(np.packbits(nodes).data)}


def _held(
    workspace: Workspace, name: str, recipe: dict[str, Any], keys: Table
) -> np.ndarray | None:
    """A mask of the nodes of a finished part, if it was made by this recipe."""
    for url in [*[workspace.store] * workspace.lends(name), workspace.url]:
        if manifest := workspace.finished(name, url):
            with suppress(DamageError):
                held = Examples.open(Folder(f"{url}/{name}.zarr", manifest.checksums), keys).mask()
                if manifest.fingerprint == files.fingerprint(_for(held, recipe)):
                    return held
    return None
