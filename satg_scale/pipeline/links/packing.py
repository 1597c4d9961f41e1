"""Draw pairs from each fold's view, and pack their rows into shuffled arrays to stream."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import Budget, Workspace
from satg_scale.errors import InputError
from satg_scale.graph.candidates import CandidateWalker
from satg_scale.graph.holdout import TRAINING_LINKS
from satg_scale.graph.link_samples import LinkTrainingSet, draw_training_set
from satg_scale.models.pack import CHUNK_BYTES
from satg_scale.store import Table
from satg_scale.tasks.link import Link
from satg_scale.tokens.pairs import PairTokens

SHARE = 3  # a task's rows take one such part of its memory, and the lists that it follows another
_VALIDATING_LINKS = 10_000  # at most, in choosing the epoch


def in_groups(chunks: Sequence[int], each: int, budget: Budget) -> Iterator[Sequence[int]]:
    """As many chunks of `each` bytes as may share one pass over the graph."""
    size = max(budget.memory // SHARE // each, 1)
    return (chunks[start : start + size] for start in range(0, len(chunks), size))


def pack(
    workspace: Workspace, folds: list[PairTokens], valid: PairTokens, seed: int
) -> tuple[tuple[Table, Table], dict[str, Any]]:
    """The training and the validation rows; and the number of links drawn, and their prior."""
    views = [*folds, valid]
    recipe = [[each.digest for each in views], repr(valid.links), seed, CHUNK_BYTES]
    with workspace.stage("scratch/rows", "training rows", recipe=recipe) as stage:
        if not stage.complete:
            stage.begin()
            stage.steps, memory = 2, workspace.engine.budget.memory // SHARE
            counts = [TRAINING_LINKS // len(folds)] * len(folds) + [_VALIDATING_LINKS]
            lessons = workspace.engine.map(
                [
                    partial(draw_training_set, each.view, each.links, count, [seed, number], memory)
                    for number, (each, count) in enumerate(zip(views, counts, strict=True))
                ]
            )
            stage.facts.update(_tally(lessons[:-1]))
            row_bytes = valid.layout.row_bytes + Link.target.itemsize
            for name, part in (("train", slice(-1)), ("valid", slice(-1, None))):
                shuffled = _Shuffled(views[part], lessons[part], seed)
                chunk_rows = max(min(CHUNK_BYTES // row_bytes, len(shuffled.pairs)), 1)
                table = stage.array(name, len(shuffled.pairs), chunk_rows, np.uint8, row_bytes)
                if table.rows:
                    stage.fill([table], partial(shuffled.rows, table), per_worker=1)
    return (Table.open(stage.folder, "train"), Table.open(stage.folder, "valid")), stage.facts


def _tally(lessons: list[LinkTrainingSet]) -> dict[str, Any]:
    links = [int(each.targets[:, 0].sum()) for each in lessons]
    if not 0 < sum(links) < sum(len(each.pairs) for each in lessons):
        raise InputError(
            "There is nothing to learn from: training needs some links, and some pairs that no "
            "edge joins. Give more edges, or more of them to training with --split."
        )
    prior = np.average([each.prior for each in lessons], weights=links)
    return {"links": sum(links), "prior": float(prior)}


class _Shuffled:
    """The pairs of several views, in one random order."""

    def __init__(self, views: list[PairTokens], lessons: list[LinkTrainingSet], seed: int) -> None:
        origins = np.repeat(np.arange(len(lessons)), [len(each.pairs) for each in lessons])
        order = np.random.default_rng(seed).permutation(len(origins))
        self.views, self.origins = views, origins[order].astype(np.int8)
        self.pairs = np.vstack([each.pairs for each in lessons])[order]
        self.targets = np.vstack([each.targets for each in lessons])[order]

    def rows(self, table: Table, chunks: Sequence[int], budget: Budget) -> Iterator[list[Any]]:
        for group in in_groups(chunks, table.chunk_rows * self.views[0].pair_bytes, budget):
            places = np.concatenate([np.r_[table.span(chunk)] for chunk in group])
            rows, size = np.empty((len(places), table.width), np.uint8), Link.target.itemsize
            rows[:, -size:] = self.targets[places].view(np.uint8)
            for number, tokens in enumerate(self.views):
                here = self.origins[places] == number
                walker = CandidateWalker(tokens.view.graph, budget.memory // SHARE)
                rows[here, :-size] = tokens.rows(self.pairs[places[here]], walker)[0]
            for start in range(0, len(rows), table.chunk_rows):
                yield [rows[start : start + table.chunk_rows]]
