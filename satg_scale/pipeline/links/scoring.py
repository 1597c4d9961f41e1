"""The stages that score given pairs, and that rank each source's candidates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from satg_scale.engine import Budget, Stage, Workspace
from satg_scale.graph.candidates import SOURCE_BYTES, CandidateWalker, candidate_count
from satg_scale.graph.links import Links
from satg_scale.graph.other_edges import candidates_in, is_linked
from satg_scale.models import Head, PredictOptions
from satg_scale.pipeline.links.packing import MEMORY_PARTS, in_groups
from satg_scale.pipeline.prepared import Prepared
from satg_scale.store import Table, files
from satg_scale.tokens import TokenInputs
from satg_scale.tokens.pairs import PairSequences

CHUNK_PAIRS = 2**15


class Recommendations(NamedTuple):
    sources: Table
    targets: Table  # It has each ranking's best in turn, and -1 where the candidates run out.
    lifts: Table  # They are those of the model's ranking.


def pair_sequences(inputs: TokenInputs) -> PairSequences:
    links = Links.of(inputs.dataset.metadata, inputs.settings)
    return PairSequences(links, inputs.view, inputs.components, inputs.arrays)


@dataclass(frozen=True)
class PairScorer:
    """Scores pairs, and ranks each source's candidates.

    Its *rankings* are by the model, then by any trees, then by the sequences' baselines.
    """

    head: Head
    sequences: PairSequences
    precision: str
    trees: Head | None = None
    repeat_lift: float = 0.0  # The heads add this for a listed pair that is linked already.

    @classmethod
    def of(cls, head: Head, prepared: Prepared) -> "PairScorer":
        return cls(head, pair_sequences(prepared.first_inputs), prepared.settings.train.precision)

    @property
    def rankings(self) -> int:
        return (2 if self.trees else 1) + len(self.sequences.baselines)

    def score_pairs(self, workspace: Workspace, name: str, pairs: np.ndarray) -> np.ndarray:
        """Return each pair's score in each ranking."""
        with self._stage(workspace, name, pairs) as stage:
            listed = stage.array("pairs", len(pairs), min(CHUNK_PAIRS, len(pairs)), np.int32, 2)
            stage.put(listed, pairs)
            scores = stage.table("scores", listed, np.float32, self.rankings)
            task = partial(self._score_chunks, listed, stage.engine.device)
            stage.fill([scores], task, per_worker=1, uses_model=True)
        found = scores.load()
        if self.repeat_lift:
            heads = self.rankings - len(self.sequences.baselines)
            found[is_linked(pairs, self.sequences.view), :heads] += self.repeat_lift
        return found

    def recommend(
        self, workspace: Workspace, name: str, sources: np.ndarray, top: int, rankings: int = 1
    ) -> Recommendations:
        """Find the best new targets of some ascending sources, in the first `rankings`."""
        with self._stage(workspace, name, sources, top, rankings) as stage:
            chunk_rows = min(CHUNK_PAIRS // candidate_count(top), len(sources))
            listed = stage.array("sources", len(sources), chunk_rows, np.int32)
            stage.put(listed, sources)
            targets = stage.table("targets", listed, np.int32, rankings * top)
            best = Recommendations(listed, targets, stage.table("lifts", listed, np.float32, top))
            task = partial(self._recommend_chunks, best, stage.engine.device)
            stage.fill([best.targets, best.lifts], task, uses_model=True)
        return best

    def lifts(self, rows: np.ndarray, device: str = "cpu", gpu_bytes: int = 0) -> np.ndarray:
        options = PredictOptions(device, self.precision, gpu_bytes=gpu_bytes)
        return self.head.task.scores(self.head.predict(rows, options).outputs)

    def _stage(self, workspace: Workspace, name: str, given: np.ndarray, *sizes: int) -> Stage:
        heads = [self.head.digest, self.trees and self.trees.digest, self.precision]
        asked = [files.checksum(given.astype(np.int32).tobytes()), *sizes]
        recipe = [self.sequences.digest, repr(self.sequences.links), heads, asked]
        return workspace.stage(f"scratch/link-{name}", name.replace("-", " "), recipe=recipe)

    def _scores(
        self, parts: list[np.ndarray], walker: CandidateWalker, device: str, budget: Budget
    ) -> Iterator[np.ndarray]:
        """Each part is scored by itself, so that the size of a group changes no bit."""
        all_rows, all_baselines = self.sequences.rows(np.vstack(parts), walker)
        ends = np.cumsum([len(part) for part in parts])[:-1]
        for rows, baselines in zip(
            np.split(all_rows, ends), np.split(all_baselines, ends), strict=True
        ):
            lifts = [self.lifts(rows, device, budget.gpu_bytes)]
            if trees := self.trees:
                lifts.append(trees.task.scores(trees.predict(rows, PredictOptions()).outputs))
            yield np.column_stack([*lifts, baselines])

    def _score_chunks(
        self, listed: Table, device: str, chunks: Sequence[int], budget: Budget
    ) -> Iterator[list[Any]]:
        budget = budget.per_thread
        walker = CandidateWalker.of(self.sequences.view, budget.memory // MEMORY_PARTS)
        for group in in_groups(chunks, listed.chunk_rows * self.sequences.pair_bytes, budget):
            parts = [listed.read(chunk) for chunk in group]
            yield from ([scores] for scores in self._scores(parts, walker, device, budget))

    def _recommend_chunks(
        self, best: Recommendations, device: str, chunks: Sequence[int], budget: Budget
    ) -> Iterator[list[Any]]:
        sequences, top, budget = self.sequences, best.lifts.width, budget.per_thread
        walker = CandidateWalker.of(sequences.view, budget.memory // MEMORY_PARTS)
        targets = sequences.links.targets
        lists = 1 + bool(sequences.view.unlinked) + 2 * bool(sequences.view.history)
        most_candidates = lists * candidate_count(top)
        source_bytes = SOURCE_BYTES + most_candidates * (sequences.layout.row_bytes + 100)
        for group in in_groups(chunks, best.sources.chunk_rows * source_bytes, budget):
            by_chunk = [best.sources.read(chunk) for chunk in group]
            of_group = np.concatenate(by_chunk)
            candidates = candidates_in(sequences.view, walker, of_group, targets, top)
            firsts = [sources[0] for sources in by_chunk[1:]]
            parts = np.split(candidates, np.searchsorted(candidates[:, 0], firsts))
            scored = self._scores(parts, walker, device, budget)
            for sources, pairs, scores in zip(by_chunk, parts, scored, strict=True):
                yield _best(sources, pairs, scores, best.targets.width // top, top)


def ranks_within(sources: np.ndarray, *scores: np.ndarray) -> np.ndarray:
    """Return each pair's rank from 0 among those of its source. Further scores break ties."""
    order = np.lexsort([*(-each for each in reversed(scores)), sources])
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order)) - np.searchsorted(sources[order], sources[order])
    return ranks


def _best(
    sources: np.ndarray, pairs: np.ndarray, scores: np.ndarray, rankings: int, top: int
) -> list[np.ndarray]:
    """Return each source's best targets and the model's lifts. Popularity breaks ties."""
    targets = np.full((len(sources), rankings, top), -1, np.int32)
    lifts = np.zeros((len(sources), top), np.float32)
    rows = np.searchsorted(sources, pairs[:, 0])
    for ranking in range(rankings):
        ranks = ranks_within(rows, scores[:, ranking], scores[:, -1])
        kept = ranks < top
        targets[rows[kept], ranking, ranks[kept]] = pairs[kept, 1]
        if ranking == 0:
            lifts[rows[kept], ranks[kept]] = scores[kept, 0]
    return [targets.reshape(len(sources), -1), lifts]
