"""Shells: the mean of a signal over the nodes at each exact distance, and their number (Eq. 6).

On the root features, the node's own row comes first and the global token last.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, ClassVar

from satg_scale.engine import Cost, Stage
from satg_scale.graph import ProblemSize
from satg_scale.tokens.arrays import TokenPart
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.layout import TokenGroup, numbered
from satg_scale.tokens.operators.base import Operator
from satg_scale.tokens.operators.shell import features, labels, sums

GLOBAL = "global"
_BY_SIGNAL: dict[str, Any] = {"features": features, "labels": labels}


class Shell(Operator):
    store_stages: ClassVar = {"shells": "shell tokens"}
    run_stages: ClassVar = {"label-shells": "label shells"}

    def plan(self, problem: ProblemSize) -> list[TokenGroup]:
        hops, train = problem.settings.tokens.hops, problem.settings.train
        beyond = (GLOBAL,) if train.global_token else ()
        label_hops = hops if train.label_shells and problem.task == "classify" else 0
        return [
            TokenGroup(
                name="shells",
                operator="shell",
                signal="features",
                tokens=("self", *numbered("shell", hops), *beyond),
                width=problem.width,
                counted=True,
            ),
            TokenGroup(
                name="label-shells",
                operator="shell",
                signal="labels",
                tokens=numbered("label shell", label_hops),
                width=problem.classes,
                counted=True,
            ),
        ]

    def stands_alone(self, group: TokenGroup) -> bool:
        return group.signal == "labels"

    def narrowed(self, group: TokenGroup, read: Collection[str]) -> TokenGroup:
        """A shell needs those inside it, and the global token needs them all."""
        if group.signal != "features":
            return group
        last = max(
            number for number, token in enumerate(group.tokens) if token in read or not number
        )
        return replace(group, tokens=group.tokens[: last + 1])

    def widened(self, group: TokenGroup) -> TokenGroup:
        lacks_global = group.signal == "features" and GLOBAL not in group.tokens
        return replace(group, tokens=(*group.tokens, GLOBAL)) if lacks_global else group

    def recipe(self, group: TokenGroup, inputs: TokenInputs) -> dict[str, Any]:
        problem = _with_hops_of(group, inputs.problem)
        settings, exact = problem.settings.tokens, problem.exact_hops
        recipe = _BY_SIGNAL[group.signal].recipe(inputs) | {
            "hops": [exact, settings.hops],
            "sketch": exact < settings.hops and [settings.sketch_size, settings.token_seed],
        }
        if self.widened(group) != group:
            recipe["without_global"] = {"precise": sums.is_precise(problem)}
        return recipe

    def fill(self, stage: Stage, group: TokenGroup, inputs: TokenInputs, part: TokenPart) -> None:
        inputs = replace(inputs, problem=_with_hops_of(group, inputs.problem))
        _BY_SIGNAL[group.signal].fill(stage, inputs, part)

    def cost(self, group: TokenGroup, problem: ProblemSize) -> Cost:
        return _BY_SIGNAL[group.signal].cost(_with_hops_of(group, problem))


def _with_hops_of(group: TokenGroup, problem: ProblemSize) -> ProblemSize:
    """A group that has been narrowed has fewer shells than the settings say."""
    tokens = replace(problem.settings.tokens, hops=len(set(group.tokens) - {"self", GLOBAL}))
    return replace(problem, settings=replace(problem.settings, tokens=tokens))
