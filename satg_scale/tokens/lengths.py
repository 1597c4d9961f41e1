"""The token of lengths: how long each shell and walk token is.

A mean of unlike rows is short, so a length says how alike some nodes are, and a walk's says how
their degrees compare. Among a thousand columns no model finds that from a few labels.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import Budget, Cost, Stage
from satg_scale.graph import Examples, Workload
from satg_scale.kernels.half import to_half, to_single
from satg_scale.settings import Settings
from satg_scale.tokens.family import Inputs, TokenArrays, TokenFamily, TokenPart
from satg_scale.tokens.hop import MOVE_VALUE, READ_BYTE
from satg_scale.tokens.layout import Section
from satg_scale.tokens.words import OWN, Meaning, Words, by_distance

_MEASURES = ("strength of the features", "amount of the features", "closeness in the graph")
_FLOOR = 0.01  # so that an empty shell has a logarithm


class Lengths(TokenFamily):
    name, title = "lengths", "lengths"

    @property
    def of_run(self) -> bool:
        return True  # the number of labels decides whether it is made

    def names(self, load: Workload) -> list[str]:
        return ["lengths"] * load.settings.train.length_token

    def width(self, load: Workload) -> int:
        return len(_MEASURES) * sum(_measured(load.settings, load.relations.plain).values())

    def meanings(self, section: Section, words: Words) -> list[Meaning]:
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
        load = inputs.load
        encodings = slice(load.features, load.features + load.settings.tokens.pe_dim)
        stage.fill(part.planes, partial(_token, _read(inputs), encodings, part.examples))

    def cost(self, load: Workload) -> Cost:
        values = load.padded * load.width * self.width(load) // len(_MEASURES)
        each = 12 * load.example_rows * load.width * load.engine.together
        seconds = load.seconds(values * (2 * READ_BYTE + MOVE_VALUE))
        return Cost(seconds=seconds, least=each, most=each, read=2 * values)


def _measured(settings: Settings, plain: bool) -> dict[str, int]:
    """How many tokens of each family. The global token's length says next to nothing."""
    return {"shells": 1 + settings.tokens.hops, "walks": settings.tokens.walk_hops * plain}


def _read(inputs: Inputs) -> list[tuple[TokenArrays, int]]:
    counts = _measured(inputs.settings, inputs.load.relations.plain)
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
            for values in map(to_single, tokens.take(examples.rows(chunk), range(count))):
                features, places = values[:, : encodings.start], values[:, encodings]
                lengths += [np.linalg.norm(features, axis=1), np.abs(features).sum(axis=1)]
                lengths.append(np.linalg.norm(places, axis=1))
        yield [to_half(np.log(np.column_stack(lengths) + _FLOOR))]
