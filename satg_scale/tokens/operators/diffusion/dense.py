"""Diffusion of a dense signal: a weighted mean of its walks of one step and more."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import Cost, MemoryModel, Stage, fill_by_slices
from satg_scale.graph import ProblemSize
from satg_scale.tokens.arrays import TokenPart
from satg_scale.tokens.costs import propagation_cost, propagation_memory
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.layout import TokenGroup
from satg_scale.tokens.propagation import DenseStepper, Neighbours, Propagation, SymmetricStepper
from satg_scale.tokens.signals import DENSE_SIGNALS

DECAY = 0.9


def digest(group: TokenGroup, inputs: TokenInputs) -> Any:
    return [DENSE_SIGNALS[group.signal].digest(inputs), DECAY]


def fill(
    stage: Stage, propagation: Propagation, group: TokenGroup, inputs: TokenInputs, part: TokenPart
) -> None:
    stage.steps = 3 if part.examples.listed or inputs.outputs else 2  # It may store the signal.
    signal = DENSE_SIGNALS[group.signal].columns(stage, inputs)
    stepper = _Symmetric if group.signal == "features" else _Averaging
    task = partial(propagation.run_dense, stepper, np.float16, signal.read_columns)
    slicing = _memory_model(group, inputs.problem).fit(stage.engine)
    fill_by_slices(stage, "pieces", part.means, task, slicing, 2)


def cost(group: TokenGroup, problem: ProblemSize) -> Cost:
    memory_model, (path,) = _memory_model(group, problem), group.paths
    reading = DENSE_SIGNALS[group.signal].cost(problem, memory_model)
    again = replace(reading, kept=0, scratch=0).times(len(path) - 1)
    walking = propagation_cost(problem, memory_model, group.paths, sum(problem.entries))
    setting = "--diffusion-hops" if group.signal == "features" else "--smoothing-hops"
    return replace(walking.then(reading).then(again), advice=f"use {setting} 0")


class _Restarting(DenseStepper):
    """Adds the signal again after each step but the last."""

    def collect(self, steps: int, rows_of: Callable[[int], Any]) -> Any:
        def with_signal(chunk: int) -> Any:
            walked, own = map(self.backend.to_float32, (rows_of(chunk), self.signal(chunk)))
            return self.backend.to_float16(DECAY * walked + (1 - DECAY) * own)

        return super().collect(steps, with_signal if steps else rows_of)


class _Symmetric(_Restarting, SymmetricStepper):
    pass


class _Averaging(_Restarting):
    """Takes the mean over a node and its neighbours, so that no degree scales an output."""

    def step(self, table: Any, neighbours: Neighbours) -> Any:
        counts = self.backend.upload(neighbours.lists.sizes[:, None] + 1)
        return self.backend.to_float16(self.sums(table, neighbours) / counts)


def _memory_model(group: TokenGroup, problem: ProblemSize) -> MemoryModel:
    width = group.width
    model = propagation_memory(
        problem, group.paths, width=width, itemsize=2, source_bytes=2 * width
    )
    return replace(model, per_thread_column=2 * model.per_thread_column)
