"""Diffusion of the visible labels, which is label propagation by random walks.

The token holds the mean label that the walks meet, so a faint signal shows its class as clearly as
a strong one, and its count says how faint it is. Each fold's labels travel as truncated rows
(kernels/diffusion.py), and a task takes as many folds as fit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import (
    SCRATCH,
    Budget,
    ChunkWriter,
    Cost,
    MemoryModel,
    Slicing,
    Stage,
    fill_by_slices,
    in_threads,
)
from satg_scale.graph import Examples, ProblemSize
from satg_scale.kernels import diffusion
from satg_scale.kernels.csr import CSR, aligned_zeros
from satg_scale.kernels.half import to_float16
from satg_scale.store import Table
from satg_scale.tokens.arrays import TokenPart
from satg_scale.tokens.costs import MOVE_VALUE_NS, edge_passes, propagation_memory
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.layout import TokenGroup
from satg_scale.tokens.propagation import Neighbours, Propagation, Stepper
from satg_scale.tokens.signals.labels import MaskedLabels

DECAY = 0.85
WALKS = 1e6  # A count is the number of labels that so many walks would meet.
_EDGE_NS, _ROW_NS = 8, 80  # One fold takes these at each step.

_Deferred = tuple[np.ndarray, CSR]


def digest(group: TokenGroup, inputs: TokenInputs) -> Any:
    assert inputs.labels is not None
    return [inputs.labels.digest, MaskedLabels.of(inputs).digest, repr(inputs.label_vectors), DECAY]


def fill(
    stage: Stage, propagation: Propagation, group: TokenGroup, inputs: TokenInputs, part: TokenPart
) -> None:
    assert inputs.labels is not None
    labels, stage.steps = MaskedLabels.of(inputs), 10
    source = _Source(labels, inputs.labels.values, inputs.label_vectors)
    by_fold = stage.table(
        f"{SCRATCH}by-fold", part.examples.like, np.uint32, labels.folds * diffusion.SLOTS
    )
    task = partial(_diffuse_folds, propagation, source)
    fill_by_slices(stage, "pieces", [by_fold], task, _slicing(group, inputs.problem), 9)
    stage.fill_each(part.tables, partial(_token, labels, part.examples, by_fold))


def cost(group: TokenGroup, problem: ProblemSize) -> Cost:
    memory_model, slicing = _memory_model(group, problem), _slicing(group, problem)
    budget = problem.engine.machine_budget(1)
    folds, slices = problem.settings.train.label_folds, len(slicing.slices)
    passes, entries = edge_passes(problem, group.paths), sum(problem.entries)
    work = passes * folds * (entries * _EDGE_NS + problem.nodes * _ROW_NS)
    by_fold = 4 * diffusion.SLOTS * folds * problem.padded_examples
    copies = 1 if problem.example_share < 1 else 0  # The examples' lists are copied first.
    edges = int(4 * entries * (slices * passes + copies))
    expanding = 10 * problem.example_rows * group.width * problem.engine.workers_per_machine
    return Cost(
        seconds=work / 1e9 / slicing.threads / min(slices, problem.engine.machines)
        + problem.seconds(problem.examples * group.width * MOVE_VALUE_NS),
        min_memory=max(memory_model.memory(memory_model.min_columns, 1, budget), expanding),
        memory=max(memory_model.memory(slicing.max_columns, slicing.threads, budget), expanding),
        scratch=2 * by_fold,
        read=edges + 2 * by_fold + int(16 * slices * passes * problem.rows),
        edges=edges,
        advice="use --label-diffusion-hops 0",
    )


@dataclass(frozen=True)
class _Source:
    labels: MaskedLabels
    values: Table | None  # Labels that are not classes lie here.
    encode: Callable[[np.ndarray], np.ndarray] | None

    def read(self, folds: range, chunk: int) -> np.ndarray:
        """Return the truncated rows of a chunk's labels, in these folds."""
        codes, fold_of = self.labels.read(chunk)
        labelled = np.flatnonzero((fold_of >= folds.start) & (fold_of < folds.stop))
        if self.encode and self.values:
            keys = self.labels.graph.keys.read(chunk)[labelled]
            own = diffusion.truncate(self.encode(self.values.read(chunk)[labelled]), keys)
        else:
            own = diffusion.one_hot(codes[labelled])
        rows = np.zeros((len(codes), len(folds), diffusion.SLOTS), np.uint32)
        rows[labelled, fold_of[labelled] - folds.start] = own
        return rows


def _diffuse_folds(
    propagation: Propagation, source: _Source, slots: slice, put: ChunkWriter, budget: Budget
) -> None:
    folds = range(slots.start // diffusion.SLOTS, slots.stop // diffusion.SLOTS)
    propagation.run(_Stepper(source, folds, put, budget.threads), budget.threads)


@dataclass(frozen=True)
class _Stepper(Stepper):
    """A step is deferred, since a table's rows start from the labels and a token's from nothing."""

    source: _Source
    folds: range
    put: ChunkWriter
    threads: int

    def start(self) -> np.ndarray:
        return self._table(partial(self.source.read, self.folds))

    def step(self, table: np.ndarray, neighbours: Neighbours) -> _Deferred:
        return table, neighbours.lists

    def collect(self, steps: int, rows_of: Callable[[int], _Deferred]) -> np.ndarray:
        return self._table(
            lambda chunk: self._added(*rows_of(chunk), self.source.read(self.folds, chunk))
        )

    def write(self, token: int, chunk: int, rows: _Deferred) -> None:
        table, lists = rows
        empty = np.zeros((len(lists.sizes), *table.shape[1:]), np.uint32)
        self.put(token, chunk, self._added(table, lists, empty).reshape(len(empty), -1))

    def _added(self, table: np.ndarray, lists: CSR, rows: np.ndarray) -> np.ndarray:
        diffusion.step(table, *lists, DECAY, self.source.labels.classes, rows)
        return rows

    def _table(self, rows_of: Callable[[int], np.ndarray]) -> np.ndarray:
        def fill(chunk: int) -> None:
            table[keys.span(chunk)] = rows_of(chunk)

        keys = self.source.labels.graph.keys
        table = aligned_zeros((keys.rows, len(self.folds), diffusion.SLOTS), np.uint32)
        in_threads(fill, keys.chunks, self.threads)
        return table


def _token(labels: MaskedLabels, examples: Examples, by_fold: Table, chunk: int) -> list[Any]:
    _, hidden = labels.read(chunk, examples)
    rows = by_fold.read(chunk).reshape(len(hidden), labels.folds, diffusion.SLOTS)
    sums, masses = diffusion.expand(rows, hidden, labels.classes)
    sums /= np.where(masses, masses, 1)[:, None]
    correction = np.where(hidden < 0, 1, labels.folds / (labels.folds - 1))  # One fold is unseen.
    return [to_float16(sums), (WALKS * masses * correction)[:, None]]


def _memory_model(group: TokenGroup, problem: ProblemSize) -> MemoryModel:
    """A column is one slot. The narrowest slice is 16 bytes a node, which is one fold."""
    width = problem.settings.train.label_folds * diffusion.SLOTS
    source_bytes = 32 if problem.task == "classify" else 16 * group.width
    return propagation_memory(
        problem, group.paths, width=width, itemsize=4, source_bytes=source_bytes
    )


def _slicing(group: TokenGroup, problem: ProblemSize) -> Slicing:
    slicing = _memory_model(group, problem).fit(problem.engine, pools=False)
    return slicing._replace(unit=diffusion.SLOTS)
