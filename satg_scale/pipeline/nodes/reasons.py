"""Each example's strongest reasons, in the user's own names."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
from scipy import sparse

from satg_scale.engine import Workspace
from satg_scale.models.values import as_values, value_columns
from satg_scale.pipeline.model import Model
from satg_scale.store.parquet import ParquetColumn
from satg_scale.tokens import OPERATORS
from satg_scale.tokens.meanings import Meaning
from satg_scale.tokens.sequences import NodeSequences

_BATCH_VALUES, _BATCH_ROWS = 2**20, 512


@dataclass(frozen=True)
class Reasoner:
    """Adds up the evidence for a prediction by topic, and words each topic's strongest value."""

    model: Model

    @cached_property
    def meanings(self) -> list[Meaning]:
        """Describe each value that the head's evidence is about."""
        vocabulary = self.model.vocabulary
        return [
            meaning
            for group in self.model.all_groups
            for meaning in OPERATORS[group.operator].meanings(group, vocabulary)
        ]

    def values(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' values and the typical ones, with counts as plain numbers."""
        head = self.model.head
        values = np.vstack([as_values(rows, head.layout), head.typical])
        counts = value_columns(head.layout) < 0
        values[:, counts] = np.expm1(values[:, counts])
        return values[:-1], values[-1]

    def reasons(self, rows: np.ndarray, count: int) -> Iterator[list[tuple[str, float]]]:
        """Yield for each row up to `count` reasons for its prediction, with their strengths."""
        numbers: dict[tuple[str, str], int] = {}
        topics = [numbers.setdefault(meaning.topic, len(numbers)) for meaning in self.meanings]
        by_topic = sparse.csr_array((np.ones(len(topics)), (topics, range(len(topics)))))
        members = np.split(by_topic.indices, by_topic.indptr[1:-1])
        step = min(max(_BATCH_VALUES // len(topics), 1), _BATCH_ROWS)
        for batch in np.split(rows, range(step, len(rows), step)):
            (values, typical), evidence = self.values(batch), self.model.head.evidence(batch)
            for row, shares, totals in zip(
                values, evidence, (by_topic @ evidence.T).T, strict=True
            ):
                reasons = []
                for topic in np.argsort(-totals, kind="stable")[:count]:
                    if totals[topic] > 0:
                        lead = members[topic][shares[members[topic]].argmax()]
                        text = self.meanings[lead].describe(float(row[lead]), typical[lead])
                        reasons.append((text, float(totals[topic])))
                yield reasons


def store_reasons(
    workspace: Workspace, reasoner: Reasoner, sequences: NodeSequences, count: int
) -> ParquetColumn:
    """Store a list of up to `count` texts for each example."""
    recipe = [sequences.digest, reasoner.model.head.digest, count]
    with workspace.stage("scratch/reasons", "reasons", recipe=recipe) as stage:
        stored = ParquetColumn(stage.folder, "texts", "reasons", sequences.examples.like)
        stage.fill_each([stored], partial(_texts, reasoner, sequences, count), per_worker=4)
    return stored


def _texts(reasoner: Reasoner, sequences: NodeSequences, count: int, chunk: int) -> list[pa.Array]:
    by_row = reasoner.reasons(sequences.read(chunk), count)
    texts = [[text for text, _strength in reasons] for reasons in by_row]
    return [pa.array(texts, pa.list_(pa.string()))]
