"""Random walks of labels. A token holds the mean visible label at the end of a path.

A label is a vector: its class one-hot, or what the task makes of it. The count is the node's edges
in the first relation, times the chance that the walk ends on a visible label. Labels with times
need no folds, since none is visible at its own time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from satg_scale.engine import Budget, ChunkWriter, Cost, Slicing, Stage, fill_by_slices, in_threads
from satg_scale.engine.slices import DRIVER_NODE_BYTES
from satg_scale.graph import Examples, Path, ProblemSize
from satg_scale.kernels.half import to_float16
from satg_scale.store import Table
from satg_scale.tokens.arrays import TokenPart
from satg_scale.tokens.costs import edge_passes, tables_held
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.propagation import Neighbours, Propagation, Stepper
from satg_scale.tokens.signals.labels import MaskedLabels

_EDGE_NS, _ENTRY_NS, _CELL_NS = 12, 6, 6
_ENTRY_BYTES = 16  # An entry takes so much while a table is joined from its chunks.


def fill(stage: Stage, propagation: Propagation, inputs: TokenInputs, part: TokenPart) -> None:
    assert inputs.labels is not None
    labels = MaskedLabels.of(inputs)
    folds = 1 if inputs.problem.timed else labels.folds
    vectors = _LabelVectors(labels, folds, inputs.labels.values, inputs.label_vectors)
    task = partial(_walk_columns, propagation, vectors)
    slicing = _slicing(inputs.problem, propagation.paths)
    fill_by_slices(stage, "pieces", part.tables, task, slicing, 1)


def cost(problem: ProblemSize, paths: Sequence[Path]) -> Cost:
    slicing = _slicing(problem, paths)
    slices = len(slicing.slices)
    entries = sum(problem.entries) / len(problem.relations.names)
    pooled = entries * edge_passes(problem, paths)
    entries_per_row = _table_entries(problem, slicing.max_columns, 1) / problem.nodes
    work = slices * (len(paths) * entries * _EDGE_NS + pooled * entries_per_row * _ENTRY_NS)
    work += len(paths) * problem.examples * problem.classes * _CELL_NS
    edges = int(4 * slices * len(paths) * entries)
    joined = 2 * len(paths) * problem.padded_examples * problem.classes if slices > 1 else 0
    return Cost(
        seconds=work / 1e9 / slicing.threads,
        min_memory=_memory(problem, paths, 1, 1),
        memory=_memory(problem, paths, slicing.max_columns, slicing.threads),
        scratch=joined,
        read=edges + joined + 12 * slices * problem.rows,
        edges=edges,
    )


@dataclass(frozen=True)
class _LabelVectors:
    labels: MaskedLabels
    folds: int
    values: Table | None  # Labels that are not classes lie here.
    encode: Callable[[np.ndarray], np.ndarray] | None

    def read(self, columns: slice, chunk: int) -> Any:
        """Return sparse rows with a block for each fold: these columns, then a 1 for counting."""
        codes, folds = self.labels.read(chunk)
        labelled, width = np.flatnonzero(codes >= 0), columns.stop - columns.start + 1
        if self.encode and self.values:
            vectors = self.encode(self.values.read(chunk)[labelled])[:, columns]
            owners, places = vectors.nonzero()
            values = vectors[owners, places]
        else:
            classes = codes[labelled]
            owners = np.flatnonzero((classes >= columns.start) & (classes < columns.stop))
            places, values = classes[owners] - columns.start, np.ones(len(owners))
        rows = np.r_[labelled[owners], labelled]
        places = np.r_[places, np.full(len(labelled), width - 1)] + folds[rows] % self.folds * width
        values = np.r_[values, np.ones(len(labelled))].astype(np.float32)
        shape = len(codes), self.folds * width
        return sparse.csr_array((values, (np.int32(rows), np.int32(places))), shape)


def _walk_columns(
    propagation: Propagation,
    vectors: _LabelVectors,
    columns: slice,
    put: ChunkWriter,
    budget: Budget,
) -> None:
    like, tokens = propagation.examples.like, len(propagation.paths)
    counts = np.zeros((like.rows, 0 if columns.start else tokens), np.float32)  # Once is enough.
    stepper = _Stepper(vectors, propagation.examples, columns, counts, put, budget.threads)
    propagation.run(stepper, budget.threads)
    for chunk in like.chunks:
        put(tokens, chunk, counts[like.span(chunk)])


@dataclass(frozen=True)
class _Stepper(Stepper):
    """A step gives some nodes' sparse rows, together with their degrees."""

    vectors: _LabelVectors
    examples: Examples
    columns: slice
    counts: np.ndarray
    put: ChunkWriter
    threads: int

    def start(self) -> Any:
        return self._stack(partial(self.vectors.read, self.columns))

    def step(self, table: Any, neighbours: Neighbours) -> tuple[Any, np.ndarray]:
        _, lists, weights = neighbours
        degree, (offsets, targets) = lists.sizes, lists
        owners = np.repeat(np.arange(len(degree)), degree)
        if not len(weights):
            weights = np.ones(len(owners))
        totals = np.bincount(owners, weights, len(degree))
        chances = (weights / np.where(totals, totals, 1)[owners]).astype(np.float32)
        shape = len(degree), table.shape[0]
        return sparse.csr_array((chances, targets, np.int32(offsets)), shape) @ table, degree

    def collect(self, steps: int, rows_of: Callable[[int], Any]) -> Any:
        return self._stack(lambda chunk: rows_of(chunk)[0])

    def write(self, token: int, chunk: int, rows: tuple[Any, np.ndarray]) -> None:
        (by_fold, degree), folds = rows, self.vectors.folds
        hidden = np.full(len(degree), -1)
        if folds > 1:
            _, hidden = self.vectors.labels.read(chunk, self.examples)
        sums = _sum_other_folds(by_fold, folds, hidden)
        labels, chance = sums[:, :-1], sums[:, -1]
        self.put(token, chunk, to_float16(labels / np.where(chance, chance, 1)[:, None]))
        if self.counts.size:
            correction = np.where(hidden < 0, 1, folds / max(folds - 1, 1))  # One fold is unseen.
            self.counts[self.examples.like.span(chunk), token] = chance * degree * correction

    def _stack(self, rows_of: Callable[[int], Any]) -> Any:
        chunks, parts = self.vectors.labels.codes.chunks, dict[int, Any]()
        in_threads(lambda chunk: parts.update({chunk: rows_of(chunk)}), chunks, self.threads)
        return sparse.vstack([parts.pop(chunk) for chunk in chunks], format="csr")


