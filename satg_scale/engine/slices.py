"""Filling a stage by slices of columns, for work that treats each column alone.

A task has a machine to itself, and holds its slice for every node. So it reads the edges once a hop
and the table once, however large the graph. A slice is the unit of resuming.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from satg_scale.engine.base import Budget, Engine
from satg_scale.engine.stage import SCRATCH, Put, Stage
from satg_scale.store import Checksums, Folder, Table

_LINE = 64  # bytes that a processor fetches at once: a narrower slice costs as much an edge
DRIVER_NODE_BYTES = 4  # its masks and split codes, which count against a machine's budget

SliceTask = Callable[[slice, Put, Budget], None]


@dataclass(frozen=True, kw_only=True)
class Demand:
    """The memory that a task needs, in bytes."""

    width: int
    itemsize: int
    resident: int  # values that it holds of each column
    nodes: int = 0  # of the graph, for each of which the driver holds a few bytes meanwhile
    shared: int = 0  # whatever the slice
    each: int = 0  # for each thread
    each_column: int = 0  # for each thread and column

    @property
    def narrowest(self) -> int:
        return min(_LINE // 4 // self.itemsize, self.width)

    def memory(self, columns: int, threads: int, budget: Budget) -> int:
        """On the host. A slice that lies on a GPU takes none."""
        widening = 1 if budget.backend == "numba" else 0 if budget.gpu_bytes else 2
        table = widening * self.resident * self.itemsize * max(columns, self.narrowest)
        each = self.each + columns * self.each_column
        return DRIVER_NODE_BYTES * self.nodes + self.shared + table + threads * each

    def fits(self, columns: int, threads: int, budget: Budget) -> bool:
        on_gpu = 2.5 * self.resident * self.itemsize * columns
        within = self.memory(columns, threads, budget) <= budget.memory
        return within and (not budget.gpu_bytes or on_gpu <= budget.gpu_bytes)

    def fit(self, engine: Engine, backend: str = "") -> "Slicing":
        """The widest slices that fit, with as many threads as leave room for a cache line.

        Name a `backend` for work that stays on the host, whichever one the engine has.
        """
        budget, line = engine.whole(1), _LINE // self.itemsize
        budget = replace(budget, backend=backend, gpu_bytes=0) if backend else budget
        fits = partial(self.fits, budget=budget)
        widths = [self.width, *range((self.width - 1) // line * line, 0, -line)]
        widths += [each for each in (line // 2, line // 4) if each < self.width]
        widest = next((each for each in widths if fits(min(each, line), 1)), self.narrowest)
        counts = range(engine.threads, 1, -1)
        threads = next((count for count in counts if fits(min(widest, line), count)), 1)
        most = next((each for each in widths if fits(each, threads)), self.narrowest)
        return Slicing(self.width, most, min(most, line), threads, engine.machines)

    def threads(self, engine: Engine) -> int:
        """For a task that holds every column."""
        budget, counts = engine.whole(1), range(engine.threads, 1, -1)
        return next((count for count in counts if self.fits(self.width, count, budget)), 1)


class Slicing(NamedTuple):
    width: int
    most: int  # columns in a slice
    unit: int  # slices are multiples of it, but for the last
    threads: int
    machines: int

    def cut(self, start: int, stop: int) -> list[slice]:
        """As few slices as fit and keep every machine busy."""
        units = -(-(stop - start) // self.unit)
        count = -(-units // -(-self.most // self.unit))
        count = min(-(-count // self.machines) * self.machines, units)
        ends = [min(start + self.unit * (units * i // count), stop) for i in range(count + 1)]
        return list(map(slice, ends, ends[1:]))

    @property
    def slices(self) -> list[slice]:
        return self.cut(0, self.width)


def fill_by_slices(
    stage: Stage,
    name: str,
    outputs: Sequence[Table],
    task: SliceTask,
    slicing: Slicing,
    steps: float,
    finish: Callable[[np.ndarray], np.ndarray] | None = None,
) -> None:
    """One slice writes the outputs. Several write pieces, which a last step joins.

    With `finish`, the task gives float32 values, and it makes the outputs from whole rows of them.
    """
    if not (lacking := stage.lacks(*outputs)):
        stage.count(steps)
        return
    pieces, threads = _Pieces(stage.folder, f"{SCRATCH}{name}", outputs, finish), slicing.threads
    budget, done = stage.engine.whole(threads), pieces.finished()
    gaps = zip(
        [0, *(each.stop for each in done)],
        [*(each.start for each in done), slicing.width],
        strict=True,
    )
    slices = [each for start, stop in gaps if start < stop for each in slicing.cut(start, stop)]
    if len(slices) == 1 and not done:
        call = partial(pieces.write_whole, task, slices[0], set(lacking), budget)
        stage.engine.run([stage.shard(call, steps, threads=threads)])
        return
    share = 0.9 * steps / (len(slices) + len(done))
    stage.count(share * len(done))
    calls = [partial(pieces.write, task, each, set(lacking), budget) for each in slices]
    stage.engine.run([stage.shard(call, share, threads=threads) for call in calls])
    stage.fill(outputs, pieces.join, steps=0.1 * steps)
    stage.drop(pieces.name)


@dataclass(frozen=True)
class _Pieces:
    folder: Folder
    name: str
    outputs: Sequence[Table]
    finish: Callable[[np.ndarray], np.ndarray] | None

    def finished(self) -> list[slice]:
        pattern = re.compile(rf"{self.name}/(\d+)-(\d+)/done")
        found = filter(None, map(pattern.fullmatch, list(self.folder.checksums)))
        return [slice(*ends) for ends in sorted((int(m[1]), int(m[2])) for m in found)]

    def write_whole(
        self, task: SliceTask, columns: slice, lacking: set[int], budget: Budget
    ) -> Checksums:
        def put(index: int, chunk: int, values: np.ndarray) -> None:
            if chunk in lacking:
                values = self.finish(values) if self.finish else values
                written.update(self.outputs[index].write(chunk, values))

        written: Checksums = {}
        task(columns, put, budget)
        return written

    def write(
        self, task: SliceTask, columns: slice, lacking: set[int], budget: Budget
    ) -> Checksums:
        def put(index: int, chunk: int, values: np.ndarray) -> None:
            if chunk in lacking:
                data = np.ascontiguousarray(values, self._dtype(index)).reshape(-1).view(np.uint8)
                written.update(self.folder.write(self._key(columns, f"{index}-{chunk}"), data.data))

        written: Checksums = {}
        task(columns, put, budget)
        return written | self.folder.write(self._key(columns, "done"), b"")

    def join(self, chunks: Sequence[int], _: Budget) -> Iterator[Iterator[np.ndarray]]:
        def joined(index: int, chunk: int) -> np.ndarray:
            parts = (self.folder.read(self._key(each, f"{index}-{chunk}")) for each in slices)
            rows = self.outputs[index].size(chunk)
            values = np.hstack(
                [
                    np.frombuffer(part, self._dtype(index)).reshape(rows, -1)
                    for part in parts
                    if part
                ]
            )
            return self.finish(values) if self.finish else values

        slices = self.finished()
        for chunk in chunks:
            yield map(partial(joined, chunk=chunk), range(len(self.outputs)))

    def _key(self, columns: slice, name: str) -> str:
        return f"{self.name}/{columns.start}-{columns.stop}/{name}"

    def _dtype(self, index: int) -> np.dtype:
        return np.dtype(np.float32) if self.finish else self.outputs[index].dtype
