"""Fill a stage by slices of columns, for work that treats each column alone.

A shard has a machine to itself, and holds its slice for every node. So it reads the edges once for
each hop and the table once, however large the graph. An interrupted run keeps its finished slices.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from satg_scale.engine.base import Budget, Engine
from satg_scale.engine.stage import SCRATCH, ChunkWriter, Stage
from satg_scale.store import Checksums, Folder, Table

# A processor fetches a whole cache line for each edge, so a narrower slice is no quicker.
_CACHE_LINE_BYTES = 64
# The driver holds masks and split codes for each node, which count against a machine's budget.
DRIVER_NODE_BYTES = 4
_HOST_COPIES = {"numba": 1, "cuda": 0, "torch-sparse": 2}  # The last widens its values.
_JOIN_SHARE = 0.1  # This part of the progress bar stands for joining the slices.

SliceTask = Callable[[slice, ChunkWriter, Budget], None]


@dataclass(frozen=True, kw_only=True)
class MemoryModel:
    """The memory that a shard needs, as a function of its numbers of columns and threads.

    Attributes:
        width: The columns of the whole table.
        itemsize: The bytes of one value.
        resident: The values of each column that the shard holds.
        nodes: The nodes of the graph, for each of which the driver holds a few bytes meanwhile.
        fixed: The bytes that it needs whatever its slice and its threads.
        per_thread: The bytes for each thread.
        per_thread_column: The further bytes for each thread and each column.
    """

    width: int
    itemsize: int
    resident: int
    nodes: int = 0
    fixed: int = 0
    per_thread: int = 0
    per_thread_column: int = 0

    @property
    def min_columns(self) -> int:
        return min(_CACHE_LINE_BYTES // 4 // self.itemsize, self.width)

    def memory(self, columns: int, threads: int, budget: Budget) -> int:
        """Return the bytes that are needed in the host's memory."""
        table = self.resident * self.itemsize * max(columns, self.min_columns)
        table *= _HOST_COPIES[budget.backend]
        thread_bytes = self.per_thread + columns * self.per_thread_column
        return DRIVER_NODE_BYTES * self.nodes + self.fixed + table + threads * thread_bytes

    def fits(self, columns: int, threads: int, budget: Budget) -> bool:
        on_gpu = self.resident * self.itemsize * columns
        fits_host = self.memory(columns, threads, budget) <= budget.memory
        return fits_host and (not budget.gpu_bytes or on_gpu <= budget.gpu_bytes)

    def fit(self, engine: Engine, pools: bool = True) -> "Slicing":
        """Choose the widest slices that fit, with as many threads as leave room for a cache line.

        Unless it `pools` with the engine's backend, the work stays on the CPU.
        """
        budget = engine.machine_budget(1, pools)
        on_gpu = budget.gpu_bytes > 0
        line = _CACHE_LINE_BYTES // self.itemsize
        # The candidates are every column, then whole cache lines, then a half and a quarter of one.
        widths = [self.width, *range((self.width - 1) // line * line, 0, -line)]
        widths += [width for width in (line // 2, line // 4) if width < self.width]
        up_to_a_line = self._widest([min(width, line) for width in widths], 1, budget)
        available = engine.threads_per_gpu if on_gpu else engine.threads
        threads = self._max_threads(up_to_a_line, available, budget)
        columns = self._widest(widths, threads, budget)
        holders = engine.gpus.count if on_gpu else engine.machines
        return Slicing(self.width, columns, min(columns, line), threads, holders, pools)

    def threads(self, engine: Engine, pools: bool = False) -> int:
        """Return how many threads fit in a shard that holds every column."""
        return self._max_threads(self.width, engine.threads, engine.machine_budget(1, pools))

    def _widest(self, widths: list[int], threads: int, budget: Budget) -> int:
        fitting = (width for width in widths if self.fits(width, threads, budget))
        return next(fitting, self.min_columns)

    def _max_threads(self, columns: int, available: int, budget: Budget) -> int:
        fitting = (count for count in range(available, 1, -1) if self.fits(columns, count, budget))
        return next(fitting, 1)


class Slicing(NamedTuple):
    """A plan for splitting `width` columns into slices."""

    width: int
    max_columns: int
    unit: int  # Every slice but the last is a multiple of this many columns.
    threads: int
    machines: int  # On GPUs, each counts as one.
    pools: bool = False

    def split(self, start: int, stop: int) -> list[slice]:
        """Split a range of columns into as few slices as fit and keep every machine busy."""
        units = math.ceil((stop - start) / self.unit)
        needed = math.ceil(units / math.ceil(self.max_columns / self.unit))
        count = min(math.ceil(needed / self.machines) * self.machines, units)
        ends = [min(start + self.unit * (units * i // count), stop) for i in range(count + 1)]
        return list(map(slice, ends, ends[1:]))

    @property
    def slices(self) -> list[slice]:
        return self.split(0, self.width)


def fill_by_slices(
    stage: Stage,
    name: str,
    outputs: Sequence[Table],
    task: SliceTask,
    slicing: Slicing,
    steps: float,
    finish: Callable[[np.ndarray], np.ndarray] | None = None,
) -> None:
    """Fill the outputs by running `task` on each slice of their columns.

    A single slice writes the outputs itself. Several write pieces, which a last step joins. If
    `finish` is given, the task makes float32 values, and `finish` maps whole rows of them to the
    outputs.
    """
    missing = set(stage.missing_chunks(*outputs))
    if not missing:
        stage.count_done(steps)
        return
    threads = slicing.threads
    budget = stage.engine.machine_budget(threads, slicing.pools)
    shard = partial(stage.shard, threads=threads, on_gpu=budget.gpu_bytes > 0)
    pieces = _Pieces(stage.folder, f"{SCRATCH}{name}", outputs, finish)
    done = pieces.finished()
    slices = _remaining_slices(slicing, done)
    if len(slices) == 1 and not done:
        call = partial(pieces.write_whole, task, slices[0], missing, budget)
        stage.engine.run([shard(call, steps)])
        return
    share = (1 - _JOIN_SHARE) * steps / (len(slices) + len(done))
    stage.count_done(share * len(done))
    calls = [partial(pieces.write, task, columns, missing, budget) for columns in slices]
    stage.engine.run([shard(call, share) for call in calls])
    stage.fill(outputs, pieces.join, steps=_JOIN_SHARE * steps)
    stage.drop(pieces.name)


def _remaining_slices(slicing: Slicing, done: list[slice]) -> list[slice]:
    """Return slices that cover the gaps between the finished ones."""
    starts = [0, *(columns.stop for columns in done)]
    stops = [*(columns.start for columns in done), slicing.width]
    slices = []
    for start, stop in zip(starts, stops, strict=True):
        if start < stop:
            slices += slicing.split(start, stop)
    return slices


@dataclass(frozen=True)
class _Pieces:
    """The scratch files of a sliced fill. There is one for each slice, output and chunk."""

    folder: Folder
    name: str
    outputs: Sequence[Table]
    finish: Callable[[np.ndarray], np.ndarray] | None

    def finished(self) -> list[slice]:
        pattern = re.compile(rf"{self.name}/(\d+)-(\d+)/done")
        found = filter(None, map(pattern.fullmatch, list(self.folder.checksums)))
        return [slice(*ends) for ends in sorted((int(m[1]), int(m[2])) for m in found)]

    def write_whole(
        self, task: SliceTask, columns: slice, missing: set[int], budget: Budget
    ) -> Checksums:
        def put(index: int, chunk: int, values: np.ndarray) -> None:
            if chunk in missing:
                values = self.finish(values) if self.finish else values
                written.update(self.outputs[index].write(chunk, values))

        written: Checksums = {}
        task(columns, put, budget)
        return written

    def write(
        self, task: SliceTask, columns: slice, missing: set[int], budget: Budget
    ) -> Checksums:
        def put(index: int, chunk: int, values: np.ndarray) -> None:
            if chunk in missing:
                data = np.ascontiguousarray(values, self._dtype(index)).reshape(-1).view(np.uint8)
                written.update(self.folder.write(self._key(columns, f"{index}-{chunk}"), data.data))

        written: Checksums = {}
        task(columns, put, budget)
        return written | self.folder.write(self._key(columns, "done"), b"")

    def join(self, chunks: Sequence[int], _: Budget) -> Iterator[Iterator[np.ndarray]]:
        def joined(index: int, chunk: int) -> np.ndarray:
            rows = self.outputs[index].size(chunk)
            parts = []
            for columns in slices:
                if data := self.folder.read(self._key(columns, f"{index}-{chunk}")):
                    parts.append(np.frombuffer(data, self._dtype(index)).reshape(rows, -1))
            values = np.hstack(parts)
            return self.finish(values) if self.finish else values

        slices = self.finished()
        for chunk in chunks:
            yield map(partial(joined, chunk=chunk), range(len(self.outputs)))

    def _key(self, columns: slice, name: str) -> str:
        return f"{self.name}/{columns.start}-{columns.stop}/{name}"

    def _dtype(self, index: int) -> np.dtype:
        return np.dtype(np.float32) if self.finish else self.outputs[index].dtype
