"""Edge summaries: for each relation, a token of what a node's own edges add up to."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import Budget, Cost, Stage
from satg_scale.graph import Examples, Relations, Workload
from satg_scale.graph.records import Records
from satg_scale.graph.snapshot import RECORD_PASS, RECORD_WORD, records_memory
from satg_scale.graph.summaries import summary, summary_columns
from satg_scale.kernels.half import to_half
from satg_scale.sources.records import Packing
from satg_scale.tokens.family import Inputs, TokenFamily, TokenPart
from satg_scale.tokens.layout import Section
from satg_scale.tokens.words import Meaning, Words


class EdgeSummaries(TokenFamily):
    name, title = "edge-summaries", "edge summaries"

    def names(self, load: Workload) -> list[str]:
        return [] if load.relations.plain else [f"{r} edges".strip() for r in load.relations.names]

    def width(self, load: Workload) -> int:
        return len(summary_columns(load.relations))

    def meanings(self, section: Section, words: Words) -> list[Meaning]:
        columns = summary_columns(words.relations)
        return [words.of_edges(r, column) for r in range(len(section.tokens)) for column in columns]

    def recipe(self, inputs: Inputs) -> dict[str, Any]:
        assert inputs.dataset.records is not None
        relations = inputs.load.relations
        return {
            "records": inputs.dataset.records.digest,
            "relations": [relations.names, relations.scheme],
            "now": inputs.snapshot.now,
        }

    def fill(self, stage: Stage, inputs: Inputs, part: TokenPart) -> None:
        assert inputs.dataset.records is not None
        task = partial(
            _summaries,
            inputs.dataset.records,
            inputs.load.relations,
            inputs.snapshot.now,
            part.examples,
        )
        stage.fill(part.planes, task)

    def cost(self, load: Workload) -> Cost:
        relations, words = load.relations, Packing.of(load.relations.scheme).words
        passes = len(relations.names) * (2 + len(relations.windows))
        tokens = 4 * load.example_rows * len(relations.names) * self.width(load)
        each = (records_memory(load) + tokens) * load.engine.together
        work = 2 * load.edge_rows * (words * RECORD_WORD + passes * RECORD_PASS * load.share)
        return Cost(
            seconds=load.seconds(work), least=each, most=each, read=8 * words * load.edge_rows
        )


def _summaries(
    records: Records,
    relations: Relations,
    now: float,
    examples: Examples,
    chunks: Sequence[int],
    _: Budget,
) -> Iterator[list[np.ndarray]]:
    for chunk in chunks:
        tokens: list[list[np.ndarray]] = [[] for _name in relations.names]
        for part, within in records.keys.by_chunk(examples.rows(chunk)):
            edges = records.read_some(part, within)
            for relation, parts in enumerate(tokens):
                parts.append(to_half(summary(edges, relations, relation, len(within), now)))
        yield list(map(np.vstack, tokens))
