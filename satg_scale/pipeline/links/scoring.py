"""The stages that score given pairs, and that rank each source's candidates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from satg_scale.engine import Budget, Stage, Workspace
from satg_scale.graph.candidates import SOURCE_BYTES, CandidateWalker, candidate_count
from satg_scale.models.transformer.head import Transformer, batch_rows
from satg_scale.models.transformer.network import autocast
from satg_scale.models.trees import Trees
from satg_scale.pipeline.links.packing import SHARE, in_groups
from satg_scale.store import Table, files
from satg_scale.tokens.pairs import BASELINES, PairTokens

_CHUNK_PAIRS = 2**15


class Ranked(NamedTuple):
    sources: Table
    targets: Table  # the best of each ranking in turn; -1 where a source has too few candidates
    lifts: Table  # of the model's


@dataclass(frozen=True)
class Scorer:
    head: Transformer
    tokens: PairTokens
    precision: str
    trees: Trees | None = None

    @property
    def rankings(self) -> int:
        """The model's, then any trees', then those of the BASELINES."""
        return 1 + bool(self.trees) + len(BASELINES)

    def pairs(self, workspace: Workspace, name: str, pairs: np.ndarray) -> np.ndarray:
        """A row for each pair: its lift, and then its score in each other ranking."""
        with self._stage(workspace, name, pairs) as stage:
            size = min(_CHUNK_PAIRS, len(pairs))
            stage.put(listed := stage.array("pairs", len(pairs), size, np.int32, 2), pairs)
            scores = stage.table("scores", listed, np.float32, self.rankings)
            task = partial(self._pairs, listed, stage.engine.device)
            stage.fill([scores], task, per_worker=1, uses_model=True)
        return scores.load()

    def recommend(
        self, workspace: Workspace, name: str, sources: np.ndarray, top: int, rankings: int = 1
    ) -> Ranked:
        """The best new targets of some ascending sources."""
        with self._stage(workspace, name, sources, top, rankings) as stage:
            size = min(_CHUNK_PAIRS // candidate_count(top), len(sources))
            stage.put(listed := stage.array("sources", len(sources), size, np.int32), sources)
            targets = stage.table("targets", listed, np.int32, rankings * top)
            ranked = Ranked(listed, targets, stage.table("lifts", listed, np.float32, top))
            task = partial(self._recommend, ranked, stage.engine.device)
            stage.fill(ranked[1:], task, uses_model=True)
        return ranked

    def lifts(self, rows: np.ndarray, device: str, budget: Budget) -> np.ndarray:
        model, batch = self.head.module(device), batch_rows(self.head.architecture, device, budget)
        outputs = [np.empty((0, 1), np.float32)]
        with torch.inference_mode(), autocast(torch.device(device), self.precision):
            for start in range(0, len(rows), batch):
                some = torch.from_numpy(rows[start : start + batch]).to(device)
                outputs.append(model(some).logits.cpu().numpy())
        return self.head.task.scores(np.concatenate(outputs))

    def _stage(self, workspace: Workspace, name: str, given: np.ndarray, *more: int) -> Stage:
        model = [files.checksum(self.head.weights), self.precision, repr(self.tokens.links)]
        model += [files.checksum(self.trees.text)] if self.trees else []
        asked = [files.checksum(given.astype(np.int32).tobytes()), *more]
        title, recipe = name.replace("-", " "), [self.tokens.digest, model, asked]
        return workspace.stage(f"scratch/link-{name}", title, recipe=recipe)

    def _scores(
        self, parts: list[np.ndarray], walker: CandidateWalker, device: str, budget: Budget
    ) -> Iterator[np.ndarray]:
        """Each part is scored by itself, so that the size of a group changes no bit."""
        rows, baselines = self.tokens.rows(np.vstack(parts), walker)
        ends = np.cumsum([len(part) for part in parts])[:-1]
        for some, others in zip(np.split(rows, ends), np.split(baselines, ends), strict=True):
            boosted = [self.trees.outputs(some)] if self.trees else []
            yield np.column_stack([self.lifts(some, device, budget), *boosted, others])

    def _pairs(
        self, listed: Table, device: str, chunks: Sequence[int], budget: Budget
    ) -> Iterator[list[Any]]:
        walker = CandidateWalker(self.tokens.view.graph, budget.memory // SHARE)
        for group in in_groups(chunks, listed.chunk_rows * self.tokens.pair_bytes, budget):
            parts = [listed.read(chunk) for chunk in group]
            yield from ([scores] for scores in self._scores(parts, walker, device, budget))

    def _recommend(
        self, ranked: Ranked, device: str, chunks: Sequence[int], budget: Budget
    ) -> Iterator[list[Any]]:
        walker, top = (
            CandidateWalker(self.tokens.view.graph, budget.memory // SHARE),
            ranked.lifts.width,
        )
        each = SOURCE_BYTES + candidate_count(top) * (self.tokens.layout.row_bytes + 100)
        for group in in_groups(chunks, ranked.sources.chunk_rows * each, budget):
            sources = [ranked.sources.read(chunk) for chunk in group]
            found = walker.candidates(np.concatenate(sources), self.tokens.links.targets, top)
            parts = np.split(found, np.searchsorted(found[:, 0], [some[0] for some in sources[1:]]))
            scored = self._scores(parts, walker, device, budget)
            for some, pairs, scores in zip(sources, parts, scored, strict=True):
                yield _best(some, pairs, scores, ranked.targets.width // top, top)


def ranks_within(sources: np.ndarray, *scores: np.ndarray) -> np.ndarray:
    """Each pair's place from 0 among those of its source. Later scores break ties."""
    order = np.lexsort([*(-each for each in reversed(scores)), sources])
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order)) - np.searchsorted(sources[order], sources[order])
    return ranks


def _best(
    sources: np.ndarray, pairs: np.ndarray, scores: np.ndarray, rankings: int, top: int
) -> list[np.ndarray]:
    """Popularity breaks ties."""
    targets = np.full((len(sources), rankings, top), -1, np.int32)
    lifts, rows = np.zeros((len(sources), top), np.float32), np.searchsorted(sources, pairs[:, 0])
    for ranking in range(rankings):
        kept = (ranks := ranks_within(rows, scores[:, ranking], scores[:, -1])) < top
        targets[rows[kept], ranking, ranks[kept]] = pairs[kept, 1]
        if not ranking:
            lifts[rows[kept], ranks[kept]] = scores[kept, 0]
    return [targets.reshape(len(sources), -1), lifts]
