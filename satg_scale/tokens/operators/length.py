"""The token of lengths, which holds the norms of the shell and walk tokens.

A mean of unlike rows is short, so a length says how alike some nodes are, and a walk's says how
their degrees compare. Among a thousand columns no model finds that from a few labels.
"""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from satg_scale.engine import Cost, Stage
from satg_scale.graph import Examples, ProblemSize, Relations
from satg_scale.kernels.half import to_float16, to_float32
from satg_scale.settings import Settings
from satg_scale.tokens.arrays import TokenArrays, TokenPart
from satg_scale.tokens.costs import MOVE_VALUE_NS, READ_BYTE_NS
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.layout import TokenGroup
from satg_scale.tokens.meanings import ROOT, Meaning, Vocabulary, nodes_by_distance
from satg_scale.tokens.operators.base import Operator

_MEASURES = ("strength of the features", "amount of the features", "closeness in the graph")
_FLOOR = 0.01  # With this, an empty shell's length has a logarithm.


class Length(Operator):
    run_stages: ClassVar = {"lengths": "lengths"}  # The number of labels decides if it is made.

    def plan(self, problem: ProblemSize) -> list[TokenGroup]:
        if not problem.settings.train.length_token:
            return []
        width = len(_MEASURES) * sum(_measured(problem.settings, problem.relations).values())
        group = TokenGroup(
            name="lengths", operator="length", signal="tokens", tokens=("lengths",), width=width
        )
        return [group]

    def recipe(self, group: TokenGroup, inputs: TokenInputs) -> dict[str, Any]:
        return {"tokens": [[arrays.source, count] for arrays, count in _sources(inputs)]}

    def fill(self, stage: Stage, group: TokenGroup, inputs: TokenInputs, part: TokenPart) -> None:
        features = inputs.problem.features
        encoding = slice(features, features + inputs.settings.tokens.pe_dim)
        stage.fill_each(part.means, partial(_lengths, _sources(inputs), encoding, part.examples))

    def cost(self, group: TokenGroup, problem: ProblemSize) -> Cost:
        values = problem.padded_examples * problem.width * group.width // len(_MEASURES)
        memory = 12 * problem.example_rows * problem.width * problem.engine.workers_per_machine
        seconds = problem.seconds(values * (2 * READ_BYTE_NS + MOVE_VALUE_NS))
        return Cost(seconds=seconds, min_memory=memory, memory=memory, read=2 * values)

    def meanings(self, group: TokenGroup, vocabulary: Vocabulary) -> list[Meaning]:
        counts = _measured(vocabulary.settings, vocabulary.relations)
        shells = [ROOT, *(nodes_by_distance(str(hop)) for hop in range(1, counts["shells"]))]
        walks = [f"nodes within {hop + 1} hop(s)" for hop in range(counts["walks"])]
        return [
            Meaning(("lengths", nodes), f"{measure} of {nodes}")
            for nodes in shells + walks
            for measure in _MEASURES
        ]


def _measured(settings: Settings, relations: Relations) -> dict[str, int]:
    """Count each group's measured tokens. The global token's length says next to nothing."""
    walks = settings.tokens.walk_hops if relations.plain else 0
    return {"shells": 1 + settings.tokens.hops, "walks": walks}


def _sources(inputs: TokenInputs) -> list[tuple[TokenArrays, int]]:
    counts = _measured(inputs.settings, inputs.problem.relations)
    return [(arrays, counts[arrays.name]) for arrays in inputs.arrays if arrays.name in counts]


def _lengths(
    sources: list[tuple[TokenArrays, int]], encoding: slice, examples: Examples, chunk: int
) -> list[np.ndarray]:
    lengths = []
    for arrays, count in sources:
        for token in map(to_float32, arrays.take(examples.rows(chunk), range(count))):
            features = token[:, : encoding.start]
            lengths.append(np.linalg.norm(features, axis=1))
            lengths.append(np.abs(features).sum(axis=1))
            lengths.append(np.linalg.norm(token[:, encoding], axis=1))
    return [to_float16(np.log(np.column_stack(lengths) + _FLOOR))]
