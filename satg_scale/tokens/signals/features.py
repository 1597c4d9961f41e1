"""The root features, H in Eq. 5: a node's scaled features, position encoding and edge profile."""

from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import SCRATCH, Cost, MemoryModel, Stage
from satg_scale.graph import ProblemSize
from satg_scale.graph.statistics import scaled
from satg_scale.kernels.half import to_float16, to_float32
from satg_scale.store import Table
from satg_scale.tokens.columns import ColumnRange
from satg_scale.tokens.costs import READ_BYTE_NS
from satg_scale.tokens.inputs import TokenInputs

_FILE_VALUES = 2**21  # A scratch file of some columns holds at least so many values.
_SCALE_VALUE_NS = 3.5


class RootFeatures:
    def digest(self, inputs: TokenInputs) -> Any:
        stored = _stored_for_all(inputs)
        return stored.digest if stored else [inputs.scaler, *table_digests(inputs)]

    def columns(self, stage: Stage, inputs: TokenInputs) -> ColumnRange:
        stored = _stored_for_all(inputs)
        return ColumnRange.of(stored) if stored else store_root_features(stage, inputs)[0]

    def cost(self, problem: ProblemSize, memory_model: MemoryModel) -> Cost:
        reading = reading_cost(problem, memory_model)
        return reading.then(storing_cost(problem)) if problem.example_share < 1 else reading


def table_digests(inputs: TokenInputs) -> list[str | None]:
    tables = [inputs.dataset.features, inputs.encodings]
    if inputs.view.profile:
        tables.append(inputs.view.profile)
    return [table.digest if table else None for table in tables]


def store_root_features(
    stage: Stage, inputs: TokenInputs, into: Table | None = None
) -> tuple[ColumnRange, Table]:
    """Store H in a table, or else as scratch in slices. Return it with each chunk's column sums."""
    keys, width = inputs.keys, inputs.problem.width
    if into:
        tables, totals_name = [into], "totals"
    else:
        step, totals_name = _file_columns(keys.chunk_rows), f"{SCRATCH}totals"
        tables = [
            stage.table(f"{SCRATCH}root-{start}", keys, np.float16, min(step, width - start))
            for start in range(0, width, step)
        ]
    totals = stage.array(totals_name, len(keys.chunks), 1, np.float64, width)
    appended = [table for table in (inputs.encodings, inputs.view.profile) if table]
    task = partial(_root_rows, inputs.dataset.features, inputs.scaler, appended, tables[0].width)
    stage.fill_each([*tables, totals], task)
    return ColumnRange.of(*tables), totals


def storing_cost(problem: ProblemSize) -> Cost:
    values = problem.rows * problem.width
    memory = 10 * problem.chunk_rows * problem.width * problem.engine.workers_per_machine
    return Cost(
        seconds=problem.seconds(values * _SCALE_VALUE_NS),
        min_memory=memory,
        memory=memory,
        scratch=2 * values if problem.example_share < 1 else 0,
        read=problem.rows * (4 * problem.features + 2 * problem.settings.tokens.pe_dim),
    )


def reading_cost(problem: ProblemSize, memory_model: MemoryModel) -> Cost:
    """Each slice reads the files that hold its columns, and the examples' lists are copied."""
    slicing = memory_model.fit(problem.engine)
    unit, edges = problem.width, 0
    if problem.example_share < 1:
        unit = min(_file_columns(problem.chunk_rows), unit)
        edges = 4 * sum(problem.entries)
    columns = sum(
        min(-(-part.stop // unit) * unit, problem.width) - part.start // unit * unit
        for part in slicing.slices
    )
    read = 2 * problem.rows * columns + edges
    return Cost(
        seconds=problem.seconds(read * READ_BYTE_NS, slicing.threads),
        min_memory=0,
        memory=0,
        scratch=int(edges * problem.example_share),
        read=read,
        edges=edges,
    )


def _stored_for_all(inputs: TokenInputs) -> Table | None:
    """Return the first shell token, which is H itself, if every node has one."""
    shells = inputs.arrays[0].parts[0]
    return None if shells.examples.listed else shells.means[0]


def _file_columns(chunk_rows: int) -> int:
    return max(_FILE_VALUES // chunk_rows, 32)


def _root_rows(
    features: Table | None,
    scaler: dict[str, list[float]],
    appended: list[Table],
    file_columns: int,
    chunk: int,
) -> list[np.ndarray]:
    parts = [to_float16(scaled(features.read(chunk), scaler))] if features else []
    rows = np.hstack(parts + [table.read(chunk) for table in appended])
    slices = np.hsplit(rows, range(file_columns, rows.shape[1], file_columns))
    return [*slices, to_float32(rows).sum(axis=0, dtype=np.float64, keepdims=True)]
