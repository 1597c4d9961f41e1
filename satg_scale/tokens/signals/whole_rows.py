"""Filling a stage with work that needs whole rows of a table, from anywhere in it.

Machines take different rows, and each holds the table's first slice of columns, which is all of it
if that fits. What the rows need of the other slices is *fetched* beforehand into scratch, a slice
at a time. Rows go in a few *waves* to bound that scratch, so reads grow in proportion to the graph.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from satg_scale.engine import SCRATCH, Budget, Slicing, Stage
from satg_scale.store import Table

_FETCHED = f"{SCRATCH}fetched"
_MOST_TABLES = 2  # A wave's scratch takes at most so many times the table's size.


class RowWork(Protocol):
    @property
    def table(self) -> Table: ...

    @property
    def fetches(self) -> tuple[Any, int]:
        """Give the type and the number of the values that a row needs of each column."""

    def fetch(
        self, columns: slice, chunks: Sequence[int], budget: Budget
    ) -> Iterator[list[np.ndarray]]:
        """Yield what each chunk needs of these columns."""

    def finish(
        self, columns: slice, fetched: list[Table], chunks: Sequence[int], budget: Budget
    ) -> Iterator[list[np.ndarray]]:
        """Yield each chunk's outputs, from the first columns and what was fetched of the rest."""


def fill_by_rows(
    stage: Stage,
    outputs: Sequence[Table],
    work: RowWork,
    slicing: Slicing,
    weights: Sequence[int] | None = None,
) -> None:
    """Fill the outputs. `weights` say what each chunk costs, unless all cost the same."""
    held, *others = slices_of(slicing)
    (dtype, count), table = work.fetches, work.table
    name = f"{_FETCHED}/{table.name.removeprefix(SCRATCH)}"
    lacking = set(stage.missing_chunks(*outputs))
    fetched = [
        stage.table(f"{name}-{s.start}-{s.stop}", table, dtype, count * (s.stop - s.start))
        for s in others
    ]
    fill = partial(stage.fill, work=weights, per_worker=1, threads=slicing.threads, pools=True)
    waves = waves_of(slicing, count * np.dtype(dtype).itemsize / table.dtype.itemsize)
    for wave in np.array_split(table.chunks, waves):
        wanted = lacking.intersection(wave.tolist())
        for columns, output in zip(others, fetched, strict=True):
            fill([output], partial(work.fetch, columns), only=wanted, steps=0)
        fill(outputs, partial(work.finish, held, fetched), only=set(wave.tolist()))
        if wanted and others:
            stage.drop(_FETCHED)


def slices_of(slicing: Slicing) -> list[slice]:
    """Return as few slices as fit, with the widest first."""
    starts = range(0, slicing.width, slicing.max_columns)
    return [slice(start, min(start + slicing.max_columns, slicing.width)) for start in starts]


def fetched_share(slicing: Slicing) -> float:
    """Return the share of the columns that a machine does not hold."""
    return 1 - slicing.max_columns / slicing.width


def waves_of(slicing: Slicing, growth: float) -> int:
    """Count the waves, if what is fetched of a column takes `growth` times its room."""
    return max(int(np.ceil(growth * fetched_share(slicing) / _MOST_TABLES)), 1)
