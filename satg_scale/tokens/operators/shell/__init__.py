"""Shells: the mean of a signal over the nodes at each exact distance, and their number (Eq. 6).

On the root features, the node's own row comes first and the global token last.
"""

from typing import Any, ClassVar

from satg_scale.engine import Cost, Stage
from satg_scale.graph import ProblemSize
from satg_scale.tokens.arrays import TokenPart
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.layout import TokenGroup, numbered
from satg_scale.tokens.operators.base import Operator
from satg_scale.tokens.operators.shell import features, labels

_BY_SIGNAL: dict[str, Any] = {"features": features, "labels": labels}


class Shell(Operator):
    store_stages: ClassVar = {"shells": "shell tokens"}
    run_stages: ClassVar = {"label-shells": "label shells"}

    def plan(self, problem: ProblemSize) -> list[TokenGroup]:
        hops, train = problem.settings.tokens.hops, problem.settings.train
        beyond = ("global",) if train.global_token else ()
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

    def stored_tokens(self, group: TokenGroup) -> int:
        """The global token is stored even where the model does not read it."""
        unread = group.signal == "features" and "global" not in group.tokens
        return len(group.tokens) + (1 if unread else 0)

    def recipe(self, group: TokenGroup, inputs: TokenInputs) -> dict[str, Any]:
        settings, exact = inputs.settings.tokens, inputs.problem.exact_hops
        return _BY_SIGNAL[group.signal].recipe(inputs) | {
            "hops": [exact, settings.hops],
            "sketch": exact < settings.hops and [settings.sketch_size, settings.token_seed],
        }

    def fill(self, stage: Stage, group: TokenGroup, inputs: TokenInputs, part: TokenPart) -> None:
        _BY_SIGNAL[group.signal].fill(stage, inputs, part)

    def cost(self, group: TokenGroup, problem: ProblemSize) -> Cost:
        return _BY_SIGNAL[group.signal].cost(problem)
