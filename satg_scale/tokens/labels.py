"""Tokens of the training labels, built out of fold so that no node can recover its own.

Training nodes fall into folds by id. Labels travel as one-hot rows with separate columns for each
fold, and a training node's tokens leave its own fold's columns out. Other nodes see every fold.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import SCRATCH, Budget, Cost, Stage, Workspace
from satg_scale.graph import Relation, Workload
from satg_scale.graph.survey import exact_hops
from satg_scale.kernels.half import to_half
from satg_scale.kernels.hashing import draws
from satg_scale.kernels.tokens import out_of_fold
from satg_scale.settings import Settings
from satg_scale.store import Table
from satg_scale.tokens.family import Inputs, TokenArrays, TokenFamily, numbered
from satg_scale.tokens.shell_sums import ShellSums, sums_cost
from satg_scale.tokens.sketches import sketch_balls
from satg_scale.tokens.walks import walk_step, walks_cost


@dataclass(frozen=True)
class TrainingLabels:
    graph: Relation
    codes: Table  # negative outside the training split
    classes: int
    folds: int
    seed: int

    @classmethod
    def of(cls, inputs: Inputs) -> "TrainingLabels":
        assert inputs.labels is not None
        folds, seed = inputs.settings.train.label_folds, inputs.settings.tokens.token_seed
        return cls(inputs.dataset.graph, inputs.labels, inputs.classes, folds, seed)

    @property
    def digest(self) -> list[object]:
        return [self.graph.digest, self.codes.digest, self.classes, self.folds, self.seed]

    def fold(self, chunk: int) -> np.ndarray:
        """Each training node's fold, and -1 for the others."""
        folds = draws(self.graph.keys.read(chunk), "fold", self.seed) % np.uint64(self.folds)
        return np.where(self.codes.read(chunk) >= 0, folds.astype(np.int64), -1)

    def spread_out(self, stage: Stage) -> Table:
        """The one-hot rows, as scratch."""
        table = stage.table(f"{SCRATCH}labels", self.codes, np.float16, self.folds * self.classes)
        stage.fill([table], self._one_hot)
        return table

    def token(self, by_fold: np.ndarray, fold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The share of each class, and the total, which is scaled up for the fold left out."""
        seen = out_of_fold(by_fold, fold, self.folds)
        total = seen.sum(axis=-1)
        shares = seen / np.maximum(total, 1e-30)[..., None]
        return to_half(shares), total * np.where(fold < 0, 1, self.folds / (self.folds - 1))

    def _one_hot(self, chunks: Sequence[int], _: Budget) -> Iterator[list[np.ndarray]]:
        for chunk in chunks:
            codes, fold = self.codes.read(chunk), self.fold(chunk)
            rows = np.flatnonzero(codes >= 0)
            values = np.zeros((len(codes), self.folds * self.classes), np.float16)
            values[rows, fold[rows] * self.classes + codes[rows]] = 1
            yield [values]


class LabelShells(TokenFamily):
    name, of_labels = "label-shells", True

    def names(self, settings: Settings) -> list[str]:
        return numbered("label shell", settings.train.label_shells * settings.tokens.hops)

    def cost(self, load: Workload) -> Cost:
        by_fold = load.settings.train.label_folds * load.classes
        return sums_cost(load, "label shells", by_fold, load.classes, load.settings.tokens.hops)

    def make(self, space: Workspace, inputs: Inputs) -> TokenArrays:
        labels, settings = TrainingLabels.of(inputs), inputs.settings.tokens
        graph, hops, exact = labels.graph, settings.hops, exact_hops(inputs.hops)
        sketch = exact < hops and settings.sketch_size
        recipe = {"labels": labels.digest, "hops": [exact, hops], "sketch": sketch}
        with space.stage(self.name, "label shells", **recipe) as stage:
            stage.steps = 2 + bool(sketch) * (hops + 1)
            mean = stage.table("mean", graph.keys, np.float16, labels.classes, planes=hops)
            count = stage.table("count", graph.keys, np.float32, hops)
            tokens = TokenArrays(self.name, mean, count, hops)
            if stage.lacks(*tokens.planes, count):
                sketches = sketch_balls(stage, graph, settings, labels.codes) if sketch else None
                sums = ShellSums(graph, labels.spread_out(stage), hops, exact, sketches)
                stage.fill([*tokens.planes, count], partial(_shells, labels, sums), work=graph.work)
        return tokens


class LabelWalks(TokenFamily):
    name, of_labels = "label-walks", True

    def names(self, settings: Settings) -> list[str]:
        return numbered("label walk", settings.train.label_walk_hops)

    def cost(self, load: Workload) -> Cost:
        folds, hops = load.settings.train.label_folds, load.settings.train.label_walk_hops
        cost = walks_cost(load, folds * load.classes, hops)
        sizes: dict[str, Any] = {"kept": cost.kept // folds, "scratch": 2 * cost.kept // hops}
        return replace(cost, stage="label walks", fix="use --label-walk-hops 0", **sizes)

    def make(self, space: Workspace, inputs: Inputs) -> TokenArrays:
        labels, hops = TrainingLabels.of(inputs), inputs.settings.train.label_walk_hops
        graph = labels.graph
        with space.stage(self.name, "label walks", labels=labels.digest, hops=hops) as stage:
            stage.steps = hops + 1
            mean = stage.table("mean", graph.keys, np.float16, labels.classes, planes=hops)
            tokens = TokenArrays(self.name, mean, None, hops)
            if stage.lacks(*tokens.planes):
                width = labels.folds * labels.classes
                states = [
                    stage.table(f"{SCRATCH}walk-{k}", mean, np.float16, width) for k in range(hops)
                ]
                whole = [
                    k for k in range(hops) if not stage.lacks(states[k], *tokens.planes[: k + 1])
                ]
                before = states[whole[-1]] if whole else labels.spread_out(stage)
                for k in range(max(whole, default=-1) + 1, hops):
                    task = partial(_walk, labels, before)
                    stage.fill([states[k], tokens.planes[k]], task, work=graph.work)
                    stage.drop(before)
                    before = states[k]
        return tokens


def _shells(
    labels: TrainingLabels, shells: ShellSums, chunks: Sequence[int], budget: Budget
) -> Iterator[list[np.ndarray]]:
    for chunk, batches in shells.by_chunk(chunks, budget):
        fold = labels.fold(chunk)
        mean = np.empty((shells.hops, len(fold), labels.classes), np.float16)
        count = np.empty((len(fold), shells.hops), np.float32)
        for batch in batches:
            mean[:, batch.rows], seen = labels.token(batch.sums, fold[batch.rows])
            count[batch.rows] = (seen * batch.sizes / np.maximum(batch.summed, 1)).T
        yield [*mean, count]


def _walk(
    labels: TrainingLabels, before: Table, chunks: Sequence[int], budget: Budget
) -> Iterator[list[np.ndarray]]:
    for chunk, state in zip(chunks, walk_step(labels.graph, before, chunks, budget), strict=True):
        yield [to_half(state), labels.token(state, labels.fold(chunk))[0]]
