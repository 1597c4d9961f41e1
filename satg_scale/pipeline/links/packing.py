"""Drawing pairs from each fold's view, and packing their rows into shuffled arrays to stream."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from satg_scale.data.readers.ogbl import LinkTestSet
from satg_scale.engine import Budget, Stage, Workspace
from satg_scale.errors import InputError
from satg_scale.graph.candidates import CandidateWalker
from satg_scale.graph.holdout import TRAINING_LINKS
from satg_scale.graph.link_samples import LinkTrainingSet, draw_training_set
from satg_scale.models.pack import packed_array
from satg_scale.store import Table, files
from satg_scale.tasks import Link
from satg_scale.tokens.pairs import PairSequences

# A task's rows take one part of its memory, and the lists that it follows another.
MEMORY_PARTS = 3
_VALIDATION_LINKS = 10_000  # The epoch is chosen on at most so many.


def in_groups(chunks: Sequence[int], chunk_bytes: int, budget: Budget) -> Iterator[Sequence[int]]:
    """Yield as many chunks at a time as can share one pass over the graph."""
    size = max(budget.memory // MEMORY_PARTS // chunk_bytes, 1)
    return (chunks[start : start + size] for start in range(0, len(chunks), size))


def pack_pairs(
    workspace: Workspace, folds: list[PairSequences], valid: PairSequences, seed: int
) -> tuple[Table, Table, dict[str, Any]]:
    """Return the training and validation rows, with the number of `links` and their `prior`."""
    views = [*folds, valid]
    recipe = [[sequences.digest for sequences in views], repr(valid.links), seed]
    with workspace.stage("scratch/rows", "training rows", recipe=recipe) as stage:
        if not stage.complete:
            stage.begin()
            stage.steps = 2
            *drawn, drawn_valid = _draw(workspace, views, seed)
            stage.facts.update(_count_links(drawn))
            splits = {"train": (folds, drawn), "valid": ([valid], [drawn_valid])}
            for name, (sequences, pairs) in splits.items():
                _ShuffledPairs(sequences, pairs, seed).store(stage, name)
    return Table.open(stage.folder, "train"), Table.open(stage.folder, "valid"), stage.facts


def pack_test_set(
    workspace: Workspace, name: str, sequences: PairSequences, given: LinkTestSet, seed: int
) -> Table:
    pairs = np.vstack([given.links, given.negatives]).astype(np.int32)
    recipe = [sequences.digest, files.checksum(pairs.data), seed]
    with workspace.stage(f"scratch/rows-{name}", f"{name} rows", recipe=recipe) as stage:
        targets = np.zeros((len(pairs), 2), np.float32)
        targets[: len(given.links), 0] = 1
        shuffled = _ShuffledPairs([sequences], [LinkTrainingSet(pairs, targets, 0.0)], seed)
        return shuffled.store(stage, name)


def packed_pairs(rows: Table) -> Table:
    """Return the source and the target of each packed row."""
    return Table.open(rows.folder, f"{rows.name}-pairs")


def _draw(workspace: Workspace, views: list[PairSequences], seed: int) -> list[LinkTrainingSet]:
    folds, memory = len(views) - 1, workspace.engine.budget.memory // MEMORY_PARTS
    counts = [TRAINING_LINKS // folds] * folds + [_VALIDATION_LINKS]
    calls = [
        partial(draw_training_set, sequences.view, sequences.links, count, [seed, number], memory)
        for number, (sequences, count) in enumerate(zip(views, counts, strict=True))
    ]
    return workspace.engine.map(calls)


def _count_links(drawn: list[LinkTrainingSet]) -> dict[str, Any]:
    links = [int(fold.targets[:, 0].sum()) for fold in drawn]
    if not 0 < sum(links) < sum(len(fold.pairs) for fold in drawn):
        raise InputError(
            "There is nothing to learn from: training needs some links, and some pairs that no "
            "edge joins. Give more edges, or more of them to training with --split."
        )
    prior = np.average([fold.prior for fold in drawn], weights=links)
    return {"links": sum(links), "prior": float(prior)}


class _ShuffledPairs:
    """The pairs of several views, in one random order."""

    def __init__(self, views: list[PairSequences], drawn: list[LinkTrainingSet], seed: int) -> None:
        view_numbers = np.repeat(np.arange(len(drawn)), [len(fold.pairs) for fold in drawn])
        order = np.random.default_rng(seed).permutation(len(view_numbers))
        self.views, self.view_numbers = views, view_numbers[order].astype(np.int8)
        self.pairs = np.vstack([fold.pairs for fold in drawn])[order]
        self.targets = np.vstack([fold.targets for fold in drawn])[order]

    def store(self, stage: Stage, name: str) -> Table:
        row_bytes = self.views[0].layout.row_bytes + Link.target.itemsize
        table = packed_array(stage, name, len(self.pairs), row_bytes)
        if table.rows:
            stage.put(stage.array(f"{name}-pairs", table.rows, table.rows, np.int32, 2), self.pairs)
            stage.fill([table], partial(self._rows, table), per_worker=1)
        return table

    def _rows(self, table: Table, chunks: Sequence[int], budget: Budget) -> Iterator[list[Any]]:
        target_bytes = Link.target.itemsize
        for group in in_groups(chunks, table.chunk_rows * self.views[0].pair_bytes, budget):
            places = np.concatenate([np.r_[table.span(chunk)] for chunk in group])
            rows = np.empty((len(places), table.width), np.uint8)
            rows[:, -target_bytes:] = self.targets[places].view(np.uint8)
            for number, sequences in enumerate(self.views):
                here = self.view_numbers[places] == number
                walker = CandidateWalker.of(sequences.view, budget.memory // MEMORY_PARTS)
                rows[here, :-target_bytes] = sequences.rows(self.pairs[places[here]], walker)[0]
            for start in range(0, len(rows), table.chunk_rows):
                yield [rows[start : start + table.chunk_rows]]
