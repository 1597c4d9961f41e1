"""Symmetric walks of one-hot labels. A token holds each class's share of what arrives.

The table is kept sparse: after one step it has no more entries than the labelled nodes have edges.
"""

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from satg_scale.engine import Budget, ChunkWriter, Cost, Slicing, Stage, fill_by_slices, in_threads
from satg_scale.engine.slices import DRIVER_NODE_BYTES
from satg_scale.graph import Examples, Path, ProblemSize
from satg_scale.kernels.sparse import MAX_SPARSE_COLUMNS, SparseRows
from satg_scale.tokens.arrays import TokenPart
from satg_scale.tokens.costs import edge_passes
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.propagation import Neighbours, Propagation, Stepper, inverse_root_degree
from satg_scale.tokens.signals.labels import MaskedLabels, class_shares

_EDGE_NS, _ENTRY_NS, _CELL_NS = 8, 1.5, 3

_Deferred = tuple[SparseRows, Neighbours]


def fill(stage: Stage, propagation: Propagation, inputs: TokenInputs, part: TokenPart) -> None:
    labels = MaskedLabels.of(inputs)
    reach = np.zeros(labels.classes)  # It counts each class's labelled nodes and their edges.
    for chunk in labels.codes.chunks:
        codes, degree = labels.codes.read(chunk), labels.graph.degree.read(chunk)
        reach += np.bincount(codes[codes >= 0], degree[codes >= 0] + 1, labels.classes)
    task = partial(_walk_classes, propagation, labels, reach)
    slicing = _slicing(inputs.problem, reach, len(propagation.paths[-1]))
    fill_by_slices(stage, "pieces", part.means, task, slicing, 1, class_shares)


def cost(problem: ProblemSize, paths: Sequence[Path]) -> Cost:
    hops, entries, classes = len(paths[-1]), sum(problem.entries), max(problem.classes, 1)
    reach = np.full(classes, problem.train * (entries / problem.nodes + 1) / classes)
    slicing = _slicing(problem, reach, hops)
    slices = len(slicing.slices)
    cells = problem.nodes * problem.settings.train.label_folds
    entries_per_row = _most_entries(cells, reach, hops - 1).sum() / problem.nodes
    pooled = (hops - 1 + hops * problem.example_share) * entries
    work = pooled * (slices * _EDGE_NS + entries_per_row * _ENTRY_NS)
    work += hops * problem.examples * classes * _CELL_NS
    copies = 1 if problem.example_share < 1 else 0  # The examples' lists are copied first.
    edges = int(4 * entries * (slices * edge_passes(problem, paths) + copies))
    joined = 4 * hops * problem.padded_examples * classes if slices > 1 else 0
    return Cost(
        seconds=work / 1e9 / slicing.threads / min(slices, problem.engine.machines),
        min_memory=_memory(problem, reach, hops, 1, 1),
        memory=_memory(problem, reach, hops, slicing.max_columns, slicing.threads),
        scratch=joined,
        read=edges + joined + 32 * slices * problem.rows,
        edges=edges,
    )


def _walk_classes(
    propagation: Propagation,
    labels: MaskedLabels,
    reach: np.ndarray,
    classes: slice,
    put: ChunkWriter,
    budget: Budget,
) -> None:
    stepper = _Stepper(labels, propagation.examples, classes, reach[classes], put, budget.threads)
    propagation.run(stepper, budget.threads)


@dataclass(frozen=True)
class _Stepper(Stepper):
    """A step is deferred, since one kernel makes a table's rows and another a token's."""

    labels: MaskedLabels
    examples: Examples
    classes: slice
    reach: np.ndarray
    put: ChunkWriter
    threads: int

    def start(self) -> SparseRows:
        graph, table = self.labels.graph, self._empty_table(0)

        def fill(chunk: int) -> None:
            columns = self.labels.one_hot_columns(self.classes, chunk)
            values = inverse_root_degree(graph.degree.read(chunk))
            table.put_one_hot(graph.keys.span(chunk), columns, values)

        in_threads(fill, graph.keys.chunks, self.threads)
        return table

    def step(self, table: SparseRows, neighbours: Neighbours) -> _Deferred:
        return table, neighbours

    def collect(self, steps: int, rows_of: Callable[[int], _Deferred]) -> SparseRows:
        keys, following = self.labels.graph.keys, self._empty_table(steps)
        width = self.labels.folds * len(self.reach)

        def fill(chunk: int) -> None:
            table, (nodes, lists, _) = rows_of(chunk)
            rows = table.step(lists, np.r_[nodes], inverse_root_degree(lists.sizes), width)
            following.put(keys.span(chunk), *rows)

        in_threads(fill, keys.chunks, self.threads)
        return following

    def write(self, token: int, chunk: int, rows: _Deferred) -> None:
        table, (nodes, lists, _) = rows
        _, hidden_folds = self.labels.read(chunk, self.examples)
        sums = table.step_out_of_fold(
            lists,
            np.r_[nodes].astype(np.int64),
            inverse_root_degree(lists.sizes),
            hidden_folds,
            self.labels.folds,
            len(self.reach),
        )
        self.put(token, chunk, sums)

    def _empty_table(self, steps: int) -> SparseRows:
        nodes = self.labels.graph.nodes
        capacity = _most_entries(nodes * self.labels.folds, self.reach, steps).sum()
        return SparseRows(nodes, int(capacity))


def _most_entries(cells: int, reach: np.ndarray, steps: int) -> np.ndarray:
    """Bound each class's entries after so many steps. A class has `cells` in all."""
    return np.minimum(reach, cells) if steps < 2 else np.where(reach, cells, 0)


def _memory(problem: ProblemSize, reach: np.ndarray, hops: int, classes: int, threads: int) -> int:
    """Estimate the memory of a task that has so many of the fullest classes."""
    cells = problem.nodes * problem.settings.train.label_folds
    tables = sum(
        8 * problem.nodes + 4 * np.sort(_most_entries(cells, reach, steps))[-classes:].sum()
        for steps in range(hops)[-2:]
    )
    thread = 4 * max(problem.entries) + 6 * problem.example_rows * classes + 64 * problem.chunk_rows
    return int(tables) + threads * thread + DRIVER_NODE_BYTES * problem.nodes


def _slicing(problem: ProblemSize, reach: np.ndarray, hops: int) -> Slicing:
    """Fit the slices to one machine. Each reads every edge, so more would save little."""
    engine, memory = problem.engine, partial(_memory, problem, reach, hops)
    fitting = [count for count in range(1, engine.threads + 1) if memory(1, count) <= engine.memory]
    threads = max(fitting, default=1)
    widths = range(1, min(len(reach), MAX_SPARSE_COLUMNS // problem.settings.train.label_folds) + 1)
    widest = bisect(widths, engine.memory, key=lambda width: memory(width, threads))
    return Slicing(len(reach), max(widest, 1), 1, threads, 1)
