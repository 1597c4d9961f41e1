"""A stage: one Zarr group, filled shard by shard, that picks up where an earlier run stopped.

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

from satg_scale.engine.base import Bar, Budget, Engine, Progress, Receipt, Shard
from satg_scale.engine.threads import in_lanes
from satg_scale.errors import SatgError
from satg_scale.store import Checksums, Folder, Manifest, Table, files
from satg_scale.store.manifest import NAME

SCRATCH = "scratch/"  # files below it last until their stage is complete
_MOST_CHUNKS = 64  # in a shard
_PATIENCE = 50  # a record grows with its stage, so writing it may take only this part of the time

Task = Callable[[Sequence[int], Budget], Iterable[Iterable[Any]]]
"""Given chunk numbers, yields each chunk's values in turn: one for each output."""

Put = Callable[[int, int, Any], None]
"""Stores the values of an output, by its number, for a chunk."""


class Output(Protocol):
    @property
    def chunks(self) -> range: ...
    def names(self, chunk: int) -> list[str]: ...
    def write(self, chunk: int, values: Any) -> Checksums: ...


@dataclass
class Stage:
    url: str
    title: str
    manifest: Manifest
    engine: Engine
    progress: Progress
    check_lease: Callable[[], None]
    steps: float = 1  # how many whole fills its progress bar spans
    _bar: Bar | None = None
    _done: float = 0
    _clock: float = 0
    _due: float = 0  # when the record is next worth its writing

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
        """An output with the rows and chunks of `like`."""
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
        plane = None if planes is None else 0
        table = Table(self.folder, name, rows, chunk_rows, np.dtype(dtype), row_shape, plane)
        if not name.startswith(SCRATCH) and not self.has(f"{name}/zarr.json"):
            self.begin()
            self.manifest.checksums.update(table.declare(planes))
        return table

    def has(self, name: str) -> bool:
        return name in self.manifest.checksums

    def lacks(self, *outputs: Output) -> list[int]:
        """The chunks that any of these outputs is without."""
        return [
            chunk
            for chunk in outputs[0].chunks
            if not all(self.has(name) for output in outputs for name in output.names(chunk))
        ]

    def fill(self, outputs: Sequence[Output], task: Task, **options: Any) -> None:
        self.engine.run(self.shards(outputs, task, **options))

    def shards(
        self,
        outputs: Sequence[Output],
        task: Task,
        *,
        work: Sequence[int] | None = None,
        steps: float = 1,
        per_worker: int = 2,
        pinned: bool = False,
        uses_model: bool = False,
        threads: int = 0,
        only: Collection[int] | None = None,
    ) -> list[Shard]:
        """The absent chunks, in runs of about equal `work`. With `per_worker=0`, in one run.

        With `threads`, each machine is one worker, whose threads share what they load. With `only`,
        other chunks are left for another call.
        """
        everything = len(outputs[0].chunks)
        only = outputs[0].chunks if only is None else only
        chunks = [chunk for chunk in self.lacks(*outputs) if chunk in only]
        self.count(steps * (len(only) - len(chunks)) / everything)
        count = max(per_worker * self.engine.workers, len(chunks) // _MOST_CHUNKS * per_worker, 1)
        count = per_worker * self.engine.machines if threads else count
        budget = self.engine.whole(threads) if threads else self.engine.budget
        return [
            self.shard(
                partial(_fill, outputs, task, run, budget),
                steps * len(run) / everything,
                pinned=pinned,
                uses_model=uses_model,
                threads=threads,
            )
            for run in balanced(chunks, [work[c] if work else 1 for c in chunks], count)
        ]

    def shard(self, call: Callable[[], Checksums], share: float, **options: Any) -> Shard:
        """A task that writes files of its own choosing, and is `share` of one step."""
        self.begin()
        return Shard(call, partial(self._finished, share), **options)

    def put(self, table: Table, values: np.ndarray | Callable[[int], np.ndarray]) -> None:
        """Store an array that the driver holds, or makes a chunk at a time."""
        self.begin()
        for chunk in self.lacks(table):
            part = values(chunk) if callable(values) else values[table.span(chunk)]
            self.manifest.checksums.update(table.write(chunk, part))

    def copy(self, tables: dict[str, Table]) -> None:
        """Store copies of other stages' tables, under these names."""
        copies = [self.table(name, t, t.dtype, *t.row_shape) for name, t in tables.items()]
        self.fill(copies, partial(_read, list(tables.values())), per_worker=1)

    def drop(self, *names: str) -> None:
        """Free folders of scratch that no later step reads."""
        below = tuple(f"{name}/" for name in names)
        for file in [file for file in self.manifest.checksums if file.startswith(below)]:
            del self.manifest.checksums[file]
        self.record({})
        for name in names:
            files.remove(f"{self.url}/{name}")

    def begin(self) -> Bar:
        """Start work, clearing away whatever other inputs or settings left here."""
        if self._bar is None:
            self.check_lease()
            self._bar, self._clock = self.progress.bar(self.title), time.monotonic()
            if not self.manifest.checksums:  # the record goes first, so none outlives its files
                files.remove(f"{self.url}/{NAME}")
                files.remove(self.url)
            self.record({})
        return self._bar

    def record(self, written: Checksums) -> None:
        self.check_lease()
        self.manifest.checksums.update(written)
        self.manifest.cost["seconds"] += time.monotonic() - self._clock
        self._clock = time.monotonic()
        self.manifest.write(self.url)
        self._due = self._clock + _PATIENCE * (time.monotonic() - self._clock)

    def count(self, steps: float) -> None:
        """Steps that an earlier run has done."""
        self._done += steps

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
        for name in set(files.names_under(self.url)) - {NAME, *self.manifest.checksums}:
            files.remove(f"{self.url}/{name}")  # a killed task's leftovers
        self.manifest.complete, self.manifest.stamp = True, self.folder.stamp()
        self.record({})

    def _finished(self, share: float, receipt: Receipt) -> None:
        cost = self.manifest.cost
        cost["memory"] = max(cost["memory"], receipt.memory)
        host = cost["hosts"].setdefault(receipt.host, {})
        for name in ("tasks", "read", "written", "edges"):
            host[name] = host.get(name, 0) + receipt.moved.get(name, int(name == "tasks"))
        self.manifest.checksums.update(receipt.written)
        if time.monotonic() >= self._due:
            self.record({})
        self._done += share
        self.begin().show(self._done / self.steps)


def forget_scratch(manifest: Manifest) -> None:
    for name in [name for name in manifest.checksums if name.startswith(SCRATCH)]:
        del manifest.checksums[name]


def balanced(chunks: Sequence[int], work: Sequence[int], count: int) -> list[list[int]]:
    """At most `count` runs of the chunks, with about equal work."""
    weights = np.asarray(work, float) + 1e-9
    places = ((np.cumsum(weights) - weights / 2) / weights.sum() * count).astype(int)
    return [np.asarray(chunks)[places == place].tolist() for place in np.unique(places)]


def _read(tables: list[Table], chunks: Sequence[int], _: Budget) -> Iterable[list[np.ndarray]]:
    return ([table.read(chunk) for table in tables] for chunk in chunks)


def _fill(outputs: Sequence[Output], task: Task, chunks: list[int], budget: Budget) -> Checksums:
    written: Checksums = {}

    def put(index: int, chunk: int, values: Any) -> None:
        written.update(outputs[index].write(chunk, values))

    run_task(task, chunks, put, budget)
    return written


def run_task(task: Task, chunks: Sequence[int], put: Put, budget: Budget) -> None:
    def run(lane: Sequence[int]) -> None:
        results = iter(task(lane, budget))
        for chunk in lane:  # not zip, which would hold one chunk's values while the next is made
            for index, values in enumerate(next(results)):
                put(index, chunk, values)
            del values
        for _ in results:  # let the task make its closing checks
            raise AssertionError("a task yielded more chunks than it was given")

    in_lanes(run, chunks, budget.threads)
