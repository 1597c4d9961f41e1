"""H (Eq. 5): every node's scaled features and encoding, which shells and walks pool."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from satg_scale.engine import SCRATCH, Budget, Cost, Demand, Stage
from satg_scale.graph import ProblemSize
from satg_scale.graph.statistics import scaled
from satg_scale.kernels.half import to_float16, to_float32
from satg_scale.store import Table

if TYPE_CHECKING:
    from satg_scale.tokens.family import Inputs

_FILE_VALUES = 2**21  # at least, in a file of some columns
_OWN_VALUE, _READ_BYTE = 3.5, 0.7  # nanoseconds


@dataclass(frozen=True)
class ColumnRange:
    """Some columns of tables that lie side by side."""

    units: tuple[Table, ...]
    start: int
    stop: int

    @classmethod
    def of(cls, *units: Table) -> "ColumnRange":
        return cls(units, 0, sum(unit.width for unit in units))

    @property
    def like(self) -> Table:
        return self.units[0]

    @property
    def name(self) -> str:
        return self.like.name

    @property
    def width(self) -> int:
        return self.stop - self.start

    def part(self, columns: slice) -> "ColumnRange":
        return replace(self, start=columns.start, stop=columns.stop)

    def read(self, chunk: int, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        parts, first = [], 0
        for unit in self.units:
            if first < self.stop and first + unit.width > self.start:
                parts.append(unit.read(chunk)[rows, max(self.start - first, 0) : self.stop - first])
            first += unit.width
        return parts[0] if len(parts) == 1 else np.hstack(parts)


def store_own(
    stage: Stage, inputs: "Inputs", whole: Table | None = None
) -> tuple[ColumnRange, Table]:
    """H, and each chunk's total of it. Unless it goes into `whole`, it is scratch in slices."""
    keys, width = inputs.dataset.graph.keys, inputs.problem.width
    step = unit_columns(keys.chunk_rows)
    units = (
        [whole]
        if whole
        else [
            stage.table(f"{SCRATCH}own-{start}", keys, np.float16, min(step, width - start))
            for start in range(0, width, step)
        ]
    )
    totals = stage.array(
        "totals" if whole else f"{SCRATCH}totals", len(keys.chunks), 1, "f8", width
    )
    task = partial(_own, inputs.dataset.features, inputs.scaler, inputs.extras, units[0].width)
    stage.fill([*units, totals], task)
    return ColumnRange.of(*units), totals


def unit_columns(chunk_rows: int) -> int:
    return max(_FILE_VALUES // chunk_rows, 32)


def own_cost(problem: ProblemSize) -> Cost:
    values, each = problem.rows * problem.width, 10 * problem.chunk_rows * problem.width
    return Cost(
        seconds=problem.seconds(values * _OWN_VALUE),
        least=each * problem.engine.together,
        most=each * problem.engine.together,
        scratch=2 * values * (problem.share < 1),
        read=problem.rows * (4 * problem.features + 2 * problem.settings.tokens.pe_dim),
    )


def reading_own_cost(problem: ProblemSize, demand: Demand) -> Cost:
    """Each slice reads the files of H that hold its columns; and the examples' lists are copied."""
    slicing = demand.fit(problem.engine)
    unit = (
        problem.width
        if problem.share == 1
        else min(unit_columns(problem.chunk_rows), problem.width)
    )
    columns = sum(
        min(-(-each.stop // unit) * unit, problem.width) - each.start // unit * unit
        for each in slicing.slices
    )
    edges = 4 * sum(problem.entries) * (problem.share < 1)
    read = 2 * problem.rows * columns + edges
    return Cost(
        seconds=problem.seconds(read * _READ_BYTE, slicing.threads),
        least=0,
        most=0,
        scratch=int(edges * problem.share),
        read=read,
        edges=edges,
    )


def _own(
    features: Table | None,
    scaler: dict[str, list[float]],
    extras: list[Table],
    step: int,
    chunks: Sequence[int],
    _: Budget,
) -> Iterator[list[np.ndarray]]:
    for chunk in chunks:
        parts = [to_float16(scaled(features.read(chunk), scaler))] if features else []
        own = np.hstack(parts + [table.read(chunk) for table in extras])
        units = np.hsplit(own, range(step, own.shape[1], step))
        yield [*units, to_float32(own).sum(axis=0, dtype=np.float64, keepdims=True)]
