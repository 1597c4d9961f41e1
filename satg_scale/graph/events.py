"""Each table's events, stored at every node that they refer to and sorted by time.

The nodes are hashed to *parts*, so that a task holds one part of one table's events.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from satg_scale.data.base import ArrayFile, ArrayStream, GraphStreams, Metadata
from satg_scale.data.database import BLANK
from satg_scale.data.events.layout import Events, EventTable, event_words
from satg_scale.engine import SCRATCH, Budget, Cost, Shard, Shuffle, Stage
from satg_scale.engine.shuffle import by_bucket
from satg_scale.graph.problem_size import ProblemSize
from satg_scale.graph.relation import Ragged
from satg_scale.graph.scatter import SPILL_BYTES
from satg_scale.store import Checksums, Folder, Table, files

EVENTS = "events"  # This names their stage.
PART_EVENTS = 2**17  # A part of the largest table holds up to about so many.
_SORT_EVENT_NS, _MOVE_WORD_NS, _ENCODE_WORD_NS = 260, 12, 25


@dataclass(frozen=True)
class EventStore:
    folder: Folder
    tables: list[EventTable]
    parts: int

    @classmethod
    def of(cls, folder: Folder, metadata: Metadata) -> "EventStore":
        assert metadata.event_schema is not None
        return cls(folder, metadata.event_schema["tables"], part_count(metadata.event_rows))

    @property
    def logs(self) -> list[tuple[int, int]]:
        """Each table and reference whose nodes have a history of that table."""
        return [
            (number, place)
            for number, table in enumerate(self.tables)
            for place, reference in enumerate(table["references"])
            if reference["pace"]
        ]

    @property
    def digest(self) -> str:
        of_nodes = [table and table.digest for table in (self.times, self.parents)]
        return files.fingerprint([[self.stored(*log).digest for log in self.logs], of_nodes])

    @property
    def times(self) -> Table | None:
        """When each node came to be, if any node has a time."""
        return self._of_nodes("times")

    @property
    def parents(self) -> Table | None:
        """What each node of the labelled type refers to."""
        return self._of_nodes("parents")

    @property
    def active(self) -> Table | None:
        """A mask of the nodes that a target asks about from now."""
        return self._of_nodes("active")

    def stored(self, table: int, reference: int) -> Ragged:
        return Ragged(self.folder, range(self.parts), f"t{table}-r{reference}")

    def read(self, table: int, reference: int, part: int) -> Events:
        """Return a part's events, in order of this reference and then of time."""
        data = self.folder.read(self.stored(table, reference).key(part))
        fit = self.tables[table]
        words = np.frombuffer(data, np.int32)
        words = words[: len(words) - len(words) % event_words(fit)]  # An empty part is padded.
        return Events.of(words.reshape(-1, event_words(fit)), len(fit["references"]))

    def _of_nodes(self, name: str) -> Table | None:
        return (
            Table.open(self.folder, name) if f"{name}/zarr.json" in self.folder.checksums else None
        )


