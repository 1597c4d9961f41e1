"""Label shells: the share of each class among the training nodes of each shell."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import Budget, Cost, Demand, Stage, once
from satg_scale.graph import ProblemSize
from satg_scale.kernels.csr import CSR
from satg_scale.kernels.tokens import out_of_fold
from satg_scale.tokens.family import Inputs, TokenFamily, TokenPart, numbered
from satg_scale.tokens.labels import TrainingLabels, shares
from satg_scale.tokens.samples import drawing_time
from satg_scale.tokens.shell_sums import ShellSums, members_of, searching_time, sums_demand
from satg_scale.tokens.sketches import sketches_cost

_MEMBER, _CELL = 20, 3  # nanoseconds


class LabelShells(TokenFamily):
    name, title, counted, of_labels = "label-shells", "label shells", True, True

    def names(self, problem: ProblemSize) -> list[str]:
        wanted = problem.settings.train.label_shells and problem.task == "classify"
        return numbered("label shell", wanted * problem.settings.tokens.hops)

    def recipe(self, inputs: Inputs) -> dict[str, Any]:
        settings, exact = inputs.settings.tokens, inputs.problem.exact
        sketch = exact < settings.hops and settings.sketch_size
        return {
            "labels": TrainingLabels.of(inputs).digest,
            "hops": [exact, settings.hops],
            "sketch": sketch,
        }

    def fill(self, stage: Stage, inputs: Inputs, part: TokenPart) -> None:
        if stage.lacks(*part.tables):
            labels = TrainingLabels.of(inputs)
            stage.steps = 1 + (inputs.problem.exact < part.tokens) * (part.tokens + 1)
            task = partial(
                _tokens, labels, ShellSums.of(stage, inputs, part.examples, labels.codes)
            )
            stage.fill(part.tables, task, threads=_demand(inputs.problem).threads(stage.engine))

    def cost(self, problem: ProblemSize) -> Cost:
        demand, budget = _demand(problem), problem.engine.whole(1)
        threads, edges = (
            demand.threads(problem.engine),
            int(4 * sum(problem.entries) * problem.share),
        )
        cells = (
            problem.examples
            * problem.settings.tokens.hops
            * problem.settings.train.label_folds
            * problem.classes
        )
        cost = Cost(
            seconds=problem.seconds(
                searching_time(problem)
                + drawing_time(problem)
                + members_of(problem) * _MEMBER
                + cells * _CELL,
                threads,
            ),
            least=demand.memory(problem.classes, 1, budget),
            most=demand.memory(problem.classes, threads, budget),
            read=edges + 24 * problem.rows,
            edges=edges,
            fix="leave out label_shells",
        )
        return cost.then(sketches_cost(problem))


def _demand(problem: ProblemSize) -> Demand:
    demand = sums_demand(problem, problem.classes, 0)
    return replace(demand, shared=demand.shared + 8 * problem.nodes)


def _tokens(
    labels: TrainingLabels, shells: ShellSums, chunks: Sequence[int], _: Budget
) -> Iterator[list[np.ndarray]]:
    def load() -> np.ndarray:
        everything = slice(0, labels.classes)
        return np.concatenate(
            [labels.columns(everything, c).astype("i4") for c in labels.codes.chunks]
        )

    def count_members(bags: CSR, results: np.ndarray) -> None:
        """The labels are one-hot, so their sum is a count."""
        found, owners = columns[bags.members], np.repeat(np.arange(len(results)), bags.sizes)
        np.add.at(results, (owners[found >= 0], found[found >= 0]), 1)

    columns, folds = once("columns", load), labels.folds
    for chunk, batches in shells.by_chunk(chunks, folds * labels.classes, count_members):
        fold = labels.read(shells.examples, chunk)[1]
        mean = np.empty((shells.hops, len(fold), labels.classes), np.float16)
        count = np.empty((len(fold), shells.hops), np.float32)
        for batch in batches:
            seen = out_of_fold(batch.sums, fold[batch.rows], folds)
            total = seen.sum(axis=-1) * np.where(fold[batch.rows] < 0, 1, folds / (folds - 1))
            count[batch.rows] = (total * batch.sizes / np.maximum(batch.summed, 1)).T
            mean[:, batch.rows] = shares(seen)
        yield [*mean, count]
