"""Edge summaries: for each relation, a token of what a node's own edges add up to."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from satg_scale.data.records import Packing
from satg_scale.engine import Budget, Cost, Stage
from satg_scale.graph import Examples, ProblemSize, Relations
from satg_scale.graph.records import Records
from satg_scale.graph.snapshot import RECORD_PASS, RECORD_WORD, records_memory
from satg_scale.graph.summaries import summary, summary_columns
from satg_scale.kernels.half import to_float16
from satg_scale.tokens.family import Inputs, TokenFamily, TokenPart
from satg_scale.tokens.layout import TokenGroup
from satg_scale.tokens.words import Meaning, Words


class EdgeSummaries(TokenFamily):
    name, title = "edge-summaries", "edge summaries"

    def names(self, problem: ProblemSize) -> list[str]:
        return (
            []
            if problem.relations.plain
            else [f"{r} edges".strip() for r in problem.relations.names]
        )

    def width(self, problem: ProblemSize) -> int:
        return len(summary_columns(problem.relations))

    def meanings(self, section: TokenGroup, words: Words) -> list[Meaning]:
        columns = summary_columns(words.relations)
        return [words.of_edges(r, column) for r in range(len(section.tokens)) for column in columns]

    def recipe(self, inputs: Inputs) -> dict[str, Any]:
        assert inputs.dataset.records is not None
        relations = inputs.problem.relations
        return {
            "records": inputs.dataset.records.digest,
            "relations": [relations.names, relations.edge_schema],
            "now": inputs.view.now,
        }

    def fill(self, stage: Stage, inputs: Inputs, part: TokenPart) -> None:
        assert inputs.dataset.records is not None
        task = partial(
            _summaries,
            inputs.dataset.records,
            inputs.problem.relations,
            inputs.view.now,
            part.examples,
        )
        stage.fill(part.planes, task)

    def cost(self, problem: ProblemSize) -> Cost:
        relations, words = problem.relations, Packing.of(problem.relations.edge_schema).words
        passes = len(relations.names) * (2 + len(relations.windows))
        tokens = 4 * problem.example_rows * len(relations.names) * self.width(problem)
        each = (records_memory(problem) + tokens) * problem.engine.together
        work = 2 * problem.edge_rows * (words * RECORD_WORD + passes * RECORD_PASS * problem.share)
        return Cost(
            seconds=problem.seconds(work), least=each, most=each, read=8 * words * problem.edge_rows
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
                parts.append(to_float16(summary(edges, relations, relation, len(within), now)))
        yield list(map(np.vstack, tokens))
