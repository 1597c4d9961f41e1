"""Edge summaries: for each relation, a token of what a node's own edges add up to."""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from satg_scale.data.edges.records import Packing
from satg_scale.engine import Cost, Stage
from satg_scale.graph import Examples, ProblemSize, Relations
from satg_scale.graph.records import Records
from satg_scale.graph.snapshot import RECORD_PASS, RECORD_WORD, records_memory
from satg_scale.graph.summaries import summary, summary_columns
from satg_scale.kernels.half import to_float16
from satg_scale.tokens.arrays import TokenPart
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.layout import TokenGroup
from satg_scale.tokens.meanings import Meaning, Vocabulary
from satg_scale.tokens.operators.base import Operator


class EdgeSummary(Operator):
    store_stages: ClassVar = {"edge-summaries": "edge summaries"}

    def plan(self, problem: ProblemSize) -> list[TokenGroup]:
        relations = problem.relations
        if relations.plain:
            return []
        group = TokenGroup(
            name="edge-summaries",
            operator="summary",
            signal="edges",
            tokens=tuple(f"{name} edges".strip() for name in relations.names),
            width=len(summary_columns(relations)),
        )
        return [group]

    def recipe(self, group: TokenGroup, inputs: TokenInputs) -> dict[str, Any]:
        assert inputs.dataset.records is not None
        relations = inputs.problem.relations
        return {
            "records": inputs.dataset.records.digest,
            "relations": [relations.names, relations.edge_schema],
            "now": inputs.view.now,
        }

    def fill(self, stage: Stage, group: TokenGroup, inputs: TokenInputs, part: TokenPart) -> None:
        records, relations = inputs.dataset.records, inputs.problem.relations
        assert records is not None
        task = partial(_summaries, records, relations, inputs.view.now, part.examples)
        stage.fill_each(part.means, task)

    def cost(self, group: TokenGroup, problem: ProblemSize) -> Cost:
        words = Packing.of(problem.relations.edge_schema).words
        passes = len(group.tokens) * (2 + len(problem.relations.windows))
        task_memory = records_memory(problem) + 4 * problem.example_rows * group.total_width
        record_nanoseconds = words * RECORD_WORD + passes * RECORD_PASS * problem.example_share
        return Cost(
            seconds=problem.seconds(2 * problem.edge_rows * record_nanoseconds),
            min_memory=task_memory * problem.engine.workers_per_machine,
            memory=task_memory * problem.engine.workers_per_machine,
            read=8 * words * problem.edge_rows,
        )

    def meanings(self, group: TokenGroup, vocabulary: Vocabulary) -> list[Meaning]:
        return [
            vocabulary.edge_column(relation, column)
            for relation in range(len(group.tokens))
            for column in summary_columns(vocabulary.relations)
        ]


def _summaries(
    records: Records, relations: Relations, now: float, examples: Examples, chunk: int
) -> list[np.ndarray]:
    tokens: list[list[np.ndarray]] = [[] for _name in relations.names]
    for node_chunk, nodes in records.keys.by_chunk(examples.rows(chunk)):
        edges = records.read_some(node_chunk, nodes)
        for relation, parts in enumerate(tokens):
            parts.append(to_float16(summary(edges, relations, relation, len(nodes), now)))
    return list(map(np.vstack, tokens))
