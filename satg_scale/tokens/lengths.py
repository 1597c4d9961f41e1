"""The token of lengths: how long each shell and walk token is.

A mean of unlike rows is short, so a length says how alike some nodes are, and a walk's says how
their degrees compare. Among a thousand columns no model finds that from a few labels.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import Budget, Cost, Stage
from satg_scale.graph import Examples, ProblemSize
from satg_scale.kernels.half import to_float16, to_float32
from satg_scale.settings import Settings
from satg_scale.tokens.family import Inputs, TokenArrays, TokenFamily, TokenPart
from satg_scale.tokens.hop import MOVE_VALUE, READ_BYTE
from satg_scale.tokens.layout import TokenGroup
from satg_scale.tokens.words import OWN, Meaning, Words, by_distance

_MEASURES = ("strength of the features", "amount of the features", "closeness in the graph")
_FLOOR = 0.01  # so that an empty shell has a logarithm


class Lengths(TokenFamily):
    name, title = "lengths", "lengths"

    @property
    def of_run(self) -> bool:
        return True  # the number of labels decides whether it is made

    def names(self, problem: ProblemSize) -> list[str]:
        return ["lengths"] * problem.settings.train.length_token

    def width(self, problem: ProblemSize) -> int:
        return len(_MEASURES) * sum(_measured(problem.settings, problem.relations.plain).values())

    def meanings(self, section: TokenGroup, words: Words) -> list[Meaning]:
        counts = _measured(words.settings, words.relations.plain)
        shells = [OWN, *(by_distance(str(hop)) for hop in range(1, counts["shells"]))]
        walks = [f"nodes within {hop + 1} hop(s)" for hop in range(counts["walks"])]
        return [
            Meaning(("lengths", whom), f"{measure} of {whom}")
            for whom in shells + walks
            for measure in _MEASURES
        ]

    def recipe(self, inputs: Inputs) -> dict[str, Any]:
        return {"tokens": [[each.parts[0].digest, count] for each, count in _read(inputs)]}

    def fill(self, stage: Stage, inputs: Inputs, part: TokenPart) -> None:
        problem = inputs.problem
        encodings = slice(problem.features, problem.features + problem.settings.tokens.pe_dim)
        stage.fill(part.planes, partial(_token, _read(inputs), encodings, part.examples))

    def cost(self, problem: ProblemSize) -> Cost:
        values = problem.padded * problem.width * self.width(problem) // len(_MEASURES)
        each = 12 * problem.example_rows * problem.width * problem.engine.together
        seconds = problem.seconds(values * (2 * READ_BYTE + MOVE_VALUE))
        return Cost(seconds=seconds, least=each, most=each, read=2 * values)


def _measured(settings: Settings, plain: bool) -> dict[str, int]:
    """How many tokens of each family. The global token's length says next to nothing."""
    return {"shells": 1 + settings.tokens.hops, "walks": settings.tokens.walk_hops * plain}


def _read(inputs: Inputs) -> list[tuple[TokenArrays, int]]:
    counts = _measured(inputs.settings, inputs.problem.relations.plain)
    return [(each, counts[each.name]) for each in inputs.arrays if each.name in counts]


def _token(
    read: list[tuple[TokenArrays, int]],
    encodings: slice,
    examples: Examples,
    chunks: Sequence[int],
    _: Budget,
) -> Iterator[list[np.ndarray]]:
    for chunk in chunks:
        lengths = []
        for tokens, count in read:
            for values in map(to_float32, tokens.take(examples.rows(chunk), range(count))):
                features, places = values[:, : encodings.start], values[:, encodings]
                lengths += [np.linalg.norm(features, axis=1), np.abs(features).sum(axis=1)]
                lengths.append(np.linalg.norm(places, axis=1))
        yield [to_float16(np.log(np.column_stack(lengths) + _FLOOR))]
