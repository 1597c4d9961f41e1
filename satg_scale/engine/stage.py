"""A stage is one Zarr group, filled shard by shard, that resumes where an earlier run stopped.

The code of a stage declares its outputs and says how to fill them. It reads the same whether
nothing, some or all of that is stored already, because `fill` runs only the chunks that are absent.
"""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from satg_scale.engine.base import Bar, Budget, Engine, Progress, Shard, ShardResult
from satg_scale.engine.shuffle import Pieces, Shuffle
from satg_scale.engine.threads import split_among_threads
from satg_scale.errors import SatgError
from satg_scale.store import Checksums, Folder, Manifest, Table, files
from satg_scale.store.manifest import MANIFEST

SCRATCH = "scratch/"  # Files below it last until their stage is complete.
_MAX_SHARD_CHUNKS = 64
_SPILL_BYTES = 2**27
_MOST_SUPPLYING_THREADS = 8  # More would only queue for one GPU.
# A manifest grows with its stage, so after writing it we wait this many times as long as that took.
_MANIFEST_BACKOFF = 50

ChunkTask = Callable[[Sequence[int], Budget], Iterable[Iterable[Any]]]
"""A function that takes chunk numbers and yields, for each chunk, one value for each output."""

ChunkWriter = Callable[[int, int, Any], None]
"""A function that takes an output's number, a chunk's number and values, and stores them."""


class Output(Protocol):
    """Anything that is stored a chunk at a time, such as a `Table`."""

    @property
    def chunks(self) -> range: ...
    def names(self, chunk: int) -> list[str]: ...
    def write(self, chunk: int, values: Any) -> Checksums: ...


