"""Shells of the labels: the share of each class among the visible labels at each distance."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import Budget, Cost, MemoryModel, Stage, load_once
from satg_scale.graph import ProblemSize
from satg_scale.kernels.csr import CSR
from satg_scale.kernels.tokens import out_of_fold
from satg_scale.tokens.arrays import TokenPart
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.operators.shell import samples, sketches, sums
from satg_scale.tokens.operators.shell.sums import ShellSums
from satg_scale.tokens.signals.labels import MaskedLabels, class_shares

_MEMBER_NS, _CELL_NS = 20, 3


def recipe(inputs: TokenInputs) -> dict[str, Any]:
    return {"labels": MaskedLabels.of(inputs).digest}


def fill(stage: Stage, inputs: TokenInputs, part: TokenPart) -> None:
    if not stage.missing_chunks(*part.tables):
        return
    labels = MaskedLabels.of(inputs)
    stage.steps = 1 + sketches.progress_steps(inputs.problem)
    task = partial(_tokens, labels, ShellSums.of(stage, inputs, part.examples, labels.codes))
    stage.fill(part.tables, task, threads=_memory_model(inputs.problem).threads(stage.engine))


def cost(problem: ProblemSize) -> Cost:
    memory_model = _memory_model(problem)
    budget = problem.engine.machine_budget(1)
    settings = problem.settings
    threads = memory_model.threads(problem.engine)
    edges = int(4 * sum(problem.entries) * problem.example_share)
    cells = problem.examples * settings.tokens.hops * settings.train.label_folds * problem.classes
    listing = sums.search_nanoseconds(problem) + samples.drawing_nanoseconds(problem)
    counting = sums.pooled_rows(problem) * _MEMBER_NS + cells * _CELL_NS
    return Cost(
        seconds=problem.seconds(listing + counting, threads),
        min_memory=memory_model.memory(problem.classes, 1, budget),
        memory=memory_model.memory(problem.classes, threads, budget),
        read=edges + 24 * problem.rows,
        edges=edges,
        advice="leave out label_shells",
    ).then(sketches.cost(problem))


def _memory_model(problem: ProblemSize) -> MemoryModel:
    memory_model = sums.memory_model(problem, problem.classes, 0)
    return replace(memory_model, fixed=memory_model.fixed + 8 * problem.nodes)


def _tokens(
    labels: MaskedLabels, shell_sums: ShellSums, chunks: Sequence[int], _: Budget
) -> Iterator[list[np.ndarray]]:
    folds, hops = labels.folds, shell_sums.hops
    count_labels = partial(_count_labels, load_once("columns", partial(_all_columns, labels)))
    for chunk, batches in shell_sums.by_chunk(chunks, folds * labels.classes, count_labels):
        hidden = labels.read(chunk, shell_sums.examples)[1]
        means = np.empty((hops, len(hidden), labels.classes), np.float16)
        counts = np.empty((len(hidden), hops), np.float32)
        for batch in batches:
            visible = out_of_fold(batch.sums, hidden[batch.rows], folds)
            correction = np.where(hidden[batch.rows] < 0, 1, folds / (folds - 1))
            total = visible.sum(axis=-1) * correction
            counts[batch.rows] = (total * batch.sizes / np.maximum(batch.summed, 1)).T
            means[:, batch.rows] = class_shares(visible)
        yield [*means, counts]


def _all_columns(labels: MaskedLabels) -> np.ndarray:
    classes = slice(0, labels.classes)
    return np.concatenate(
        [np.int32(labels.one_hot_columns(classes, c)) for c in labels.codes.chunks]
    )


def _count_labels(columns: np.ndarray, shells: CSR, results: np.ndarray) -> None:
    """Add up one-hot labels by counting their columns."""
    _, members = shells
    found, owners = columns[members], np.repeat(np.arange(len(results)), shells.sizes)
    np.add.at(results, (owners[found >= 0], found[found >= 0]), 1)
