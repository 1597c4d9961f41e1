"""Label walks: the walks of the training labels, as each class's share.

They are kept sparse: after one hop there are no more entries than the training nodes have edges.
"""

from bisect import bisect
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import Budget, Cost, Put, Slicing, Stage, fill_by_slices, in_threads
from satg_scale.engine.slices import DRIVER_NODE_BYTES
from satg_scale.graph import Examples, ProblemSize, Relation
from satg_scale.kernels.sparse import MOST_COLUMNS, SparseRows
from satg_scale.tokens.family import Inputs, TokenFamily, TokenPart, numbered
from satg_scale.tokens.hop import weights
from satg_scale.tokens.labels import TrainingLabels, shares

_EDGE, _ENTRY, _CELL = 8, 1.5, 3  # nanoseconds


class LabelWalks(TokenFamily):
    name, title, of_labels = "label-walks", "label walks", True

    def names(self, problem: ProblemSize) -> list[str]:
        plain = problem.relations.plain and problem.task == "classify"
        return numbered("label walk", problem.settings.train.label_walk_hops * plain)

    def recipe(self, inputs: Inputs) -> dict[str, Any]:
        return {
            "labels": TrainingLabels.of(inputs).digest,
            "hops": inputs.settings.train.label_walk_hops,
        }

    def fill(self, stage: Stage, inputs: Inputs, part: TokenPart) -> None:
        if stage.lacks(*part.planes):
            labels, reach = TrainingLabels.of(inputs), np.zeros(inputs.problem.classes)
            for chunk in labels.codes.chunks:
                codes, degree = labels.codes.read(chunk), labels.graph.degree.read(chunk)
                reach += np.bincount(codes[codes >= 0], degree[codes >= 0] + 1, len(reach))
            walks = _Walks(
                labels, part.examples, part.examples.lists(stage, labels.graph), part.tokens, reach
            )
            slicing = _slicing(inputs.problem, reach)
            fill_by_slices(stage, "pieces", part.planes, walks.run, slicing, 1, shares)

    def cost(self, problem: ProblemSize) -> Cost:
        train, entries, classes = (
            problem.settings.train,
            sum(problem.entries),
            max(problem.classes, 1),
        )
        hops, reach = (
            train.label_walk_hops,
            np.full(classes, problem.train * (entries / problem.nodes + 1) / classes),
        )
        slicing = _slicing(problem, reach)
        count, passes = len(slicing.slices), hops - 1 + hops * problem.share
        filled = _entries(problem.nodes * train.label_folds, reach, hops - 1).sum() / problem.nodes
        work = (
            passes * entries * (count * _EDGE + filled * _ENTRY)
            + hops * problem.examples * classes * _CELL
        )
        edges = int(4 * entries * (count * passes + (problem.share < 1)))
        joined = 4 * hops * problem.padded * classes * (count > 1)
        return Cost(
            seconds=work / 1e9 / slicing.threads / min(count, problem.engine.machines),
            least=_memory(problem, reach, 1, 1),
            most=_memory(problem, reach, slicing.most, slicing.threads),
            scratch=joined,
            read=edges + joined + 32 * count * problem.rows,
            edges=edges,
            fix="lower --label-walk-hops",
        )


def _entries(most: int, reach: np.ndarray, hop: int) -> np.ndarray:
    """A bound on each class's entries after a hop. `most` is nodes times folds."""
    return np.minimum(reach, most) if hop < 2 else np.where(reach, most, 0)


def _memory(problem: ProblemSize, reach: np.ndarray, classes: int, threads: int) -> int:
    """Of a task that has the fullest classes."""
    train = problem.settings.train
    held = range(train.label_walk_hops)[-2:]
    bounds = (
        np.sort(_entries(problem.nodes * train.label_folds, reach, hop))[-classes:] for hop in held
    )
    rows = 4 * max(problem.entries) + 6 * problem.example_rows * classes + 64 * problem.chunk_rows
    return (
        int(sum(8 * problem.nodes + 4 * bound.sum() for bound in bounds))
        + threads * rows
        + DRIVER_NODE_BYTES * problem.nodes
    )


def _slicing(problem: ProblemSize, reach: np.ndarray) -> Slicing:
    engine = problem.engine
    threads = max(
        (n for n in range(1, engine.threads + 1) if _memory(problem, reach, 1, n) <= engine.memory),
        default=1,
    )
    widths = range(1, min(len(reach), MOST_COLUMNS // problem.settings.train.label_folds) + 1)
    most = bisect(widths, engine.memory, key=lambda width: _memory(problem, reach, width, threads))
    # Each slice reads every edge, so a further machine would save little.
    return Slicing(len(reach), max(most, 1), 1, threads, 1)


@dataclass(frozen=True)
class _Walks:
    labels: TrainingLabels
    examples: Examples
    lists: Relation  # of the examples
    hops: int
    reach: np.ndarray  # by class: its training nodes, and their edges

    def run(self, classes: slice, put: Put, budget: Budget) -> None:
        graph, folds, width = self.labels.graph, self.labels.folds, classes.stop - classes.start

        def room(hop: int) -> SparseRows:
            return SparseRows(
                graph.nodes, int(_entries(graph.nodes * folds, self.reach[classes], hop).sum())
            )

        def start(rows: SparseRows, chunk: int) -> None:
            ones = weights(graph.degree.read(chunk))
            rows.put_one_hot(graph.keys.span(chunk), self.labels.columns(classes, chunk), ones)

        def tell(rows: SparseRows, hop: int, chunk: int) -> None:
            lists, hidden = self.lists.read(chunk), self.labels.read(self.examples, chunk)[1]
            nodes = self.examples.rows(chunk).astype(np.int64)
            put(hop, chunk, rows.seen(lists, nodes, weights(lists.sizes), hidden, folds, width))

        def step(rows: SparseRows, following: SparseRows, chunk: int) -> None:
            lists, span = graph.read(chunk), graph.keys.span(chunk)
            following.put(span, *rows.step(lists, np.r_[span], weights(lists.sizes), folds * width))

        in_threads(partial(start, rows := room(0)), graph.keys.chunks, budget.threads)
        for hop in range(self.hops):
            in_threads(partial(tell, rows, hop), self.lists.keys.chunks, budget.threads)
            if hop + 1 < self.hops:
                following = room(hop + 1)
                in_threads(partial(step, rows, following), graph.keys.chunks, budget.threads)
                rows = following