@dataclass
class Stage:
    """A stage is a context manager, and is marked complete when its block ends without error."""

    url: str
    title: str
    manifest: Manifest
    engine: Engine
    progress: Progress
    check_lease: Callable[[], None]
    steps: float = 1  # Its progress bar spans this many fills.
    _bar: Bar | None = None
    _steps_done: float = 0
    _last_write: float = 0
    _next_write: float = 0

    @property
    def folder(self) -> Folder:
        return Folder(self.url, self.manifest.checksums)

    @property
    def complete(self) -> bool:
        return self.manifest.complete

    @property
    def facts(self) -> dict[str, Any]:
        return self.manifest.facts

    def table(self, name: str, like: Table, dtype: Any, *shape: int, **planes: int) -> Table:
        """Declare an output with the rows and chunks of `like`."""
        return self.array(name, like.rows, like.chunk_rows, dtype, *shape, **planes)

    def array(
        self,
        name: str,
        rows: int,
        chunk_rows: int,
        dtype: Any,
        *row_shape: int,
        planes: int | None = None,
    ) -> Table:
        """Declare an output. If it has `planes`, a middle axis, return the first of them.

        One that is declared already keeps its chunks, whatever this release would choose.
        """
        if self.has(f"{name}/zarr.json"):
            chunk_rows = Table.open(self.folder, name).chunk_rows
        plane = None if planes is None else 0
        table = Table(self.folder, name, rows, chunk_rows, np.dtype(dtype), row_shape, plane)
        if not name.startswith(SCRATCH) and not self.has(f"{name}/zarr.json"):
            self.begin()
            self.manifest.checksums.update(table.declare(planes))
        return table

    def has(self, name: str) -> bool:
        return name in self.manifest.checksums

    def missing_chunks(self, *outputs: Output) -> list[int]:
        """Return the chunks that are missing from any of these outputs."""
        return [
            chunk
            for chunk in outputs[0].chunks
            if not all(self.has(name) for output in outputs for name in output.names(chunk))
        ]

    def fill(self, outputs: Sequence[Output], task: ChunkTask, **options: Any) -> None:
        """Compute and store the missing chunks. The options are those of `shards`."""
        self.engine.run(self.shards(outputs, task, **options))

    def fill_each(
        self, outputs: Sequence[Output], make: Callable[[int], Iterable[Any]], **options: Any
    ) -> None:
        """Fill chunks that share no work. `make` returns one chunk's value for each output."""
        self.fill(outputs, partial(_each_chunk, make), **options)

    def shards(
        self,
        outputs: Sequence[Output],
        task: ChunkTask,
        *,
        work: Sequence[int] | None = None,
        steps: float = 1,
        per_worker: int = 2,
        pinned: bool = False,
        uses_model: bool = False,
        pools: bool = False,
        threads: int = 0,
        only: Collection[int] | None = None,
    ) -> list[Shard]:
        """Divide the missing chunks among shards.

        Args:
            work: The relative cost of each chunk, of which the shards get about equal amounts.
            steps: How far all of the chunks together advance the progress bar.
            per_worker: The number of shards for each worker. With 0, there is a single shard.
            uses_model: Whether the task belongs on the model's device.
            pools: Whether it pools with the engine's backend. This goes with `threads`.
            threads: If this is not 0, each machine is one worker, whose threads share their data.
            only: If given, other chunks are left for another call.
        """
        total = len(outputs[0].chunks)
        only = outputs[0].chunks if only is None else only
        chunks = [chunk for chunk in self.missing_chunks(*outputs) if chunk in only]
        self.count_done(steps * (len(only) - len(chunks)) / total)
        engine = self.engine
        if uses_model and engine.device == "cuda":  # The threads keep the GPU supplied with rows.
            threads = min(engine.threads_per_gpu, _MOST_SUPPLYING_THREADS)
            budget = engine.gpu_budget(threads)
        else:
            budget = engine.machine_budget(threads, pools) if threads else engine.budget
        if threads:
            count = per_worker * (engine.gpus.count if budget.gpu_bytes else engine.machines)
        else:
            count = max(per_worker * max(engine.workers, len(chunks) // _MAX_SHARD_CHUNKS), 1)
        weights = [work[chunk] if work else 1 for chunk in chunks]
        return [
            self.shard(
                partial(_fill, outputs, task, run, budget),
                steps * len(run) / total,
                pinned=pinned,
                on_gpu=budget.gpu_bytes > 0,
                threads=threads,
            )
            for run in balanced_runs(chunks, weights, count)
        ]

    def scatter(
        self, name: str, count: int, pieces: Callable[[Sequence[int]], Pieces], steps: float = 1
    ) -> Shuffle:
        """Shuffle the records that `pieces` makes of any run of the numbers below `count`."""
        tasks = min(count, max(2 * self.engine.workers, count // _MAX_SHARD_CHUNKS))
        shuffle = Shuffle(self.folder, f"{SCRATCH}{name}/of-{tasks}")
        task = partial(_scatter, shuffle, pieces, min(self.engine.budget.memory // 4, _SPILL_BYTES))
        runs = balanced_runs(range(count), [1] * count, tasks)
        missing = [run for run in runs if not self.has(f"{shuffle.name}/{run[0]}.done")]
        self.count_done(steps * (1 - len(missing) / len(runs)))
        self.engine.run([self.shard(partial(task, run), steps / len(runs)) for run in missing])
        return shuffle

    def shard(self, call: Callable[[], Checksums], share: float, **options: Any) -> Shard:
        """Return a shard that writes files of its own choosing, and counts as `share` steps."""
        self.begin()
        return Shard(call, partial(self._on_shard_done, share), **options)

    def put(self, table: Any, values: np.ndarray | Callable[[int], np.ndarray]) -> None:
        """Store a table that the driver holds, or any output that it makes a chunk at a time."""
        self.begin()
        for chunk in self.missing_chunks(table):
            part = values(chunk) if callable(values) else values[table.span(chunk)]
            self.manifest.checksums.update(table.write(chunk, part))

    def copy(self, tables: dict[str, Table]) -> None:
        """Store copies of other stages' tables, under these names."""
        copies = [
            self.table(name, table, table.dtype, *table.row_shape) for name, table in tables.items()
        ]
        self.fill_each(copies, partial(_read, list(tables.values())), per_worker=1)

    def drop(self, *names: str) -> None:
        """Remove scratch folders that no later step reads."""
        prefixes = tuple(f"{name}/" for name in names)
        for file in [file for file in self.manifest.checksums if file.startswith(prefixes)]:
            del self.manifest.checksums[file]
        self.record({})
        for name in names:
            files.remove(f"{self.url}/{name}")

    def begin(self) -> Bar:
        """Start work, clearing away whatever other inputs or settings left here."""
        if self._bar is None:
            self.check_lease()
            self._bar = self.progress.bar(self.title)
            self._last_write = time.monotonic()
            if not self.manifest.checksums:  # The manifest goes first, lest it outlive its files.
                files.remove(f"{self.url}/{MANIFEST}")
                files.remove(self.url)
            self.record({})
        return self._bar

    def record(self, written: Checksums) -> None:
        """Add these files to the manifest, and write it."""
        self.check_lease()
        self.manifest.checksums.update(written)
        self.manifest.cost["seconds"] += time.monotonic() - self._last_write
        self._last_write = time.monotonic()
        self.manifest.write(self.url)
        self._next_write = self._last_write + _MANIFEST_BACKOFF * (
            time.monotonic() - self._last_write
        )

    def count_done(self, steps: float) -> None:
        """Advance the progress bar by steps that an earlier run has done."""
        self._steps_done += steps

    def __enter__(self) -> "Stage":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if error is None and not self.complete:
                self._finish()
            elif error and self._bar is not None:
                with suppress(SatgError):
                    self.record({})
        finally:
            if self._bar is not None:
                self._bar.close(self.complete)

    def _finish(self) -> None:
        self.begin()
        forget_scratch(self.manifest)
        self.record({})
        files.remove(f"{self.url}/{SCRATCH}")
        for name in set(files.names_under(self.url)) - {MANIFEST, *self.manifest.checksums}:
            files.remove(f"{self.url}/{name}")  # A killed shard left this behind.
        self.manifest.stamp = self.folder.stamp()
        self.manifest.complete = True
        self.record({})

    def _on_shard_done(self, share: float, result: ShardResult) -> None:
        cost = self.manifest.cost
        cost["memory"] = max(cost["memory"], result.peak_memory)
        host = cost["hosts"].setdefault(result.host, {})
        host["tasks"] = host.get("tasks", 0) + 1
        for name in ("read", "written", "edges"):
            host[name] = host.get(name, 0) + result.traffic.get(name, 0)
        self.manifest.checksums.update(result.written)
        if time.monotonic() >= self._next_write:
            self.record({})
        self._steps_done += share
        self.begin().show(self._steps_done / self.steps)


def forget_scratch(manifest: Manifest) -> None:
    for name in [name for name in manifest.checksums if name.startswith(SCRATCH)]:
        del manifest.checksums[name]


def balanced_runs(chunks: Sequence[int], work: Sequence[int], count: int) -> list[list[int]]:
    """Split the chunks into at most `count` consecutive runs of about equal work."""
    weights = np.asarray(work, float) + 1e-9
    runs = ((np.cumsum(weights) - weights / 2) / weights.sum() * count).astype(int)
    return [np.asarray(chunks)[runs == run].tolist() for run in np.unique(runs)]


def _scatter(
    shuffle: Shuffle, pieces: Callable[[Sequence[int]], Pieces], buffer_bytes: int, run: list[int]
) -> Checksums:
    written = shuffle.scatter(run[0], pieces(run), buffer_bytes)
    return written | shuffle.folder.write(f"{shuffle.name}/{run[0]}.done", b"")


def _read(tables: list[Table], chunk: int) -> list[np.ndarray]:
    return [table.read(chunk) for table in tables]


def _each_chunk(
    make: Callable[[int], Iterable[Any]], chunks: Sequence[int], _: Budget
) -> Iterable[Iterable[Any]]:
    return map(make, chunks)


def _fill(
    outputs: Sequence[Output], task: ChunkTask, chunks: list[int], budget: Budget
) -> Checksums:
    written: Checksums = {}

    def put(index: int, chunk: int, values: Any) -> None:
        written.update(outputs[index].write(chunk, values))

    run_chunks(task, chunks, put, budget)
    return written


def run_chunks(task: ChunkTask, chunks: Sequence[int], put: ChunkWriter, budget: Budget) -> None:
    """Run a task on the budget's threads, and pass each value that it yields to `put`."""

    def run(assigned: Sequence[int]) -> None:
        results = iter(task(assigned, budget))
        for chunk in assigned:  # `zip` would hold one chunk's values while the next is made.
            for index, values in enumerate(next(results)):
                put(index, chunk, values)
            del values
        for _ in results:  # This lets the task make its closing checks.
            raise AssertionError("a task yielded more chunks than it was given")

    split_among_threads(run, chunks, budget.threads)
