"""Each example's strongest reasons, in the user's own names."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from satg_scale.engine import Budget, Workspace
from satg_scale.graph import Relations
from satg_scale.models.reader import Reader
from satg_scale.models.values import as_parts, values_of
from satg_scale.pipeline.model_folder import Recipe
from satg_scale.settings import Settings
from satg_scale.store import Checksums, Folder
from satg_scale.tokens import FAMILIES
from satg_scale.tokens.sequences import Sequences
from satg_scale.tokens.words import Meaning, Words

_BATCH_VALUES = 2**20


@dataclass(frozen=True)
class Reasoner:
    head: Reader
    recipe: Recipe

    @cached_property
    def meanings(self) -> list[Meaning]:
        recipe, task = self.recipe, self.head.task
        settings = Settings.of(**recipe.settings)
        relations = Relations(recipe.edge_schema, settings.tokens.directed, recipe.labelled_type)
        words = Words(
            recipe.features, task.label_columns, task.name != "regress", relations, settings
        )
        groups = self.head.layout.groups
        return [each for s in groups for each in FAMILIES[s.name].meanings(s, words)]

    def reasons(self, rows: np.ndarray, count: int) -> Iterator[list[tuple[str, float]]]:
        """For each row, up to `count` reasons for its prediction, and their strengths."""
        head, layout, meanings = self.head, self.head.layout, self.meanings
        names: dict[tuple[str, str], int] = {}
        topics = np.array([names.setdefault(each.topic, len(names)) for each in meanings])
        members = [np.flatnonzero(topics == topic) for topic in range(len(names))]
        step = min(max(_BATCH_VALUES // len(topics), 1), 512)

        def plain(values: torch.Tensor) -> np.ndarray:
            return torch.cat(
                [each for part in as_parts(values, layout) for each in part], 1
            ).numpy()

        usual = plain(head.usual[None])[0]
        for start in range(0, len(rows), step):
            values = values_of(rows[start : start + step], layout)
            shares = head.shares(values)
            totals = torch.zeros(len(values), len(names)).index_add_(
                1, torch.tensor(topics), shares
            )
            for row, share, total in zip(
                plain(values), shares.numpy(), totals.numpy(), strict=True
            ):
                strongest = [t for t in np.argsort(-total, kind="stable")[:count] if total[t] > 0]
                leads = [members[t][share[members[t]].argmax()] for t in strongest]
                yield [
                    (meanings[lead].say(float(row[lead]), usual[lead]), float(total[topic]))
                    for lead, topic in zip(leads, strongest, strict=True)
                ]


@dataclass(frozen=True)
class StoredReasons:
    """A list of texts for each example, as Parquet, a file a chunk."""

    folder: Folder
    chunks: range

    def names(self, chunk: int) -> list[str]:
        return [f"texts/{chunk}.parquet"]

    def write(self, chunk: int, texts: list[list[str]]) -> Checksums:
        pq.write_table(
            pa.table({"reasons": pa.array(texts, pa.list_(pa.string()))}), file := io.BytesIO()
        )
        return self.folder.write(self.names(chunk)[0], file.getvalue())

    def read(self, chunk: int) -> pa.Array:
        data = pa.BufferReader(self.folder.read(self.names(chunk)[0]))
        return pq.ParquetFile(data).read()["reasons"].combine_chunks()


def find_reasons(
    workspace: Workspace, reasoner: Reasoner, sequences: Sequences, count: int
) -> StoredReasons | None:
    if not count:
        return None
    model = reasoner.head.digest
    with workspace.stage(
        "scratch/reasons", "reasons", tokens=sequences.digest, model=model, count=count
    ) as stage:
        stored = StoredReasons(stage.folder, sequences.examples.like.chunks)
        stage.fill([stored], partial(_texts, reasoner, sequences, count), per_worker=4)
    return stored


def _texts(
    reasoner: Reasoner, sequences: Sequences, count: int, chunks: Sequence[int], _: Budget
) -> Iterator[list[list[list[str]]]]:
    for chunk in chunks:
        yield [
            [
                [text for text, _strength in each]
                for each in reasoner.reasons(sequences.read(chunk), count)
            ]
        ]