def _sum_other_folds(by_fold: Any, folds: int, hidden: np.ndarray) -> np.ndarray:
    """Add up each row's folds in order, leaving out its hidden one."""
    entries, width = by_fold.sorted_indices().tocoo(), by_fold.shape[1] // folds
    fold, column = np.divmod(entries.col, width)
    shown = fold != hidden[entries.row]
    cells = entries.row[shown].astype(np.int64) * width + column[shown]
    return np.bincount(cells, entries.data[shown], len(hidden) * width).reshape(-1, width)


def _table_entries(problem: ProblemSize, columns: int, steps: int) -> float:
    """Estimate a table's entries after so many steps. A label has only a few that are not 0."""
    folds = 1 if problem.timed else problem.settings.train.label_folds
    degree = sum(problem.entries) / problem.nodes
    labelled = min(problem.train or problem.nodes, problem.nodes)
    nonzero = min(columns, 1 if problem.task == "classify" else 4)
    per_label = 1 + nonzero * columns / max(problem.classes, 1)
    return min(labelled * per_label * (degree + 1) ** steps, problem.nodes * folds * (columns + 1))


def _memory(problem: ProblemSize, paths: Sequence[Path], columns: int, threads: int) -> int:
    held = range(max(map(len, paths)))[-tables_held(paths) :]
    tables = sum(
        8 * problem.nodes + _ENTRY_BYTES * _table_entries(problem, columns, steps) for steps in held
    )
    cells = max(problem.example_rows, problem.chunk_rows) * (columns + 1)
    thread = 24 * max(problem.entries) + 64 * cells
    return int(tables) + DRIVER_NODE_BYTES * problem.nodes + threads * thread


def _slicing(problem: ProblemSize, paths: Sequence[Path]) -> Slicing:
    engine, width = problem.engine, max(problem.classes, 1)
    memory = partial(_memory, problem, paths)
    threads = next(
        (n for n in range(engine.threads, 1, -1) if memory(1, n) <= engine.memory / 2), 1
    )
    widest = next((n for n in range(width, 1, -1) if memory(n, threads) <= engine.memory), 1)
    return Slicing(width, widest, 1, threads, 1)