def part_count(rows: Sequence[int]) -> int:
    return -(-max([1, *rows]) // PART_EVENTS) | 1  # Ids are seldom spaced by an odd number.


def scatter_events(stage: Stage, streams: GraphStreams, keys: Table) -> list[Shard]:
    """Return a shard for each file of events, and one for each array of the nodes."""
    assert streams.events is not None
    store, stage.steps = EventStore.of(stage.folder, streams.metadata), 2
    buffer_bytes = min(stage.engine.budget.memory // 4, SPILL_BYTES)
    tasks = [
        (table, each) for table, of_table in enumerate(streams.events.tables) for each in of_table
    ]
    stage.begin()
    stage.drop(f"{SCRATCH}spills")  # Another reading may have put other rows in each file.
    calls = [
        partial(_scatter, store, table, stream, number, buffer_bytes)
        for number, (table, stream) in enumerate(tasks)
    ]
    shards = [stage.shard(call, 1 / len(calls), pinned=True) for call in calls]
    for name, array in streams.events.of_nodes.items():
        table = stage.table(name, keys, array.dtype, *array.row_shape)
        task = partial(_rows_of, array, table)
        shards += stage.shards([table], task, steps=0, per_worker=0, pinned=True)
    return shards


def sort_events(stage: Stage, metadata: Metadata) -> None:
    store = EventStore.of(stage.folder, metadata)
    stage.engine.run(
        [
            shard
            for log in store.logs
            for shard in stage.shards(
                [store.stored(*log)], partial(_sort, store, *log), steps=1 / len(store.logs)
            )
        ]
    )


def in_order(words: np.ndarray, references: int, reference: int) -> np.ndarray:
    """Sort by one reference and by time. Ties go by the other words, in their order."""
    events = Events.of(words, references)
    nodes = events.references[:, reference]
    order = np.argsort(events.time)
    order = order[np.argsort(nodes[order].astype(np.int64) << 32 | np.arange(len(order)))]
    nodes, times = nodes[order], events.time[order]
    same = (nodes[1:] == nodes[:-1]) & (times[1:] == times[:-1])
    if same.any():
        tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
        runs, rest = np.cumsum(np.r_[True, ~same])[tied], words[order[tied], 2:]
        order[tied] = order[tied][np.lexsort([*rest.T[::-1], runs])]
    return words.take(order, axis=0)


def events_cost(problem: ProblemSize) -> Cost:
    """Estimate encoding, scattering and sorting the events."""
    tables = problem.event_schema["tables"] if problem.event_schema else []
    logs = [sum(bool(each["pace"]) for each in table["references"]) for table in tables]
    sizes = np.array([problem.event_rows, logs, list(map(event_words, tables))], float)
    rows, copies, words = sizes.reshape(3, -1)
    stored = int(4 * (rows * copies * words).sum())
    work = rows * (words * _ENCODE_WORD_NS + copies * (_SORT_EVENT_NS + words * _MOVE_WORD_NS))
    part = int(PART_EVENTS * (12 * words.max(initial=0) + 64)) * problem.engine.workers_per_machine
    return Cost(
        stage="events",
        seconds=float(work.sum()) / 1e9 / problem.engine.workers,
        min_memory=part,
        memory=part + min(stored, problem.engine.memory // 4),
        kept=stored,
        scratch=stored,
        read=stored,
        files=2 * sum(logs) * part_count(problem.event_rows),
    )


def _spills(store: EventStore) -> Shuffle:
    return Shuffle(store.folder, f"{SCRATCH}spills")


def _scatter(
    store: EventStore, table: int, stream: ArrayStream, number: int, buffer_bytes: int
) -> Checksums:
    def pieces() -> Iterator[tuple[int, np.ndarray]]:
        for words in stream():
            references = Events.of(words, len(store.tables[table]["references"])).references
            for place, (of_table, reference) in enumerate(store.logs):
                if of_table == table:
                    nodes = references[:, reference]
                    buckets = np.where(
                        nodes == BLANK, -1, place * store.parts + nodes % store.parts
                    )
                    yield from by_bucket(buckets, words)

    return _spills(store).scatter(number, pieces(), buffer_bytes)


def _sort(
    store: EventStore, table: int, reference: int, parts: Sequence[int], _: Budget
) -> Iterator[list[np.ndarray]]:
    fit, first = store.tables[table], store.logs.index((table, reference)) * store.parts
    for gathered in _spills(store).gather(first + part for part in parts):
        words = gathered.view(np.int32).reshape(-1, event_words(fit))
        yield [in_order(words, len(fit["references"]), reference).ravel()]


def _rows_of(
    array: ArrayFile, table: Table, chunks: Sequence[int], _: Budget
) -> Iterator[list[np.ndarray]]:
    return ([array.read(table.span(chunk))] for chunk in chunks)
