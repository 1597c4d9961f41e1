"""Diffusion: a signal summed over walks of every length up to a depth, the longer ones decayed.

This is personalised PageRank, cut off. By Horner's rule it is one walk in which the signal is added
again after each step, so it holds no more tables than a walk does.
"""

from typing import Any, ClassVar

from satg_scale.engine import Cost, Stage
from satg_scale.graph import ProblemSize
from satg_scale.tokens.arrays import TokenPart
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.layout import TokenGroup
from satg_scale.tokens.meanings import Meaning, Vocabulary
from satg_scale.tokens.operators.base import Operator
from satg_scale.tokens.operators.diffusion import dense, labels
from satg_scale.tokens.propagation import Propagation, repeated_steps

LABEL_DIFFUSION, SMOOTHING = "label-diffusion", "smoothing"


class Diffusion(Operator):
    # How far the labels lie decides the depth, so even the features' diffusion belongs to a run.
    run_stages: ClassVar = {
        "diffusion": "feature diffusion",
        LABEL_DIFFUSION: "label diffusion",
        SMOOTHING: "smoothing",
    }

    def plan(self, problem: ProblemSize) -> list[TokenGroup]:
        train, groups = problem.settings.train, []
        if hops := train.diffusion_hops:
            groups.append(_group("diffusion", "diffusion", "features", problem.width, hops))
        if hops := train.label_diffusion_hops:
            groups.append(
                _group(LABEL_DIFFUSION, "label diffusion", "labels", problem.classes, hops)
            )
        return groups

    def stands_alone(self, group: TokenGroup) -> bool:
        return group.signal == "labels"

    def recipe(self, group: TokenGroup, inputs: TokenInputs) -> dict[str, Any]:
        signal = _method(group).digest(group, inputs)
        return {"graph": inputs.view.graph.digest, "paths": group.paths, "own": signal}

    def fill(self, stage: Stage, group: TokenGroup, inputs: TokenInputs, part: TokenPart) -> None:
        if stage.missing_chunks(*part.tables):
            propagation = Propagation.of(stage, (inputs.view.graph,), group.paths, part.examples)
            _method(group).fill(stage, propagation, group, inputs, part)

    def cost(self, group: TokenGroup, problem: ProblemSize) -> Cost:
        return _method(group).cost(group, problem)

    def covered_nodes(self, group: TokenGroup, vocabulary: Vocabulary) -> list[str]:
        return ["the wider neighbourhood"]

    def meanings(self, group: TokenGroup, vocabulary: Vocabulary) -> list[Meaning]:
        if group.signal != "outputs":
            return super().meanings(group, vocabulary)
        text = "the model's predictions for it and nearby nodes"
        return [Meaning(("smoothing", ""), text, _show_agreement)] * group.width


def smoothing_group(outputs: int, hops: int) -> TokenGroup:
    """Describe the token that diffuses a fitted head's outputs. It follows that head's tokens."""
    return _group(SMOOTHING, "smoothed outputs", "outputs", outputs, hops)


def _group(name: str, token: str, signal: str, width: int, hops: int) -> TokenGroup:
    return TokenGroup(
        name=name,
        operator="diffusion",
        signal=signal,
        tokens=(token,),
        width=width,
        counted=signal == "labels",
        paths=repeated_steps(hops, hops),
    )


def _method(group: TokenGroup) -> Any:
    return labels if group.signal == "labels" else dense


def _show_agreement(value: float, typical: float) -> str:
    return "they support this one"
